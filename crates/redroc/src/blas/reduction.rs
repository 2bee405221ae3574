//! `nrm2`, `amax` and `amin`, for which rocBLAS alone will not do.
//!
//! Its `nrm2` sums squares unscaled, so they overflow or vanish. In its `amax` and `amin`, a NaN hides the
//! elements that are compared with it, and the answer is then neither the NaN nor the extreme of the rest.
//!
//! The kernel in `reduction.hip` does all three in one pass, without waiting. Where hipRTC is not installed,
//! they are worked out in ways that wait.

use std::cmp::Ordering;

use super::range::Limits;
use super::scalar::Element;
use super::{Asum, CopyVector, RocBlas, Scal, Scalar, Vector, raw};
use crate::Result;
use crate::hip::library::own_kernels::KernelFile;
use crate::hip::library::scaling::{exponent_of, times_power_of_two};
use crate::hip::{DevicePtr, DevicePtrMut, HipFunction, LaunchConfig, Pod};

const FILE: KernelFile = KernelFile { name: "reduction.hip", text: include_str!("reduction.hip") };
/// The size of the kernel's workgroups.
const THREADS: u32 = 256;
/// A workgroup gets at least this many elements, so that a short vector takes one launch.
const ELEMENTS_PER_GROUP: u32 = 8 * THREADS;
const MOST_GROUPS: u32 = 1024;

/// Room for any of the kernel's partial results.
type Partial = [u64; 3];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extreme {
    Largest,
    Least,
}

impl RocBlas {
    /// Waits for the norm. rocBLAS's own serves where no square was out of range, so this needs no compiler.
    pub(super) fn norm<T: Scalar>(&self, x: Vector<T>) -> Result<T::Real> {
        let limits = Limits::of::<T>();
        let plain = self.plain_norm(x)?;
        if (limits.least_plain_norm()..=limits.largest).contains(&plain.into()) {
            return Ok(plain);
        }
        let sum = Asum::<T>::asum(self, x)?;
        let size: f64 = sum.into();
        if size == 0.0 || size.is_nan() {
            return Ok(sum);
        }
        // A norm that was out of range lies in an outer quarter of the exponents, or just beside it. This
        // brings it to the middle.
        let shift = exponent_of(limits.largest) * 3 / 4;
        let exponent = if size > 1.0 { -shift } else { shift };
        let mut copy = self.stream().uninitialised::<T>(x.len())?;
        self.copy(x, &mut copy)?;
        // Complex arithmetic would turn an infinity into a NaN.
        let mut parts = copy.reinterpret_mut::<T::Real>()?;
        self.scal(T::Real::__narrow(times_power_of_two(1.0, exponent).into()), &mut parts)?;
        let norm: f64 = self.plain_norm::<T::Real>(Vector::from(&parts))?.into();
        Ok(T::Real::__narrow(times_power_of_two(norm, -exponent).into()))
    }

    fn plain_norm<T: Scalar>(&self, x: Vector<T>) -> Result<T::Real> {
        self.fetch(|result| self.reduce_one(raw::nrm2::<T>, &x.raw("x")?, result))
    }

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

    /// Runs one of the kernel's reductions, whose result must have the type `R`.
    fn reduce_with_own_kernel<T: Scalar, R: Pod>(
        &self,
        reduction: &str,
        x: Vector<T>,
        result: &mut impl DevicePtrMut<R>,
        without_compiler: impl FnOnce() -> Result<R>,
    ) -> Result<()> {
        x.raw("x")?;
        super::check::one_element(DevicePtr::as_view(result).len())?;
        let real = if size_of::<T::Real>() == 4 { "float" } else { "double" };
        let name = format!("reduce<{reduction}<{real}, {}>>", if T::COMPLEX { 2 } else { 1 });
        let stream = self.stream();
        stream.outside_capture("calling a maths library", || {
            match self.own_kernels.get_if_compilable(stream.context(), FILE, &name)? {
                Some(kernel) => self.launch_reduction(&kernel, x, result),
                None => stream.memcpy_htod(&[without_compiler()?], result),
            }
        })
    }

    /// `kernel` must be for these types, and `result` must hold an element.
    fn launch_reduction<T: Scalar, R: Pod>(
        &self,
        kernel: &HipFunction,
        x: Vector<T>,
        result: &mut impl DevicePtrMut<R>,
    ) -> Result<()> {
        let raw = x.raw("x")?;
        let elements = x.view();
        let inc = raw.inc.abs();
        let groups = (raw.len as u32).div_ceil(ELEMENTS_PER_GROUP).clamp(1, MOST_GROUPS);
        let mut partials = self.stream().uninitialised::<Partial>(groups as usize)?;
        let mut result = result.as_view_mut();
        let mut launch = |groups: u32, len: i32, count: i32| {
            let config = LaunchConfig { grid_dim: (groups, 1, 1), block_dim: (THREADS, 1, 1), shared_mem_bytes: 0 };
            let mut launch = self.stream().launch_builder(kernel);
            launch.arg(&elements).arg(&len).arg(&inc).arg(&mut partials).arg(&count).arg(&mut result);
            // SAFETY: `x` lies within its buffer, each workgroup has a partial result, and `result` has an element.
            unsafe { launch.launch(config) }
        };
        launch(groups, raw.len, 0)?;
        if groups > 1 { launch(1, 0, groups as i32) } else { Ok(()) }
    }

    #[cold]
    fn extreme_on_host<T: Scalar>(&self, extreme: Extreme, x: Vector<T>) -> Result<i32> {
        let mut packed = self.stream().uninitialised::<T>(x.len())?;
        self.copy(x.forwards(), &mut packed)?;
        let elements = self.stream().clone_dtoh(&packed)?;
        // The halves order the sums that overflow.
        let size = |index: &usize| {
            let element = elements[*index].__widen();
            (element.l1_norm(), (element.re / 2.0).abs() + (element.im / 2.0).abs())
        };
        let better_first = |first: &usize, second: &usize| {
            let rising = size(first).partial_cmp(&size(second)).unwrap_or(Ordering::Equal);
            if extreme == Extreme::Least { rising } else { rising.reverse() }
        };
        let first_nan = elements.iter().position(|element| element.__widen().is_nan());
        Ok(first_nan.or_else(|| (0..elements.len()).min_by(better_first)).map_or(0, |index| index as i32 + 1))
    }
}
