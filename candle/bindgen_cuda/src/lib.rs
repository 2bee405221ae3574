//! An unofficial stand-in for `bindgen_cuda`, for `[patch.crates-io]`. It needs no CUDA.
//!
//! Names and signatures are the original's, so that build scripts compile unchanged. Where the original writes PTX,
//! this writes the source with its headers and options, and the `cudarc` stand-in compiles that when it is loaded.
//! redroc's `docs/cuda-source.md` says what such source may use.
//!
//! ```no_run
//! let bindings = bindgen_cuda::Builder::default().arg("--use_fast_math").build_ptx()?;
//! bindings.write("src/kernels.rs")?;
//! # Ok::<(), bindgen_cuda::Error>(())
//! ```

use std::path::{Path, PathBuf};
use std::{env, fmt, io};

use redroc_cuda_source::{self as source, Kernel};

/// Why a build failed.
pub struct Error(io::Error);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A build script that unwraps the error shows this, so it is the message too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// Files, given one by one or by a pattern.
#[derive(Debug)]
enum Files {
    Listed(Vec<PathBuf>),
    Matching(String),
}

impl Files {
    fn listed(paths: Vec<impl Into<PathBuf>>) -> Self {
        Self::Listed(paths.into_iter().map(Into::into).collect())
    }

    fn paths(&self) -> io::Result<Vec<PathBuf>> {
        match self {
            Self::Listed(paths) => Ok(paths.clone()),
            Self::Matching(pattern) => source::find(pattern),
        }
    }
}

/// The settings of a build. By default, it takes the `.cu` and `.cuh` files under `src`, and writes to `OUT_DIR`.
#[derive(Debug)]
pub struct Builder {
    kernels: Files,
    headers: Files,
    watched: Vec<PathBuf>,
    out_dir: Option<PathBuf>,
    options: Vec<String>,
    compute_cap: Option<usize>,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            kernels: Files::Matching("src/**/*.cu".into()),
            headers: Files::Matching("src/**/*.cuh".into()),
            watched: Vec::new(),
            out_dir: env::var_os("OUT_DIR").map(PathBuf::from),
            options: Vec::new(),
            compute_cap: None,
        }
    }
}

impl Builder {
    /// Builds these files and no others.
    pub fn kernel_paths<P: Into<PathBuf>>(self, paths: Vec<P>) -> Self {
        Self { kernels: Files::listed(paths), ..self }
    }

    /// Builds the files that match a pattern, and no others.
    pub fn kernel_paths_glob(self, glob: &str) -> Self {
        Self { kernels: Files::Matching(glob.into()), ..self }
    }

    /// Looks for headers in the folders that hold these files.
    pub fn include_paths<P: Into<PathBuf>>(self, paths: Vec<P>) -> Self {
        Self { headers: Files::listed(paths), ..self }
    }

    /// Looks for headers in the folders that hold the files which match a pattern.
    pub fn include_paths_glob(self, glob: &str) -> Self {
        Self { headers: Files::Matching(glob.into()), ..self }
    }

    /// Has cargo also watch these files or folders. It always watches the kernels and the headers that they include.
    pub fn watch<T: IntoIterator<Item = P>, P: Into<PathBuf>>(self, paths: T) -> Self {
        Self { watched: paths.into_iter().map(Into::into).collect(), ..self }
    }

    /// Writes the `.ptx` files to this folder.
    pub fn out_dir<P: Into<PathBuf>>(self, out_dir: P) -> Self {
        Self { out_dir: Some(out_dir.into()), ..self }
    }

    /// Adds one of nvcc's options.
    pub fn arg(mut self, arg: &'static str) -> Self {
        self.options.push(arg.into());
        self
    }

    /// Does nothing, since no toolkit is used.
    pub fn cuda_root<P: Into<PathBuf>>(&mut self, _path: P) {}

    /// Makes `__CUDA_ARCH__` ten times this, whatever `CUDA_COMPUTE_CAP` says.
    pub fn compute_cap(self, compute_cap: usize) -> Self {
        Self { compute_cap: Some(compute_cap), ..self }
    }

    /// Stops the build, since a static library holds host launch code.
    ///
    /// # Panics
    ///
    /// For every crate but candle's own, with a message that says why. The original's signature has no other way to
    /// fail.
    pub fn build_lib<P: Into<PathBuf>>(self, out_file: P) {
        if let Err(error) = source::build_library(&out_file.into()) {
            panic!("{error}");
        }
    }

    /// Writes a `.ptx` file for each kernel, which holds its source.
    ///
    /// # Errors
    ///
    /// If there is no output folder, a file cannot be read or written, two kernels have the same name, or a pattern, an
    /// option or `CUDA_COMPUTE_CAP` is malformed.
    pub fn build_ptx(self) -> Result<Bindings, Error> {
        self.build().map_err(Error)
    }

    fn build(self) -> io::Result<Bindings> {
        let no_folder = || io::Error::other("OUT_DIR is not set; call this from a build script, or call `out_dir`");
        let out_dir = self.out_dir.as_deref().ok_or_else(no_folder)?;
        let compute_cap = self.compute_cap.map_or_else(compute_cap_from_environment, Ok)?;
        println!("cargo:rustc-env=CUDA_COMPUTE_CAP={compute_cap}");

        let headers = self.headers.paths()?;
        let mut options = vec![format!("-arch=sm_{compute_cap}")];
        options.extend(self.options);
        options.extend(headers.iter().map(|header| format!("-I{}", folder_of(header).display())));
        headers.iter().chain(&self.watched).for_each(|path| source::watch(path));

        let paths = self.kernels.paths()?;
        let kernels = Vec::from_iter(paths.iter().map(|path| Kernel { path: path.clone(), options: options.clone() }));
        source::build(&kernels, out_dir)?;
        Ok(Bindings { kernels: paths })
    }
}

fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn compute_cap_from_environment() -> io::Result<usize> {
    let Some(text) = source::compute_cap_variable() else { return Ok(source::DEFAULT_COMPUTE_CAP) };
    text.parse().map_err(|_| io::Error::other(format!("CUDA_COMPUTE_CAP must be a number such as 80, not {text:?}")))
}

/// The kernels that were built.
#[derive(Debug)]
pub struct Bindings {
    kernels: Vec<PathBuf>,
}

impl Bindings {
    /// Writes a Rust file with a constant for each kernel's text: `SCALE` for `scale.cu`.
    ///
    /// # Errors
    ///
    /// If the file cannot be written.
    pub fn write<P: AsRef<Path>>(&self, out: P) -> Result<(), Error> {
        source::write_constants(&self.kernels, out.as_ref()).map_err(Error)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn each_kernel_gets_a_file_and_a_constant() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        fs::create_dir(path("headers")).unwrap();
        fs::write(path("headers/own.cuh"), "from_the_header").unwrap();
        fs::write(path("scale.v2.cu"), "#include <own.cuh>").unwrap();

        let builder = Builder::default().kernel_paths_glob(path("*.cu").to_str().unwrap()).out_dir(path("out"));
        let builder = builder.include_paths(vec![path("headers/own.cuh")]).compute_cap(75).arg("-DX");
        builder.build_ptx().unwrap().write(path("kernels.rs")).unwrap();

        let text = fs::read_to_string(path("out/scale.v2.ptx")).unwrap();
        assert!(text.contains("// option: -arch=sm_75\n// option: -DX\n\n"), "{text}");
        assert!(text.contains("from_the_header"), "{text}");
        let constant = "pub const SCALE_V2: &str = include_str!(concat!(env!(\"OUT_DIR\"), \"/scale.v2.ptx\"));\n";
        assert_eq!(fs::read_to_string(path("kernels.rs")).unwrap(), constant);
    }

    #[test]
    #[should_panic = "host launch code"]
    fn a_static_library_is_refused() {
        Builder::default().build_lib("libkernels.a");
    }
}
