//! Implements rocRAND's pseudo-random generators on NVIDIA GPUs, over cuRAND. The values are cuRAND's, and not
//! rocRAND's.
//!
//! rocRAND fills any range. cuRAND needs an aligned address, and makes normal values only in *groups* of two. So
//! [`Generator::fill`] has cuRAND write the middle of a range directly, and makes the two ends in scratch memory,
//! from which it copies them:
//!
//! ```text
//! | head: up to the first aligned address | middle: whole groups | tail: part of a group |
//! ```

use std::ffi::{c_int, c_uint, c_ulonglong};

use redroc_sys::hip::hipStream_t;
use redroc_sys::rocrand::{rocrand_generator, rocrand_rng_type, rocrand_status};

use crate::device;
use crate::driver::Result;

// In `curandStatus_t`.
const NOT_INITIALIZED: u32 = 101;
const ALLOCATION_FAILED: u32 = 102;
const TYPE_ERROR: u32 = 103;
const OUT_OF_RANGE: u32 = 104;
const LAUNCH_FAILURE: u32 = 201;
pub const INITIALIZATION_FAILED: u32 = 203;

/// cuRAND stores several values at once, so it is only ever given addresses that are multiples of this many bytes. The
/// value must cover the widest such store; 32 bytes hold four `f64`s.
const ALIGNMENT: usize = 32;

fn to_rocrand_status(outcome: Result) -> rocrand_status {
    match outcome {
        Ok(()) => rocrand_status::ROCRAND_STATUS_SUCCESS,
        // These statuses have the same numbers in both libraries.
        Err(status @ 100..=106) => rocrand_status(status),
        Err(LAUNCH_FAILURE) => rocrand_status::ROCRAND_STATUS_LAUNCH_FAILURE,
        Err(_) => rocrand_status::ROCRAND_STATUS_INTERNAL_ERROR,
    }
}

/// As a `curandRngType_t`.
/// The numbers are cuRAND's for the generators of the same names.
fn curand_rng_type(algorithm: rocrand_rng_type) -> Result<c_int> {
    match algorithm {
        rocrand_rng_type::ROCRAND_RNG_PSEUDO_DEFAULT | rocrand_rng_type::ROCRAND_RNG_PSEUDO_XORWOW => Ok(101),
        rocrand_rng_type::ROCRAND_RNG_PSEUDO_MRG32K3A => Ok(121),
        rocrand_rng_type::ROCRAND_RNG_PSEUDO_PHILOX4_32_10 => Ok(161),
        _ => Err(TYPE_ERROR),
    }
}

/// The numbers of elements in the three parts of a fill.
#[derive(Debug, PartialEq)]
struct FillParts {
    head: usize,
    middle: usize,
    tail: usize,
}

/// Splits `len` elements at an address, so that the middle is aligned and a multiple of `group`.
fn split_fill(address: usize, element_size: usize, len: usize, group: usize) -> FillParts {
    let bytes_to_alignment = address.wrapping_neg() % ALIGNMENT;
    let head = (bytes_to_alignment / element_size).min(len);
    let tail = (len - head) % group;
    FillParts { head, middle: len - head - tail, tail }
}

/// What a `rocrand_generator` points to.
#[derive(Default)]
struct Generator {
    /// A `curandGenerator_t`.
    handle: usize,
    stream: usize,
    /// The position in the sequence that the caller last set.
    offset: c_ulonglong,
    /// `ALIGNMENT` bytes of device memory, through which the ends of a fill are copied.
    scratch: usize,
}

impl Generator {
    /// # Safety
    ///
    /// The handle must be null, or from `rocrand_create_generator` and not in use.
    unsafe fn from_handle<'a>(handle: rocrand_generator) -> Result<&'a mut Self> {
        // SAFETY: the caller's promise.
        unsafe { handle.cast::<Self>().as_mut() }.ok_or(NOT_INITIALIZED)
    }

    /// Moves the sequence back to the offset that the caller last set. In rocRAND a new seed does that too, but in
    /// cuRAND it does not, so setting a seed also calls this.
    fn restart(&self) -> Result {
        // SAFETY: the generator is live.
        unsafe { call!(CURAND.curandSetGeneratorOffset(self.handle, self.offset)) }
    }

    /// Fills any range with `generate`, which takes an aligned one whose length is a multiple of `group`.
    ///
    /// # Safety
    ///
    /// `out` must be `len` elements of device memory.
    unsafe fn fill<T>(
        &self,
        out: *mut T,
        len: usize,
        group: usize,
        generate: impl Fn(*mut T, usize) -> Result,
    ) -> Result {
        // Generates whole groups in the aligned scratch memory, and copies only the first `len` values to `out`.
        let through_scratch = |out: *mut T, len: usize| {
            if len == 0 {
                return Ok(());
            }
            generate(self.scratch as *mut T, len.next_multiple_of(group))?;
            // SAFETY: this is a part of the caller's range, and no longer than the scratch memory.
            unsafe { call!(CUDA.cuMemcpyAsync(out, self.scratch, len * size_of::<T>(), self.stream)) }
                .map_err(|_| LAUNCH_FAILURE)
        };

        let FillParts { head, middle, tail } = split_fill(out.addr(), size_of::<T>(), len, group);
        through_scratch(out, head)?;
        if middle > 0 {
            generate(out.wrapping_add(head), middle)?;
        }
        through_scratch(out.wrapping_add(head + middle), tail)
    }
}

impl Drop for Generator {
    fn drop(&mut self) {
        // The handle is still 0 if `rocrand_create_generator` failed before cuRAND made one.
        if self.handle != 0 {
            // SAFETY: this value owns the generator and the scratch memory, and the driver frees nothing for a null
            // address.
            unsafe {
                let _ = call!(CURAND.curandDestroyGenerator(self.handle));
                let _ = call!(CUDA.cuMemFree_v2(self.scratch));
            }
        }
    }
}

// `export!` exports each function to C, with the status that `to_rocrand_status` makes of its body's `Result`. `call!`
// calls a function of the named library, which loads on first use, and gives such a `Result`.
export! {
    rocrand, rocrand_status, to_rocrand_status;

    fn rocrand_create_generator(result: *mut rocrand_generator, kind: rocrand_rng_type) {
        let kind = curand_rng_type(kind)?;
        let mut generator = Box::<Generator>::default();
        device::ensure_current().map_err(|_| INITIALIZATION_FAILED)?;
        call!(CURAND.curandCreateGenerator(&raw mut generator.handle, kind))?;
        call!(CUDA.cuMemAlloc_v2(&raw mut generator.scratch, ALIGNMENT)).map_err(|_| ALLOCATION_FAILED)?;
        *result.as_mut().ok_or(OUT_OF_RANGE)? = Box::into_raw(generator).cast();
        Ok(())
    }

    fn rocrand_destroy_generator(handle: rocrand_generator) {
        Generator::from_handle(handle).map(|generator| drop(Box::from_raw(generator)))
    }

    fn rocrand_set_stream(handle: rocrand_generator, stream: hipStream_t) {
        let generator = Generator::from_handle(handle)?;
        call!(CURAND.curandSetStream(generator.handle, stream))?;
        generator.stream = stream.addr();
        Ok(())
    }

    fn rocrand_set_seed(handle: rocrand_generator, seed: c_ulonglong) {
        let generator = Generator::from_handle(handle)?;
        call!(CURAND.curandSetPseudoRandomGeneratorSeed(generator.handle, seed))?;
        generator.restart()
    }

    fn rocrand_set_offset(handle: rocrand_generator, offset: c_ulonglong) {
        let generator = Generator::from_handle(handle)?;
        generator.offset = offset;
        generator.restart()
    }
}

/// Exports each fill, given its element type, its distribution's parameters, and cuRAND's function and group size.
macro_rules! fills {
    ($($name:ident($type:ty $(, $moment:ident)*) => $target:ident, in groups of $group:literal;)*) => {
        export! {
            rocrand, rocrand_status, to_rocrand_status;

            $(fn $name(handle: rocrand_generator, out: *mut $type, len: usize $(, $moment: $type)*) {
                let generator = Generator::from_handle(handle)?;
                generator.fill(out, len, $group, |out, len| {
                    call!(CURAND.$target(generator.handle, out, len $(, $moment)*))
                })
            })*
        }
    };
}

fills! {
    rocrand_generate(c_uint) => curandGenerate, in groups of 1;
    rocrand_generate_uniform(f32) => curandGenerateUniform, in groups of 1;
    rocrand_generate_uniform_double(f64) => curandGenerateUniformDouble, in groups of 1;
    rocrand_generate_normal(f32, mean, std) => curandGenerateNormal, in groups of 2;
    rocrand_generate_normal_double(f64, mean, std) => curandGenerateNormalDouble, in groups of 2;
    rocrand_generate_log_normal(f32, mean, std) => curandGenerateLogNormal, in groups of 2;
    rocrand_generate_log_normal_double(f64, mean, std) => curandGenerateLogNormalDouble, in groups of 2;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn curand_gets_aligned_groups_and_the_ends_fit_the_scratch_memory() {
        // Elements of 4 and 8 bytes, made singly (uniform values) and in pairs (normal ones).
        for (size, group) in [(4, 1), (4, 2), (8, 1), (8, 2)] {
            // Every start within two 32-byte spans from an aligned address. The lengths go past the longest head (7
            // elements), so that all three parts occur.
            for (address, len) in (256..320).step_by(size).flat_map(|address| (0..20).map(move |len| (address, len))) {
                let FillParts { head, middle, tail } = split_fill(address, size, len, group);
                assert_eq!(head + middle + tail, len);
                assert!(middle % group == 0 && (middle == 0 || (address + head * size) % ALIGNMENT == 0));
                assert!(head.max(tail).next_multiple_of(group) * size <= ALIGNMENT);
            }
        }
        // An aligned range of whole groups needs no scratch memory.
        assert_eq!(split_fill(256, 4, 1000, 2), FillParts { head: 0, middle: 1000, tail: 0 });
    }
}
