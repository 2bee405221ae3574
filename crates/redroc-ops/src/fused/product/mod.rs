//! Plans the product `out = x·wᵀ` of a few rows and one or more matrices, dense or quantized. `product.h` draws how
//! the threads share the work, and defines a *piece*, a *unit*, a *group* and a *chunk*.
//!
//! The grid has only about as many workgroups as the GPU runs at once, since each one must first stage all of `x`.

use redroc::hip::{DeviceAddress, HipStream, LaunchConfig};
use smallvec::{SmallVec, smallvec};

use super::launch::Encoder;
use super::{Access, Launch, MAX_AXES, Program, Register, Step};
use crate::kernel::{MAX_GRID_Y, Source, SourceFile, grid, multiprocessors, source_file};
use crate::matvec::routes;
use crate::quantized::{FORMATS, PIECE_LEN, ROUNDING};
use crate::{BlockFormat, DType, Tensor};

const HEADER: SourceFile = source_file!("product.h");
static DENSE: Source = Source::new(source_file!("dense.hip"), &[HEADER]);
static BLOCKS: Source = Source::new(source_file!("blocks.hip"), &[HEADER, FORMATS, ROUNDING, routes::HEADER]);

/// The most parts of one product.
pub const MAX_PARTS: usize = 3;

const THREADS: usize = 512;
const WORKGROUPS_PER_MULTIPROCESSOR: usize = 2;
/// The rows of weights that share each reading of a piece of `x`.
const UNIT_ROWS: usize = 2;
/// The rows of `x` that share one reading of the weights, unless there is only one.
const ROWS_PER_PASS: usize = 4;
/// Eight threads read a whole cache line, and a whole block of any format.
const MIN_GROUP: usize = 8;
const MAX_GROUP: usize = 128;
/// The lanes that add up their sums without a barrier.
const WARP: usize = 32;
/// The LDS (shared memory) for staging `x`. With the kernel's own arrays it stays within the 48 KiB that every GPU
/// gives a workgroup unasked.
const STAGING_BYTES: usize = 44 << 10;
/// The elements of `x` that a thread stages at a time.
const STAGING_WIDTH: usize = 8;

/// How the weights are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WeightKind {
    /// `f16`, `bf16` or `f32`, in the type of `x`. Each row starts at a multiple of 16 bytes.
    Dense(DType),
    /// `x` is rounded to bytes, as by [`matvec_quantized`](crate::matvec_quantized).
    Blocks(BlockFormat),
}

impl WeightKind {
    fn piece_len(self) -> usize {
        match self {
            Self::Dense(dtype) => dtype.max_vector_width(),
            Self::Blocks(_) => PIECE_LEN,
        }
    }

    /// The size of a piece of `x` in LDS: a pack, or a `RoundedPiece` of `blocks.hip`.
    fn staged_bytes(self) -> usize {
        match self {
            Self::Dense(_) => 16,
            Self::Blocks(_) => 48,
        }
    }

    /// How many pieces of each row a thread has in flight. A decoded block takes three times the registers of a pack.
    fn unroll(self, rows_per_pass: usize) -> usize {
        match self {
            Self::Dense(_) => 4,
            Self::Blocks(_) if rows_per_pass == 1 => 2,
            Self::Blocks(_) => 1,
        }
    }
}

/// One matrix of a [`Product`], or two whose results are combined.
#[derive(Clone, Debug)]
pub struct Part<'a> {
    /// The first row of each matrix.
    pub matrices: SmallVec<[DeviceAddress; 2]>,
    /// Runs over the shape `[m, n]`, is given each matrix's sum, and stores the results. It has no step along rows.
    pub program: Program<'a>,
}

/// A few rows times the transposes of some matrices. Each length is above 0 and below 2³¹.
#[derive(Clone, Debug)]
pub struct Product<'a> {
    /// How all the matrices are stored.
    pub kind: WeightKind,
    /// The bytes from one row of a matrix to the next.
    pub row_bytes: usize,
    /// Runs over the shape `[m, k]`, and [can be staged](Self::can_stage). Its last step gives `x`.
    pub input: Program<'a>,
    /// The type of `x`.
    pub input_dtype: DType,
    /// From one to [`MAX_PARTS`].
    pub parts: SmallVec<[Part<'a>; 1]>,
}

impl Product<'_> {
    /// Whether a program can be a product's input.
    pub fn can_stage(input: &Program) -> bool {
        input.allows_width(STAGING_WIDTH)
    }

    /// The product of two-dimensional tensors, with nothing fused.
    pub(crate) fn plain(kind: WeightKind, x: &Tensor, weights: usize, row_bytes: usize, out: &Tensor) -> Self {
        let program = |tensor: &Tensor, steps: Vec<Step<'static>>| {
            let mut strides = [0; MAX_AXES];
            strides[0] = tensor.layout().effective_stride(0);
            strides[1] = tensor.layout().effective_stride(1);
            let access = Access { address: DeviceAddress(tensor.pointer().address()), strides };
            Program { shape: tensor.shape().into(), steps, tensors: smallvec![access] }
        };
        let sum = Register { step: 0, dtype: out.dtype() };
        let store_sum = vec![Step::Given { number: 0, dtype: sum.dtype }, Step::Store { tensor: 0, from: sum }];
        Self {
            kind,
            row_bytes,
            input: program(x, vec![Step::Load { tensor: 0, dtype: x.dtype() }]),
            input_dtype: x.dtype(),
            parts: smallvec![Part { matrices: smallvec![DeviceAddress(weights)], program: program(out, store_sum) }],
        }
    }

    /// Describes the launch.
    pub fn launch(&self, stream: &HipStream) -> Launch {
        let m = self.input.shape[0];
        let rows_per_pass = if m == 1 { 1 } else { ROWS_PER_PASS };
        self.describe(stream, "product", rows_per_pass, m.div_ceil(rows_per_pass))
    }

    /// Describes a launch of `product_routed`, which makes one pass for each of `slots`.
    pub(crate) fn routed_launch(&self, stream: &HipStream, slots: usize) -> Launch {
        self.describe(stream, "product_routed", 1, slots)
    }

    fn describe(&self, stream: &HipStream, kernel: &'static str, rows_per_pass: usize, passes: usize) -> Launch {
        let pieces = self.input.row_len() / self.kind.piece_len();
        let units: usize = self.parts.iter().map(Part::units).sum();
        let resident_workgroups = multiprocessors(stream) * WORKGROUPS_PER_MULTIPROCESSOR;
        let group_size = group_size(pieces, units, resident_workgroups * THREADS);
        // Passes run side by side, so with more of them each needs fewer workgroups. No workgroup has idle groups.
        let units_per_workgroup = units.div_ceil(resident_workgroups.div_ceil(passes)).max(THREADS / group_size);

        let staged_rows = rows_per_pass.min(self.input.shape[0]);
        let room = STAGING_BYTES / (staged_rows * self.kind.staged_bytes());
        // A lane must keep its place from one chunk to the next.
        let chunk_pieces = if pieces <= room { pieces } else { room - room % MAX_GROUP };

        let mut encoder = Encoder::new(kernel);
        let m = self.input.shape[0];
        let group_shift = group_size.ilog2() as usize;
        for word in [m, self.input.row_len(), self.row_bytes, group_shift, chunk_pieces, units, units_per_workgroup] {
            encoder.word(word);
        }
        self.encode(&mut encoder, rows_per_pass);

        let config = LaunchConfig {
            shared_mem_bytes: (staged_rows * chunk_pieces * self.kind.staged_bytes()) as u32,
            ..grid(units.div_ceil(units_per_workgroup), passes.min(MAX_GRID_Y), THREADS)
        };
        let source = if matches!(self.kind, WeightKind::Dense(_)) { &DENSE } else { &BLOCKS };
        encoder.finish(source, config, 3)
    }

    fn encode(&self, encoder: &mut Encoder, rows_per_pass: usize) {
        let programs = self.parts.iter().map(|part| &part.program).chain([&self.input]);
        let needs_wide_indices = programs.map(Program::index_type).any(|dtype| dtype == DType::I64);

        encoder.name.open("MatrixProduct");
        match self.kind {
            WeightKind::Dense(dtype) => encoder.name.open("Dense").dtype(dtype).close(),
            WeightKind::Blocks(format) => encoder.name.open("Blocks").name(format.name()).close(),
        };
        encoder.name.number(rows_per_pass).number(THREADS).number(UNIT_ROWS).number(self.kind.unroll(rows_per_pass));
        encoder.name.dtype(if needs_wide_indices { DType::I64 } else { DType::I32 }).dtype(self.input_dtype);
        self.input.encode(encoder);

        let mut first_unit = 0;
        for part in &self.parts {
            encoder.name.open("Part");
            encoder.name_next_word().flag(part.matrices.len() == 2);
            encoder.word(first_unit);
            encoder.word(part.program.row_len());
            for matrix in &part.matrices {
                encoder.word(matrix.0);
            }
            part.program.encode(encoder);
            encoder.name.close();
            first_unit += part.units();
        }
        encoder.name.close();
    }
}

impl Part<'_> {
    fn units(&self) -> usize {
        self.program.row_len().div_ceil(UNIT_ROWS / self.matrices.len())
    }
}

/// How many threads share a row of `pieces` pieces. It must not depend on the number of rows of `x`, since it decides
/// the order of the sums.
fn group_size(pieces: usize, units: usize, resident_threads: usize) -> usize {
    // With four pieces or more for each thread, adding up the threads' sums is a small part of the work.
    let mut size = (1 << (pieces / 4).max(1).ilog2()).clamp(MIN_GROUP, WARP);
    // Larger groups keep more of the GPU busy when there are few units.
    while size < MAX_GROUP && 2 * size <= pieces && 2 * size * units <= resident_threads {
        size *= 2;
    }
    // Some lanes are idle in a row's last step. That may cost a seventh more than the smallest group takes.
    while pieces.next_multiple_of(size) * 7 > pieces.next_multiple_of(MIN_GROUP) * 8 {
        size /= 2;
    }
    size
}
