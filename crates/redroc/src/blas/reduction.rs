//! The vector reductions `nrm2`, `amax` and `amin`, which rocBLAS gets wrong for some inputs. The public traits in
//! `level1` call this module.
//!
//! - rocBLAS's `nrm2` sums squares without scaling, so the squares of large elements overflow, and those of small
//!   elements underflow to zero.
//! - In its `amax` and `amin`, a NaN hides the elements that are compared with it. The answer is then neither the NaN
//!   nor the extreme of the other elements.
//!
//! The kernel in `reduction.hip` computes each of the three in one pass over the vector, without waiting. It needs
//! hipRTC. Where that is not installed, [`RocBlas::norm`] and [`RocBlas::extreme_on_host`] give the same results, but
//! wait for the stream.

use std::cmp::Ordering;

use num_complex::Complex64;

use super::range::Limits;
use super::scalar::Element;
use super::{Asum, CopyVector, RocBlas, Scal, Scalar, Vector, raw};
use crate::Result;
use crate::hip::library::own_kernels::KernelFile;
use crate::hip::library::scaling::{exponent_of, times_power_of_two};
use crate::hip::{DevicePtr, DevicePtrMut, HipFunction, LaunchConfig, Pod};

const FILE: KernelFile = KernelFile { name: "reduction.hip", text: include_str!("reduction.hip") };
/// The size of the kernel's workgroups. It must equal `THREADS` in `reduction.hip`.
const THREADS: u32 = 256;
/// The vector gets one workgroup for this many elements, so that a short vector takes only one launch. Eight elements
/// for each thread, like the limit below, is a tuning choice.
const ELEMENTS_PER_WORKGROUP: u32 = 8 * THREADS;
/// Beyond this many workgroups, each takes more elements.
const MAX_WORKGROUPS: u32 = 1024;

/// Room for one workgroup's partial result, of which the largest is the norm's three `f64` sums. The kernel asserts
/// this size.
type PartialResult = [u64; 3];

/// Which element to find, by |re| + |im|: `amax` finds the largest, and `amin` the least.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extreme {
    Largest,
    Least,
}

impl RocBlas {
    /// Waits for the Euclidean norm, using only rocBLAS's kernels.
    ///
    /// rocBLAS's own value is returned if its size shows that no square overflowed or lost accuracy to underflow.
    /// Otherwise the norm is taken of a copy that is scaled by a power of two, which is exact, and is scaled back.
    pub(super) fn norm<T: Scalar>(&self, x: Vector<T>) -> Result<T::Real> {
        let limits = Limits::of::<T>();
        // Below this range, the squares have lost accuracy to underflow. An overflow gives ∞, which is above it.
        let trusted = limits.least_unscaled_norm()..=limits.largest;
        let unscaled = self.unscaled_norm(x)?;
        if trusted.contains(&unscaled.into()) {
            return Ok(unscaled);
        }

        // The sum of magnitudes squares nothing, so it tells whether the elements are large, small, zero or NaN.
        let sum = Asum::<T>::asum(self, x)?;
        let magnitude: f64 = sum.into();
        if magnitude == 0.0 || magnitude.is_nan() {
            return Ok(sum);
        }

        // A norm that was out of range lies in the top or bottom quarter of the exponents, or just beside it. This
        // shift brings it to the middle.
        let shift = exponent_of(limits.largest) * 3 / 4;
        let exponent = if magnitude > 1.0 { -shift } else { shift };
        // `__narrow` rounds a `Complex64` to the element type.
        let factor = T::Real::__narrow(times_power_of_two(1.0, exponent).into());

        let mut copy = self.stream().uninitialised::<T>(x.len())?;
        self.copy(x, &mut copy)?;
        // Scale the real and imaginary parts as reals, since complex arithmetic would turn an infinity into a NaN.
        let mut parts = copy.reinterpret_mut::<T::Real>()?;
        self.scal(factor, &mut parts)?;

        let scaled_norm: f64 = self.unscaled_norm::<T::Real>(Vector::from(&parts))?.into();
        Ok(T::Real::__narrow(times_power_of_two(scaled_norm, -exponent).into()))
    }

    /// Waits for rocBLAS's own `nrm2`.
    fn unscaled_norm<T: Scalar>(&self, x: Vector<T>) -> Result<T::Real> {
        self.reduce_to_host(|result| self.reduce_vector(raw::nrm2::<T>, &x.raw("x")?, result))
    }

    /// Writes the Euclidean norm to `result`.
    pub(super) fn norm_into<T: Scalar>(&self, x: Vector<T>, result: &mut impl DevicePtrMut<T::Real>) -> Result<()> {
        self.reduce_with_own_kernel("Norm", x, result, || self.norm(x))
    }

    /// Writes the position in memory, from 1, of the first NaN or else of the first extreme element. It is 0
    /// if `x` is empty.
    pub(super) fn extreme_into<T: Scalar>(
        &self,
        extreme: Extreme,
        x: Vector<T>,
        result: &mut impl DevicePtrMut<i32>,
    ) -> Result<()> {
        let reduction = if extreme == Extreme::Largest { "Largest" } else { "Least" };
        self.reduce_with_own_kernel(reduction, x, result, || self.extreme_on_host(extreme, x))
    }

    /// Runs the reduction that has the C++ name `reduction` in `reduction.hip`. Its result must have the type `R`.
    ///
    /// If hipRTC is not installed, uploads the value that `without_compiler` computes.
    fn reduce_with_own_kernel<T: Scalar, R: Pod>(
        &self,
        reduction: &str,
        x: Vector<T>,
        result: &mut impl DevicePtrMut<R>,
        without_compiler: impl FnOnce() -> Result<R>,
    ) -> Result<()> {
        // Check the arguments before anything is compiled, and for both ways of computing the result.
        x.raw("x")?;
        super::check::one_element(DevicePtr::as_view(result).len())?;

        let real = if size_of::<T::Real>() == size_of::<f32>() { "float" } else { "double" };
        let parts = if T::COMPLEX { 2 } else { 1 };
        let name = format!("reduce<{reduction}<{real}, {parts}>>");

        let stream = self.stream();
        // This fails during a graph capture, and keeps one from beginning between the steps. The text is for its error.
        stream.outside_capture("calling a maths library", || {
            match self.own_kernels.get_if_compilable(stream.context(), FILE, &name)? {
                Some(kernel) => self.launch_reduction(&kernel, x, result),
                None => stream.memcpy_htod(&[without_compiler()?], result),
            }
        })
    }

    /// Reduces `x` to a partial result for each workgroup. If there are several, a second launch merges them.
    ///
    /// `kernel` must be the instance for `T` and `R`, and `result` must hold an element.
    fn launch_reduction<T: Scalar, R: Pod>(
        &self,
        kernel: &HipFunction,
        x: Vector<T>,
        result: &mut impl DevicePtrMut<R>,
    ) -> Result<()> {
        let raw = x.raw("x")?;
        let elements = x.view();
        let inc = raw.inc.abs();
        let workgroups = (raw.len as u32).div_ceil(ELEMENTS_PER_WORKGROUP).clamp(1, MAX_WORKGROUPS);
        let mut partials = self.stream().uninitialised::<PartialResult>(workgroups as usize)?;
        let mut result = result.as_view_mut();

        let mut launch = |workgroups: u32, len: i32, partial_count: i32| {
            let config = LaunchConfig { grid_dim: (workgroups, 1, 1), block_dim: (THREADS, 1, 1), shared_mem_bytes: 0 };
            let mut launch = self.stream().launch_builder(kernel);
            launch.arg(&elements).arg(&len).arg(&inc).arg(&mut partials).arg(&partial_count).arg(&mut result);
            // SAFETY: `x` lies within its buffer, each workgroup has a partial result, and `result` has an element.
            unsafe { launch.launch(config) }
        };
        // The first launch reads all the elements, and no partial results.
        launch(workgroups, raw.len, 0)?;
        if workgroups > 1 {
            // The second has one workgroup, which reads no elements and merges the first launch's partial results.
            launch(1, 0, workgroups as i32)?;
        }
        Ok(())
    }

    /// Downloads `x`, and finds the position that [`extreme_into`](Self::extreme_into) writes.
    #[cold]
    fn extreme_on_host<T: Scalar>(&self, extreme: Extreme, x: Vector<T>) -> Result<i32> {
        let mut packed = self.stream().uninitialised::<T>(x.len())?;
        // `forwards` drops the sign of the increment, so the copy is in the order of memory.
        self.copy(x.forwards(), &mut packed)?;
        let elements = self.stream().clone_dtoh(&packed)?;

        let extreme_first = |&first: &usize, &second: &usize| {
            // `__widen` converts any element type to `Complex64`, exactly.
            let ascending = compare_magnitudes(elements[first].__widen(), elements[second].__widen());
            if extreme == Extreme::Least { ascending } else { ascending.reverse() }
        };
        let first_nan = elements.iter().position(|element| element.__widen().is_nan());
        // Of equal elements, `min_by` returns the first.
        let index = first_nan.or_else(|| (0..elements.len()).min_by(extreme_first));
        Ok(index.map_or(0, |index| index as i32 + 1))
    }
}

/// Compares by |re| + |im|. Where both sums overflow, the sums of the halves decide.
fn compare_magnitudes(first: Complex64, second: Complex64) -> Ordering {
    let key = |z: Complex64| (z.l1_norm(), (z.re / 2.0).abs() + (z.im / 2.0).abs());
    key(first).partial_cmp(&key(second)).unwrap_or(Ordering::Equal)
}
