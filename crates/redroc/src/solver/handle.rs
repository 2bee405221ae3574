//! The solver's handle, and how calls are made through it.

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

/// Kernels number the members along a grid's second or third axis, which some GPUs limit to this.
const MOST_MEMBERS: usize = 65_535;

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

/// What a call needs to know of an operand, whatever its element type.
pub(super) struct Part<'a> {
    span: Span<'a>,
    members: usize,
    stride: usize,
}

impl<'a, T> RawMatrix<'a, T> {
    pub(super) fn is_empty(&self) -> bool {
        self.rows == 0 || self.cols == 0 || self.batch == 0
    }

    pub(super) fn part(&self) -> Part<'a> {
        Part { span: self.span, members: if self.is_empty() { 0 } else { self.batch }, stride: self.stride as usize }
    }

    /// Some of its members. The result is only valid if it has them.
    pub(super) fn members(&self, range: Range<usize>) -> Self {
        Self { data: self.member(range.start), batch: range.len(), ..*self }
    }

    /// Part of each member. The result is only valid if they are column-major, and have that part.
    pub(super) fn block(&self, rows: Range<i32>, cols: Range<i32>) -> Self {
        let data = self.data.wrapping_add(rows.start as usize + cols.start as usize * self.ld as usize);
        Self { data, rows: rows.len() as i32, cols: cols.len() as i32, ..*self }
    }

    /// The block whose diagonal lies just above the main one, or just below it. It must be column-major.
    pub(super) fn beside_diagonal(&self, side: Fill) -> Self {
        match side {
            Fill::Upper => self.block(0..self.rows, 1..self.cols),
            Fill::Lower => self.block(1..self.rows, 0..self.cols),
        }
    }

    /// A member's first element, as whichever type the C function declares.
    pub(super) fn member<U>(&self, index: usize) -> *mut U {
        self.data.wrapping_add(index * self.stride as usize).cast()
    }
}

impl RocSolver {
    /// Loads rocSOLVER and binds it to the stream. It fails where [`RocBlas::new`] does.
    pub fn new(stream: Arc<HipStream>) -> Result<Self> {
        let blas = RocBlas::new(stream)?;
        crate::hip::loading::load(&redroc_sys::rocsolver::LIBRARY)?;
        let mut text = [0u8; 128];
        // SAFETY: the buffer has the length that is given.
        unsafe { call!(rocsolver::rocsolver_get_version_string(text.as_mut_ptr().cast(), text.len())) }?;
        let text = c_text(&text);
        let mut numbers = text.split('.').map_while(|number| number.parse().ok());
        Ok(Self { blas, version: [(); 2].map(|()| numbers.next().unwrap_or(0)) })
    }

    /// The rocBLAS handle that it works through, which serves for BLAS calls too.
    pub fn blas(&self) -> &RocBlas {
        &self.blas
    }

    /// The stream that its work runs on.
    pub fn stream(&self) -> &Arc<HipStream> {
        self.blas.stream()
    }

    /// Makes a call for each run of members, given as its first and their number. There is none if
    /// an operand is empty.
    pub(super) fn run(
        &self,
        operands: &[Part],
        mut call: impl FnMut(rocblas_handle, usize, i32) -> Result<()>,
    ) -> Result<()> {
        let members = operands.iter().map(|operand| operand.members).min().unwrap_or(0);
        // Offsets within a run then fit the 32 bits that some kernels have for them.
        let stride = operands.iter().fold(1, |stride, operand| operand.stride.max(stride));
        let most = (i32::MAX as usize / stride).clamp(1, MOST_MEMBERS);
        let spans: SmallVec<[_; 8]> = operands.iter().map(|operand| operand.span).collect();
        self.blas.run(&spans, |handle| {
            let outcome =
                (0..members).step_by(most).try_for_each(|first| call(handle, first, most.min(members - first) as i32));
            // rocSOLVER changes the mode as it works, and may leave it so if it gives up early.
            let host = rocblas_pointer_mode::rocblas_pointer_mode_host;
            // SAFETY: the handle is live, and the stream's lock keeps other threads from it.
            outcome.and(unsafe { call!(rocblas::rocblas_set_pointer_mode(handle, host)) })
        })
    }
}
