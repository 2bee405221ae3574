//! Finds AMD's test programs for rocBLAS, rocSOLVER and rocRAND, and says which of their cases are small enough to
//! emulate.
//!
//! Each library has a [`Suite`] with two functions. One finds its programs in Debian's package of tests. The other
//! names a small case's *stratum*: the group of like cases, such as one routine in one type, that it is sampled from.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read};
use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use rand::{Rng, rngs::SmallRng};

use super::gtest::{Case, Program};

pub struct Suite {
    pub name: &'static str,
    pub package: &'static str,
    /// The percentage of the whole sample that is drawn from this suite.
    pub share: usize,
    /// Finds the test programs, given ROCm's `usr` folder and a scratch folder.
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

/// A library to preload, which makes `rocblas_initialize` do nothing.
///
/// The programs call that to load all rocBLAS's kernels at once, which takes gigabytes. Without it, each kernel is
/// loaded when it is needed.
fn lazy_loading() -> redroc_tests::Built {
    redroc_tests::build("cc", "void rocblas_initialize(void) {}", "-shared -fPIC", "lazy.so")
}

/// One case in rocBLAS's data file: the 576 bytes of its `Arguments` struct.
#[derive(Clone)]
struct Record([u8; 576]);

impl Record {
    // The byte offsets of the fields that are read.
    const FUNCTION: Range<usize> = 0..64;
    const CATEGORY: usize = 128;
    const M: usize = 344;
    const N: usize = 352;
    const K: usize = 360;
    const LDA: usize = 384;
    const BATCH_COUNT: usize = 432;
    const A_TYPE: Range<usize> = 480..484;

    /// The routine's name, and the type of its first operand.
    fn kind(&self) -> Vec<u8> {
        [&self.0[Self::FUNCTION], &self.0[Self::A_TYPE]].concat()
    }

    fn i64_at(&self, offset: usize) -> i64 {
        bytemuck::pod_read_unaligned(&self.0[offset..offset + 8])
    }

    /// Whether the case is in one of rocBLAS's two fast categories, `quick` and `pre_checkin`, with sizes from 1 to
    /// 256, or to 4,096 for vectors alone, in batches of 1 to 8.
    fn is_small(&self) -> bool {
        let category = &self.0[Self::CATEGORY..];
        let is_quick = category.starts_with(b"quick\0") || category.starts_with(b"pre_checkin\0");

        // A routine on vectors alone leaves the leading dimension of A at 0.
        let has_matrix = self.i64_at(Self::LDA) != 0;
        let max_n = if has_matrix { 256 } else { 4096 };
        let limits = [(Self::M, 256), (Self::N, max_n), (Self::K, 256), (Self::BATCH_COUNT, 8)];
        is_quick && limits.iter().all(|&(field, max)| (1..=max).contains(&self.i64_at(field)))
    }
}

/// A uniform random sample of the records that it has been offered, by reservoir sampling.
#[derive(Default)]
struct Reservoir {
    offered: usize,
    kept: Vec<Record>,
}

impl Reservoir {
    /// How many records are kept of each routine and type.
    /// The number caps how many cases of one kind a sample can have, and keeps the data file quick to read.
    const CAPACITY: usize = 6;

    fn offer(&mut self, record: &Record, rng: &mut SmallRng) {
        self.offered += 1;
        let place = rng.random_range(0..self.offered);
        if self.kept.len() < Self::CAPACITY {
            self.kept.push(record.clone());
        } else if place < Self::CAPACITY {
            self.kept[place] = record.clone();
        }
    }
}

/// rocBLAS takes minutes to read its 1.5 million cases, so it gets a file with a random few small ones of each kind.
fn blas_programs(usr: &Path, scratch: &Path, rng: &mut SmallRng) -> Result<Vec<Program>> {
    const END_OF_HEADER: &[u8] = b"ROCblas\0";
    let file = File::open(usr.join("share/librocblas5-tests/data/rocblas_gtest.data"))?;
    let mut reader = BufReader::with_capacity(1 << 20, file);
    // The header is two marks of 8 bytes around a pattern as long as a record.
    let mut data = vec![0; size_of::<Record>() + 16];
    let mut record = Record([0; _]);
    reader.read_exact(&mut data)?;
    ensure!(data.ends_with(END_OF_HEADER), "rocBLAS's records have another size than is known here");

    let mut by_kind = BTreeMap::<Vec<u8>, Reservoir>::new();
    while reader.read_exact(&mut record.0).is_ok() {
        if record.is_small() {
            by_kind.entry(record.kind()).or_default().offer(&record, rng);
        }
    }
    for record in by_kind.into_values().flat_map(|reservoir| reservoir.kept) {
        data.extend(record.0);
    }

    let path = scratch.join("rocblas.data");
    std::fs::write(&path, data)?;
    let program = usr.join("libexec/rocm/librocblas5-tests/rocblas-test");
    Ok(vec![Program { path: program, arguments: vec!["--data".into(), path.into()], preload: Some(lazy_loading()) }])
}

/// The routine and type of a rocBLAS case. The data file has only small cases, so only tests of argument checks
/// (`bad_arg`) are left out.
fn blas_stratum(case: &Case) -> Option<String> {
    let (_, from_routine) = case.parameters.split_once("function: ")?;
    let routine = from_routine.split(',').next()?;
    // The type that comes first in the case's name. `_r` is real, and `_c` complex.
    let scalar = ["bf16_r", "f16_r", "f32_r", "f64_r", "f32_c", "f64_c", "i8_r"]
        .into_iter()
        .min_by_key(|name| case.name.find(name).unwrap_or(usize::MAX))?;
    (!routine.contains("bad_arg")).then(|| format!("{routine} {scalar}"))
}

fn solver_programs(usr: &Path, _: &Path, _: &mut SmallRng) -> Result<Vec<Program>> {
    Ok(vec![Program {
        path: usr.join("libexec/rocm/librocsolver0-tests/rocsolver-test"),
        arguments: Vec::new(),
        preload: Some(lazy_loading()),
    }])
}

/// Takes the cases of rocSOLVER's fast `checkin` set whose first size is positive, and whose numbers are at most 64. A
/// −1 marks a test of the argument checks, which is left out.
fn solver_stratum(case: &Case) -> Option<String> {
    let parameters = without_character_codes(&case.parameters);
    let words = parameters.split([' ', ',', '(', ')', '{', '}']);
    let numbers: Vec<f64> = words.filter_map(|word| word.parse().ok()).collect();
    let is_small = *numbers.first()? > 0.0 && numbers.iter().all(|&number| number <= 64.0 && number != -1.0);

    // A case's name is its routine and type, a slash, and its number.
    let (stratum, _) = case.name.rsplit_once('/')?;
    (is_small && case.name.starts_with("checkin")).then(|| stratum.into())
}

/// GoogleTest prints a character with its code, as in `'T' (84, 0x54)`, which would be taken for a size.
fn without_character_codes(parameters: &str) -> String {
    let mut parts = parameters.split("' (");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        if let Some((_code, rest)) = part.split_once(')') {
            text += rest;
        }
    }
    text
}

/// rocRAND's sizes are not in its cases' names. The programs that test its generators from device code have small ones.
fn rand_programs(usr: &Path, _: &Path, _: &mut SmallRng) -> Result<Vec<Program>> {
    let mut paths = Vec::new();
    for entry in std::fs::read_dir(usr.join("libexec/rocm/librocrand1-tests"))? {
        let path = entry?.path();
        if path.to_string_lossy().contains("test_rocrand_kernel_") {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths.into_iter().map(|path| Program { path, arguments: Vec::new(), preload: Some(lazy_loading()) }).collect())
}

/// Every case counts as small. Its stratum is its name up to the first slash.
fn rand_stratum(case: &Case) -> Option<String> {
    case.name.split('/').next().map(String::from)
}
