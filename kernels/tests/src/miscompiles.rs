//! Kernels for tests, which rustc and LLVM would compile wrongly without the defences of `redroc-build`.
//!
//! Each has just the shape that brings out its fault, so tidying its code may leave a test that checks nothing.
//! `docs/compiler-faults.md` describes the defences.
//!
//! A wave's lanes run in step, and a wave whose lanes disagree runs both sides of a branch. So a barrier that is copied
//! into both sides is passed twice. LLVM does not make such copies of a call that is marked *convergent*.

use redroc_device::prelude::*;

/// Neighbours swap values, with the barrier between two branches on one condition. rustc would merge the branches and
/// copy the barrier into each side, so that odd and even lanes would reach it at different times.
#[kernel]
pub fn swap_across_barrier(x: &[u32], y: &[Atomic<u32>]) {
    let slots = shared!([u32; 64]);
    let i = thread::index().x;
    let own = &slots[i];
    let other = &slots[i ^ 1];
    let out = &y[i];
    let value = x[i];
    own.store(0);
    block::barrier();
    let odd = value % 2 == 1;
    if odd {
        own.store(value);
    } else {
        own.fetch_add(value);
    }
    block::barrier();
    if odd {
        out.store(other.load());
    } else {
        out.fetch_add(other.load());
    }
}

/// A barrier behind a real call. `bulk!` adds enough dead code to prevent inlining; no launch has a block at z = 9.
#[cold]
fn barrier_out_of_line() {
    bulk!(block::index().z == 9);
    block::barrier();
}

/// Two halves of a block swap values, after branches around which LLVM would copy a call that is not
/// convergent. A wave that takes both sides would then pass more barriers than the others.
#[kernel]
pub fn swap_across_call(x: &[u32], y: &[Atomic<u32>]) {
    let slots = shared!([u32; 128]);
    let i = thread::index().x;
    let own = &slots[i];
    let other = &slots[i ^ 64];
    let out = &y[i];
    let value = x[i];
    let odd = value % 2 == 1;
    own.store(0);
    // These writes to `out` are only there to make the branches. The last line overwrites them.
    for _ in 0..2 {
        if odd {
            out.store(1);
        }
        barrier_out_of_line();
        if !odd {
            out.fetch_add(1);
        }
        barrier_out_of_line();
    }
    own.store(value);
    barrier_out_of_line();
    out.store(other.load());
}

/// A parameter with padding between its fields and after them.
#[derive(Clone, Copy, Value)]
#[repr(C)]
pub struct Padded {
    pub small: u8,
    pub large: f64,
    pub last: u16,
}

/// A parameter of two scalars, with padding between them.
#[derive(Clone, Copy, Value)]
#[repr(C)]
pub struct Pair(pub u8, pub u32);

/// Writes every field of its parameters to `out` in order, to show that each arrived.
#[kernel]
pub fn spill(first: u8, padded: Padded, array: [u16; 5], pair: Pair, flag: bool, mut out: Output<f64>) {
    for (i, out) in out.iter_mut() {
        *out = match i {
            0 => first.into(),
            1 => padded.small.into(),
            2 => padded.large,
            3 => padded.last.into(),
            4 => pair.0.into(),
            5 => pair.1.into(),
            6 => u8::from(flag).into(),
            _ => array[i - 7].into(),
        };
    }
}

/// These calls must reach the maths library, and not LLVM's intrinsics of the same names.
#[kernel]
pub fn exp_ln_sin(x: &[f64], mut out: Output<[f64; 3]>) {
    for (i, out) in out.iter_mut() {
        *out = [x[i].exp(), x[i].ln(), (x[i] as f32).sin().into()];
    }
}

/// `from_utf8` is neither generic nor inline, so its code comes from the build of `core`.
#[kernel]
pub fn valid_bytes(texts: &[[u8; 24]], mut out: Output<u32>) {
    for (i, out) in out.iter_mut() {
        *out = core::str::from_utf8(&texts[i]).map_or_else(|error| error.valid_up_to(), str::len) as u32;
    }
}

/// Picks `x[n - 1]` and `x[n]`, in an order that depends on `c`. LLVM's straight-line strength reduction (`slsr`) would
/// compute the second address from the first, and step the wrong way.
#[kernel]
pub fn negated_index(x: &[u32], y: &[Atomic<u32>]) {
    // `n` is from 4 to 11, so both indices are within these 16 elements.
    let x = &x[..16];
    let c = x[0] < x[1];
    let n = 4 + (x[2] & 7) as usize;
    let picked = [x[n - usize::from(c)], x[n - usize::from(!c)]];
    y[0].store(picked[0]);
    y[1].store(picked[1]);
}

/// Casts `f64` and `f32` to `i128` and `u128`. LLVM would abort while compiling these.
#[kernel]
pub fn wide_casts(x: &[f64], mut out: Output<[[u8; 16]; 4]>) {
    for (out, &x) in out.zip_mut(x) {
        *out = [x as i128 as u128, x as u128, x as f32 as i128 as u128, x as f32 as u128].map(u128::to_le_bytes);
    }
}

/// The upper word of the mask is all ones, and then the lower. LLVM would drop that word from the `or`.
#[kernel]
pub fn or_with_ones(x: &[[u64; 2]], mut out: Output<[u64; 4]>) {
    for (out, &[x, y]) in out.zip_mut(x) {
        let high_ones = !u64::from(y as u32);
        let low_ones = !(y << 32);
        *out = [x | high_ones, x.wrapping_add(high_ones), x | low_ones, x.wrapping_add(low_ones)];
    }
}

/// Two cases of a switch share an arm that only widens a value. LLVM's structurizer would hoist that out of the arm.
#[kernel]
pub fn shared_arm(x: &[u32], bytes: &[u8], mut out: Output<[u32; 2]>) {
    for (i, out) in out.iter_mut() {
        let mut value = x[i];
        let byte = bytes[i];
        match value & 7 {
            0 | 5 => value = byte.into(),
            1 | 2 => out[1] = value << (byte & 31),
            _ => out[1] ^= 1,
        }
        out[0] = value;
    }
}
