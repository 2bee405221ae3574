//! A neural network's convolutions and their gradients, with MIOpen's kernels.
//!
//! Each of the three public passes goes through [`Miopen::convolve`], which
//!
//! 1. checks the shapes against the settings ([`geometry`]),
//! 2. turns a pass of a transposed convolution into the matching pass of an ordinary one,
//! 3. takes the algorithm from the handle's [`AlgorithmCache`], or has MIOpen search for one, and
//! 4. runs that algorithm ([`passes`]).
//!
//! `x` is the input, `w` the filter and `y` the output, and a leading `d` marks the gradient of the loss with respect
//! to that tensor.

mod geometry;
mod passes;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};

pub use geometry::Convolution;
use geometry::SettingsKey;
use parking_lot::Mutex;
use passes::{Algorithm, Pass, Problem, Tensors};
use redroc_sys::miopen::miopenDataType_t;

use super::check::{named, require};
use super::handle::{ONE, ZERO};
use super::tensor::Operand;
use super::{Element, Float, Miopen, Shape, Tensor};
use crate::Result;
use crate::hip::{DevicePtr, DevicePtrMut};

/// All that the choice of an algorithm depends on. The shapes imply the number of groups.
#[derive(PartialEq, Eq, Hash)]
struct ProblemKey {
    pass: Pass,
    element_type: miopenDataType_t,
    x: Shape,
    w: Shape,
    y: Shape,
    settings: SettingsKey,
}

/// The algorithm for each problem that a handle has met.
#[derive(Default)]
pub(super) struct AlgorithmCache {
    chosen: Mutex<HashMap<ProblemKey, Algorithm>>,
    /// How many searches have run. It is outside the lock, which is held while a search waits for the stream.
    searches: AtomicUsize,
}

impl AlgorithmCache {
    /// The algorithm for `key`, from `search` if this is the first time that it is asked for.
    fn get_or_search(&self, key: ProblemKey, search: impl FnOnce() -> Result<Algorithm>) -> Result<Algorithm> {
        // The lock is held during the search, so that two threads cannot search for one problem. MIOpen keeps the
        // chosen kernel in the handle, where a second search could replace the one that the cached algorithm runs.
        match self.chosen.lock().entry(key) {
            Entry::Occupied(entry) => Ok(*entry.get()),
            Entry::Vacant(entry) => {
                self.searches.fetch_add(1, Ordering::Relaxed);
                Ok(*entry.insert(search()?))
            }
        }
    }
}

impl fmt::Debug for AlgorithmCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AlgorithmCache").field("searches", &self.searches).finish_non_exhaustive()
    }
}

/// # Convolution
///
/// The first call for each pass, element type, set of shapes and settings runs MIOpen's find step,
/// which compiles and times algorithms and waits for the stream. Later calls reuse its choice.
impl Miopen {
    /// Sets `y` to the convolution of `x` with the filter `w`.
    ///
    /// # Errors
    ///
    /// If [`Convolution::output_shape`] fails or `y` has another shape, and the [common errors](crate::dnn#errors).
    /// The kind is [`Unsupported`](crate::ErrorKind::Unsupported) if the find step finds no algorithm.
    pub fn convolution<T: Element, const D: usize>(
        &self,
        convolution: Convolution<D>,
        x: &Tensor<T, impl DevicePtr<T>>,
        w: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        // `named` starts each error with the method's name.
        named("convolution", || self.convolve(Pass::Forward, convolution, x.operand(), w.operand(), ("y", y)))
    }

    /// Sets `dx` to the gradient of `x`, given the gradient of `y`.
    ///
    /// # Errors
    ///
    /// As for [`convolution`](Self::convolution), with `dx` in the place of `x`, and `dy` in the place of `y`.
    pub fn convolution_backward_data<T: Element, const D: usize>(
        &self,
        convolution: Convolution<D>,
        w: &Tensor<T, impl DevicePtr<T>>,
        dy: &Tensor<T, impl DevicePtr<T>>,
        dx: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        named("convolution_backward_data", || {
            self.convolve(Pass::BackwardData, convolution, dx.operand(), w.operand(), ("dy", dy))
        })
    }

    /// Sets `dw` to the gradient of `w`, given the gradient of `y`.
    ///
    /// # Errors
    ///
    /// As for [`convolution`](Self::convolution), with `dw` in the place of `w`, and `dy` in the place of `y`.
    pub fn convolution_backward_weights<T: Element, const D: usize>(
        &self,
        convolution: Convolution<D>,
        x: &Tensor<T, impl DevicePtr<T>>,
        dy: &Tensor<T, impl DevicePtr<T>>,
        dw: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        named("convolution_backward_weights", || {
            self.convolve(Pass::BackwardWeights, convolution, x.operand(), dw.operand(), ("dy", dy))
        })
    }

    /// Sets `db`, which is 1×C×1×…, to the sum of `dy` over all axes but the channels. That is the
    /// gradient of a bias that was given to [`add`](Self::add).
    ///
    /// # Errors
    ///
    /// If `dy` has only one axis or `db` has other sizes, and the [common errors](crate::dnn#errors).
    pub fn bias_backward<T: Float>(
        &self,
        dy: &Tensor<T, impl DevicePtr<T>>,
        db: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        named("bias_backward", || {
            let shape = dy.shape();
            let rank = shape.dims().len();
            // `require!` returns an `InvalidArgument` error unless its condition holds.
            require!(rank >= 2, "`dy` is {shape}, and so has no channels");
            let batch = shape.dims()[0];
            let channels = shape.dims()[1];
            // 1×C×1×…, with as many axes as `dy`.
            let bias_shape = Shape::new(&[1, channels, 1, 1, 1][..rank])?;
            let db = db.expect_shape("db", bias_shape.with_layout(db.shape().layout()))?;

            // MIOpen is told of four axes whatever the rank, with all spatial axes merged into the last.
            let pixels = shape.len() / batch / channels;
            let dy_descriptor = Shape::new(&[batch, channels, 1, pixels])?.describe::<T>()?;
            let db_descriptor = Shape::new(&[1, channels, 1, 1])?.describe::<T>()?;
            let dy_desc = dy_descriptor.raw();
            let db_desc = db_descriptor.raw();
            // The kernel needs row-major data, so an NHWC tensor goes through a temporary copy in that order.
            self.in_row_major([dy.operand()], db, |[dy], db| {
                // `submit` locks the stream, and orders the call after earlier work on the buffers whose `span`s are
                // listed. It fails during a graph capture.
                // SAFETY: the descriptors have as many elements as the tensors.
                self.submit(&[dy.span(), db.span()], |handle| unsafe {
                    // `ONE` and `ZERO` are the factors in MIOpen's `output = alpha × result + beta × output`.
                    call!(miopen::miopenConvolutionBackwardBias(
                        handle,
                        ONE,
                        dy_desc,
                        dy.raw(),
                        ZERO,
                        db_desc,
                        db.raw()
                    ))
                })
            })
        })
    }

    /// How many find steps this handle has run. If the count keeps growing, shapes vary from call to call.
    pub fn searches(&self) -> usize {
        self.algorithms.searches.load(Ordering::Relaxed)
    }

    /// Runs one pass. In a backward pass, `x`, `w` or `y` may be that tensor's gradient. Errors call `y` `y_name`.
    /// The tensor that `pass` computes must come from a mutable borrow.
    fn convolve<T: Element, const D: usize>(
        &self,
        pass: Pass,
        convolution: Convolution<D>,
        x: Operand<T>,
        w: Operand<T>,
        (y_name, y): (&str, &Tensor<T, impl DevicePtr<T>>),
    ) -> Result<()> {
        let y = y.expect_shape(y_name, convolution.output_shape(x.shape(), w.shape())?)?;

        // A transposed convolution from `x` to `y` is the backward-data pass of an ordinary one from `y` to `x`.
        let is_transposed = convolution.transposed.is_some();
        let tensors = if is_transposed { Tensors { x: y, w, y: x } } else { Tensors { x, w, y } };
        let pass = match pass {
            Pass::Forward if is_transposed => Pass::BackwardData,
            Pass::BackwardData if is_transposed => Pass::Forward,
            _ => pass,
        };

        // SAFETY: `y` has the shape that follows from the other two.
        let problem = unsafe { Problem::new(pass, convolution, tensors) }?;
        let key = ProblemKey {
            pass,
            element_type: T::TYPE,
            x: tensors.x.shape(),
            w: tensors.w.shape(),
            y: tensors.y.shape(),
            settings: convolution.settings_key(),
        };
        let algorithm = self.algorithms.get_or_search(key, || problem.search(self))?;

        // SAFETY: the key holds the whole problem, and the cache belongs to this handle.
        self.stream().outside_capture("calling a maths library", || unsafe { problem.run(self, algorithm) })
    }
}
