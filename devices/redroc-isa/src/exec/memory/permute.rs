//! The shared-memory instructions that only route data between lanes.

use crate::decode::Role;
use crate::exec::{Handler, Op, Step};
use crate::wave::{Wave, set_bits};

pub(super) fn handler(name: &str) -> Option<Handler> {
    Some(match name {
        "ds_bpermute_b32" => |wave, op, _| gather(wave, op, Role::B, addressed_lanes(wave, op)),
        "ds_swizzle_b32" => {
            |wave, op, _| gather(wave, op, Role::A, |lane| lane & 32 | swizzle(op.immediate as usize, lane % 32))
        }
        "ds_permute_b32" => |wave, op, _| {
            let target = addressed_lanes(wave, op);
            let values = wave.all_lanes(op.operand(Role::B), 0);
            let mut received = [0; 64];
            for lane in set_bits(wave.exec()) {
                received[target(lane)] = values[lane];
            }
            wave.set_lanes(op.operand(Role::Dst), 0, wave.exec(), |lane| received[lane]);
            Ok(())
        },
        _ => return None,
    })
}

/// The lane that each lane names. RDNA reaches only the lanes of the same half.
fn addressed_lanes(wave: &Wave, op: &Op) -> impl Fn(usize) -> usize + use<> {
    let addresses = wave.all_lanes(op.operand(Role::A), 0);
    let offset = op.immediate;
    let reach = if op.isa.is_cdna() { 63 } else { 31 };
    move |lane| lane & !reach | (addresses[lane].wrapping_add_signed(offset) as usize / 4) & reach
}

/// Each lane reads another's data, or zero if that lane is inactive.
#[inline(always)]
fn gather(wave: &mut Wave, op: &Op, data: Role, source: impl Fn(usize) -> usize) -> Step {
    let values = wave.all_lanes(op.operand(data), 0);
    let exec = wave.exec();
    wave.set_lanes(op.operand(Role::Dst), 0, exec, |lane| {
        let source = source(lane) % 64;
        if exec >> source & 1 != 0 { values[source] } else { 0 }
    });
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
