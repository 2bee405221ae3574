//! Neural-network primitives with MIOpen, in `f32`, `f16` and `bf16`.
//!
//! A [`Tensor`] ties a [`Shape`] to a buffer that is long enough for it. [`Miopen`] runs operations
//! on tensors, and checks their shapes against each other first.
//!
//! ```
//! use redroc::dnn::{Activation, Miopen, Shape, Tensor};
//!
//! let stream = redroc::hip::HipContext::new(0)?.default_stream();
//! let dnn = Miopen::new(stream.clone())?;
//! let x = Tensor::from_host(&stream, Shape::new(&[1, 1, 2, 2])?, &[-1.0f32, 2.0, -3.0, 4.0])?;
//! let mut y = Tensor::zeros(&stream, x.shape())?;
//!
//! dnn.activation(Activation::Relu, &x, &mut y)?;
//! assert_eq!(stream.clone_dtoh(&y.as_view())?, [0.0, 2.0, 0.0, 4.0]);
//! # Ok::<(), redroc::Error>(())
//! ```
//!
//! Names follow cuDNN and MIOpen: `x` is a layer's input, `w` its weights and `y` its output, and `dx`, `dw` and `dy`
//! are the gradients of the loss with respect to them. Axes are N (batch), C (channels), and the spatial axes D, H, W.
//!
//! Convolution, average pooling, dropout, recurrent networks and changes of layout run MIOpen's kernels. MIOpen's
//! kernels for the other operations lose NaNs, or fail at a large mean or scale, so redroc runs kernels of its own.
//! Kernels of both kinds are compiled when they are first used, and kept on disk.
//!
//! # Errors
//!
//! Each function lists the arguments that it refuses, for which the error's kind is
//! [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless it names another. Every operation that runs on a
//! [`Miopen`] can also fail with these *common errors*:
//!
//! - `InvalidArgument` if the stream is capturing a graph, or a buffer is on a GPU that the stream cannot reach.
//! - [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if a workspace or a result cannot be allocated.
//! - [`Unsupported`](crate::ErrorKind::Unsupported) if MIOpen has no kernel for the types and sizes on this GPU.
//! - The compiler's error if a kernel cannot be built, and HIP's or MIOpen's if a call into that library fails.
//!
//! # What does not compile
//!
//! An output cannot also be an input:
//!
//! ```compile_fail,E0502
//! # use redroc::dnn::*;
//! fn in_place(dnn: &Miopen, x: &mut Tensor<f32>) -> redroc::Result<()> {
//!     dnn.activation(Activation::Relu, &*x, &mut *x)
//! }
//! ```
//!
//! Nor can it lie in a buffer that is only lent for reading:
//!
//! ```compile_fail,E0277
//! # use redroc::{dnn::*, hip::HipView};
//! fn halve(dnn: &Miopen, x: &mut Tensor<f32, HipView<f32>>) -> redroc::Result<()> {
//!     dnn.scale(0.5, x)
//! }
//! ```
//!
//! What a backward pass needs comes from its forward pass, and fits no other element type:
//!
//! ```compile_fail,E0308
//! # use redroc::dnn::*;
//! fn mix(dnn: &Miopen, mask: &DropoutMask<half::f16>, dy: &Tensor<f32>, dx: &mut Tensor<f32>) {
//!     dnn.dropout_backward(mask, dy, dx);
//! }
//! ```

/// Creates an empty MIOpen descriptor that is destroyed on drop, given the names of the two functions for its type.
macro_rules! descriptor {
    ($create:ident, $destroy:ident) => {{
        use $crate::hip::library::create;
        // SAFETY: the call writes a new descriptor, which nothing else owns.
        unsafe { create!(miopen::$create(), $destroy) }
    }};
}

mod activation;
mod batch_norm;
mod check;
mod convolution;
mod ctc;
mod dropout;
mod element;
mod fusion;
mod handle;
mod kernels;
mod lrn;
mod pooling;
mod reduction;
mod rnn;
mod shape;
mod softmax;
mod tensor;
mod tensor_ops;
mod transform;

pub use activation::Activation;
pub use batch_norm::{BatchNorm, BatchNormMode, BatchNormState, RunningStatistics};
pub use convolution::Convolution;
pub use ctc::CtcTarget;
pub use dropout::DropoutMask;
pub use element::{Element, Float};
pub use fusion::FusedConvolution;
pub use handle::Miopen;
pub use lrn::{Lrn, LrnRegion, LrnState};
pub use pooling::{Pooling, PoolingMode, PoolingState};
pub use reduction::Reduction;
pub use rnn::{Cell, Hidden, Rnn, RnnConfig, RnnGradients, RnnOutput, RnnTrace};
pub use shape::{Layout, Shape};
pub use softmax::Softmax;
pub use tensor::Tensor;
pub use tensor_ops::TensorOp;

// These types must stay `Send` and `Sync`, although they hold raw handles.
const _: () = {
    const fn shareable<T: Send + Sync>() {}
    shareable::<(Miopen, Tensor<f32>, FusedConvolution<f32>, Rnn<f32>, RnnTrace<f32>)>();
    shareable::<(PoolingState<f32>, BatchNormState<f32>, LrnState<f32>, DropoutMask<f32>)>();
};
