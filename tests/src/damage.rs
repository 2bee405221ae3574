//! Feeds a parser damaged copies of a valid input.
//!
//! `proptest` draws a few [`Edit`]s for each copy, from a fixed seed. When the parser panics or allocates too much,
//! it shrinks them to the fewest and simplest edits that still do so, and the test's message lists those.

use std::cell::{Cell, RefCell};
use std::ops::Range;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::metered::within_budget;

/// The most bytes that one edit replaces. This number is arbitrary, as are the weights and counts of the edits.
const MAX_SPAN: usize = 16;
/// A parser must refuse at least one in so many damaged copies, or the damage has not reached the parser's checks. One
/// in 20 is a loose floor, and is not derived.
const COPIES_PER_REFUSAL: u32 = 20;

/// One change to the input: `change`, applied to up to `len` bytes from `start`.
#[derive(Clone, Debug)]
struct Edit {
    start: usize,
    len: usize,
    change: Change,
}

#[derive(Clone, Debug)]
enum Change {
    /// Cuts off the rest of the input.
    Truncate,
    Delete,
    Repeat {
        times: usize,
    },
    /// Puts in a decimal number that is too large for an `i64`.
    HugeNumber,
    /// Inverts one bit of the first byte.
    FlipBit(u8),
    /// Overwrites each byte with one from elsewhere in the input, so that text stays text.
    Scramble(Vec<Index>),
    /// Overwrites the aligned little-endian integer of `width` bytes, as if it were a count, a size or an offset.
    Integer {
        width: usize,
        value: u64,
    },
}

impl Edit {
    fn apply(&self, bytes: &mut Vec<u8>) {
        let span = match self.change {
            Change::Truncate => self.start..usize::MAX,
            Change::FlipBit(_) => self.start..self.start + 1,
            Change::Integer { width, .. } => {
                let aligned = self.start / width * width;
                aligned..aligned + width
            }
            _ => self.start..self.start + self.len,
        };
        // An earlier edit may have shortened the input.
        let span: Range<usize> = span.start.min(bytes.len())..span.end.min(bytes.len());

        let old = &bytes[span.clone()];
        let new: Vec<u8> = match &self.change {
            Change::Truncate | Change::Delete => Vec::new(),
            Change::Repeat { times } => old.repeat(*times),
            Change::HugeNumber => b"9999999999999999999".to_vec(),
            Change::FlipBit(bit) => old.iter().map(|byte| byte ^ (1 << bit)).collect(),
            Change::Scramble(sources) => sources[..old.len()].iter().map(|source| *source.get(bytes)).collect(),
            Change::Integer { value, .. } => value.to_le_bytes()[..old.len()].to_vec(),
        };
        bytes.splice(span, new);
    }
}

/// An integer of 1, 2, 4 or 8 bytes at an edge of its range, or a power of two.
fn edge_integer() -> impl Strategy<Value = Change> {
    select(&[1usize, 2, 4, 8]).prop_flat_map(|width| {
        let bits = 8 * width;
        // All ones below the sign bit. `apply` cuts each value to `width` bytes, so `u64::MAX` is all ones too.
        let signed_max = u64::MAX >> (65 - bits);
        let power_of_two = (0..bits).prop_map(|exponent| 1u64 << exponent);
        let value = prop_oneof![4 => select(vec![0, 1, signed_max, u64::MAX]), 1 => power_of_two];
        value.prop_map(move |value| Change::Integer { width, value })
    })
}

/// Any edit of an input of `input_len` bytes.
fn any_edit(input_len: usize) -> impl Strategy<Value = Edit> {
    // The number before each `=>` is that change's relative weight.
    let change = prop_oneof![
        1 => Just(Change::Truncate),
        1 => Just(Change::Delete),
        1 => (2..40usize).prop_map(|times| Change::Repeat { times }),
        1 => Just(Change::HugeNumber),
        2 => (0..8u8).prop_map(Change::FlipBit),
        1 => vec(any::<Index>(), MAX_SPAN).prop_map(Change::Scramble),
        3 => edge_integer(),
    ];
    (0..=input_len, 1..=MAX_SPAN, change).prop_map(|(start, len, change)| Edit { start, len, change })
}

/// Gives `accepts` a whole input, and then `copies` seeded, damaged copies of it. The parser must take the
/// whole input and refuse some of the copies, with no panic and [within budget](within_budget).
///
/// `accepts` runs the parser, and returns whether it succeeded. The budget is 8 MiB of allocations for each copy, and
/// the test program's global allocator must be `Metered`, which counts them.
#[track_caller]
pub fn survives_damage(whole: &[u8], copies: u32, mut accepts: impl FnMut(&[u8]) -> bool) {
    assert!(accepts(whole), "the whole input was refused");

    let accepts = RefCell::new(accepts);
    let refused = Cell::new(0);
    let config = Config { cases: copies, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&vec(any_edit(whole.len()), 1..=3), |edits| {
        let mut damaged = whole.to_vec();
        for edit in &edits {
            edit.apply(&mut damaged);
        }
        if !within_budget(|| accepts.borrow_mut()(&damaged)) {
            refused.set(refused.get() + 1);
        }
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }

    let refused = refused.get();
    assert!(refused > copies / COPIES_PER_REFUSAL, "only {refused} of {copies} damaged inputs were refused");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "start: 0,\n        len: 1,\n        change: Truncate,\n    },\n]")]
    fn a_parser_that_panics_on_short_input_is_reported_with_the_simplest_edit() {
        // Indexing panics on a short input. The expected text is the end of the shrunken edit's `Debug` form.
        survives_damage(&[7; 64], 100, |bytes| bytes[40] == 7);
    }

    #[test]
    #[should_panic(expected = "bytes were allocated")]
    fn a_parser_that_trusts_a_count_is_caught() {
        survives_damage(&[0; 4], 1000, |bytes| {
            let Some(count) = bytes.first_chunk() else { return false };
            // The cap of 64 MiB is above the budget of 8 MiB, and small enough to allocate.
            let count = u32::from_le_bytes(*count).min(1 << 26) as usize;
            std::hint::black_box(Vec::<u8>::with_capacity(count)).is_empty()
        });
    }

    #[test]
    #[should_panic(expected = "only 0 of 100")]
    fn a_parser_that_accepts_everything_is_caught() {
        survives_damage(&[7; 64], 100, |_| true);
    }
}
