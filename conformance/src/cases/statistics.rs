//! Shows which kernels a sample has reached, from the file that the emulator writes for `--stats-file`.
//!
//! A library picks its kernels by rules of its own, so cases that all pass may still have missed the ones that matter.

use anyhow::{Context, Result};

/// The headings of the columns that are read.
const KERNEL: &str = "kernel";
const LAUNCHES: &str = "launches";
const MATRIX_INSTRUCTIONS: &str = "matrix";

/// Kernels that a sample must reach.
pub struct KernelFamily {
    /// Text that is in each one's name.
    pub name: &'static str,
    /// Whether they must also execute matrix instructions (WMMA or MFMA).
    pub uses_matrix_cores: bool,
}

/// What the kernels of one family have done, in all.
#[derive(Debug, Default, PartialEq)]
pub struct Usage {
    pub launches: u64,
    pub matrix_instructions: u64,
}

impl KernelFamily {
    /// Adds up this family's rows in some files of statistics.
    pub fn usage(&self, files: &[String]) -> Result<Usage> {
        let mut usage = Usage::default();
        for file in files {
            let mut rows = file.lines().map(|line| line.split('\t').collect::<Vec<_>>());
            let heading = rows.next().unwrap_or_default();
            for row in rows {
                let cell = |name: &str| {
                    let column = heading.iter().position(|&heading| heading == name);
                    column.and_then(|column| row.get(column)).with_context(|| format!("the statistics lack `{name}`"))
                };
                if cell(KERNEL)?.contains(self.name) {
                    usage.launches += cell(LAUNCHES)?.parse::<u64>()?;
                    usage.matrix_instructions += cell(MATRIX_INSTRUCTIONS)?.parse::<u64>()?;
                }
            }
        }
        Ok(usage)
    }

    pub fn is_reached_by(&self, usage: &Usage) -> bool {
        if self.uses_matrix_cores { usage.matrix_instructions > 0 } else { usage.launches > 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_launch_without_matrix_instructions_does_not_reach_the_matrix_cores() {
        let file = |rows: &str| format!("{LAUNCHES}\t{KERNEL}\t{MATRIX_INSTRUCTIONS}\n{rows}");
        let files = [file("2\tvoid tiled<1>()\t0\n5\tother\t9\n"), file("1\tvoid tiled<2>()\t0\n")];
        let family = KernelFamily { name: "tiled<", uses_matrix_cores: true };
        let usage = family.usage(&files).unwrap();
        assert_eq!(usage, Usage { launches: 3, matrix_instructions: 0 });
        assert!(!family.is_reached_by(&usage));
        assert!(family.is_reached_by(&family.usage(&[file("1\ttiled<3>\t4\n")]).unwrap()));
    }
}
