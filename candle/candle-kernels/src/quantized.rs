//! What candle's quantized products share, whether it asks for them by name or through `ffi`.

use std::cell::Cell;
use std::ops::Range;

use half::bf16;
use redroc::blas::GemmEx;
use redroc::hip::{DeviceAddress, HipSlice};
use redroc::matrix::{self, Matrix, MatrixMut};
use redroc_ops::{BlockFormat, DType, Element, Layout, Quantized, Tensor, TensorMut};

use crate::{Result, Stream};

/// The most rows of activations for which the weights are read as they are.
const FEW_ROWS: usize = 8;
/// About how much is dequantized at once.
const STRIP_BYTES: usize = 32 << 20;

/// Row-major floats in GPU memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rows {
    pub address: DeviceAddress,
    pub dtype: DType,
    pub shape: [usize; 2],
}

thread_local! {
    /// Activations, and the buffer in which candle believes that their rounded form is.
    static DEFERRED: Cell<Option<(DeviceAddress, Rows)>> = const { Cell::new(None) };
}

impl Rows {
    /// Stands for the launch with which candle rounds activations into a buffer of its own.
    ///
    /// Our products read the activations themselves, which saves that launch. candle's next call on
    /// this thread is the product, and it holds the activations until then.
    pub fn defer(self, buffer: DeviceAddress) {
        DEFERRED.set(Some((buffer, self)));
    }

    /// The same for one of a series of calls, each of which fills `row_bytes` of the buffer for each row.
    pub fn defer_part(self, buffer: DeviceAddress, row_bytes: usize) {
        // candle's parts have this many rows, but for the last.
        const PART: usize = 65535;
        let continued = DEFERRED.get().filter(|(start, Self { address, shape: [rows, k], .. })| {
            rows.is_multiple_of(PART)
                && *k == self.shape[1]
                && start.0.wrapping_add(rows.wrapping_mul(row_bytes)) == buffer.0
                && address.0.wrapping_add(rows.wrapping_mul(k * self.dtype.size())) == self.address.0
        });
        match continued {
            Some((start, first)) => {
                Self { shape: [first.shape[0] + self.shape[0], self.shape[1]], ..first }.defer(start)
            }
            None => self.defer(buffer),
        }
    }

    /// The activations that were deferred last, which must be these. They are given once.
    pub fn deferred(buffer: DeviceAddress, shape: [usize; 2]) -> Result<Self> {
        let found = DEFERRED.take().filter(|(own, rows)| *own == buffer && rows.shape == shape);
        let missing = || format!("this thread has not just quantized activations of the shape {shape:?} for it").into();
        found.map(|(_, rows)| rows).ok_or_else(missing)
    }

    /// # Safety
    ///
    /// As for [`Tensor::from_raw`].
    pub unsafe fn tensor<'a>(self) -> Result<Tensor<'a>> {
        // SAFETY: the caller's promise.
        Ok(unsafe { Tensor::from_raw(self.address, self.dtype, Layout::contiguous(&self.shape)?) }?)
    }

    /// # Safety
    ///
    /// As for [`TensorMut::from_raw`].
    pub unsafe fn tensor_mut<'a>(self) -> Result<TensorMut<'a>> {
        // SAFETY: the caller's promise.
        Ok(unsafe { TensorMut::from_raw(self.address, self.dtype, Layout::contiguous(&self.shape)?) }?)
    }
}

/// `out = x·wᵀ`, where `w` has a row for each column of `out`. Its blocks may run on from row to row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Linear {
    pub x: Rows,
    pub w: DeviceAddress,
    pub format: BlockFormat,
    pub out: Rows,
}

impl Linear {
    /// Enqueues it, in the way that suits its number of rows.
    ///
    /// # Safety
    ///
    /// The operands must lie within live memory on the stream's GPU, and `out` must overlap neither
    /// of the others. All other work on that memory must be on this stream.
    pub unsafe fn run(&self, stream: &Stream) -> Result<()> {
        let [m, k] = self.x.shape;
        let [_, n] = self.out.shape;
        // SAFETY: the caller's promise.
        unsafe {
            if m > FEW_ROWS && k > 0 || !k.is_multiple_of(self.format.weights()) {
                return self.run_on_many_rows(stream);
            }
            let w = Quantized::from_raw(self.w, self.format, &[n, k])?;
            Ok(redroc_ops::matvec_quantized(stream.hip(), &self.x.tensor()?, &w, &mut self.out.tensor_mut()?)?)
        }
    }

    /// Through rocBLAS, in `bf16`, which is finer than ggml's bytes and has the range of `f32`.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run).
    unsafe fn run_on_many_rows(&self, stream: &Stream) -> Result<()> {
        ensure!(self.out.dtype == DType::F32, "a product of over {FEW_ROWS} rows must be written as f32");
        let [m, k] = self.x.shape;
        let [_, n] = self.out.shape;
        let blas = stream.blas()?;
        // SAFETY: the caller's promise.
        let (x, len) = unsafe { (self.x.tensor()?, self.out.tensor()?.layout().len()) };
        // SAFETY: the caller's promise.
        let mut out = unsafe { HipSlice::<f32>::borrow_raw(stream.hip(), self.out.address, len) };
        // SAFETY: the copy fills it.
        let mut narrow = unsafe { stream.hip().alloc::<bf16>(x.layout().len()) }?;
        redroc_ops::copy(stream.hip(), &x, &mut TensorMut::new(&mut narrow, x.layout().clone())?)?;

        let multiply = |strip: &HipSlice<bf16>, columns: Range<usize>| {
            let w = Matrix::new(strip, matrix::Layout::col_major(k, columns.len()))?;
            let x = Matrix::new(&narrow, matrix::Layout::col_major(k, m))?;
            let mut part = out.slice_mut(columns.start..)?;
            let part = MatrixMut::new(&mut part, matrix::Layout::col_major(columns.len(), m).with_ld(n))?;
            Ok(blas.gemm_ex(1.0, w.t(), x, 0.0, part)?)
        };
        // SAFETY: the caller's promise.
        unsafe { self.for_each_strip(stream, multiply) }
    }

    /// Without rounding the activations, for one row of `f32`.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run).
    pub unsafe fn run_unrounded(&self, stream: &Stream) -> Result<()> {
        let multiply = |strip: &HipSlice<f32>, columns: Range<usize>| {
            let w = Tensor::new(strip, Layout::contiguous(&[columns.len(), self.x.shape[1]])?.permute(&[1, 0])?)?;
            let part = Layout::contiguous(&self.out.shape)?.slice(1, columns, 1)?;
            // SAFETY: the caller's promise, and the part is within `out`.
            let (x, mut part) =
                unsafe { (self.x.tensor()?, TensorMut::from_raw(self.out.address, self.out.dtype, part)?) };
            Ok(redroc_ops::matvec(stream.hip(), &x, &w, &mut part)?)
        };
        // SAFETY: the caller's promise.
        unsafe { self.for_each_strip(stream, multiply) }
    }

    /// Dequantizes some of the weights' rows at a time, and passes them on with their numbers.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run).
    unsafe fn for_each_strip<T: Element>(
        &self,
        stream: &Stream,
        mut visit: impl FnMut(&HipSlice<T>, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let [_, k] = self.x.shape;
        let [_, n] = self.out.shape;
        let format = self.format;
        // Any 256 rows are whole blocks.
        let strips = Layout::contiguous(&[n, k])?.len().div_ceil(STRIP_BYTES / size_of::<T>());
        let height = n.div_ceil(strips.max(1)).max(1).next_multiple_of(256);
        // SAFETY: each part that is read has been written.
        let mut strip = unsafe { stream.hip().alloc::<T>(height.min(n) * k) }?;
        for rows in (0..n).step_by(height).map(|first| first..n.min(first + height)) {
            let skipped = rows.start * k / format.weights() * format.bytes();
            let len = rows.len() * k;
            // SAFETY: the caller's promise, and these rows are among the weights'.
            let blocks = unsafe { Quantized::from_raw(DeviceAddress(self.w.0 + skipped), format, &[len]) }?;
            redroc_ops::dequantize(
                stream.hip(),
                &blocks,
                &mut TensorMut::new(&mut strip, Layout::contiguous(&[len])?)?,
            )?;
            visit(&strip, rows)?;
        }
        Ok(())
    }
}
