//! Tests rocRAND's Philox, Threefry and Sobol sequences against their published definitions, with no part of rocRAND as
//! the reference.
//!
//! `uniform` downloads a generator's next *words*, its raw outputs of 32 or 64 bits. Seeds other than 0, lengths and
//! offsets are arbitrary.

use redroc::rand::{Pseudo, Quasi, RocRand};

use crate::{philox, stream, uniform};

/// Philox4x32-10, as Salmon, Moraes, Dror and Shaw define it.
pub fn philox_words(seed: u64) -> impl Iterator<Item = u32> {
    (0..).flat_map(move |counter| philox_block(seed, counter))
}

/// The four words for one value of the counter. The constants are those of the definition.
fn philox_block(seed: u64, counter: u64) -> [u32; 4] {
    const ROUNDS: usize = 10;
    const MULTIPLIERS: [u64; 2] = [0xd251_1f53, 0xcd9e_8d57];
    const KEY_STEPS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];

    let low_and_high = |x: u64| [x as u32, (x >> 32) as u32];
    let [low, high] = low_and_high(counter);
    let mut key = low_and_high(seed);
    let mut x = [low, high, 0, 0];
    for _ in 0..ROUNDS {
        let a = low_and_high(u64::from(x[0]) * MULTIPLIERS[0]);
        let b = low_and_high(u64::from(x[2]) * MULTIPLIERS[1]);
        x = [b[1] ^ x[1] ^ key[0], b[0], a[1] ^ x[3] ^ key[1], a[0]];
        key = [key[0].wrapping_add(KEY_STEPS[0]), key[1].wrapping_add(KEY_STEPS[1])];
    }
    x
}

/// Random123's known answers for a key and counter of zero.
#[test]
fn counter_based_generators_give_their_known_answers() {
    let zeroed = |algorithm| RocRand::pseudo(algorithm, 0, stream()).unwrap();
    assert_eq!(uniform::<u32>(&philox(0), 4), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
    assert_eq!(uniform::<u32>(&zeroed(Pseudo::Threefry2x32), 2), [0x6b20_0159, 0x99ba_4efe]);
    let known = uniform::<u64>(&zeroed(Pseudo::Threefry2x64), 2) == [0xc2b6_e3a8_c2c6_9865, 0x6f81_ed42_f350_084d];
    assert_eq!(known, redroc::hip::version().unwrap().major >= 6, "only ROCm 5.7 departs from Threefry2x64");
}

#[test]
fn philox_follows_its_definition_across_fills_and_offsets() {
    let seed = 0xfeed_0000_beef;
    let mut generator = philox(seed);
    let expected = philox_words(seed).take(1000).collect::<Vec<_>>();
    assert_eq!([uniform::<u32>(&generator, 333), uniform(&generator, 667)].concat(), expected);
    generator.set_offset(501).unwrap();
    assert_eq!(uniform::<u32>(&generator, 499), expected[501..]);
}

#[test]
fn a_generator_of_32_bit_words_makes_a_u64_from_two() {
    let words: Vec<u32> = philox_words(3).take(14).collect();
    assert_eq!(bytemuck::cast_slice::<u64, u32>(&uniform(&philox(3), 7)), words);
}

/// The first two dimensions: the Gray code of the index reversed, and that times Pascal's triangle.
#[test]
fn sobol_follows_its_definition() {
    let coordinate = |dimension, index: u64| {
        // A coordinate is the XOR of the direction numbers that the bits of the Gray code select.
        let gray_code = index ^ (index >> 1);
        // Each direction number is the last one halved. In dimension 1, it is also XORed with the last one.
        let directions = std::iter::successors(Some(1u64 << 63), |v| Some((v >> 1) ^ (v * dimension)));
        let selected = (0..32).zip(directions).filter(|(bit, _)| (gray_code >> bit) & 1 == 1);
        selected.fold(0, |sum, (_, direction)| sum ^ direction)
    };
    // A fill has every point's first coordinate, and then every point's second.
    let expected: Vec<u64> = (0..2).flat_map(|dimension| (0..301).map(move |i| coordinate(dimension, i))).collect();
    // 602 values are 301 points of 2 dimensions.
    assert_eq!(uniform::<u64>(&RocRand::quasi(Quasi::Sobol64, 2, stream()).unwrap(), 602), expected);
    // The 32-bit sequence is the high half of the 64-bit one.
    let expected: Vec<u32> = expected.iter().map(|x| (x >> 32) as u32).collect();
    assert_eq!(uniform::<u32>(&RocRand::quasi(Quasi::Sobol32, 2, stream()).unwrap(), 602), expected);
}
