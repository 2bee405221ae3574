//! The seeded values that a randomly generated program runs on. The test runs it on the host and on the GPU with the
//! same values, and compares what each thread leaves in `out`.

use std::array;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use redroc::hip::{HipContext, HipSlice};
use redroc_generated_tests::{Buffers, Bytes, Input, Out, Words};

/// At both wave sizes, some whole waves and a part of one.
const THREADS: usize = 80;

/// The arguments of a generated program, for all of its threads.
pub struct Inputs {
    /// A table of 32-bit words that all threads read.
    pub words: Words,
    /// A table of bytes that all threads read.
    pub bytes: Bytes,
    /// The input that is the same for all threads.
    pub common: Input,
    /// An input for each thread.
    pub own: Vec<Input>,
    /// What `out` holds at first.
    pub out: Vec<Out>,
}

/// Random bits, often those of an edge case: an integer near a type's limit, or an infinite float.
fn value(rng: &mut SmallRng) -> u64 {
    // 8, 16, 32 or 64 bits.
    let width: u32 = 8 << rng.random_range(0..4);
    let near_zero = rng.random_range(-2i64..=2) as u64;
    match rng.random_range(0..10) {
        // From -2 to 2. The negative ones are also the largest values of the unsigned types.
        0 => near_zero,
        // Near the point where a signed integer of `width` bits wraps.
        1 => (1u64 << (width - 1)).wrapping_add(near_zero),
        // A number with a random count of leading zeros.
        2 => rng.random::<u64>() >> rng.random_range(0..64),
        // Floats of moderate size, which random bits seldom are. The bound is arbitrary.
        3 => rng.random_range(-300.0f64..300.0).to_bits(),
        4 => rng.random_range(-300.0f32..300.0).to_bits().into(),
        // Infinities are kept rare. When the guard fails, the last arm gives random bits.
        5 if rng.random_bool(0.2) => f64::INFINITY.to_bits(),
        6 if rng.random_bool(0.2) => f32::INFINITY.to_bits().into(),
        _ => rng.random(),
    }
}

impl Inputs {
    /// Draws the inputs of the program with this seed.
    pub fn new(seed: u64) -> Self {
        let rng = &mut SmallRng::seed_from_u64(seed);
        Self {
            words: array::from_fn(|_| rng.random()),
            bytes: array::from_fn(|_| rng.random()),
            common: array::from_fn(|_| value(rng)),
            own: (0..THREADS).map(|_| array::from_fn(|_| value(rng))).collect(),
            out: (0..THREADS).map(|_| array::from_fn(|_| value(rng))).collect(),
        }
    }

    /// Uploads the values, launches, and gives what is then in `out`.
    pub fn run_on_gpu(
        &self,
        launch: impl FnOnce(&Buffers, &mut HipSlice<Out>) -> redroc::Result<()>,
    ) -> redroc::Result<Vec<Out>> {
        let stream = HipContext::new(0)?.new_stream()?;
        let buffers = Buffers {
            words: stream.clone_htod(&self.words)?,
            bytes: stream.clone_htod(&self.bytes)?,
            common: stream.clone_htod(&[self.common])?,
            own: stream.clone_htod(&self.own)?,
        };
        let mut out = stream.clone_htod(&self.out)?;
        launch(&buffers, &mut out)?;
        stream.clone_dtoh(&out)
    }
}
