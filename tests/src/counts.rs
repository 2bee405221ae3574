//! Reads the emulator's statistics, for tests and benchmarks of what kernels cost.

use std::path::Path;

use crate::Child;

/// One row of the statistics. `docs/emulator.md` describes its columns.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "each field is a column")]
pub struct KernelCounts {
    pub name: String,
    pub launches: u64,
    pub instructions: u64,
    pub matrix_instructions: u64,
    /// Read and written together.
    pub bytes_moved: u64,
    pub scratch_bytes: u64,
    pub shared_bytes: u64,
    pub occupancy: u64,
}

impl KernelCounts {
    /// Reads a file that the emulator has written.
    pub fn read_all(file: &Path) -> Vec<Self> {
        let table = std::fs::read_to_string(file).unwrap();
        let mut rows = table.lines().map(|row| Vec::from_iter(row.split('\t')));
        let headings = rows.next().unwrap_or_default();
        let parse = |row: Vec<&str>| {
            let text = |heading: &str| row[headings.iter().position(|&own| own == heading).unwrap()];
            let number = |heading: &str| text(heading).parse::<u64>().unwrap();
            Self {
                name: text("kernel").to_owned(),
                launches: number("launches"),
                instructions: number("instructions"),
                matrix_instructions: number("matrix"),
                bytes_moved: number("read") + number("written"),
                scratch_bytes: number("scratch"),
                shared_bytes: number("shared"),
                occupancy: number("occupancy"),
            }
        };
        rows.map(parse).collect()
    }

    /// Whether it is one of the kernels with which HIP copies and fills.
    pub fn is_hips_own(&self) -> bool {
        self.name.contains("__amd_rocclr")
    }
}

impl Child {
    /// Like [`run`](Self::run), and gives the counts of the child's kernels, apart from HIP's own.
    pub fn count(self, body: impl FnOnce()) -> Option<Vec<KernelCounts>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        self.env("REDROC_EMU_STATS_FILE", file.path()).run(body)?;
        let mut kernels = KernelCounts::read_all(file.path());
        kernels.retain(|kernel| !kernel.is_hips_own());
        Some(kernels)
    }
}
