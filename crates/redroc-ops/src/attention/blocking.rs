//! Chooses how flash attention's work is cut up, which gives the arguments of `Blocking` in `flash.hip`.
//!
//! A lane has 256 registers. They hold its share of the sums, of a block's scores, of the next panel on its way to LDS
//! (shared memory), and if there is room of the queries. More queries for a wave save reads of LDS, and more keys in a
//! block save barriers, so each is as large as the registers and LDS allow.

use std::fmt;

use crate::DType;
use crate::matrix::TILE;
use crate::matrix::cores::{Cores, Gpu, pitch};

/// The widest slice of the values. Its sums take 64 registers for each tile of queries.
const MAX_SLICE_WIDTH: usize = 128;
/// The widest slice whose sums leave registers to spare.
const NARROW_WIDTH: usize = 64;
/// The most registers that a lane gives to its queries.
const MAX_QUERY_REGISTERS: usize = 64;

/// `QueryPlace` in `flash.hip`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum QueryPlace {
    Registers,
    Lds,
    Cache,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Blocking {
    cores: Cores,
    dtype: DType,
    /// With its padding.
    pub key_width: usize,
    pub slice_width: usize,
    pub slices: usize,
    waves: usize,
    query_tiles: usize,
    key_tiles: usize,
    place: QueryPlace,
}

impl Blocking {
    /// `heads` counts those of every sequence, and `queries` is a typical sequence's length.
    pub fn choose(gpu: Gpu, dtype: DType, [key_width, value_width]: [usize; 2], heads: usize, queries: usize) -> Self {
        let cores = gpu.cores_for(dtype);
        let slices = value_width.div_ceil(MAX_SLICE_WIDTH);
        let mut blocking = Self {
            cores,
            dtype,
            key_width: key_width.next_multiple_of(TILE),
            slice_width: value_width.div_ceil(slices).next_multiple_of(TILE),
            slices,
            waves: 4,
            query_tiles: 2,
            key_tiles: 4,
            place: QueryPlace::Registers,
        };

        // On RDNA, a lane also needs registers for the panels that are on their way.
        let has_room_for_two = !gpu.is_amd || cores == Cores::Cdna || blocking.slice_width <= NARROW_WIDTH;
        let fills_gpu = queries > blocking.queries() / 2
            && 2 * heads * slices * queries.div_ceil(blocking.queries()) >= gpu.resident_workgroups;
        if !has_room_for_two || !fills_gpu {
            blocking.query_tiles = 1;
        }
        if !gpu.is_amd {
            // Its cores read LDS at little cost, and fewer registers let a third workgroup run.
            blocking.place = QueryPlace::Lds;
        } else if cores == Cores::None || blocking.query_registers() > MAX_QUERY_REGISTERS {
            blocking.place = QueryPlace::Cache;
        }

        if gpu.is_amd && cores != Cores::Cdna {
            blocking.key_tiles /= blocking.query_tiles;
        }
        while blocking.key_tiles > 1 && blocking.lds_bytes() > gpu.lds_bytes {
            blocking.key_tiles /= 2;
        }
        if blocking.lds_bytes() > gpu.lds_bytes && blocking.query_tiles == 2 {
            blocking.query_tiles = 1;
        }
        if blocking.lds_bytes() > gpu.lds_bytes && blocking.place == QueryPlace::Lds {
            blocking.place = QueryPlace::Cache;
        }
        blocking
    }

    /// Shrinks the blocks of keys until none crosses the end of a page, which is whole tiles.
    pub fn fit_in_page(&mut self, page_len: usize) {
        while !page_len.is_multiple_of(self.keys()) {
            self.key_tiles /= 2;
        }
    }

    /// What it would take of a lane to hold its queries.
    fn query_registers(&self) -> usize {
        // On RDNA 3 both half-waves hold every element.
        let lanes_per_copy = if self.cores == Cores::Rdna3 { 16 } else { self.cores.lanes() };
        self.query_tiles * TILE * self.key_width * self.dtype.size() / size_of::<u32>() / lanes_per_copy
    }

    /// The workgroups that the compiler must leave room for.
    fn occupancy(&self) -> usize {
        if self.cores == Cores::Nvidia && self.key_width.max(self.slice_width) <= NARROW_WIDTH { 3 } else { 2 }
    }

    /// The queries in a block.
    pub fn queries(&self) -> usize {
        self.waves * self.query_tiles * TILE
    }

    /// The keys in a block.
    pub fn keys(&self) -> usize {
        self.key_tiles * TILE
    }

    pub fn threads(&self) -> usize {
        self.waves * self.cores.lanes()
    }

    pub fn lds_bytes(&self) -> usize {
        let panel = |rows: usize, width: usize| rows * pitch(width * self.dtype.size());
        // Only NVIDIA's cores can transpose the values as they read them.
        let values = match self.cores {
            Cores::Nvidia => panel(self.keys(), self.slice_width),
            _ => panel(self.slice_width, self.keys()),
        };
        let queries = if self.place == QueryPlace::Lds { self.queries() } else { 0 };
        panel(self.keys() + queries, self.key_width) + values
    }
}

/// Its C++ type.
impl fmt::Display for Blocking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cores, dtype, key_width, slice_width, waves, query_tiles, key_tiles, place, .. } = self;
        write!(f, "Blocking<{}<{dtype}>, {key_width}, {slice_width}, ", cores.name())?;
        write!(f, "{waves}, {query_tiles}, {key_tiles}, In{place:?}, {}, {}>", self.lds_bytes(), self.occupancy())
    }
}
