//! The self-test's checks of products with quantized weights, in three of GGUF's block formats.
//!
//! The host draws each block's codes and scales, and from them makes both the block's bytes and the weights that those
//! stand for. A block of 4-bit codes holds the earlier ones in its bytes' low halves, and the later ones in the high.

use anyhow::Result;
use half::f16;
use redroc_ops::{self as ops, BlockFormat, Quantized};

use super::data::{expect_close, expect_equal, integers, random_bits, times_transposed, upload};
use super::kernels::{result_of, tensor};
use super::{Outcome, Stream};

/// The products are exact until they are scaled and summed in `f32`.
pub const TOLERANCE: f64 = 1e-4;

/// Blocks of weights, as the GPU reads them and as the numbers that they stand for.
#[derive(Default)]
pub struct Weights {
    pub bytes: Vec<u8>,
    pub values: Vec<f64>,
    /// How many random numbers have been drawn.
    draws: usize,
}

impl Weights {
    /// At least `len` weights, in blocks that `add_block` makes.
    pub fn random(len: usize, add_block: fn(&mut Self)) -> Self {
        let mut weights = Self::default();
        while weights.values.len() < len {
            add_block(&mut weights);
        }
        weights
    }

    /// Draws numbers of `bits` bits.
    fn draw(&mut self, count: usize, bits: u32) -> Vec<u8> {
        self.draws += count;
        (self.draws - count..self.draws).map(|index| (random_bits(10, index) >> (64 - bits)) as u8).collect()
    }

    /// Appends an `f16` scale. It has few digits, so that `f32` holds every weight exactly.
    fn add_scale(&mut self) -> f64 {
        let scale = f64::from(self.draw(1, 3)[0] + 1) / 256.0;
        self.bytes.extend(f16::from_f64(scale).to_le_bytes());
        scale
    }

    /// Appends 4-bit codes, two to a byte.
    fn add_nibbles(&mut self, codes: &[u8]) {
        let (low, high) = codes.split_at(codes.len() / 2);
        self.bytes.extend(low.iter().zip(high).map(|(low, high)| low | (high << 4)));
    }

    /// A scale, and 32 signed bytes.
    fn add_q8_0(&mut self) {
        let scale = self.add_scale();
        let codes = self.draw(32, 8);
        self.values.extend(codes.iter().map(|&code| scale * f64::from(code as i8)));
        self.bytes.extend(codes);
    }

    /// A scale, and 32 codes that count from −8.
    fn add_q4_0(&mut self) {
        let scale = self.add_scale();
        let codes = self.draw(32, 4);
        self.values.extend(codes.iter().map(|&code| scale * (f64::from(code) - 8.0)));
        self.add_nibbles(&codes);
    }

    /// Eight sub-blocks of 32 codes. Each has a factor and a minimum of 6 bits, and each of those kinds has a scale.
    pub fn add_q4_k(&mut self) {
        let factor_scale = self.add_scale();
        let minimum_scale = self.add_scale();
        let factors = self.draw(8, 6);
        let minima = self.draw(8, 6);
        // The first four of each kind have a byte each, whose top two bits are those of the last four.
        for kind in [&factors, &minima] {
            self.bytes.extend((0..4).map(|index| kind[index] | ((kind[index + 4] >> 4) << 6)));
        }
        self.bytes.extend((4..8).map(|index| (factors[index] & 15) | (minima[index] << 4)));

        let codes = self.draw(256, 4);
        for (index, &code) in codes.iter().enumerate() {
            let factor = factor_scale * f64::from(factors[index / 32]);
            let minimum = minimum_scale * f64::from(minima[index / 32]);
            self.values.push(factor * f64::from(code) - minimum);
        }
        for two_sub_blocks in codes.chunks(64) {
            self.add_nibbles(two_sub_blocks);
        }
    }
}

/// The product first rounds each 32 inputs to signed bytes. With 127 among each 32 whole numbers, that changes none.
pub fn activations(len: usize) -> Vec<f64> {
    let mut values = integers(11, len, 127);
    for group in values.chunks_mut(32) {
        group[5] = 127.0;
    }
    values
}

pub fn product_q8_0(stream: &Stream) -> Result<Outcome> {
    product(stream, BlockFormat::Q8_0, Weights::add_q8_0)
}

pub fn product_q4_0(stream: &Stream) -> Result<Outcome> {
    product(stream, BlockFormat::Q4_0, Weights::add_q4_0)
}

pub fn product_q4_k(stream: &Stream) -> Result<Outcome> {
    product(stream, BlockFormat::Q4K, Weights::add_q4_k)
}

fn product(stream: &Stream, format: BlockFormat, add_block: fn(&mut Weights)) -> Result<Outcome> {
    const OUTPUTS: usize = 67;
    const BLOCKS_PER_ROW: usize = 11;
    let depth = BLOCKS_PER_ROW * format.weights();
    let weights = Weights::random(OUTPUTS * depth, add_block);
    let bytes = stream.clone_htod(&weights.bytes)?;
    let w = Quantized::new(&bytes, format, &[OUTPUTS, depth])?;

    let found = result_of::<f32>(stream, &[OUTPUTS, depth], &|out| ops::dequantize(stream, &w, out))?;
    expect_equal("the dequantized weights", &found, &weights.values)?;

    for rows in [1, 3] {
        let inputs = activations(rows * depth);
        let x = upload::<f32>(stream, &inputs)?;
        let x = tensor(&x, &[rows, depth])?;
        let found = result_of::<f32>(stream, &[rows, OUTPUTS], &|out| ops::matvec_quantized(stream, &x, &w, out))?;
        let expected = times_transposed(&inputs, &weights.values, depth);
        expect_close(&format!("{rows} row(s) of inputs"), &found, &expected, TOLERANCE)?;
    }
    Ok(Outcome::Passed)
}
