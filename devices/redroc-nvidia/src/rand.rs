//! rocRAND's pseudo-random generators, over cuRAND. The values are cuRAND's, and not rocRAND's.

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

/// cuRAND stores several values at once, so it is only ever given addresses that are multiples of this.
const ALIGNMENT: usize = 32;

fn status(outcome: Result) -> rocrand_status {
    match outcome {
        Ok(()) => rocrand_status::ROCRAND_STATUS_SUCCESS,
        // These are numbered alike.
        Err(status @ 100..=106) => rocrand_status(status),
        Err(LAUNCH_FAILURE) => rocrand_status::ROCRAND_STATUS_LAUNCH_FAILURE,
        Err(_) => rocrand_status::ROCRAND_STATUS_INTERNAL_ERROR,
    }
}

/// As a `curandRngType_t`.
fn algorithm(algorithm: rocrand_rng_type) -> Result<c_int> {
    match algorithm {
        rocrand_rng_type::ROCRAND_RNG_PSEUDO_DEFAULT | rocrand_rng_type::ROCRAND_RNG_PSEUDO_XORWOW => Ok(101),
        rocrand_rng_type::ROCRAND_RNG_PSEUDO_MRG32K3A => Ok(121),
        rocrand_rng_type::ROCRAND_RNG_PSEUDO_PHILOX4_32_10 => Ok(161),
        _ => Err(TYPE_ERROR),
    }
}

/// The lengths of a fill's start, middle and end. The middle is aligned, and a multiple of `group`.
fn parts(address: usize, size: usize, len: usize, group: usize) -> [usize; 3] {
    let start = (address.wrapping_neg() % ALIGNMENT / size).min(len);
    let end = (len - start) % group;
    [start, len - start - end, end]
}

#[derive(Default)]
struct Generator {
    handle: usize,
    stream: usize,
    offset: c_ulonglong,
    /// `ALIGNMENT` bytes of device memory, through which the ends of a fill are copied.
    scratch: usize,
}

impl Generator {
    /// # Safety
    ///
    /// The handle must be null, or from `rocrand_create_generator` and not in use.
    unsafe fn of<'a>(handle: rocrand_generator) -> Result<&'a mut Self> {
        // SAFETY: the caller's promise.
        unsafe { handle.cast::<Self>().as_mut() }.ok_or(NOT_INITIALIZED)
    }

    /// Goes back to the offset. A new seed does that in rocRAND, but not in cuRAND.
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
        let through_scratch = |out: *mut T, len: usize| {
            if len == 0 {
                return Ok(());
            }
            generate(self.scratch as *mut T, len.next_multiple_of(group))?;
            // SAFETY: this is a part of the caller's range, and no longer than the scratch memory.
            unsafe { call!(CUDA.cuMemcpyAsync(out, self.scratch, len * size_of::<T>(), self.stream)) }
                .map_err(|_| LAUNCH_FAILURE)
        };
        let [start, middle, end] = parts(out.addr(), size_of::<T>(), len, group);
        through_scratch(out, start)?;
        if middle > 0 {
            generate(out.wrapping_add(start), middle)?;
        }
        through_scratch(out.wrapping_add(start + middle), end)
    }
}

impl Drop for Generator {
    fn drop(&mut self) {
        if self.handle != 0 {
            // SAFETY: both are ours, and the driver takes a null address for nothing.
            let _ =
                unsafe { (call!(CURAND.curandDestroyGenerator(self.handle)), call!(CUDA.cuMemFree_v2(self.scratch))) };
        }
    }
}

export! {
    rocrand, rocrand_status, status;

    fn rocrand_create_generator(result: *mut rocrand_generator, kind: rocrand_rng_type) {
        let kind = algorithm(kind)?;
        let mut generator = Box::<Generator>::default();
        device::current().map_err(|_| INITIALIZATION_FAILED)?;
        call!(CURAND.curandCreateGenerator(&raw mut generator.handle, kind))?;
        call!(CUDA.cuMemAlloc_v2(&raw mut generator.scratch, ALIGNMENT)).map_err(|_| ALLOCATION_FAILED)?;
        *result.as_mut().ok_or(OUT_OF_RANGE)? = Box::into_raw(generator).cast();
        Ok(())
    }

    fn rocrand_destroy_generator(handle: rocrand_generator) {
        Generator::of(handle).map(|generator| drop(Box::from_raw(generator)))
    }

    fn rocrand_set_stream(handle: rocrand_generator, stream: hipStream_t) {
        let generator = Generator::of(handle)?;
        call!(CURAND.curandSetStream(generator.handle, stream))?;
        generator.stream = stream.addr();
        Ok(())
    }

    fn rocrand_set_seed(handle: rocrand_generator, seed: c_ulonglong) {
        let generator = Generator::of(handle)?;
        call!(CURAND.curandSetPseudoRandomGeneratorSeed(generator.handle, seed))?;
        generator.restart()
    }

    fn rocrand_set_offset(handle: rocrand_generator, offset: c_ulonglong) {
        let generator = Generator::of(handle)?;
        generator.offset = offset;
        generator.restart()
    }
}

macro_rules! fills {
    ($($name:ident($type:ty $(, $moment:ident)*) => $target:ident, in groups of $group:literal;)*) => {
        export! {
            rocrand, rocrand_status, status;

            $(fn $name(handle: rocrand_generator, out: *mut $type, len: usize $(, $moment: $type)*) {
                let generator = Generator::of(handle)?;
                generator.fill(out, len, $group, |out, len| call!(CURAND.$target(generator.handle, out, len $(, $moment)*)))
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
        for (size, group) in [(4, 1), (4, 2), (8, 1), (8, 2)] {
            for (address, len) in (256..320).step_by(size).flat_map(|address| (0..20).map(move |len| (address, len))) {
                let [start, middle, end] = parts(address, size, len, group);
                assert_eq!(start + middle + end, len);
                assert!(middle % group == 0 && (middle == 0 || (address + start * size) % ALIGNMENT == 0));
                assert!(start.max(end).next_multiple_of(group) * size <= ALIGNMENT);
            }
        }
        assert_eq!(parts(256, 4, 1000, 2), [0, 1000, 0]);
    }
}
