//! Emulates RDNA 4's `global_load_tr`, which loads a matrix and transposes it on the way to the registers.
//!
//! Each lane loads eight values from its own address, as in an ordinary load. Lane `j` of each group of eight lanes
//! then receives the `j`th value of each of eight source lanes. AMD's manual does not say which lanes those are, so
//! [`source_lane`] follows a published measurement on an RDNA 4 GPU.

use super::vector;
use crate::decode::Role;
use crate::exec::{Context, Op, OpResult};
use crate::fault::Cause;
use crate::wave::{DataType, LANES, Wave, per_lane};

/// The lanes in a group, and the values that each lane loads.
const GROUP: usize = 8;

/// The lane that loads the `index`th value that `lane` receives.
fn source_lane(lane: usize, index: usize, value_bits: usize) -> usize {
    if value_bits == 16 {
        return lane / GROUP * GROUP + index;
    }
    // For bytes, the two groups of a row of 16 lanes take its runs of four lanes in turn.
    let run = index / 4 * 2 + lane / GROUP % 2;
    lane / 16 * 16 + 4 * run + index % 4
}

/// Loads `BYTES` bytes for each lane.
pub(super) fn load<const BYTES: usize>(wave: &mut Wave, op: &Op, context: &mut Context) -> OpResult {
    let active = wave.active_lanes(0);
    if wave.exec() == 0 {
        return Ok(());
    }
    // AMD's manual asks for all lanes to be active, and gives 64-lane waves another layout.
    if wave.is_wave64 || active != u32::MAX {
        return Err(context.fault(Cause::Unsupported("a transposing load by other than 32 active lanes")));
    }
    vector::load::<BYTES>(wave, op, context)?;

    let dst = op.operand(Role::Dst);
    let value_bits = 8 * BYTES / GROUP;
    let values_per_word = 32 / value_bits;
    let mut loaded = [[0; LANES]; 4];
    for (word, lanes) in loaded[..BYTES / 4].iter_mut().enumerate() {
        *lanes = wave.word(dst, word, 0, DataType::B32);
    }
    let loaded_value = |lane: usize, index: usize| {
        let word = loaded[index / values_per_word][lane];
        (word >> (index % values_per_word * value_bits)) & (u32::MAX >> (32 - value_bits))
    };

    for word in 0..BYTES / 4 {
        let transposed = per_lane(|lane| {
            let source = |part| source_lane(lane, word * values_per_word + part, value_bits);
            (0..values_per_word).map(|part| loaded_value(source(part), lane % GROUP) << (part * value_bits)).sum()
        });
        wave.set_word(dst, word, 0, active, &transposed);
    }
    Ok(())
}
