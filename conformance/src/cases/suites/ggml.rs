//! ggml's tests: the operations of llama.cpp, against its own code for the host. Debian builds them for ROCm 6.4.
//!
//! ggml chooses among several kernels for a product or for attention, by the type and the shape. So the strata of those
//! also go by shape, and a sample must show that it has reached the kernels for matrix cores.

use anyhow::Result;

use super::{Setup, Suite};
use crate::cases::backend_ops::BackendOps;
use crate::cases::program::{Case, Program};
use crate::cases::statistics::KernelFamily;

pub const SUITE: Suite = Suite {
    name: "ggml",
    rocm: "6.4",
    packages: &["libggml0-backend-hip"],
    processors: &["gfx1010", "gfx1030", "gfx1100", "gfx90a"],
    programs,
    stratum,
    harness_kernels: &[],
    required_kernels,
};

/// The most multiplications in a small product or attention.
const MAX_MULTIPLICATIONS: u64 = 1 << 24;
/// The most elements in the left matrices of a small product.
const MAX_WEIGHTS: u64 = 1 << 22;
/// The most elements in a small case of any other operation.
const MAX_ELEMENTS: u64 = 1 << 17;
/// Up to this many columns, ggml multiplies a quantized matrix by one vector at a time.
const MAX_VECTOR_COLUMNS: u64 = 8;
/// ggml's kernel for float products on matrix cores takes only whole tiles, of 32 or 64 rows.
const TILE_ROWS: u64 = 64;
/// That kernel also sums in whole steps, of up to this many elements.
const TILE_DEPTH: u64 = 128;

/// The tiled kernels for quantized products (MMQ), for float products (MMF) and for flash attention.
fn required_kernels(processor: &str) -> &'static [KernelFamily] {
    const WITH_MATRIX_CORES: &[KernelFamily] = &[
        KernelFamily { name: "mul_mat_q<", uses_matrix_cores: true },
        KernelFamily { name: "mul_mat_f<", uses_matrix_cores: true },
        KernelFamily { name: "flash_attn_ext_f16<", uses_matrix_cores: true },
    ];
    const WITHOUT: &[KernelFamily] = &[
        KernelFamily { name: "mul_mat_q<", uses_matrix_cores: false },
        KernelFamily { name: "flash_attn_tile<", uses_matrix_cores: false },
    ];
    // RDNA 1 and 2 have no matrix cores.
    if processor.starts_with("gfx10") { WITHOUT } else { WITH_MATRIX_CORES }
}

fn programs(setup: &mut Setup) -> Result<Vec<Program>> {
    // ggml looks for its backends where Debian would install them, and in the current folder. The emulator needs the
    // instructions of a Haswell too.
    let backends = setup.usr.join("lib/x86_64-linux-gnu/ggml/backends0");
    for name in ["libggml-hip.so", "libggml-cpu-haswell.so"] {
        std::os::unix::fs::symlink(backends.join(name), setup.scratch.join(name))?;
    }

    let mut program = Program::new(setup.usr.join("libexec/x86_64-linux-gnu/ggml/test-backend-ops"), &BackendOps);
    program.folder = Some(setup.scratch.into());
    // Each process spends many seconds on the tables of the `iq` types, which must not be taken for a hang.
    program.max_batch = 600;
    program.limit_without_kernels = None;
    // Each result must be printed at once, or a crash would be blamed on an earlier case.
    let unbuffered = "#include <stdio.h>\n__attribute__((constructor)) static void f(void) { setlinebuf(stdout); }";
    program.variables.push(setup.preload(unbuffered)?);
    Ok(vec![program])
}

/// A case's parameters, as pairs of a key and a value.
struct Parameters<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Parameters<'a> {
    /// Parses text such as `type=f32,ne=[2,3],v=0`.
    fn parse(text: &'a str) -> Self {
        let mut is_in_list = false;
        let pairs = text.split(|character| {
            is_in_list = (is_in_list || character == '[') && character != ']';
            character == ',' && !is_in_list
        });
        Self(pairs.filter_map(|pair| pair.split_once('=')).collect())
    }

    fn text(&self, key: &str) -> &'a str {
        self.0.iter().find(|pair| pair.0 == key).map_or("", |pair| pair.1)
    }

    /// The product of all the whole numbers that these keys have.
    fn product(&self, keys: &[&str]) -> u64 {
        keys.iter().map(|key| product(self.text(key))).fold(1, u64::saturating_mul)
    }

    /// About how many elements the largest tensor has. That is the largest shape, if any are given, times its repeats.
    /// Otherwise the sizes are single numbers, which are all multiplied.
    fn elements(&self) -> u64 {
        let shapes = self.0.iter().filter(|(key, value)| key.starts_with("ne") && value.starts_with('['));
        match shapes.map(|(_, shape)| product(shape)).max() {
            Some(largest) => largest.saturating_mul(self.product(&["nr", "nr23"])),
            None => self.0.iter().map(|(_, value)| product(value)).fold(1, u64::saturating_mul),
        }
    }
}

/// The product of the positive whole numbers in a value, which is one number or a list.
fn product(value: &str) -> u64 {
    let numbers = value.split(['[', ',', ']']).filter_map(|word| word.parse::<u64>().ok());
    numbers.filter(|&number| number > 0).fold(1, u64::saturating_mul)
}

fn stratum(case: &Case) -> Option<String> {
    let (operation, rest) = case.name.split_once('(')?;
    let parameters = Parameters::parse(rest.strip_suffix(')')?);

    if operation.starts_with("MUL_MAT") {
        let multiplications = parameters.product(&["m", "n", "k", "bs", "nr", "o", "n_used"]);
        let columns = parameters.product(&["n"]);
        let has_whole_tiles = parameters.product(&["m"]).is_multiple_of(TILE_ROWS);
        let scalar = parameters.text("type_a");
        let shape = if ["f16", "bf16", "f32"].contains(&scalar) && has_whole_tiles {
            // Each GPU uses its matrix cores for a narrow range of columns, so every range is a stratum.
            let has_whole_steps = parameters.product(&["k"]).is_multiple_of(TILE_DEPTH);
            format!("{} {has_whole_steps}", columns.min(32).next_power_of_two())
        } else {
            format!("{} {has_whole_tiles}", columns > MAX_VECTOR_COLUMNS)
        };
        // The host quantizes the matrices of all experts, used or not.
        let weights = parameters.product(&["n_mats", "m", "k"]);
        (multiplications <= MAX_MULTIPLICATIONS && weights <= MAX_WEIGHTS)
            .then(|| format!("{operation} {scalar} {shape}"))
    } else if operation == "FLASH_ATTN_EXT" {
        let multiplications = parameters.product(&["hsk", "nh", "nr23", "kv", "nb"]);
        // Matrix cores are used for many queries, and on RDNA only if heads share their keys.
        let shape = (parameters.product(&["nb"]) > MAX_VECTOR_COLUMNS, parameters.product(&["nr23"]) > 1);
        let head = format!("{} {}", parameters.text("hsk"), parameters.text("type_K"));
        (multiplications <= MAX_MULTIPLICATIONS).then(|| format!("{operation} {head} {shape:?}"))
    } else {
        let scalar = parameters.0.iter().find(|(key, _)| key.contains("type")).map_or("", |(_, value)| value);
        (parameters.elements() <= MAX_ELEMENTS).then(|| format!("{operation} {scalar}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stratum_of(name: &str) -> Option<String> {
        stratum(&Case { name: name.into(), parameters: String::new() })
    }

    #[test]
    fn repeats_and_batches_count_towards_a_size() {
        assert_eq!(stratum_of("ADD(type=f32,ne=[256,256,1,1],nr=[2,1,1,1],nf=1)").unwrap(), "ADD f32");
        assert_eq!(stratum_of("ADD(type=f32,ne=[256,256,1,1],nr=[2,2,1,1],nf=1)"), None);
        assert!(stratum_of("MUL_MAT(type_a=q4_0,m=256,n=256,k=256,bs=[1,1],per=[0,1,2,3])").is_some());
        assert!(stratum_of("MUL_MAT(type_a=q4_0,m=256,n=256,k=256,bs=[1,2],per=[0,1,2,3])").is_none());
    }
}
