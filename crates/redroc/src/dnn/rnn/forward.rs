//! The forward pass of a recurrent network, for inference and for training.
//!
//! Both kinds of pass check their arguments, allocate the outputs, and make one call to MIOpen. In training, MIOpen
//! also fills a *reserve space* with intermediate values, which the [`RnnTrace`] keeps for the [backward
//! pass](super::backward).
//!
//! The names are MIOpen's: `hx` and `cx` are the initial hidden and cell states, and `hy` and `cy` are the last ones.

use super::batch::PackedBatch;
use super::state::CheckedHidden;
use super::{Hidden, Rnn};
use crate::Result;
use crate::dnn::check::length;
use crate::dnn::tensor::Operand;
use crate::dnn::{Float, Tensor};
use crate::hip::{DevicePtr, HipSlice, HipView};

/// The result of a forward pass.
#[derive(Debug)]
#[non_exhaustive]
pub struct RnnOutput<T: Float> {
    /// The top layer's outputs, with a row for each row of `x`.
    pub y: Tensor<T>,
    /// The state after each sequence's last step.
    pub last: Hidden<T>,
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
    pub(super) rnn: &'a Rnn<T>,
    pub(super) batch: PackedBatch,
    pub(super) weights: HipView<'a, T>,
    pub(super) x: Operand<'a, T>,
    pub(super) initial: CheckedHidden<'a, T>,
    /// MIOpen's reserve space.
    pub(super) reserve: HipSlice<u8>,
    pub(super) output: RnnOutput<T>,
}

impl<T: Float> RnnTrace<'_, T> {
    /// The result of the forward pass.
    pub fn output(&self) -> &RnnOutput<T> {
        &self.output
    }
}

impl<T: Float> Rnn<T> {
    /// Runs the sequences in `x`, which is (the sum of `batches`) × inputs, from the state `initial` or from zeros.
    ///
    /// `batches[t]` is the number of sequences that reach time step `t`. `x` has a row for each sequence at step 0,
    /// then for each at step 1, and so on.
    ///
    /// # Errors
    ///
    /// - If `weights` does not have [`weights_len`](Self::weights_len) elements.
    /// - If `batches` is empty, has a zero, grows, or is too large for MIOpen's 32-bit workspace.
    /// - If `x` or `initial` has another shape, or `initial.c` is missing for an LSTM or given for another cell.
    /// - The [common errors](crate::dnn#errors).
    pub fn forward(
        &self,
        weights: &impl DevicePtr<T>,
        batches: &[usize],
        x: &Tensor<T, impl DevicePtr<T>>,
        initial: Option<&Hidden<T>>,
    ) -> Result<RnnOutput<T>> {
        // `routine` keeps all these steps out of any graph capture, and starts each error with the method's name.
        self.dnn.stream().routine("Rnn::forward", || {
            let training = false;
            let trace = self.run_forward(weights.as_view(), batches, x, initial, training)?;
            Ok(trace.output)
        })
    }

    /// Like [`forward`](Self::forward), and keeps what the backward pass needs.
    ///
    /// # Errors
    ///
    /// As for `forward`.
    pub fn forward_training<'a>(
        &'a self,
        weights: &'a impl DevicePtr<T>,
        batches: &[usize],
        x: &'a Tensor<T, impl DevicePtr<T>>,
        initial: Option<&'a Hidden<T>>,
    ) -> Result<RnnTrace<'a, T>> {
        let stream = self.dnn.stream();
        let training = true;
        stream.routine("Rnn::forward_training", || self.run_forward(weights.as_view(), batches, x, initial, training))
    }

    /// The forward pass. Unless it is for `training`, the trace has no reserve space, and only its output may be used.
    fn run_forward<'a>(
        &'a self,
        weights: HipView<'a, T>,
        batches: &[usize],
        x: &'a Tensor<T, impl DevicePtr<T>>,
        initial: Option<&'a Hidden<T>>,
        training: bool,
    ) -> Result<RnnTrace<'a, T>> {
        length("weights", weights.len(), self.weights_len)?;
        let batch = PackedBatch::new(self, batches, x)?;
        let initial = self.state_or_zeros("initial", initial, batch.state_shape)?;

        let stream = self.dnn.stream();
        let output = RnnOutput { y: Tensor::zeros(stream, batch.y_shape)?, last: self.zero_state(batch.state_shape)? };
        let reserve_buffer = if training { self.allocate_reserve(&batch)? } else { stream.alloc_zeros(0)? };
        // Zeroed scratch memory, of the size that MIOpen asks for.
        let workspace_buffer = self.allocate_workspace(&batch)?;

        let x = x.operand();
        let y = output.y.operand();
        let workspace = workspace_buffer.as_view();
        let reserve = reserve_buffer.as_view();
        let mut buffers = vec![x.span(), weights.span(), y.span(), workspace.span(), reserve.span()];
        // `addresses` also adds the state's memory to `buffers`. The cell state is null unless this is an LSTM.
        let (hx, cx) = initial.get().addresses(&mut buffers);
        let (hy, cy) = output.last.addresses(&mut buffers);

        // Arrays with one tensor descriptor for each time step.
        let x_descs = batch.x_descs();
        let y_descs = batch.y_descs();
        let state_desc = batch.state_desc.raw();
        // `submit` locks the stream, and orders the call after earlier work on `buffers`.
        // SAFETY: each buffer was checked against `batch`, or sized from it.
        self.dnn.submit(&buffers, |handle| unsafe {
            // The two functions have the same arguments, except that the one for training ends with the reserve space.
            macro_rules! forward {
                ($function:ident $(, $reserve_argument:expr)*) => {
                    call!(miopen::$function(
                        handle, self.descriptor.raw(), batch.steps(),
                        x_descs.as_ptr(), x.raw(),
                        state_desc, hx,
                        state_desc, cx,
                        batch.weights_desc.raw(), weights.raw(),
                        y_descs.as_ptr(), y.raw(),
                        state_desc, hy,
                        state_desc, cy,
                        workspace.raw(), workspace.len()
                        $(, $reserve_argument)*
                    ))
                };
            }
            if training {
                forward!(miopenRNNForwardTraining, reserve.raw(), reserve.len())
            } else {
                forward!(miopenRNNForwardInference)
            }
        })?;

        Ok(RnnTrace { rnn: self, batch, weights, x, initial, reserve: reserve_buffer, output })
    }
}
