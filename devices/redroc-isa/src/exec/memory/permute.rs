//! The shared-memory instructions that only route data between lanes, 32 at a time.

use crate::decode::Role;
use crate::exec::{Handler, Op, Step};
use crate::wave::{Kind, LANES, Lanes, Wave, each, set_bits};

pub(super) fn handler(name: &str) -> Option<Handler> {
    Some(match name {
        "ds_bpermute_b32" => |wave, op, _| gather(wave, op, Role::B, |wave, half| addressed_lanes(wave, op, half)),
        "ds_swizzle_b32" => {
            |wave, op, _| gather(wave, op, Role::A, |_, _| each(|lane| swizzle(op.immediate as usize, lane)))
        }
        "ds_permute_b32" => |wave, op, _| {
            for half in wave.halves() {
                let (targets, values) =
                    (addressed_lanes(wave, op, half), wave.word(op.operand(Role::B), 0, half, Kind::B32));
                let mut received = [0; LANES];
                for lane in set_bits(wave.active(half).into()) {
                    received[targets[lane]] = values[lane];
                }
                wave.set_word(op.operand(Role::Dst), 0, half, wave.active(half), &received);
            }
            Ok(())
        },
        _ => return None,
    })
}

fn addressed_lanes(wave: &Wave, op: &Op, half: usize) -> Lanes<usize> {
    wave.word(op.operand(Role::A), 0, half, Kind::B32)
        .map(|address| address.wrapping_add_signed(op.immediate) as usize / 4 % LANES)
}

/// Each lane reads another's data, or zero if that lane is inactive.
fn gather(wave: &mut Wave, op: &Op, data: Role, sources: impl Fn(&Wave, usize) -> Lanes<usize>) -> Step {
    for half in wave.halves() {
        let (values, active) = (wave.word(op.operand(data), 0, half, Kind::B32), wave.active(half));
        let received = sources(wave, half).map(|source| if active >> source & 1 != 0 { values[source] } else { 0 });
        wave.set_word(op.operand(Role::Dst), 0, half, active, &received);
    }
    Ok(())
}

fn swizzle(pattern: usize, lane: usize) -> usize {
    let [mask, middle, top] = [0, 5, 10].map(|low| pattern >> low & 31);
    match pattern {
        // The butterfly order of an FFT.
        0xe000.. => usize::from((lane as u8).reverse_bits() >> 3) >> mask.count_ones() | lane & mask,
        // A rotation, right if bit 10 is set, of the lane bits outside the mask.
        0xc000.. => lane & mask | if top & 1 == 0 { lane + middle } else { lane + 32 - middle } & !mask & 31,
        0x8000.. => lane & !3 | pattern >> (2 * (lane & 3)) & 3,
        _ => (lane & mask | middle) ^ top,
    }
}
