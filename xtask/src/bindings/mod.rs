//! `cargo xtask bindgen`: generates the bindings of `redroc-sys` from the headers of several ROCm releases.
//!
//! Each of the [`LIBRARIES`] goes through these steps:
//!
//! 1. For each release, the library is fetched and bindgen translates its headers.
//! 2. [`items`] sorts bindgen's output into named declarations, and [`describe`] gives them docs.
//! 3. [`merge`] joins the releases into one set, in which the newest wins, and reports where they differ.
//! 4. [`emit`] writes the set to the library's `generated` folder.
//!
//! The reports go to `DIFFERENCES.md`. The command fails if a line of the old bindings is gone or changed, since that
//! can break programs that use them.

mod describe;
mod emit;
mod items;
mod merge;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::{RELEASES, shell};

/// A library to bind.
struct Library {
    /// Its module in `redroc-sys`.
    module: &'static str,
    /// What `cargo redroc fetch` calls it.
    fetch: &'static str,
    /// Headers to read, of those that a release has.
    headers: &'static [&'static str],
    /// A regular expression for the names to bind. The types that those items use are bound too.
    names: &'static str,
    /// Clang's options: [`C`], unless the headers need [`CPP`].
    language: &'static str,
    /// The ROCm releases for which Debian has the library, newest first.
    releases: &'static [&'static str],
}

impl Library {
    /// The modules whose types this library uses, and does not declare again. They come earlier in [`LIBRARIES`].
    fn bases(&self) -> &'static [&'static str] {
        match self.module {
            "hip" | "amd_smi" | "rocm_smi" => &[],
            "rocsolver" => &["hip", "rocblas"],
            _ => &["hip"],
        }
    }
}

/// Clang's options for C headers, with the macros that turn on optional parts of rocBLAS and AMD SMI.
const C: &str = "-xc -std=c11 -DROCBLAS_BETA_FEATURES_API -DENABLE_ESMI_LIB";
/// Clang's options for C++ headers, with the macro that turns on MIOpen's beta functions.
const CPP: &str = "-xc++ -std=c++20 -DMIOPEN_BETA_API";

/// Regular expressions for the items to leave out: C++ internals, and version numbers, which differ in every release.
const EXCLUDED_ITEMS: [&str; 7] = [
    "hip_impl.*",
    "__hip_internal.*",
    "std::.*",
    "HIP_vector.*",
    ".*_VERSION(_M.*|_PATCH|_TWEAK)?",
    "HIP_VERSION.*",
    "AMD_COMGR_INTERFACE_VERSION.*",
];

const LIBRARIES: &[Library] = &[
    Library {
        module: "hip",
        fetch: "hip",
        headers: &[
            "hip/hip_runtime_api.h",
            "hip/library_types.h",
            "hip/hip_gl_interop.h",
            "hip/hip_deprecated.h",
            "hip/hip_ext.h",
        ],
        names: "_*(hip|HIP).*",
        language: CPP,
        releases: &RELEASES,
    },
    Library {
        module: "hiprtc",
        fetch: "hip",
        headers: &["hip/hiprtc.h"],
        names: "_*(hiprtc|HIPRTC).*",
        language: CPP,
        releases: &RELEASES,
    },
    Library {
        module: "comgr",
        fetch: "hip",
        headers: &["amd_comgr/amd_comgr.h", "amd_comgr.h"],
        names: "(amd_comgr|AMD_COMGR)_.*",
        language: CPP,
        releases: &RELEASES,
    },
    Library {
        module: "rocblas",
        fetch: "rocblas",
        headers: &["rocblas/rocblas.h"],
        names: "(rocblas|ROCBLAS)_.*",
        language: C,
        releases: &RELEASES,
    },
    Library {
        module: "hipblaslt",
        fetch: "hipblaslt",
        headers: &["hipblaslt/hipblaslt.h", "hipblaslt/hipblaslt-ext-op.h"],
        names: "(hipblasLt|hipblasltExt|HIPBLASLT).*",
        language: CPP,
        releases: &["7.2"],
    },
    Library {
        module: "rocfft",
        fetch: "rocfft",
        headers: &["rocfft/rocfft.h"],
        names: "rocfft_.*",
        language: CPP,
        releases: &RELEASES,
    },
    Library {
        module: "rocrand",
        fetch: "rocrand",
        headers: &["rocrand/rocrand.h"],
        names: "(rocrand|ROCRAND)_.*",
        language: CPP,
        releases: &RELEASES,
    },
    Library {
        module: "hiprand",
        fetch: "rocrand",
        headers: &["hiprand/hiprand.h"],
        names: "(hiprand|HIPRAND).*",
        language: CPP,
        releases: &RELEASES,
    },
    Library {
        module: "rocsolver",
        fetch: "rocsolver",
        headers: &["rocsolver/rocsolver.h"],
        names: "(rocsolver|ROCSOLVER)_.*",
        language: C,
        releases: &RELEASES,
    },
    Library {
        module: "rocsparse",
        fetch: "rocsparse",
        headers: &["rocsparse/rocsparse.h"],
        names: "(rocsparse|ROCSPARSE)_.*",
        language: CPP,
        releases: &RELEASES,
    },
    Library {
        module: "miopen",
        fetch: "miopen",
        headers: &["miopen/miopen.h"],
        names: "(miopen|MIOPEN).*",
        language: CPP,
        releases: &["7.2", "6.4"],
    },
    Library {
        module: "amd_smi",
        fetch: "smi",
        headers: &["amd_smi/amdsmi.h"],
        names: "(amdsmi|AMDSMI)_.*",
        language: C,
        releases: &["7.2"],
    },
    Library {
        module: "rocm_smi",
        fetch: "smi",
        headers: &["rocm_smi/rocm_smi.h"],
        names: "(rsmi|RSMI)_.*",
        language: C,
        releases: &RELEASES,
    },
];

/// Rewrites every library's bindings and `DIFFERENCES.md`, and then fails if any line was lost.
pub fn generate() -> Result<()> {
    let sys = shell::root().join("crates/redroc-sys");
    let mut report = String::from(
        "# Differences between ROCm releases\n\nGenerated by `cargo xtask bindgen`. Where releases differ, the \
         bindings follow the newest one that has the item.\n",
    );
    let mut items_by_module = BTreeMap::<&str, items::Items>::new();
    let mut lost_lines = 0;
    for library in LIBRARIES {
        let bases = library.bases();
        let mut releases = Vec::new();
        for &release in library.releases {
            let include = fetch(release, library.fetch)?.join("usr/include");
            let mut declared = items::parse(&run_bindgen(library, &include)?)?;
            // The headers include those of the base libraries, whose items are bound already.
            declared.retain(|key, _| !bases.iter().any(|base| items_by_module[base].contains_key(key)));
            releases.push((release, declared));
        }
        let merged = merge::merge(releases);

        let folder = sys.join("src").join(library.module).join("generated");
        let old_lines = code_lines(&folder);
        emit::write(&folder, &merged.items, bases)?;
        shell::run(Command::new("rustfmt").args(["--edition", "2024"]).arg(folder.join("mod.rs")))?;
        for line in old_lines.difference(&code_lines(&folder)) {
            eprintln!("- {}: {line}", library.module);
            lost_lines += 1;
        }

        report += &format!("\n## {}\n{}", library.module, merged.report);
        items_by_module.insert(library.module, merged.items);
    }

    std::fs::write(sys.join("DIFFERENCES.md"), &report)?;
    println!("{report}");
    ensure!(
        lost_lines == 0,
        "{lost_lines} lines of the bindings are gone or changed; see CONTRIBUTING.md before committing"
    );
    Ok(())
}

/// The lines of a library's bindings, without their docs. The lists in `api/` leave bindings out, so these lines stand
/// for their API. A missing file counts as empty.
fn code_lines(folder: &Path) -> BTreeSet<String> {
    let text = ["enums.rs", "functions.rs", "types.rs"].map(|file| std::fs::read_to_string(folder.join(file)));
    let lines = text.iter().flatten().flat_map(|text| text.lines()).map(str::trim);
    lines.filter(|line| !line.starts_with("#[doc")).map(Into::into).collect()
}

/// Has `cargo redroc` download a library, and returns the folder that it is unpacked in.
fn fetch(release: &str, library: &str) -> Result<PathBuf> {
    let output = shell::cargo(&format!("redroc --rocm {release} fetch {library}")).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "cannot fetch {library} of ROCm {release}");
    Ok(String::from_utf8(output.stdout)?.lines().last().context("fetch printed no folder")?.into())
}

/// Translates one release's headers, in the folder `include`, to Rust source.
fn run_bindgen(library: &Library, include: &Path) -> Result<String> {
    let headers = library.headers.iter().filter(|header| include.join(header).exists());
    let source: String = headers.map(|header| format!("#include <{header}>\n")).collect();
    let bindings = bindgen::builder()
        .header_contents("all.h", &source)
        .clang_args(library.language.split(' '))
        .clang_args(["-D__HIP_PLATFORM_AMD__", &format!("-I{}", include.display())])
        // Some libraries bring Debian's C headers with them, which include files from this folder.
        .clang_arg(format!("-I{}", include.join("x86_64-linux-gnu").display()))
        .allowlist_item(library.names)
        .blocklist_item(EXCLUDED_ITEMS.join("|"))
        // Variadic, and meant for rocSOLVER alone.
        .blocklist_function("rocblas_(set_optimal_device_memory_size_impl|device_malloc_alloc)")
        .with_codegen_config(
            bindgen::CodegenConfig::FUNCTIONS | bindgen::CodegenConfig::TYPES | bindgen::CodegenConfig::VARS,
        )
        // A C enum becomes an integer newtype, so that an unknown value is no undefined behaviour. An anonymous enum
        // becomes plain constants.
        .default_enum_style(bindgen::EnumVariation::NewType { is_bitfield: false, is_global: false })
        .constified_enum("_bindgen_ty_.*")
        .prepend_enum_name(false)
        .derive_default(true)
        .generate_comments(false)
        .use_core()
        .formatter(bindgen::Formatter::None)
        .generate()
        .with_context(|| format!("cannot read the headers of {} in {}", library.module, include.display()))?;
    Ok(bindings.to_string())
}
