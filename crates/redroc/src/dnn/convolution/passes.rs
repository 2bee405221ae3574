//! MIOpen's three calls for each pass of a convolution: size the workspace, search, and run.

use std::ffi::c_void;

use redroc_sys::miopen::{miopenConvAlgoPerf_t, miopenConvBwdDataAlgorithm_t, miopenConvolutionDescriptor};
use redroc_sys::miopen::{miopenHandle_t, miopenTensorDescriptor};

use crate::dnn::check::LIMIT;
use crate::dnn::handle::{Descriptor, ONE, ZERO};
use crate::dnn::kernels::{elementwise_blocks, kernel_file, launch};
use crate::dnn::tensor::Operand;
use crate::dnn::{Convolution, Element, Layout, Miopen};
use crate::hip::library::Span;
use crate::hip::library::own_kernels::KernelFile;
use crate::hip::{DevicePtr, HipSlice};
use crate::{Error, ErrorKind, Result};

const KERNELS: KernelFile = kernel_file!("overflow.hip");

/// Which of `y`, `x` and `w` is computed from the other two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Pass {
    Forward,
    Data,
    Weights,
}

/// The outcome of a search. MIOpen runs it only on the handle that searched.
#[derive(Clone, Copy)]
pub(super) struct Algorithm(miopenConvAlgoPerf_t);

/// One pass, with its tensors in the order that MIOpen takes them: the last is the result.
pub(super) struct Problem<'a, T> {
    pass: Pass,
    convolution: Descriptor<miopenConvolutionDescriptor>,
    tensors: [Operand<'a, T>; 3],
    descriptors: [Descriptor<miopenTensorDescriptor>; 3],
    /// What the search is given, if MIOpen asks for less.
    least_workspace: usize,
}

impl<'a, T: Element> Problem<'a, T> {
    /// # Safety
    ///
    /// The convolution, taken as not transposed, must give `y`'s shape from those of `x` and `w`.
    pub unsafe fn new<const D: usize>(
        pass: Pass,
        convolution: Convolution<D>,
        [x, w, y]: [Operand<'a, T>; 3],
    ) -> Result<Self> {
        let tensors @ [a, b, c] = match pass {
            Pass::Forward => [x, w, y],
            Pass::Data => [y, w, x],
            Pass::Weights => [y, x, w],
        };
        let descriptors = [a.describe()?, b.describe()?, c.describe()?];
        // With dilation, MIOpen asks for no room to unfold an image into, then finds that its GEMM algorithms
        // lack that room, and falls back on its slowest kernel.
        let factors = [&x.shape().dims()[1..2], &w.shape().dims()[2..], &y.shape().dims()[2..]].concat();
        let unfolded = factors.into_iter().fold(1, usize::saturating_mul);
        let wanted = convolution.is_dilated() && x.shape().layout() == Layout::Nchw && unfolded <= LIMIT;
        let least_workspace = if wanted { unfolded * size_of::<T>() } else { 0 };
        Ok(Self { pass, convolution: convolution.describe()?, tensors, descriptors, least_workspace })
    }

    /// Times the algorithms that apply, on the problem's own buffers.
    pub fn search(&self, dnn: &Miopen) -> Result<Algorithm> {
        let [da, db, dc] = self.descriptors.each_ref().map(Descriptor::raw);
        let conv = self.convolution.raw();
        let [a, b, c] = self.tensors.map(|tensor| tensor.raw());
        // SAFETY: the descriptors are live.
        let bytes = dnn.run(&[], |h| unsafe {
            match self.pass {
                Pass::Forward => get!(|n| miopen::miopenConvolutionForwardGetWorkSpaceSize(h, db, da, conv, dc, n)),
                Pass::Data => get!(|n| miopen::miopenConvolutionBackwardDataGetWorkSpaceSize(h, da, db, conv, dc, n)),
                Pass::Weights => {
                    get!(|n| miopen::miopenConvolutionBackwardWeightsGetWorkSpaceSize(h, da, db, conv, dc, n))
                }
            }
        })?;
        let bytes = self.least_workspace.max(bytes);

        let mut count = 0;
        let mut best = miopenConvAlgoPerf_t::default();
        let found = &raw mut count;
        let first = &raw mut best;
        // MIOpen leaves out the algorithms whose workspace it is not given.
        let workspace = dnn.stream().uninitialised(bytes).or_else(|error| match error.kind() {
            ErrorKind::OutOfMemory => dnn.stream().uninitialised(0),
            _ => Err(error),
        })?;
        // SAFETY: `new` was promised shapes that agree, and there is room for one result.
        self.with(dnn, &workspace, |h, work, bytes| unsafe {
            match self.pass {
                Pass::Forward => call!(miopen::miopenFindConvolutionForwardAlgorithm(
                    h, da, a, db, b, conv, dc, c, 1, found, first, work, bytes, false
                )),
                Pass::Data => call!(miopen::miopenFindConvolutionBackwardDataAlgorithm(
                    h, da, a, db, b, conv, dc, c, 1, found, first, work, bytes, false
                )),
                Pass::Weights => call!(miopen::miopenFindConvolutionBackwardWeightsAlgorithm(
                    h, da, a, db, b, conv, dc, c, 1, found, first, work, bytes, false
                )),
            }
        })?;
        if count < 1 {
            return Err(Error::new(ErrorKind::Unsupported, "MIOpen found no algorithm for this convolution"));
        }
        Ok(Algorithm(best))
    }

    /// # Safety
    ///
    /// `algorithm` must come from a search for an equal problem on this handle.
    pub unsafe fn run(&self, dnn: &Miopen, Algorithm(algorithm): Algorithm) -> Result<()> {
        let [da, db, dc] = self.descriptors.each_ref().map(Descriptor::raw);
        let conv = self.convolution.raw();
        let [a, b, c] = self.tensors.map(|tensor| tensor.raw());
        let id = algorithm.__bindgen_anon_1;
        // SAFETY: the shapes agree, and the search set this pass's member of the union.
        self.with(dnn, &dnn.stream().uninitialised(algorithm.memory)?, |h, work, bytes| unsafe {
            match self.pass {
                Pass::Forward => call!(miopen::miopenConvolutionForward(
                    h,
                    ONE,
                    da,
                    a,
                    db,
                    b,
                    conv,
                    id.fwd_algo,
                    ZERO,
                    dc,
                    c,
                    work,
                    bytes
                )),
                Pass::Data => call!(miopen::miopenConvolutionBackwardData(
                    h,
                    ONE,
                    da,
                    a,
                    db,
                    b,
                    conv,
                    id.bwd_data_algo,
                    ZERO,
                    dc,
                    c,
                    work,
                    bytes
                )),
                Pass::Weights => call!(miopen::miopenConvolutionBackwardWeights(
                    h,
                    ONE,
                    da,
                    a,
                    db,
                    b,
                    conv,
                    id.bwd_weights_algo,
                    ZERO,
                    dc,
                    c,
                    work,
                    bytes
                )),
            }
        })?;
        let gemm = miopenConvBwdDataAlgorithm_t::miopenConvolutionBwdDataAlgoGEMM;
        // SAFETY: the search set this pass's member of the union.
        if self.pass == Pass::Data && size_of::<T>() == 2 && unsafe { id.bwd_data_algo } == gemm {
            return self.restore_overflow(dnn);
        }
        Ok(())
    }

    /// The GEMM algorithm clamps a 16-bit `dx` at the largest finite number, which would hide an overflow.
    fn restore_overflow(&self, dnn: &Miopen) -> Result<()> {
        let [.., dx] = self.tensors;
        let len = dx.shape().len();
        // SAFETY: the result has `len` elements, and comes from a mutable borrow.
        unsafe { launch!(dnn, KERNELS, restore_overflow::<T>, elementwise_blocks(len), [len as u32, dx.view]) }
    }

    /// Makes a call on the three tensors and a workspace.
    fn with(
        &self,
        dnn: &Miopen,
        workspace: &HipSlice<u8>,
        call: impl FnOnce(miopenHandle_t, *mut c_void, usize) -> Result<()>,
    ) -> Result<()> {
        let workspace = workspace.as_view();
        let [a, b, c]: [Span; 3] = self.tensors.map(|tensor| tensor.span());
        dnn.run(&[a, b, c, workspace.span()], |handle| call(handle, workspace.raw(), workspace.len()))
    }
}
