//! MIOpen's calls for the three passes of a convolution.
//!
//! Each [`Pass`] has three functions in MIOpen: one sizes the workspace, one finds the fastest algorithm by timing,
//! and one runs an algorithm. All take two input tensors and a result, so a [`Problem`] holds its tensors in that
//! form and the passes share their code:
//!
//! | Pass | `a` | `b` | `result` |
//! | --- | --- | --- | --- |
//! | `Forward` | `x` | `w` | `y` |
//! | `BackwardData` | `dy` | `w` | `dx` |
//! | `BackwardWeights` | `dy` | `x` | `dw` |
//!
//! The parent module calls [`Problem::search`] once for each distinct problem, and [`Problem::run`] every time.

use std::ffi::c_void;

use redroc_sys::miopen::{miopenConvAlgoPerf_t, miopenConvBwdDataAlgorithm_t, miopenConvolutionDescriptor};
use redroc_sys::miopen::{miopenHandle_t, miopenTensorDescriptor};

use crate::dnn::check::MAX_COUNT;
use crate::dnn::handle::{Descriptor, ONE, ZERO};
use crate::dnn::kernels::{elementwise_workgroups, kernel_file, launch};
use crate::dnn::tensor::Operand;
use crate::dnn::{Convolution, Element, Layout, Miopen, Shape};
use crate::hip::library::own_kernels::KernelFile;
use crate::hip::{DevicePtr, HipSlice};
use crate::{Error, ErrorKind, Result};

/// The kernels' source. `kernel_file!` embeds the file, after the headers that all of `dnn`'s kernels share.
const KERNELS: KernelFile = kernel_file!("overflow.hip");

/// Which of a convolution's three tensors is computed from the other two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Pass {
    /// Computes `y`.
    Forward,
    /// Computes the gradient of `x`.
    BackwardData,
    /// Computes the gradient of `w`.
    BackwardWeights,
}

/// The input, the filter and the output of a convolution. In a backward pass, a gradient stands for its tensor.
#[derive(Clone, Copy)]
pub(super) struct Tensors<'a, T> {
    pub x: Operand<'a, T>,
    pub w: Operand<'a, T>,
    pub y: Operand<'a, T>,
}

/// The algorithm that a search chose, with the size of its workspace. MIOpen runs it only on the handle that searched.
#[derive(Clone, Copy)]
pub(super) struct Algorithm(miopenConvAlgoPerf_t);

/// A tensor with its descriptor.
struct Argument<'a, T> {
    tensor: Operand<'a, T>,
    descriptor: Descriptor<miopenTensorDescriptor>,
}

impl<'a, T: Element> Argument<'a, T> {
    fn new(tensor: Operand<'a, T>) -> Result<Self> {
        Ok(Self { tensor, descriptor: tensor.describe()? })
    }

    /// The descriptor and the address of the data, which MIOpen's functions take in this order.
    fn raw(&self) -> (*mut miopenTensorDescriptor, *mut c_void) {
        (self.descriptor.raw(), self.tensor.raw())
    }
}

/// One pass of a convolution on given tensors. The module's table says what `a`, `b` and `result` are.
pub(super) struct Problem<'a, T> {
    pass: Pass,
    convolution: Descriptor<miopenConvolutionDescriptor>,
    a: Argument<'a, T>,
    b: Argument<'a, T>,
    result: Argument<'a, T>,
    /// The search gets at least this many bytes of workspace, even if MIOpen asks for fewer.
    min_workspace_bytes: usize,
}

impl<'a, T: Element> Problem<'a, T> {
    /// # Safety
    ///
    /// `convolution`, taken as not transposed, must give the shape of `y` from the shapes of `x` and `w`.
    pub unsafe fn new<const D: usize>(
        pass: Pass,
        convolution: Convolution<D>,
        Tensors { x, w, y }: Tensors<'a, T>,
    ) -> Result<Self> {
        let [a, b, result] = match pass {
            Pass::Forward => [x, w, y],
            Pass::BackwardData => [y, w, x],
            Pass::BackwardWeights => [y, x, w],
        };

        // MIOpen's GEMM algorithms unfold an image into a matrix (im2col) in the workspace. With dilation, MIOpen asks
        // for no such room, then rules those algorithms out for lack of it, and falls back on its slowest kernel.
        let im2col_len = im2col_len(x.shape(), w.shape(), y.shape());
        let asks_too_little = convolution.is_dilated() && x.shape().layout() == Layout::Nchw;
        let min_workspace_bytes =
            if asks_too_little && im2col_len <= MAX_COUNT { im2col_len * size_of::<T>() } else { 0 };

        Ok(Self {
            pass,
            a: Argument::new(a)?,
            b: Argument::new(b)?,
            result: Argument::new(result)?,
            convolution: convolution.describe()?,
            min_workspace_bytes,
        })
    }

    /// Runs MIOpen's find step, which times the algorithms that apply on the problem's own buffers.
    pub fn search(&self, dnn: &Miopen) -> Result<Algorithm> {
        let wanted_bytes = self.search_workspace_bytes(dnn)?.max(self.min_workspace_bytes);
        let workspace = match dnn.stream().uninitialised(wanted_bytes) {
            // The search can go on without one: MIOpen leaves out the algorithms whose workspace it is not given.
            Err(error) if error.kind() == ErrorKind::OutOfMemory => dnn.stream().uninitialised(0)?,
            allocated => allocated?,
        };

        let (a_desc, a) = self.a.raw();
        let (b_desc, b) = self.b.raw();
        let (result_desc, result) = self.result.raw();
        let mut found_count = 0;
        let mut fastest = miopenConvAlgoPerf_t::default();
        self.submit(dnn, &workspace, |handle, workspace, workspace_bytes| {
            let requested_count = 1;
            let exhaustive = false;
            macro_rules! find {
                ($function:ident) => {
                    // SAFETY: `new` was promised shapes that agree, and `fastest` has room for the one result.
                    unsafe {
                        call!(miopen::$function(
                            handle,
                            a_desc,
                            a,
                            b_desc,
                            b,
                            self.convolution.raw(),
                            result_desc,
                            result,
                            requested_count,
                            &raw mut found_count,
                            &raw mut fastest,
                            workspace,
                            workspace_bytes,
                            exhaustive
                        ))
                    }
                };
            }
            match self.pass {
                Pass::Forward => find!(miopenFindConvolutionForwardAlgorithm),
                Pass::BackwardData => find!(miopenFindConvolutionBackwardDataAlgorithm),
                Pass::BackwardWeights => find!(miopenFindConvolutionBackwardWeightsAlgorithm),
            }
        })?;

        if found_count < 1 {
            return Err(Error::new(ErrorKind::Unsupported, "MIOpen found no algorithm for this convolution"));
        }
        Ok(Algorithm(fastest))
    }

    /// The workspace that MIOpen asks for before a search.
    fn search_workspace_bytes(&self, dnn: &Miopen) -> Result<usize> {
        let a = self.a.descriptor.raw();
        let b = self.b.descriptor.raw();
        let result = self.result.descriptor.raw();
        let conv = self.convolution.raw();

        // SAFETY: the descriptors are live.
        dnn.submit(&[], |handle| unsafe {
            match self.pass {
                // This function alone takes `b`, the filter, first.
                Pass::Forward => {
                    // `get!` checks the C function's status, and returns what it writes through the argument between
                    // the bars.
                    get!(|bytes| miopen::miopenConvolutionForwardGetWorkSpaceSize(handle, b, a, conv, result, bytes))
                }
                Pass::BackwardData => get!(|bytes| miopen::miopenConvolutionBackwardDataGetWorkSpaceSize(
                    handle, a, b, conv, result, bytes
                )),
                Pass::BackwardWeights => get!(|bytes| miopen::miopenConvolutionBackwardWeightsGetWorkSpaceSize(
                    handle, a, b, conv, result, bytes
                )),
            }
        })
    }

    /// Computes the result with `algorithm`.
    ///
    /// # Safety
    ///
    /// `algorithm` must come from a search for an equal problem on this handle.
    pub unsafe fn run(&self, dnn: &Miopen, Algorithm(algorithm): Algorithm) -> Result<()> {
        let (a_desc, a) = self.a.raw();
        let (b_desc, b) = self.b.raw();
        let (result_desc, result) = self.result.raw();
        // A union, with a member for each pass.
        let id = algorithm.__bindgen_anon_1;

        self.submit(dnn, &dnn.stream().uninitialised(algorithm.memory)?, |handle, workspace, workspace_bytes| {
            // `ONE` and `ZERO` are the factors in MIOpen's `output = alpha × result + beta × output`.
            macro_rules! convolve {
                ($function:ident, $member:ident) => {
                    // SAFETY: the shapes agree, and the search set this pass's member of the union.
                    unsafe {
                        call!(miopen::$function(
                            handle,
                            ONE,
                            a_desc,
                            a,
                            b_desc,
                            b,
                            self.convolution.raw(),
                            id.$member,
                            ZERO,
                            result_desc,
                            result,
                            workspace,
                            workspace_bytes
                        ))
                    }
                };
            }
            match self.pass {
                Pass::Forward => convolve!(miopenConvolutionForward, fwd_algo),
                Pass::BackwardData => convolve!(miopenConvolutionBackwardData, bwd_data_algo),
                Pass::BackwardWeights => convolve!(miopenConvolutionBackwardWeights, bwd_weights_algo),
            }
        })?;

        let gemm = miopenConvBwdDataAlgorithm_t::miopenConvolutionBwdDataAlgoGEMM;
        // SAFETY: the member is read only in the pass for which the search set it.
        let is_backward_data_gemm = self.pass == Pass::BackwardData && unsafe { id.bwd_data_algo } == gemm;
        // The two-byte types are `f16` and `bf16`.
        if is_backward_data_gemm && size_of::<T>() == 2 {
            self.restore_overflow(dnn)?;
        }
        Ok(())
    }

    /// The GEMM algorithm clamps a 16-bit `dx` at the largest finite number, which would hide an overflow. This
    /// launches the kernel of `overflow.hip`, which turns every such number into +∞.
    fn restore_overflow(&self, dnn: &Miopen) -> Result<()> {
        let dx = self.result.tensor;
        let len = dx.shape().len();
        // The kernel is compiled on first use. After its name come the workgroup count and its arguments.
        // SAFETY: the result has `len` elements, and comes from a mutable borrow.
        unsafe { launch!(dnn, KERNELS, restore_overflow::<T>, elementwise_workgroups(len), [len as u32, dx.view]) }
    }

    /// Makes an MIOpen call with the stream locked, after earlier work on the three tensors and the workspace. `call`
    /// gets the handle, and the workspace's address and size.
    fn submit(
        &self,
        dnn: &Miopen,
        workspace: &HipSlice<u8>,
        call: impl FnOnce(miopenHandle_t, *mut c_void, usize) -> Result<()>,
    ) -> Result<()> {
        let workspace = workspace.as_view();
        let buffers = [self.a.tensor.span(), self.b.tensor.span(), self.result.tensor.span(), workspace.span()];
        dnn.submit(&buffers, |handle| call(handle, workspace.raw(), workspace.len()))
    }
}

/// The number of elements in the im2col matrix of one sample: input channels × filter taps × output pixels.
fn im2col_len(x: Shape, w: Shape, y: Shape) -> usize {
    // Axis 1 has the channels, and the spatial axes start at 2. A tap is one position of the filter.
    let channels = x.dims()[1];
    let taps: usize = w.dims()[2..].iter().product();
    let output_pixels: usize = y.dims()[2..].iter().product();
    channels.saturating_mul(taps).saturating_mul(output_pixels)
}
