//! Dropout.

use std::marker::PhantomData;

use redroc_sys::miopen::{miopenDropoutDescriptor, miopenRNGType_t};

use super::check::{named, require};
use super::handle::Descriptor;
use super::{Float, Miopen, Shape, Tensor};
use crate::Result;
use crate::hip::{DevicePtr, DevicePtrMut, HipSlice};

/// No less than the size of one generator. MIOpen checks that it is given enough of them.
const GENERATOR_BYTES: usize = 48;
/// MIOpen has a generator for each thread, in groups of this many.
const GROUP: usize = 256;

/// Which elements a call to [`Miopen::dropout`] kept, for its backward pass.
#[derive(Debug)]
pub struct DropoutMask<T> {
    /// Points into `generators`.
    dropout: Descriptor<miopenDropoutDescriptor>,
    generators: HipSlice<u8>,
    shape: Shape,
    /// One for each element.
    kept: HipSlice<u8>,
    element: PhantomData<T>,
}

/// # Dropout
impl Miopen {
    /// Sets each element of `y` to zero with this probability, or else to `x / (1 − probability)`.
    ///
    /// The choice depends only on the seed and the size, so give each step of training a new seed.
    pub fn dropout<T: Float>(
        &self,
        probability: f32,
        seed: u64,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<DropoutMask<T>> {
        named("dropout", || {
            require!((0.0..=1.0).contains(&probability), "`probability` is {probability}, but must be from 0 to 1");
            let shape = x.shape();
            let x = x.operand();
            let y = y.expect("y", shape)?;
            let len = shape.len();
            let all = shape.flat().describe::<T>()?;
            // SAFETY: the only other argument is the result's place.
            let most: usize = self.run(&[], |h| unsafe { get!(|n| miopen::miopenDropoutGetStatesSize(h, n)) })?;
            let bytes = most.min(len.next_multiple_of(GROUP).saturating_mul(GENERATOR_BYTES));
            let mask = DropoutMask {
                dropout: descriptor!(miopenCreateDropoutDescriptor, miopenDestroyDropoutDescriptor)?,
                generators: self.stream().uninitialised(bytes)?,
                shape,
                kept: self.stream().uninitialised(len)?,
                element: PhantomData,
            };

            let generators = mask.generators.as_view();
            let kept = mask.kept.as_view();
            let dropout = mask.dropout.raw();
            let d = all.raw();
            let states = generators.raw();
            let p = probability;
            let kind = miopenRNGType_t::MIOPEN_RNG_PSEUDO_XORWOW;
            // MIOpen never advances its generators, so they are seeded for each call. It would also keep
            // a kernel for each seed that it sees, so the descriptor is then restored with a fixed one.
            // SAFETY: the generators have `bytes`, and the other buffers have `len` elements.
            self.run(&[x.span(), y.span(), generators.span(), kept.span()], |h| unsafe {
                call!(miopen::miopenSetDropoutDescriptor(dropout, h, p, states, bytes, seed, false, false, kind))?;
                call!(miopen::miopenRestoreDropoutDescriptor(dropout, h, p, states, bytes, 0, false, false, kind))?;
                call!(miopen::miopenDropoutForward(h, dropout, d, d, x.raw(), d, y.raw(), kept.raw(), len))
            })?;
            Ok(mask)
        })
    }

    /// Sets `dx` to the gradient of `x`, given that of `y`.
    pub fn dropout_backward<T: Float>(
        &self,
        mask: &DropoutMask<T>,
        dy: &Tensor<T, impl DevicePtr<T>>,
        dx: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        named("dropout_backward", || {
            let dy = dy.expect("dy", mask.shape)?;
            let dx = dx.expect("dx", mask.shape)?;
            let kept = mask.kept.as_view();
            let all = mask.shape.flat().describe::<T>()?;
            let dropout = mask.dropout.raw();
            let d = all.raw();
            // SAFETY: the tensors have the shape of the forward pass, which sized the mask.
            self.run(&[dy.span(), dx.span(), kept.span(), mask.generators.as_view().span()], |h| unsafe {
                call!(miopen::miopenDropoutBackward(h, dropout, d, d, dy.raw(), d, dx.raw(), kept.raw(), kept.len()))
            })
        })
    }
}
