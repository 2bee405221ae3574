//! GGUF's block formats, one weight at a time.

use half::f16;
use rand::Rng;
use redroc_ops::BlockFormat::{self, *};

/// Where a block has its `f16` scales.
fn halves(format: BlockFormat) -> &'static [usize] {
    match format {
        Q4_0 | Q5_0 | Q8_0 | Q8_1 => &[0],
        Q4_1 | Q5_1 | Q4K | Q5K => &[0, 2],
        Q2K => &[80, 82],
        Q3K => &[108],
        Q6K => &[208],
        _ => &[],
    }
}

/// Random bytes, but for scales that keep the weights within about ±2.
pub fn random_block(format: BlockFormat, rng: &mut impl Rng) -> Vec<u8> {
    let mut block: Vec<u8> = (0..format.bytes()).map(|_| rng.random()).collect();
    let most: f32 = match format {
        Q4_0 | Q4_1 | Q5_0 | Q5_1 => 1.0 / 16.0,
        Q8_0 | Q8_1 | Q8K | Q2K | Q3K => 1.0 / 64.0,
        _ => 1.0 / 2048.0,
    };
    for &at in halves(format) {
        block[at..at + 2].copy_from_slice(&f16::from_f32(rng.random_range(-most..most)).to_le_bytes());
    }
    if format == Q8K {
        block[..4].copy_from_slice(&rng.random_range(-most..most).to_le_bytes());
    }
    block
}

/// Weight `i` of a block.
pub fn weight(format: BlockFormat, block: &[u8], i: usize) -> f32 {
    let half = |which: usize| f16::from_le_bytes(*block[halves(format)[which]..].first_chunk().unwrap()).to_f32();
    let bits = |byte: usize, first: usize, count: usize| f32::from(block[byte] >> first & ((1 << count) - 1));
    let signed = |byte: usize| f32::from(block[byte] as i8);
    // Weight `i` of a plane whose every `span` bytes hold their lowest fields' weights first.
    let plane = |start: usize, span: usize, count: usize| {
        let held = span * 8 / count;
        bits(start + i / held * span + i % span, i % held / span * count, count)
    };
    let run = i / 16;
    let pair = i / 32;
    match format {
        Q4_0 => half(0) * (plane(2, 16, 4) - 8.0),
        Q4_1 => half(0) * plane(4, 16, 4) + half(1),
        Q5_0 => half(0) * (plane(6, 16, 4) + 16.0 * plane(2, 1, 1) - 16.0),
        Q5_1 => half(0) * (plane(8, 16, 4) + 16.0 * plane(4, 1, 1)) + half(1),
        Q8_0 => half(0) * signed(2 + i),
        Q8_1 => half(0) * signed(4 + i),
        Q8K => f32::from_le_bytes(*block.first_chunk().unwrap()) * signed(4 + i),
        Q2K => half(0) * bits(run, 0, 4) * plane(16, 32, 2) - half(1) * bits(run, 4, 4),
        Q3K => {
            let scale = bits(96 + run % 8, run / 8 * 4, 4) + 16.0 * bits(104 + run % 4, run / 4 * 2, 2) - 32.0;
            half(0) * scale * (plane(32, 32, 2) + 4.0 * plane(0, 32, 1) - 4.0)
        }
        Q4K | Q5K => {
            let [scale, minimum] = [0, 4].map(|kind| match pair {
                ..4 => bits(4 + kind + pair, 0, 6),
                _ => bits(8 + pair, kind, 4) + 16.0 * bits(kind + pair, 6, 2),
            });
            let code = if format == Q4K { plane(16, 32, 4) } else { plane(48, 32, 4) + 16.0 * plane(16, 32, 1) };
            half(0) * scale * code - half(1) * minimum
        }
        Q6K => half(0) * signed(192 + run) * (plane(0, 64, 4) + 16.0 * plane(128, 32, 2) - 32.0),
        _ => panic!("{format} has no decoding on the host"),
    }
}
