//! A neural network's dropout layer and its gradient, with MIOpen's kernels.
//!
//! MIOpen draws its random numbers from XORWOW generators in a buffer of ours, one for each thread. It never advances
//! the generators, so a second call would drop the same elements. Each forward pass therefore seeds new generators, and
//! returns them in a [`DropoutMask`] with MIOpen's record of the elements that it kept.

use std::marker::PhantomData;

use redroc_sys::miopen::{miopenDropoutDescriptor, miopenRNGType_t};

use super::check::{named, require};
use super::handle::Descriptor;
use super::{Float, Miopen, Shape, Tensor};
use crate::Result;
use crate::hip::{DevicePtr, DevicePtrMut, HipSlice};

/// No less than the size of one generator's state. MIOpen checks that it is given enough states.
const GENERATOR_BYTES: usize = 48;
/// MIOpen has a generator for each thread, in workgroups of this many.
const MIOPEN_WORKGROUP_SIZE: usize = 256;

/// Which elements a call to [`Miopen::dropout`] kept, for its backward pass.
#[derive(Debug)]
pub struct DropoutMask<T> {
    /// Points into `generators`.
    descriptor: Descriptor<miopenDropoutDescriptor>,
    generators: HipSlice<u8>,
    shape: Shape,
    /// MIOpen's reserve space: a byte for each element, which says whether the element was kept.
    kept: HipSlice<u8>,
    element: PhantomData<T>,
}

/// # Dropout
impl Miopen {
    /// Sets each element of `y` to zero with this probability, or else to `x / (1 − probability)`.
    ///
    /// The choice depends only on the seed and the size, so give each step of training a new seed.
    ///
    /// # Errors
    ///
    /// If `probability` is not from 0 to 1 or the shapes differ, and the [common errors](crate::dnn#errors).
    pub fn dropout<T: Float>(
        &self,
        probability: f32,
        seed: u64,
        x: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<DropoutMask<T>> {
        // `named` starts each error with the method's name, and `require!` returns an `InvalidArgument` error unless
        // its condition holds.
        named("dropout", || {
            require!((0.0..=1.0).contains(&probability), "`probability` is {probability}, but must be from 0 to 1");
            let shape = x.shape();
            let x = x.operand();
            let y = y.expect_shape("y", shape)?;

            // Dropout ignores axes, so one flat descriptor serves for `x`, `y` and the shape of the noise.
            let len = shape.len();
            let flat_descriptor = shape.flat().describe::<T>()?;
            let generator_bytes = self.dropout_generator_bytes(len)?;
            let mask = DropoutMask {
                // `descriptor!` creates an empty descriptor, and pairs it with the destructor to run on drop.
                descriptor: descriptor!(miopenCreateDropoutDescriptor, miopenDestroyDropoutDescriptor)?,
                generators: self.stream().uninitialised(generator_bytes)?,
                shape,
                kept: self.stream().uninitialised(len)?,
                element: PhantomData,
            };

            let flat = flat_descriptor.raw();
            let dropout = mask.descriptor.raw();
            let generators = mask.generators.as_view();
            let kept = mask.kept.as_view();
            // `submit` locks the stream, and orders the call after earlier work on the buffers whose `span`s are
            // listed. It fails during a graph capture.
            // SAFETY: the generators have `generator_bytes`, and the other buffers have `len` elements.
            self.submit(&[x.span(), y.span(), generators.span(), kept.span()], |handle| unsafe {
                let reuses_mask = false;
                let advances_state = false;
                macro_rules! configure {
                    ($function:ident, $seed:expr) => {
                        call!(miopen::$function(
                            dropout,
                            handle,
                            probability,
                            generators.raw(),
                            generator_bytes,
                            $seed,
                            reuses_mask,
                            advances_state,
                            miopenRNGType_t::MIOPEN_RNG_PSEUDO_XORWOW
                        ))
                    };
                }
                // "Set" seeds the generators. The forward call would cache one more kernel for each seed that it finds
                // in the descriptor, without limit. So "restore", which leaves the generators alone, then replaces the
                // seed with a fixed one, whose value is arbitrary.
                configure!(miopenSetDropoutDescriptor, seed)?;
                let fixed_seed = 0;
                configure!(miopenRestoreDropoutDescriptor, fixed_seed)?;
                call!(miopen::miopenDropoutForward(
                    handle,
                    dropout,
                    flat,
                    flat,
                    x.raw(),
                    flat,
                    y.raw(),
                    kept.raw(),
                    len
                ))
            })?;
            Ok(mask)
        })
    }

    /// The size of the generators for a dropout of `len` elements. A small tensor needs fewer than MIOpen's full set.
    fn dropout_generator_bytes(&self, len: usize) -> Result<usize> {
        // `get!` checks the C function's status, and returns what it writes through the argument between the bars.
        // SAFETY: the only other argument is the result's place.
        let full_set: usize =
            self.submit(&[], |handle| unsafe { get!(|bytes| miopen::miopenDropoutGetStatesSize(handle, bytes)) })?;
        let one_for_each_element = len.next_multiple_of(MIOPEN_WORKGROUP_SIZE).saturating_mul(GENERATOR_BYTES);
        Ok(full_set.min(one_for_each_element))
    }

    /// Sets `dx` to the gradient of `x`, given the gradient of `y`.
    ///
    /// # Errors
    ///
    /// If a shape is not that of the forward pass, and the [common errors](crate::dnn#errors).
    pub fn dropout_backward<T: Float>(
        &self,
        mask: &DropoutMask<T>,
        dy: &Tensor<T, impl DevicePtr<T>>,
        dx: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        named("dropout_backward", || {
            let dy = dy.expect_shape("dy", mask.shape)?;
            let dx = dx.expect_shape("dx", mask.shape)?;

            let flat = mask.shape.flat().describe::<T>()?;
            let generators = mask.generators.as_view();
            let kept = mask.kept.as_view();
            // SAFETY: the tensors have the shape of the forward pass, which sized the mask.
            self.submit(&[dy.span(), dx.span(), kept.span(), generators.span()], |handle| unsafe {
                call!(miopen::miopenDropoutBackward(
                    handle,
                    mask.descriptor.raw(),
                    flat.raw(),
                    flat.raw(),
                    dy.raw(),
                    flat.raw(),
                    dx.raw(),
                    kept.raw(),
                    kept.len()
                ))
            })
        })
    }
}
