//! A reference decoder of GGUF's block formats, against which the quantized kernels are tested. It finds one weight at
//! a time on the host, and shares no code with them.
//!
//! A block holds a small integer code for each of 32 or 256 weights, and one or two float scales. A weight is its code
//! times a scale, and in some formats plus or minus a minimum. The K formats up to Q6K also have an integer scale for
//! each sub-block of 16 or 32 weights. A code's bits may be split between two *planes*: arrays of bit fields of one
//! width.

use half::f16;
use rand::Rng;
use redroc_ops::BlockFormat::{self, *};

/// The byte offsets of a block's `f16` scales.
fn scale_offsets(format: BlockFormat) -> &'static [usize] {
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
    // The larger a format's codes and sub-block scales can be, the smaller its block's scale.
    let max_scale: f32 = match format {
        Q4_0 | Q4_1 | Q5_0 | Q5_1 => 1.0 / 16.0,
        Q8_0 | Q8_1 | Q8K | Q2K | Q3K => 1.0 / 64.0,
        _ => 1.0 / 2048.0,
    };
    for &at in scale_offsets(format) {
        block[at..at + 2].copy_from_slice(&f16::from_f32(rng.random_range(-max_scale..max_scale)).to_le_bytes());
    }
    // This format alone has an `f32` scale.
    if format == Q8K {
        block[..4].copy_from_slice(&rng.random_range(-max_scale..max_scale).to_le_bytes());
    }
    block
}

/// Decodes weight `i` of a block.
pub fn weight(format: BlockFormat, block: &[u8], i: usize) -> f32 {
    let block_scale =
        |which: usize| f16::from_le_bytes(*block[scale_offsets(format)[which]..].first_chunk().unwrap()).to_f32();
    // `count` bits of a byte, from bit `first` up.
    let bits = |byte: usize, first: usize, count: usize| f32::from((block[byte] >> first) & ((1 << count) - 1));
    let signed = |byte: usize| f32::from(block[byte] as i8);

    // Weight `i`'s field in the plane at byte `start`, whose fields have `count` bits. In every `span` bytes, the
    // lowest fields hold the first `span` weights, the next fields the next `span`, and so on.
    let plane = |start: usize, span: usize, count: usize| {
        let weights_per_span = span * 8 / count;
        bits(start + i / weights_per_span * span + i % span, i % weights_per_span / span * count, count)
    };

    // Each call reads `plane(start, span, count)`, and `block_scale(1)` is the block's second `f16`, for its minima.
    // The offsets below are those of ggml's block structs. A second plane holds a code's high bits, so it is multiplied
    // by 4 or 16. A constant that is subtracted centres an unsigned code or scale on 0.
    let sub_block_of_16 = i / 16;
    let sub_block_of_32 = i / 32;
    match format {
        Q4_0 => block_scale(0) * (plane(2, 16, 4) - 8.0),
        Q4_1 => block_scale(0) * plane(4, 16, 4) + block_scale(1),
        Q5_0 => block_scale(0) * (plane(6, 16, 4) + 16.0 * plane(2, 1, 1) - 16.0),
        Q5_1 => block_scale(0) * (plane(8, 16, 4) + 16.0 * plane(4, 1, 1)) + block_scale(1),
        Q8_0 => block_scale(0) * signed(2 + i),
        Q8_1 => block_scale(0) * signed(4 + i),
        Q8K => f32::from_le_bytes(*block.first_chunk().unwrap()) * signed(4 + i),
        Q2K => {
            block_scale(0) * bits(sub_block_of_16, 0, 4) * plane(16, 32, 2)
                - block_scale(1) * bits(sub_block_of_16, 4, 4)
        }
        Q3K => {
            // A scale has 6 bits: the low four from byte 96 on, and the high two from byte 104 on.
            let scale = bits(96 + sub_block_of_16 % 8, sub_block_of_16 / 8 * 4, 4)
                + 16.0 * bits(104 + sub_block_of_16 % 4, sub_block_of_16 / 4 * 2, 2)
                - 32.0;
            block_scale(0) * scale * (plane(32, 32, 2) + 4.0 * plane(0, 32, 1) - 4.0)
        }
        Q4K | Q5K => {
            // Scales and minima have 6 bits. Those of sub-blocks 0 to 3 are the low bits of bytes 4 to 11. The others
            // take four bits from bytes 12 to 15, and their high two from the top of bytes 4 to 11.
            // `kind` is 0 for the scale and 4 for the minimum: an offset in bytes 4 to 11, and in the bits of the rest.
            let [scale, minimum] = [0, 4].map(|kind| match sub_block_of_32 {
                ..4 => bits(4 + kind + sub_block_of_32, 0, 6),
                _ => bits(8 + sub_block_of_32, kind, 4) + 16.0 * bits(kind + sub_block_of_32, 6, 2),
            });
            let code = if format == Q4K { plane(16, 32, 4) } else { plane(48, 32, 4) + 16.0 * plane(16, 32, 1) };
            block_scale(0) * scale * code - block_scale(1) * minimum
        }
        Q6K => block_scale(0) * signed(192 + sub_block_of_16) * (plane(0, 64, 4) + 16.0 * plane(128, 32, 2) - 32.0),
        _ => panic!("{format} has no decoding on the host"),
    }
}
