//! Tests rocRAND's MT19937 generator (the Mersenne Twister) against the algorithm's definition.
//!
//! rocRAND interleaves 8192 twisters, and jumping to all their starting states takes the emulator
//! many minutes. So only the first two are started here, and only the first one's values are read.
//!
//! `few_twisters.c` does that: it is built as a library and preloaded into a child process, where it shrinks the launch
//! that computes the states.

use std::collections::HashSet;

use redroc::rand::{Pseudo, RocRand};
use redroc_tests::{assert_refused, build, isolated};

use crate::{stream, uniform};

/// The words in one twister's state, which is also how many it gives in a round.
const WORDS: usize = 624;
/// How many twisters rocRAND interleaves.
const TWISTERS: usize = 8192;

/// The first round of outputs, as Matsumoto and Nishimura define them. The constants are those of the definition.
fn first_round(seed: u32) -> Vec<u32> {
    // The seed is spread over the state, the state is twisted once, and each new word is tempered.
    let mut x = vec![seed];
    for i in 1..WORDS {
        x.push((x[i - 1] ^ (x[i - 1] >> 30)).wrapping_mul(1_812_433_253).wrapping_add(i as u32));
    }
    for i in 0..WORDS {
        let joined = x[i] & 0x8000_0000 | x[i + 1] & 0x7fff_ffff;
        x.push(x[i + 397] ^ (joined >> 1) ^ ((joined & 1) * 0x9908_b0df));
    }
    let temper = |&(mut y): &u32| {
        y ^= y >> 11;
        y ^= (y << 7) & 0x9d2c_5680;
        y ^= (y << 15) & 0xefc6_0000;
        y ^ (y >> 18)
    };
    x[WORDS..].iter().map(temper).collect()
}

#[test]
fn the_first_twister_follows_its_definition() {
    if redroc::hip::version().unwrap().major < 6 {
        assert_refused(RocRand::pseudo(Pseudo::Mt19937, 1, stream()), &["Mt19937", "ROCm 6", "REDROC_SKIP_CHECKS=1"]);
        return;
    }
    let shim = build("cc", include_str!("few_twisters.c"), "-shared -fPIC", "few_twisters.so");
    let preload = format!("{} {}", std::env::var("LD_PRELOAD").unwrap_or_default(), shim.path.display());
    // The shim leaves the other twisters uninitialised. The emulator's memory checker would rightly report their values
    // in the download, so it is off.
    isolated(&[("LD_PRELOAD", preload.trim()), ("REDROC_EMU_CHECK", "0")], || {
        // The definition's default seed, and its well-known first outputs, which check the reference itself.
        let expected = first_round(5489);
        assert_eq!(expected[..3], [3_499_211_612, 581_869_302, 3_890_346_734]);

        let mut generator = RocRand::pseudo(Pseudo::Mt19937, 5489, stream()).unwrap();
        let words = uniform::<u32>(&generator, WORDS * TWISTERS);
        let mut missing: HashSet<u32> = expected.into_iter().collect();
        // rocRAND gives eight threads to each twister, and has an order of its own within a round. So the first
        // twister's words are looked for, in any order, among the first eight of every 2048 (256 groups of eight).
        for word in words.chunks(8).step_by(256).flatten() {
            missing.remove(word);
        }
        assert_eq!(missing, HashSet::new());

        // MT19937 cannot skip ahead. Seeding it again restarts it, and each float is then its word over 2³².
        assert!(generator.set_offset(1).is_err());
        generator.set_seed(5489).unwrap();
        for (unit, word) in uniform::<f32>(&generator, 7).into_iter().zip(words) {
            assert!((unit - word as f32 / 2f32.powi(32)).abs() <= f32::EPSILON);
        }
    });
}
