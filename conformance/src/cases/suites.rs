//! AMD's test programs, and the rules that say which of their cases are small.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Result, ensure};
use rand::{Rng, rngs::SmallRng};

use super::gtest::{Case, Program};

pub struct Suite {
    pub name: &'static str,
    pub package: &'static str,
    /// Its part of the sample, in hundredths.
    pub share: usize,
    /// From ROCm's `usr` folder and a scratch folder.
    pub programs: fn(&Path, &Path, &mut SmallRng) -> Result<Vec<Program>>,
    /// The routine and type of a case, if it is small.
    pub stratum: fn(&Case) -> Option<String>,
}

pub const SUITES: [Suite; 3] = [
    Suite { name: "rocblas", package: "librocblas5-tests", share: 55, programs: blas_programs, stratum: blas_stratum },
    Suite {
        name: "rocsolver",
        package: "librocsolver0-tests",
        share: 43,
        programs: solver_programs,
        stratum: solver_stratum,
    },
    Suite { name: "rocrand", package: "librocrand1-tests", share: 2, programs: rand_programs, stratum: rand_stratum },
];

/// The programs ask rocBLAS to load all its kernels at once, which takes gigabytes. Without that, each comes when needed.
fn lazy_loading() -> redroc_tests::Built {
    redroc_tests::build("cc", "void rocblas_initialize(void) {}", "-shared -fPIC", "lazy.so")
}

/// One case in rocBLAS's data file: its `Arguments` struct.
#[derive(Clone)]
struct Record([u8; 576]);

impl Record {
    /// The routine's name, and the type of its first operand.
    fn kind(&self) -> Vec<u8> {
        [&self.0[..64], &self.0[480..484]].concat()
    }

    /// Quick and pre-check-in cases with sizes from 1 to 256, or to 4,096 for vectors alone, in batches of 1 to 8.
    fn is_small(&self) -> bool {
        let number = |at: usize| bytemuck::pod_read_unaligned::<i64>(&self.0[at..at + 8]);
        let [m, n, k, lda, batch] = [344, 352, 360, 384, 432].map(number);
        let limits = [(m, 256), (n, if lda == 0 { 4096 } else { 256 }), (k, 256), (batch, 8)];
        [&b"quick\0"[..], b"pre_checkin\0"].iter().any(|category| self.0[128..].starts_with(category))
            && limits.iter().all(|(size, most)| (1..=*most).contains(size))
    }
}

/// rocBLAS takes minutes to read its 1.5 million cases, so it gets a file with a random few small ones of each kind.
fn blas_programs(usr: &Path, scratch: &Path, rng: &mut SmallRng) -> Result<Vec<Program>> {
    const PER_KIND: usize = 6;
    const END_OF_HEADER: &[u8] = b"ROCblas\0";
    let file = File::open(usr.join("share/librocblas5-tests/data/rocblas_gtest.data"))?;
    let mut reader = BufReader::with_capacity(1 << 20, file);
    // The header is two marks of 8 bytes around a pattern as long as a record.
    let mut data = vec![0; size_of::<Record>() + 16];
    let mut record = Record([0; _]);
    reader.read_exact(&mut data)?;
    ensure!(data.ends_with(END_OF_HEADER), "rocBLAS's records have another size than is known here");

    let mut kinds = BTreeMap::<Vec<u8>, (usize, Vec<Record>)>::new();
    while reader.read_exact(&mut record.0).is_ok() {
        if record.is_small() {
            let (seen, kept) = kinds.entry(record.kind()).or_default();
            *seen += 1;
            match rng.random_range(0..*seen) {
                _ if kept.len() < PER_KIND => kept.push(record.clone()),
                place @ ..PER_KIND => kept[place] = record.clone(),
                _ => {}
            }
        }
    }
    data.extend(kinds.into_values().flat_map(|(_, kept)| kept).flat_map(|record| record.0));
    let path = scratch.join("rocblas.data");
    std::fs::write(&path, data)?;
    let program = usr.join("libexec/rocm/librocblas5-tests/rocblas-test");
    Ok(vec![Program { path: program, arguments: vec!["--data".into(), path.into()], preload: Some(lazy_loading()) }])
}

/// All that the program lists, but for its tests of argument checks.
fn blas_stratum(case: &Case) -> Option<String> {
    let routine = case.parameters.split_once("function: ")?.1.split(',').next()?;
    let scalar = ["bf16_r", "f16_r", "f32_r", "f64_r", "f32_c", "f64_c", "i8_r"]
        .into_iter()
        .min_by_key(|name| case.name.find(name).unwrap_or(usize::MAX))?;
    (!routine.contains("bad_arg")).then(|| format!("{routine} {scalar}"))
}

fn solver_programs(usr: &Path, _: &Path, _: &mut SmallRng) -> Result<Vec<Program>> {
    Ok(vec![Program {
        path: usr.join("libexec/rocm/librocsolver0-tests/rocsolver-test"),
        arguments: Vec::new(),
        preload: None,
    }])
}

/// Check-in cases whose first size is positive, and none of whose numbers is above 64, or the −1 of an argument check.
fn solver_stratum(case: &Case) -> Option<String> {
    // A character is printed with its code, as in `'T' (84, 0x54)`.
    let without_codes: String = case
        .parameters
        .split("' (")
        .enumerate()
        .map(|(index, part)| if index == 0 { part } else { part.split_once(')').map_or("", |(_, rest)| rest) })
        .collect();
    let numbers: Vec<f64> =
        without_codes.split([' ', ',', '(', ')', '{', '}']).filter_map(|word| word.parse().ok()).collect();
    let small = *numbers.first()? > 0.0 && numbers.iter().all(|&number| number <= 64.0 && number != -1.0);
    case.name.rsplit_once('/').filter(|_| small && case.name.starts_with("checkin")).map(|(stratum, _)| stratum.into())
}

/// rocRAND's sizes are not in its cases' names. The programs that test its generators from device code have small ones.
fn rand_programs(usr: &Path, _: &Path, _: &mut SmallRng) -> Result<Vec<Program>> {
    let mut paths = Vec::new();
    for entry in std::fs::read_dir(usr.join("libexec/rocm/librocrand1-tests"))? {
        paths.extend(Some(entry?.path()).filter(|path| path.to_string_lossy().contains("test_rocrand_kernel_")));
    }
    paths.sort();
    Ok(paths.into_iter().map(|path| Program { path, arguments: Vec::new(), preload: Some(lazy_loading()) }).collect())
}

fn rand_stratum(case: &Case) -> Option<String> {
    case.name.split('/').next().map(String::from)
}
