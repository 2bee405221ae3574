//! The forward and backward passes of a recurrent network.

use std::ffi::c_void;

use redroc_sys::miopen::{miopenTensorDescriptor, miopenTensorDescriptor_t};

use super::{Cell, Rnn, RnnConfig};
use crate::Result;
use crate::dnn::check::{LIMIT, int, length, require};
use crate::dnn::handle::Descriptor;
use crate::dnn::tensor::Operand;
use crate::dnn::{Float, Shape, Tensor};
use crate::hip::library::Span;
use crate::hip::{DevicePtr, HipSlice, HipView};

/// What the layers carry from step to step, or its gradient. Each tensor is layers × batch × hidden.
#[derive(Debug)]
pub struct Hidden<T: Float> {
    /// Each layer's output.
    pub h: Tensor<T>,
    /// Each layer's memory, in an LSTM and only there.
    pub c: Option<Tensor<T>>,
}

/// The result of a forward pass.
#[derive(Debug)]
#[non_exhaustive]
pub struct RnnOutput<T: Float> {
    /// The top layer's outputs, with a row for each row of `x`.
    pub y: Tensor<T>,
    /// The state after each sequence's last step.
    pub last: Hidden<T>,
}

/// The result of a backward pass.
#[derive(Debug)]
#[non_exhaustive]
pub struct RnnGradients<T: Float> {
    /// The gradient of `x`.
    pub x: Tensor<T>,
    /// The gradient of the weights.
    pub weights: HipSlice<T>,
    /// The gradient of the initial state.
    pub initial: Hidden<T>,
}

/// A forward pass, with all that its one backward pass needs. It borrows the inputs, so they cannot
/// change in between:
///
/// ```compile_fail,E0502
/// # use redroc::{dnn::*, hip::HipSlice};
/// fn step(dnn: &Miopen, rnn: &Rnn<f32>, w: &mut HipSlice<f32>, x: &Tensor<f32>, dy: &Tensor<f32>) {
///     let trace = rnn.forward_training(w, &[1], x, None).unwrap();
///     dnn.stream().memset_zeros(w);
///     trace.backward(dy, None);
/// }
/// ```
#[derive(Debug)]
pub struct RnnTrace<'a, T: Float> {
    rnn: &'a Rnn<T>,
    steps: Steps,
    weights: HipView<'a, T>,
    x: Operand<'a, T>,
    initial: Given<'a, T>,
    reserve: HipSlice<u8>,
    output: RnnOutput<T>,
}

/// A state of the right shape: the caller's, or zeros.
#[derive(Debug)]
enum Given<'a, T: Float> {
    Lent(&'a Hidden<T>),
    Zeros(Hidden<T>),
}

impl<T: Float> Given<'_, T> {
    fn get(&self) -> &Hidden<T> {
        match self {
            Self::Lent(state) => state,
            Self::Zeros(state) => state,
        }
    }
}

impl<T: Float> Hidden<T> {
    /// `h` and `c`, which is null if there is none. Their spans are added to `spans`.
    fn raw<'a>(&'a self, spans: &mut Vec<Span<'a>>) -> [*mut c_void; 2] {
        let views = [Some(self.h.as_view()), self.c.as_ref().map(Tensor::as_view)];
        spans.extend(views.iter().flatten().map(HipView::span));
        views.map(|view| view.map_or(std::ptr::null_mut(), |view| view.raw()))
    }
}

/// The shapes of a batch of sequences, and their descriptors.
#[derive(Debug)]
struct Steps {
    /// Those of `x`, `y` and a state.
    shapes: [Shape; 3],
    /// For `x` and for `y`, one for each step.
    rows: [Vec<Descriptor<miopenTensorDescriptor>>; 2],
    state: Descriptor<miopenTensorDescriptor>,
    weights: Descriptor<miopenTensorDescriptor>,
}

impl Steps {
    fn new<T: Float>(rnn: &Rnn<T>, batches: &[usize], x: &Tensor<T, impl DevicePtr<T>>) -> Result<Self> {
        let RnnConfig { inputs, hidden, layers, directions, .. } = rnn.config;
        require!(!batches.is_empty(), "`batches` is empty, so there is no step to take");
        let mut most = LIMIT;
        for (step, &batch) in batches.iter().enumerate() {
            if !(1..=most).contains(&batch) {
                int(&format!("batches[{step}]"), batch, 1..=most)?;
            }
            most = batch;
        }
        let total = batches.iter().fold(0usize, |total, &batch| total.saturating_add(batch));
        let outputs = hidden * directions;
        let layers = layers * directions;
        let state = Shape::new(&[layers, batches[0], hidden])?;
        let shapes = [Shape::new(&[total, inputs])?, Shape::new(&[total, outputs])?, state];
        x.expect("x", shapes[0])?;
        // The reserve space has fewer than 13 values for each output of each layer.
        let reserve = 13 * total as u128 * layers as u128 * hidden as u128;
        require!(reserve <= LIMIT as u128, "the batch is too large: MIOpen counts to {LIMIT} elements of workspace");

        let [x, y] = [inputs, outputs].map(|width| {
            batches.iter().map(|&batch| Shape::new(&[batch, width])?.describe::<T>()).collect::<Result<Vec<_>>>()
        });
        let weights = Shape::new(&[rnn.weights])?.describe::<T>()?;
        Ok(Self { shapes, rows: [x?, y?], state: state.describe::<T>()?, weights })
    }

    /// The number of steps, and the arrays of descriptors for `x` and `y`.
    fn raw(&self) -> (i32, [Vec<miopenTensorDescriptor_t>; 2]) {
        (self.rows[0].len() as i32, self.rows.each_ref().map(|rows| rows.iter().map(Descriptor::raw).collect()))
    }
}

impl<T: Float> Rnn<T> {
    /// Runs the sequences in `x`, which is (the sum of `batches`) × inputs, from `initial` or from zeros.
    pub fn forward(
        &self,
        weights: &impl DevicePtr<T>,
        batches: &[usize],
        x: &Tensor<T, impl DevicePtr<T>>,
        initial: Option<&Hidden<T>>,
    ) -> Result<RnnOutput<T>> {
        self.dnn
            .stream()
            .routine("Rnn::forward", || Ok(self.pass(weights.as_view(), batches, x, initial, false)?.output))
    }

    /// Like [`forward`](Self::forward), and keeps what the backward pass needs.
    pub fn forward_training<'a>(
        &'a self,
        weights: &'a impl DevicePtr<T>,
        batches: &[usize],
        x: &'a Tensor<T, impl DevicePtr<T>>,
        initial: Option<&'a Hidden<T>>,
    ) -> Result<RnnTrace<'a, T>> {
        self.dnn.stream().routine("Rnn::forward_training", || self.pass(weights.as_view(), batches, x, initial, true))
    }

    fn pass<'a>(
        &'a self,
        weights: HipView<'a, T>,
        batches: &[usize],
        x: &'a Tensor<T, impl DevicePtr<T>>,
        initial: Option<&'a Hidden<T>>,
        training: bool,
    ) -> Result<RnnTrace<'a, T>> {
        length("weights", weights.len(), self.weights)?;
        let steps = Steps::new(self, batches, x)?;
        let x = x.operand();
        let stream = self.dnn.stream();
        let initial = self.given("initial", initial, steps.shapes[2])?;
        let output = RnnOutput { y: Tensor::zeros(stream, steps.shapes[1])?, last: self.zeros(steps.shapes[2])? };
        let rnn = self.descriptor.raw();
        let (n, rows) = steps.raw();
        let [xs, ys] = rows.each_ref().map(|rows| rows.as_ptr());
        let s = steps.state.raw();
        let dw = steps.weights.raw();
        // SAFETY: there are `n` descriptors.
        let size = |h| unsafe { get!(|bytes| miopen::miopenGetRNNTrainingReserveSize(h, rnn, n, xs, bytes)) };
        let reserve = stream.alloc_zeros(if training { self.dnn.run(&[], size)? } else { 0 })?;
        let workspace = self.workspace(&steps)?;

        let work = workspace.as_view();
        let kept = reserve.as_view();
        let y = output.y.as_view();
        let mut spans = vec![x.span(), weights.span(), y.span(), work.span(), kept.span()];
        let [hx, cx] = initial.get().raw(&mut spans);
        let [hy, cy] = output.last.raw(&mut spans);
        let from = x.raw();
        let w = weights.raw();
        let y = y.raw();
        let bytes = work.len();
        let work = work.raw();
        let room = kept.len();
        let kept = kept.raw();
        // SAFETY: each buffer was checked against `steps` or sized from it.
        self.dnn.run(&spans, |h| unsafe {
            if training {
                call!(miopen::miopenRNNForwardTraining(
                    h, rnn, n, xs, from, s, hx, s, cx, dw, w, ys, y, s, hy, s, cy, work, bytes, kept, room
                ))
            } else {
                call!(miopen::miopenRNNForwardInference(
                    h, rnn, n, xs, from, s, hx, s, cx, dw, w, ys, y, s, hy, s, cy, work, bytes
                ))
            }
        })?;
        Ok(RnnTrace { rnn: self, steps, weights, x, initial, reserve, output })
    }

    /// MIOpen clears some of its buffers by multiplying, so all that it writes start as zeros.
    fn workspace(&self, steps: &Steps) -> Result<HipSlice<u8>> {
        let rnn = self.descriptor.raw();
        let (n, [xs, _]) = steps.raw();
        // SAFETY: there are `n` descriptors.
        let size = |h| unsafe { get!(|bytes| miopen::miopenGetRNNWorkspaceSize(h, rnn, n, xs.as_ptr(), bytes)) };
        self.dnn.stream().alloc_zeros(self.dnn.run(&[], size)?)
    }

    fn zeros(&self, shape: Shape) -> Result<Hidden<T>> {
        let zeros = || Tensor::zeros(self.dnn.stream(), shape);
        Ok(Hidden { h: zeros()?, c: (self.config.cell == Cell::Lstm).then(zeros).transpose()? })
    }

    fn given<'a>(&self, name: &str, state: Option<&'a Hidden<T>>, shape: Shape) -> Result<Given<'a, T>> {
        let Some(state) = state else { return self.zeros(shape).map(Given::Zeros) };
        let is_lstm = self.config.cell == Cell::Lstm;
        require!(state.c.is_some() == is_lstm, "`{name}.c` must be given for an LSTM, and for no other cell");
        state.h.expect(&format!("{name}.h"), shape)?;
        state.c.iter().try_for_each(|c| c.expect(&format!("{name}.c"), shape).map(drop))?;
        Ok(Given::Lent(state))
    }
}

impl<T: Float> RnnTrace<'_, T> {
    /// The result of the forward pass.
    pub fn output(&self) -> &RnnOutput<T> {
        &self.output
    }

    /// The gradients, given that of `y`, and that of the last state unless it is zero.
    ///
    /// It takes the trace, since MIOpen overwrites what the forward pass kept.
    pub fn backward(self, dy: &Tensor<T, impl DevicePtr<T>>, dlast: Option<&Hidden<T>>) -> Result<RnnGradients<T>> {
        self.rnn.dnn.stream().routine("RnnTrace::backward", || {
            let Self { rnn, steps, .. } = &self;
            let [x_shape, y_shape, state] = self.steps.shapes;
            let dy = dy.expect("dy", y_shape)?;
            let dlast = rnn.given("dlast", dlast, state)?;
            let dnn = &rnn.dnn;
            let gradients = RnnGradients {
                x: Tensor::zeros(dnn.stream(), x_shape)?,
                weights: dnn.stream().alloc_zeros(rnn.weights)?,
                initial: rnn.zeros(state)?,
            };
            let workspace = rnn.workspace(steps)?;

            let work = workspace.as_view();
            let kept = self.reserve.as_view();
            let views = [self.weights, self.output.y.as_view(), gradients.x.as_view(), gradients.weights.as_view()];
            let mut spans = [[self.x.span(), dy.span(), work.span(), kept.span()], views.map(|v| v.span())].concat();
            let [hx, cx] = self.initial.get().raw(&mut spans);
            let [dhy, dcy] = dlast.get().raw(&mut spans);
            let [dhx, dcx] = gradients.initial.raw(&mut spans);
            let [w, y, dx, dw] = views.map(|v| v.raw::<c_void>());
            let r = rnn.descriptor.raw();
            let (n, rows) = steps.raw();
            let s = steps.state.raw();
            let ws = steps.weights.raw();
            let [xs, ys] = rows.each_ref().map(|rows| rows.as_ptr());
            let x = self.x.raw();
            let dy = dy.raw();
            let bytes = work.len();
            let work = work.raw();
            let room = kept.len();
            let kept = kept.raw();
            // SAFETY: each buffer was checked against `steps` or sized from it. The second call reads what
            // the first leaves in the workspace.
            dnn.run(&spans, |h| unsafe {
                call!(miopen::miopenRNNBackwardData(
                    h, r, n, ys, y, ys, dy, s, dhy, s, dcy, ws, w, s, hx, s, cx, xs, dx, s, dhx, s, dcx, work, bytes,
                    kept, room
                ))?;
                call!(miopen::miopenRNNBackwardWeights(h, r, n, xs, x, s, hx, ys, y, ws, dw, work, bytes, kept, room))
            })?;
            Ok(gradients)
        })
    }
}
