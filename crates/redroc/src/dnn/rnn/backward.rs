//! The backward pass of a recurrent network: backpropagation through time.
//!
//! It takes the [`RnnTrace`] of a [forward pass](super::forward), and makes two calls to MIOpen. The first computes the
//! gradients of `x` and of the initial state. The second computes the gradient of the weights, from what the first
//! leaves in the workspace.
//!
//! The names are MIOpen's: `hx` and `cx` are the initial hidden and cell states, `hy` and `cy` are the last ones, and a
//! leading `d` marks a gradient.

use super::{Hidden, RnnTrace};
use crate::Result;
use crate::dnn::{Float, Tensor};
use crate::hip::{DevicePtr, HipSlice};

/// MIOpen sums the gradients of the biases with a kernel whose source lists the GPUs that it may be compiled for. The
/// variable makes it use another. MIOpen's status does not tell that failure from others.
const REDUCTION_ADVICE: &str = "If that reason is a kernel that does not compile for this GPU, \
    set MIOPEN_RNNWRW_REDUCTION=0";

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

impl<T: Float> RnnTrace<'_, T> {
    /// Computes the gradients, given the gradient of `y` and that of the last state. A `dlast` of `None` means zero.
    ///
    /// This consumes the trace, since MIOpen overwrites what the forward pass kept.
    ///
    /// # Errors
    ///
    /// If `dy` or `dlast` is not shaped like the forward pass's output, and the [common errors](crate::dnn#errors).
    pub fn backward(self, dy: &Tensor<T, impl DevicePtr<T>>, dlast: Option<&Hidden<T>>) -> Result<RnnGradients<T>> {
        let Self { rnn, batch, x, weights, .. } = &self;
        let stream = rnn.dnn.stream();
        // `routine` keeps all these steps out of any graph capture, and starts each error with the method's name.
        stream.routine("RnnTrace::backward", || {
            let dy = dy.expect_shape("dy", batch.y_shape)?;
            let dlast = rnn.state_or_zeros("dlast", dlast, batch.state_shape)?;

            let gradients = RnnGradients {
                x: Tensor::zeros(stream, batch.x_shape)?,
                weights: stream.alloc_zeros(rnn.weights_len)?,
                initial: rnn.zero_state(batch.state_shape)?,
            };
            // Zeroed scratch memory, of the size that MIOpen asks for.
            let workspace_buffer = rnn.allocate_workspace(batch)?;

            let y = self.output.y.operand();
            let dx = gradients.x.operand();
            let dweights = gradients.weights.as_view();
            let workspace = workspace_buffer.as_view();
            // The reserve space holds the intermediate values that the forward pass saved.
            let reserve = self.reserve.as_view();
            let mut buffers = vec![
                x.span(),
                dy.span(),
                workspace.span(),
                reserve.span(),
                weights.span(),
                y.span(),
                dx.span(),
                dweights.span(),
            ];
            // `addresses` also adds the state's memory to `buffers`. The cell state is null unless this is an LSTM.
            let (hx, cx) = self.initial.get().addresses(&mut buffers);
            let (dhy, dcy) = dlast.get().addresses(&mut buffers);
            let (dhx, dcx) = gradients.initial.addresses(&mut buffers);

            // Arrays with one tensor descriptor for each time step.
            let x_descs = batch.x_descs();
            let y_descs = batch.y_descs();
            let state_desc = batch.state_desc.raw();
            // `submit` locks the stream, and orders the calls after earlier work on `buffers`.
            // SAFETY: each buffer was checked against `batch`, or sized from it. The second call reads what the first
            // leaves in the workspace.
            rnn.dnn.submit(&buffers, |handle| unsafe {
                // The braces keep rustfmt from parting each descriptor from its buffer.
                call! { miopen::miopenRNNBackwardData(
                    handle, rnn.descriptor.raw(), batch.steps(),
                    y_descs.as_ptr(), y.raw(),
                    y_descs.as_ptr(), dy.raw(),
                    state_desc, dhy,
                    state_desc, dcy,
                    batch.weights_desc.raw(), weights.raw(),
                    state_desc, hx,
                    state_desc, cx,
                    x_descs.as_ptr(), dx.raw(),
                    state_desc, dhx,
                    state_desc, dcx,
                    workspace.raw(), workspace.len(),
                    reserve.raw(), reserve.len(),
                )}?;
                call! { miopen::miopenRNNBackwardWeights(
                    handle, rnn.descriptor.raw(), batch.steps(),
                    x_descs.as_ptr(), x.raw(),
                    state_desc, hx,
                    y_descs.as_ptr(), y.raw(),
                    batch.weights_desc.raw(), dweights.raw(),
                    workspace.raw(), workspace.len(),
                    reserve.raw(), reserve.len(),
                )}
                .map_err(|error| error.with_advice(REDUCTION_ADVICE))
            })?;
            Ok(gradients)
        })
    }
}
