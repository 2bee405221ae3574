//! The table of GPUs: which matrix cores each has, and how much LDS (shared memory) a workgroup should take there.

use redroc::hip::HipStream;

use crate::DType;
use crate::dtype::PACK_BYTES;

/// Half of what a compute unit has, so that two workgroups fit on each.
const AMD_LDS_BYTES: usize = 32 << 10;
/// The same for the multiprocessors of NVIDIA's larger GPUs.
const NVIDIA_LDS_BYTES: usize = 110 << 10;

/// A family of tiles in `tile.h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cores {
    Rdna3,
    Rdna4,
    Cdna,
    Nvidia,
    /// Dot products and multiply-adds, which every GPU has.
    None,
}

impl Cores {
    /// A processor that is not listed may have other instructions under the same names, so it counts as having none.
    pub fn of_processor(processor: &str) -> Self {
        let starts_with = |prefixes: &[&str]| prefixes.iter().any(|prefix| processor.starts_with(prefix));
        let capability = processor.strip_prefix("sm_").and_then(|number| number.parse::<u32>().ok());
        match processor {
            _ if starts_with(&["gfx110", "gfx115"]) => Self::Rdna3,
            "gfx1200" | "gfx1201" => Self::Rdna4,
            "gfx90a" | "gfx942" | "gfx950" => Self::Cdna,
            _ if capability.is_some_and(|capability| capability >= 80) => Self::Nvidia,
            _ => Self::None,
        }
    }

    /// The name of its template.
    pub fn name(self) -> &'static str {
        match self {
            Self::Rdna3 => "Rdna3",
            Self::Rdna4 => "Rdna4",
            Self::Cdna => "Cdna",
            Self::Nvidia => "Nvidia",
            Self::None => "NoCores",
        }
    }

    /// The lanes that share a tile.
    pub fn lanes(self) -> usize {
        if self == Self::Cdna { 64 } else { 32 }
    }

    /// The elements of a factor's row that one multiplication takes.
    pub fn depth(self, dtype: DType) -> usize {
        if self == Self::None { dtype.max_vector_width() } else { 16 }
    }
}

/// What the plans need to know of a GPU.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gpu {
    /// Its cores for 16-bit floats.
    pub cores: Cores,
    pub is_amd: bool,
    /// The most LDS that a workgroup should take.
    pub lds_bytes: usize,
    /// The workgroups of these kernels that run at once.
    pub resident_workgroups: usize,
}

impl Gpu {
    pub fn of(stream: &HipStream) -> Self {
        let properties = stream.context().properties();
        let processor = properties.arch.processor();
        let is_amd = processor.starts_with("gfx");
        Self {
            cores: Cores::of_processor(processor),
            is_amd,
            lds_bytes: properties.shared_memory_per_block.min(if is_amd { AMD_LDS_BYTES } else { NVIDIA_LDS_BYTES }),
            // On RDNA a multiprocessor is two compute units, which have half the lanes of CDNA's or NVIDIA's.
            resident_workgroups: 2 * properties.multiprocessors as usize,
        }
    }

    /// The cores for factors of this type. Only CDNA's multiply `f32` without rounding it.
    pub fn cores_for(self, dtype: DType) -> Cores {
        if dtype.size() == 2 || self.cores == Cores::Cdna { self.cores } else { Cores::None }
    }

    /// Whether a `Transfer` of `tile.h` writes LDS directly, and so needs a panel that nothing is reading.
    pub fn transfers_directly(self) -> bool {
        self.cores == Cores::Nvidia
    }
}

/// The bytes from one row of a panel to the next. `PITCH_OF` in `panel.h` is the same.
pub(crate) fn pitch(row_bytes: usize) -> usize {
    row_bytes + PACK_BYTES
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_processors_have_cores() {
        let known = ["gfx1102", "gfx1151", "gfx1201", "gfx942", "sm_90"].map(Cores::of_processor);
        assert_eq!(known, [Cores::Rdna3, Cores::Rdna3, Cores::Rdna4, Cores::Cdna, Cores::Nvidia]);
        for other in ["gfx906", "gfx1030", "gfx1170", "gfx1250", "sm_75"] {
            assert_eq!(Cores::of_processor(other), Cores::None, "{other}");
        }
    }
}
