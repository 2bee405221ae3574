//! A batch of packed sequences, as MIOpen's recurrent networks take it: the rows of all sequences at step 0, then of
//! those that reach step 1, and so on, with no padding.
//!
//! MIOpen wants `x` and `y` described by an array with one descriptor for each time step, whose rows are the sequences
//! that reach that step. The forward pass builds a [`PackedBatch`] of these descriptors, and the backward pass uses
//! that batch again.

use redroc_sys::miopen::{miopenTensorDescriptor, miopenTensorDescriptor_t};

use super::{Rnn, RnnConfig};
use crate::Result;
use crate::dnn::check::{MAX_COUNT, int_in_range, require};
use crate::dnn::handle::Descriptor;
use crate::dnn::{Float, Shape, Tensor};
use crate::hip::{DevicePtr, HipSlice};

/// MIOpen's reserve space, in which training saves intermediate values, has fewer than this many values for each output
/// of each layer. The number only has to be an upper bound, for every kind of cell: it is used to refuse a batch whose
/// reserve space could exceed `MAX_COUNT` elements, and MIOpen itself gives the size to allocate.
const MAX_RESERVE_PER_OUTPUT: u128 = 13;

/// The shapes of a batch of sequences in one network, and their descriptors.
#[derive(Debug)]
pub(super) struct PackedBatch {
    pub x_shape: Shape,
    pub y_shape: Shape,
    /// The shape of the `h` and the `c` of a hidden state.
    pub state_shape: Shape,
    x_steps: Vec<Descriptor<miopenTensorDescriptor>>,
    y_steps: Vec<Descriptor<miopenTensorDescriptor>>,
    pub state_desc: Descriptor<miopenTensorDescriptor>,
    pub weights_desc: Descriptor<miopenTensorDescriptor>,
}

impl PackedBatch {
    /// Checks `batches`, which has the number of sequences at each time step, and checks `x` against it.
    pub fn new<T: Float>(rnn: &Rnn<T>, batches: &[usize], x: &Tensor<T, impl DevicePtr<T>>) -> Result<Self> {
        let RnnConfig { inputs, hidden, layers, directions, .. } = rnn.config;
        check_batches(batches)?;

        let rows = batches.iter().fold(0usize, |rows, &batch| rows.saturating_add(batch));
        let outputs = hidden * directions;
        // `directions` is 1, or 2 if bidirectional. Each direction of each layer has a state of `hidden` features.
        let directed_layers = layers * directions;
        let state_shape = Shape::new(&[directed_layers, batches[0], hidden])?;
        let x_shape = Shape::new(&[rows, inputs])?;
        let y_shape = Shape::new(&[rows, outputs])?;
        x.expect_shape("x", x_shape)?;

        let reserve_len = MAX_RESERVE_PER_OUTPUT * rows as u128 * directed_layers as u128 * hidden as u128;
        // `require!` returns an `InvalidArgument` error unless its condition holds.
        require!(
            reserve_len <= MAX_COUNT as u128,
            "the batch is too large: MIOpen counts to {MAX_COUNT} elements of workspace"
        );

        Ok(Self {
            x_shape,
            y_shape,
            state_shape,
            x_steps: describe_steps::<T>(batches, inputs)?,
            y_steps: describe_steps::<T>(batches, outputs)?,
            state_desc: state_shape.describe::<T>()?,
            weights_desc: Shape::new(&[rnn.weights_len])?.describe::<T>()?,
        })
    }

    /// The number of time steps, which is the length of both arrays of descriptors.
    pub fn steps(&self) -> i32 {
        self.x_steps.len() as i32
    }

    /// The array that describes `x` or its gradient. Its descriptors live as long as `self`.
    pub fn x_descs(&self) -> Vec<miopenTensorDescriptor_t> {
        self.x_steps.iter().map(Descriptor::raw).collect()
    }

    /// The array that describes `y` or its gradient. Its descriptors live as long as `self`.
    pub fn y_descs(&self) -> Vec<miopenTensorDescriptor_t> {
        self.y_steps.iter().map(Descriptor::raw).collect()
    }
}

/// Checks that there is a step, that each step has a sequence, and that no step has more than the one before it.
fn check_batches(batches: &[usize]) -> Result<()> {
    require!(!batches.is_empty(), "`batches` is empty, so there is no step to take");
    let mut previous = MAX_COUNT;
    for (step, &batch) in batches.iter().enumerate() {
        // Tested here first, so that the name is only formatted for an error.
        if !(1..=previous).contains(&batch) {
            int_in_range(&format!("batches[{step}]"), batch, 1..=previous)?;
        }
        previous = batch;
    }
    Ok(())
}

/// Describes each time step as a matrix with a row of `features` for each sequence.
fn describe_steps<T: Float>(batches: &[usize], features: usize) -> Result<Vec<Descriptor<miopenTensorDescriptor>>> {
    batches.iter().map(|&batch| Shape::new(&[batch, features])?.describe::<T>()).collect()
}

// MIOpen clears some of its buffers by multiplying them by zero, which would keep a NaN. So every buffer that it writes
// starts as zeros: the workspace, the reserve space, and the outputs of both passes.
impl<T: Float> Rnn<T> {
    /// Allocates the workspace of one pass over `batch`.
    pub(super) fn allocate_workspace(&self, batch: &PackedBatch) -> Result<HipSlice<u8>> {
        let rnn = self.descriptor.raw();
        let x_descs = batch.x_descs();
        // `submit` lends out the handle with the stream locked. The list is empty, since a query touches no buffers.
        // SAFETY: the array has a descriptor for each step.
        let bytes = self.dnn.submit(&[], |handle| unsafe {
            // `get!` checks the C function's status, and returns what it writes through the argument between the bars.
            get!(|bytes| miopen::miopenGetRNNWorkspaceSize(handle, rnn, batch.steps(), x_descs.as_ptr(), bytes))
        })?;
        self.dnn.stream().alloc_zeros(bytes)
    }

    /// Allocates the reserve space, in which a training pass over `batch` saves what the backward pass needs.
    pub(super) fn allocate_reserve(&self, batch: &PackedBatch) -> Result<HipSlice<u8>> {
        let rnn = self.descriptor.raw();
        let x_descs = batch.x_descs();
        // SAFETY: the array has a descriptor for each step.
        let bytes = self.dnn.submit(&[], |handle| unsafe {
            get!(|bytes| miopen::miopenGetRNNTrainingReserveSize(handle, rnn, batch.steps(), x_descs.as_ptr(), bytes))
        })?;
        self.dnn.stream().alloc_zeros(bytes)
    }
}
