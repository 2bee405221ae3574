//! Development tasks: `cargo xtask --help`.

mod api;
#[cfg(feature = "generate")]
mod bindings;
mod candle;
mod ci_recipe;
mod conformance;
mod cubecl;
mod hub;
#[cfg(feature = "generate")]
mod isa_tables;
mod package;
mod rust_src;
mod shell;
mod test;

use anyhow::Result;
use clap::Parser;

/// The ROCm releases that are bound and tested, newest first.
const RELEASES: [&str; 3] = ["7.2", "6.4", "5.7"];

#[derive(Parser)]
enum Task {
    /// Run the tests on the emulated GPU, fetching ROCm if need be.
    Test(test::Options),
    /// Run a sample of AMD's and ggml's tests on each emulated instruction set, and scan AMD's libraries for opcodes.
    Conformance(conformance::Options),
    /// Follow docs/candle.md in a new project, with the last commit as its git dependency.
    CandleProject(candle::new_project::Options),
    /// Run programs that were written for CUDA, with only the patch lines of docs/candle.md added.
    CandlePrograms(candle::programs::Options),
    /// Check that unsupported releases of candle fail early, and that the older ones resolve.
    CandleReleases,
    /// Run the runtime tests of cubecl, on which burn rests, on an emulated GPU.
    Cubecl(cubecl::Options),
    /// Lint the GitHub Actions workflow in docs/ci.md. Needs actionlint, or micromamba to install it.
    CiRecipe,
    /// Compare each library's public API with its list in api/.
    Api(api::Options),
    /// Package the crates, and install and use them from outside the checkout, as packages and by git.
    Package,
    /// Get Rust's sources, which Rust kernels need, and print the value for REDROC_RUST_SRC.
    RustSrc,
    /// Regenerate redroc-sys from ROCm's headers. Needs libclang.
    Bindgen,
    /// Regenerate the instruction decoder's tables from LLVM's disassembler. Needs LLVM 22.
    IsaTables,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Test(options) => test::run(&options),
        Task::Conformance(options) => conformance::run(&options),
        Task::CandleProject(options) => candle::new_project::check(&options),
        Task::CandlePrograms(options) => candle::programs::check(&options),
        Task::CandleReleases => candle::releases::check(),
        Task::Cubecl(options) => cubecl::check(&options),
        Task::CiRecipe => ci_recipe::check(),
        Task::Api(options) => api::check(&options),
        Task::Package => package::check(),
        Task::RustSrc => rust_src::ensure().map(|library| println!("{}", library.display())),
        #[cfg(feature = "generate")]
        Task::Bindgen => bindings::generate(),
        #[cfg(feature = "generate")]
        Task::IsaTables => isa_tables::generate(),
        // The generators are slow to build, so they are behind a feature. Without it, xtask runs itself again with it.
        #[cfg(not(feature = "generate"))]
        Task::Bindgen | Task::IsaTables => shell::run(
            shell::cargo("run --quiet --package xtask --features generate --").args(std::env::args().skip(1)),
        ),
    }
}
