//! The suites of other people's tests, one for each library, as Debian packages them.
//!
//! A [`Suite`] has two functions. One finds its programs. The other says whether a case is small enough to emulate, by
//! naming its *stratum*: the group of like cases, such as one routine in one type, that it is sampled from.

mod ggml;
mod hipblaslt;
mod records;
mod rocblas;
mod rocrand;
mod rocsolver;
mod rocsparse;
mod rocwmma;

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use rand::rngs::SmallRng;

use super::program::{Case, Program};
use super::statistics::KernelFamily;

pub struct Suite {
    pub name: &'static str,
    /// The ROCm release that Debian builds it for.
    pub rocm: &'static str,
    /// The Debian packages of its tests.
    pub packages: &'static [&'static str],
    /// The processors that Debian builds it for, among those that have a sample.
    pub processors: &'static [&'static str],
    /// Finds the test programs.
    pub programs: fn(&mut Setup) -> Result<Vec<Program>>,
    /// The routine and type of a case, if it is small.
    pub stratum: fn(&Case) -> Option<String>,
    /// The starts of the symbols of the kernels with which the tests make their inputs or check their results. These
    /// still run when the library's kernels are switched off, or else zeros would be compared with zeros.
    pub harness_kernels: &'static [&'static str],
    /// The kernels that a whole sample must reach on a processor.
    pub required_kernels: fn(&str) -> &'static [KernelFamily],
}

pub static SUITES: [Suite; 7] =
    [rocblas::SUITE, rocsolver::SUITE, rocrand::SUITE, rocsparse::SUITE, hipblaslt::SUITE, rocwmma::SUITE, ggml::SUITE];

const EVERY_PROCESSOR: &[&str] = &["gfx1010", "gfx1030", "gfx1100", "gfx1151", "gfx1201", "gfx90a", "gfx942"];

/// What a suite prepares its programs with.
pub struct Setup<'a> {
    /// The `usr` folder of the fetched ROCm.
    pub usr: &'a Path,
    /// An empty folder, which lasts until the suite has run.
    pub scratch: &'a Path,
    pub rng: &'a mut SmallRng,
}

impl Setup<'_> {
    /// Compiles C into a library, and returns the variable that loads it before a program's own libraries.
    fn preload(&self, source: &str) -> Result<(&'static str, OsString)> {
        let built = redroc_tests::build("cc", source, "-shared -fPIC", "preload.so");
        let path = self.scratch.join("preload.so");
        std::fs::copy(&built.path, &path)?;
        Ok(("LD_PRELOAD", path.into()))
    }

    /// The variable that makes `rocblas_initialize` do nothing.
    ///
    /// Programs call that to load all rocBLAS's kernels at once, which takes gigabytes. Without it, each kernel is
    /// loaded when it is needed.
    fn lazy_rocblas(&self) -> Result<(&'static str, OsString)> {
        self.preload("void rocblas_initialize(void) {}")
    }
}

/// The value of a field among parameters that are printed as `{ function: "gemm", M: 1 }`.
fn field<'a>(case: &'a Case, name: &str) -> Option<&'a str> {
    let (_, from_value) = case.parameters.split_once(&format!(" {name}: "))?;
    Some(from_value.split(',').next()?.trim_matches('"'))
}

/// The scalar type that comes first in a case's name. `_r` is real, and `_c` complex.
fn first_type(case: &Case) -> &'static str {
    let types = ["bf16_r", "f16_r", "f32_r", "f64_r", "f32_c", "f64_c", "i8_r", "i32_r", "bf8_r", "f8_r"];
    let places = types.into_iter().filter_map(|name| Some((case.name.find(name)?, name)));
    places.min().map_or("untyped", |(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_case_has_the_first_type_in_its_name_or_none() {
        let type_of = |name: &str| first_type(&Case { name: name.into(), parameters: String::new() });
        assert_eq!(type_of("quick_gemm_ex_f16_rf16_rf32_r_NN"), "f16_r");
        assert_eq!(type_of("quick_dot_bf16_r_10"), "bf16_r");
        assert_eq!(type_of("quick_scal_ex_f64_c_f32_r"), "f64_c");
        assert_eq!(type_of("quick_set_pointer_mode"), "untyped");
    }
}
