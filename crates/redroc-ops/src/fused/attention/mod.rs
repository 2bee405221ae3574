//! Plans attention for a few queries, with the kernels in `attention.hip`.
//!
//! One query gives too little work for a workgroup to each head, so the keys are *split* among workgroups too, and a
//! second launch merges the splits.

use redroc::hip::{DeviceAddress, HipStream, LaunchConfig};

use super::launch::Encoder;
use super::{Launch, Program};
use crate::DType;
use crate::kernel::{BLOCK, MAX_GRID_Y, Source, multiprocessors, source_file};

static SOURCE: Source = Source::new(source_file!("attention.hip"), &[]);

/// `attention.hip` has the same two numbers.
const SWEEP_KEYS: usize = 64;
const MAX_SPLITS: usize = 32;
/// A workgroup's start and end cost as much as 64 keys do, and a second split costs a launch. So keys are split only
/// when there are more than this, and then into no more splits than that takes.
const KEYS_WORTH_A_SPLIT: usize = 256;
/// With keys and values of up to this many bytes, a thread has the registers for its share of two sweeps.
const MAX_BYTES_FOR_TWO_SWEEPS: usize = 512;
/// The floats before each split's sums in the workspace: a `PartialHeader` of `attention.hip`.
const PARTIAL_HEADER: usize = 4;
/// The columns that a workgroup of `merge_splits` finishes.
const MERGED_COLUMNS: usize = 128;

/// The most elements in a query, a key or a value. A thread holds its share of a tile's keys and values in registers.
const MAX_WIDTH: usize = 256;
/// A workgroup has a warp for each of its rows.
const MAX_ROWS: usize = 8;
/// The most sums of a workgroup's rows together. Each takes 32 bytes of LDS (shared memory).
const MAX_SUMS: usize = 1024;
const WORKGROUPS_PER_MULTIPROCESSOR: usize = 2;

/// The queries, the keys or the values. The elements of each one are adjacent.
#[derive(Clone, Copy, Debug)]
pub struct HeadTensor<const AXES: usize> {
    /// The first element.
    pub address: DeviceAddress,
    /// `f16`, `bf16` or `f32`.
    pub dtype: DType,
    /// The elements in one query, key or value.
    pub width: usize,
    /// In elements.
    pub strides: [usize; AXES],
}

impl<const AXES: usize> HeadTensor<AXES> {
    /// Whether each key or value is whole, aligned packs.
    fn is_packable(&self) -> bool {
        let pack_len = self.dtype.max_vector_width();
        let is_whole_packs = |len: &usize| len.is_multiple_of(pack_len);
        self.address.0.is_multiple_of(16) && is_whole_packs(&self.width) && self.strides.iter().all(is_whole_packs)
    }
}

/// `softmax(scores(q·kᵀ))·v`.
///
/// The heads of keys and values lie along two axes, the outer and the inner. Each is shared by some heads of queries.
/// So the scores have the shape `[outer, inner, sharers, queries, keys]`, and the result has a value in place of the
/// keys. The result is contiguous.
#[derive(Clone, Debug)]
pub struct Attention<'a> {
    /// With strides along the first four axes of the scores.
    pub q: HeadTensor<4>,
    /// With strides along the outer and inner axes, and the keys.
    pub k: HeadTensor<3>,
    /// Like `k`, and of its type.
    pub v: HeadTensor<3>,
    /// Runs over the scores' shape, and is given each dot product. Its last step gives the score. It has no step along
    /// rows.
    pub scores: Program<'a>,
    /// The type of a score.
    pub score_dtype: DType,
    /// The type that the result is rounded to.
    pub dtype: DType,
    /// The type that the result is stored as.
    pub out_dtype: DType,
}

impl Attention<'_> {
    fn heads(&self) -> usize {
        self.scores.shape[0] * self.scores.shape[1]
    }

    /// The queries that read one head of keys.
    fn rows(&self) -> usize {
        self.scores.shape[2] * self.scores.shape[3]
    }

    fn rows_per_workgroup(&self) -> usize {
        let room = 1 << (MAX_SUMS / self.v.width).ilog2();
        self.rows().next_power_of_two().min(room).min(MAX_ROWS)
    }

    /// Whether the kernels can run it. Nothing else may be asked of an attention for which this is false.
    pub fn is_supported(&self) -> bool {
        self.k.dtype == self.v.dtype
            && self.k.is_packable()
            && self.v.is_packable()
            && self.k.width.max(self.v.width) <= MAX_WIDTH
            && self.scores.index_type() == DType::I32
            && self.rows() <= MAX_GRID_Y
            && self.heads() * self.rows() <= 1 << 21
    }

    /// The keys that a workgroup takes between two updates of its rows' maxima.
    fn tile_keys(&self) -> usize {
        let bytes = self.k.width.max(self.v.width) * self.k.dtype.size();
        if bytes <= MAX_BYTES_FOR_TWO_SWEEPS { 2 * SWEEP_KEYS } else { SWEEP_KEYS }
    }

    fn keys_per_split(&self, stream: &HipStream) -> usize {
        let workgroups_per_split = self.heads() * self.rows().div_ceil(self.rows_per_workgroup());
        let keys = self.scores.row_len();
        let to_fill_gpu = multiprocessors(stream) * WORKGROUPS_PER_MULTIPROCESSOR / workgroups_per_split;
        let splits = to_fill_gpu.min(keys.div_ceil(KEYS_WORTH_A_SPLIT)).clamp(1, MAX_SPLITS);
        keys.div_ceil(splits).next_multiple_of(self.tile_keys())
    }

    fn splits(&self, stream: &HipStream) -> usize {
        self.scores.row_len().div_ceil(self.keys_per_split(stream))
    }

    /// The bytes of workspace that the launches need. With 0, the first launch is the only one.
    pub fn workspace_bytes(&self, stream: &HipStream) -> usize {
        match self.splits(stream) {
            1 => 0,
            splits => self.heads() * self.rows() * splits * (PARTIAL_HEADER + self.v.width) * size_of::<f32>(),
        }
    }

    /// Describes the launch over the splits, and the one that merges them.
    pub fn launches(&self, stream: &HipStream, out: DeviceAddress, workspace: DeviceAddress) -> [Launch; 2] {
        let Self { q, k, v, dtype, out_dtype, .. } = self;
        let keys = self.scores.row_len();
        let splits = self.splits(stream);
        let rows_per_workgroup = self.rows_per_workgroup();

        let mut attend = Encoder::new("attention");
        attend.name.dtype(q.dtype).dtype(k.dtype).dtype(*dtype).dtype(*out_dtype);
        attend.name.number(k.width).number(v.width).number(rows_per_workgroup).number(self.tile_keys());
        attend.name.dtype(self.score_dtype);
        let weight_scale = 1.0 / keys.next_power_of_two() as f32;
        for word in
            [keys, self.keys_per_split(stream), self.rows(), weight_scale.to_bits() as usize, out.0, workspace.0]
        {
            attend.word(word);
        }
        attend.divisor(self.scores.shape[3]);
        attend.divisor(self.scores.shape[1]);
        for (address, strides) in [(q.address, &q.strides[..]), (k.address, &k.strides), (v.address, &v.strides)] {
            attend.word(address.0);
            strides.iter().for_each(|&stride| attend.word(stride));
        }
        self.scores.encode(&mut attend);

        let mut merge = Encoder::new("merge_splits");
        merge.name.dtype(*dtype).dtype(*out_dtype);
        for word in [workspace.0, out.0, v.width, splits] {
            merge.word(word);
        }

        let config = |x: usize, y: usize, z: usize| LaunchConfig {
            grid_dim: (x as u32, y as u32, z as u32),
            block_dim: (BLOCK as u32, 1, 1),
            shared_mem_bytes: 0,
        };
        [
            attend.finish(&SOURCE, config(self.heads(), self.rows().div_ceil(rows_per_workgroup), splits), 0),
            merge.finish(&SOURCE, config(self.heads() * self.rows(), v.width.div_ceil(MERGED_COLUMNS), 1), 0),
        ]
    }
}
