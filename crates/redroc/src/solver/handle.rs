//! [`RocSolver`], and the way in which every call reaches rocSOLVER, AMD's counterpart of LAPACK.
//!
//! rocSOLVER has no handle of its own, and works through a rocBLAS handle. [`RocSolver::run_in_chunks`] makes a call on
//! that handle, and splits a batch that is too long for one call. The methods on [`RawMatrix`] here select members (the
//! matrices of a batch) and blocks by pointer arithmetic. They check nothing: each `unsafe` call that uses the result
//! says why it is in bounds.

use std::ops::Range;
use std::sync::Arc;

use redroc_sys::rocblas::{rocblas_handle, rocblas_pointer_mode};
use smallvec::SmallVec;

use crate::Result;
use crate::blas::operand::RawMatrix;
use crate::blas::{Fill, RocBlas};
use crate::hip::HipStream;
use crate::hip::call::c_text;
use crate::hip::library::Span;
use crate::hip::library::embedded_code;

/// The most members in one call. Kernels number the members along a grid's second or third axis, which some GPUs limit
/// to this.
const MAX_MEMBERS_PER_CALL: usize = 65_535;

/// rocSOLVER on one stream. Clones share one rocBLAS handle, as do the factorisations that it makes.
///
/// Its methods wait for the stream, since their errors depend on the matrix's values. Threads may
/// share it, and it may be dropped while its work runs. Calls are refused while the stream is capturing.
#[derive(Clone, Debug)]
pub struct RocSolver {
    blas: RocBlas,
    /// rocSOLVER's own major and minor version, which is 3.32 in ROCm 7.2. Zeros if it is unreadable.
    pub(super) version: [u32; 2],
}

/// What [`RocSolver::run_in_chunks`] needs to know of an operand, whatever its element type.
pub(super) struct BatchOperand<'a> {
    /// The buffer's memory. A call lists it so as to run after other streams' work on that memory.
    span: Span<'a>,
    /// Zero if the operand has no elements.
    members: usize,
    /// Elements from one member to the next.
    stride: usize,
}

/// A `RawMatrix` is a batch as the C functions take it: a pointer, sizes, a leading dimension `ld` and a stride between
/// members.
impl<'a, T> RawMatrix<'a, T> {
    pub(super) fn is_empty(&self) -> bool {
        self.rows == 0 || self.cols == 0 || self.batch == 0
    }

    pub(super) fn batch_operand(&self) -> BatchOperand<'a> {
        let members = if self.is_empty() { 0 } else { self.batch };
        BatchOperand { span: self.span, members, stride: self.stride as usize }
    }

    /// A range of the batch's members. The result is only valid if the batch has them.
    pub(super) fn members(&self, range: Range<usize>) -> Self {
        Self { data: self.member_ptr(range.start), batch: range.len(), ..*self }
    }

    /// One member, as a batch of one. The result is only valid if the batch has that member.
    pub(super) fn member(&self, index: usize) -> Self {
        self.members(index..index + 1)
    }

    /// The same block of each member. The result is only valid if the members are column-major and contain the block.
    pub(super) fn block(&self, rows: Range<i32>, cols: Range<i32>) -> Self {
        let data = self.data.wrapping_add(rows.start as usize + cols.start as usize * self.ld as usize);
        Self { data, rows: rows.len() as i32, cols: cols.len() as i32, ..*self }
    }

    /// The block whose main diagonal is this matrix's superdiagonal (`Upper`) or subdiagonal (`Lower`). The matrix must
    /// be column-major.
    pub(super) fn beside_diagonal(&self, side: Fill) -> Self {
        match side {
            Fill::Upper => self.block(0..self.rows, 1..self.cols),
            Fill::Lower => self.block(1..self.rows, 0..self.cols),
        }
    }

    /// A member's first element, as whichever type the C function declares.
    pub(super) fn member_ptr<U>(&self, index: usize) -> *mut U {
        self.data.wrapping_add(index * self.stride as usize).cast()
    }
}

impl RocSolver {
    /// Loads rocSOLVER and binds it to the stream.
    ///
    /// # Errors
    ///
    /// As for [`RocBlas::new`], for rocSOLVER as well as for rocBLAS.
    pub fn new(stream: Arc<HipStream>) -> Result<Self> {
        let blas = RocBlas::new(stream)?;
        embedded_code::check(&redroc_sys::rocsolver::LIBRARY, blas.stream().context())?;
        Ok(Self { blas, version: library_version()? })
    }

    /// The rocBLAS handle that it works through, which serves for BLAS calls too.
    pub fn blas(&self) -> &RocBlas {
        &self.blas
    }

    /// The stream that its work runs on.
    pub fn stream(&self) -> &Arc<HipStream> {
        self.blas.stream()
    }

    /// Cuts a batch into chunks that rocSOLVER can take, and runs `call(handle, first_member, member_count)` for each,
    /// with the stream locked. Nothing is called if an operand is empty.
    pub(super) fn run_in_chunks(
        &self,
        operands: &[BatchOperand],
        mut call: impl FnMut(rocblas_handle, usize, i32) -> Result<()>,
    ) -> Result<()> {
        // The operands all have the same number of members, except that an empty one has none, which skips the call.
        let members = operands.iter().map(|operand| operand.members).min().unwrap_or(0);
        // Some kernels compute a member's offset in 32 bits, so a chunk must not span more than that.
        // The fold starts from 1, so that the division below is never by zero.
        let largest_stride = operands.iter().map(|operand| operand.stride).fold(1, usize::max);
        let chunk_len = (i32::MAX as usize / largest_stride).clamp(1, MAX_MEMBERS_PER_CALL);

        // The 8 is arbitrary, and is no limit: further operands go on the heap.
        let spans: SmallVec<[_; 8]> = operands.iter().map(|operand| operand.span).collect();
        self.blas.run(&spans, |handle| {
            let outcome = (0..members).step_by(chunk_len).try_for_each(|first| {
                let count = chunk_len.min(members - first);
                call(handle, first, count as i32)
            });

            // `RocBlas` expects host pointer mode. rocSOLVER changes the mode as it works, and may not restore it if it
            // gives up early.
            let host = rocblas_pointer_mode::rocblas_pointer_mode_host;
            // SAFETY: the handle is live, and the stream's lock keeps other threads from it.
            let restored = unsafe { call!(rocblas::rocblas_set_pointer_mode(handle, host)) };
            outcome.and(restored)
        })
    }
}

/// rocSOLVER's major and minor version. A number that cannot be read is zero.
fn library_version() -> Result<[u32; 2]> {
    // The length is arbitrary, and far more than a version such as `3.32.0` needs.
    let mut text = [0u8; 128];
    // SAFETY: the buffer has the length that is given.
    unsafe { call!(rocsolver::rocsolver_get_version_string(text.as_mut_ptr().cast(), text.len())) }?;

    let text = c_text(&text);
    let mut numbers = text.split('.').map_while(|number| number.parse().ok());
    let major = numbers.next().unwrap_or(0);
    let minor = numbers.next().unwrap_or(0);
    Ok([major, minor])
}
