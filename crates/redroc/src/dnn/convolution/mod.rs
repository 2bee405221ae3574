//! Convolutions and their gradients.

mod geometry;
mod passes;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};

pub use geometry::Convolution;
use parking_lot::Mutex;
use passes::{Algorithm, Pass, Problem};
use redroc_sys::miopen::miopenDataType_t;

use super::check::{named, require};
use super::handle::{ONE, ZERO};
use super::tensor::Operand;
use super::{Element, Float, Miopen, Shape, Tensor};
use crate::Result;
use crate::hip::{DevicePtr, DevicePtrMut};

/// All that an algorithm depends on. The shapes imply the number of groups.
type Key = (Pass, miopenDataType_t, [Shape; 3], [[usize; 3]; 3]);

/// The algorithm for each problem that a handle has met.
#[derive(Default)]
pub(super) struct Searches {
    found: Mutex<HashMap<Key, Algorithm>>,
    /// Apart from the table, whose lock is held while a search waits for the stream.
    count: AtomicUsize,
}

impl fmt::Debug for Searches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Searches").field("count", &self.count).finish_non_exhaustive()
    }
}

/// # Convolution
///
/// The first call for each pass, element type, set of shapes and settings runs MIOpen's find step,
/// which compiles and times algorithms and waits for the stream. Later calls reuse its choice.
impl Miopen {
    /// Sets `y` to the convolution of `x` with the filter `w`.
    pub fn convolution<T: Element, const D: usize>(
        &self,
        convolution: Convolution<D>,
        x: &Tensor<T, impl DevicePtr<T>>,
        w: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        named("convolution", || self.convolve(Pass::Forward, convolution, x.operand(), w.operand(), ("y", y)))
    }

    /// Sets `dx` to the gradient of `x`, given that of `y`.
    pub fn convolution_backward_data<T: Element, const D: usize>(
        &self,
        convolution: Convolution<D>,
        w: &Tensor<T, impl DevicePtr<T>>,
        dy: &Tensor<T, impl DevicePtr<T>>,
        dx: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        named("convolution_backward_data", || {
            self.convolve(Pass::Data, convolution, dx.operand(), w.operand(), ("dy", dy))
        })
    }

    /// Sets `dw` to the gradient of `w`, given that of `y`.
    pub fn convolution_backward_weights<T: Element, const D: usize>(
        &self,
        convolution: Convolution<D>,
        x: &Tensor<T, impl DevicePtr<T>>,
        dy: &Tensor<T, impl DevicePtr<T>>,
        dw: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        named("convolution_backward_weights", || {
            self.convolve(Pass::Weights, convolution, x.operand(), dw.operand(), ("dy", dy))
        })
    }

    /// Sets `db`, which is 1×C×1×…, to the sum of `dy` over all axes but the channels. That is the
    /// gradient of a bias that was given to [`add`](Self::add).
    pub fn bias_backward<T: Float>(
        &self,
        dy: &Tensor<T, impl DevicePtr<T>>,
        db: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        named("bias_backward", || {
            let shape = dy.shape();
            require!(shape.dims().len() >= 2, "`dy` is {shape}, and so has no channels");
            let batch = shape.dims()[0];
            let channels = shape.dims()[1];
            let bias = Shape::new(&[1, channels, 1, 1, 1][..shape.dims().len()])?;
            let db = db.expect("db", bias.with_layout(db.shape().layout()))?;
            let from = Shape::new(&[batch, channels, 1, shape.len() / batch / channels])?.describe::<T>()?;
            let to = Shape::new(&[1, channels, 1, 1])?.describe::<T>()?;
            self.in_row_major([dy.operand()], db, |[dy], db| {
                // SAFETY: the descriptors have as many elements as the tensors.
                self.run(&[dy.span(), db.span()], |h| unsafe {
                    call!(miopen::miopenConvolutionBackwardBias(h, ONE, from.raw(), dy.raw(), ZERO, to.raw(), db.raw()))
                })
            })
        })
    }

    /// How many find steps this handle has run. If it keeps growing, shapes vary from call to call.
    pub fn searches(&self) -> usize {
        self.searches.count.load(Ordering::Relaxed)
    }

    fn convolve<T: Element, const D: usize>(
        &self,
        pass: Pass,
        convolution: Convolution<D>,
        x: Operand<T>,
        w: Operand<T>,
        (name, y): (&str, &Tensor<T, impl DevicePtr<T>>),
    ) -> Result<()> {
        let y = y.expect(name, convolution.output_shape(x.shape(), w.shape())?)?;
        // A transposed convolution is a plain one from `y` to `x`.
        let (pass, tensors) = match (convolution.transposed, pass) {
            (None, _) => (pass, [x, w, y]),
            (Some(_), Pass::Forward) => (Pass::Data, [y, w, x]),
            (Some(_), Pass::Data) => (Pass::Forward, [y, w, x]),
            (Some(_), Pass::Weights) => (pass, [y, w, x]),
        };
        // SAFETY: `y` has the shape that follows from the others.
        let problem = unsafe { Problem::new(pass, convolution, tensors) }?;
        let key = (pass, T::TYPE, tensors.map(|tensor| tensor.shape()), convolution.key());
        // Locked throughout, since a second search could replace the first one's kernel in the handle.
        let algorithm = match self.searches.found.lock().entry(key) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                self.searches.count.fetch_add(1, Ordering::Relaxed);
                *new.insert(problem.search(self)?)
            }
        };
        // SAFETY: the key holds the whole problem, and the table belongs to this handle.
        self.stream().outside_capture("calling a maths library", || unsafe { problem.run(self, algorithm) })
    }
}
