//! Collects the settings of a build, and hands them to `redroc-cuda-source`.

use std::env;
use std::path::{Path, PathBuf};

use redroc_cuda_source::{self as source, Kernel};

use crate::sources::{self, Sources};
use crate::{Error, GpuArch, Result, detect_compute_cap};

/// The settings of a build. By default, it takes the `.cu` files under `src`, and writes to `OUT_DIR`.
#[derive(Debug, Default)]
pub struct KernelBuilder {
    sources: Sources,
    watched: Vec<PathBuf>,
    options: Vec<String>,
    out_dir: Option<PathBuf>,
    /// The name of the compute capability, which is parsed when it is needed.
    arch: Option<String>,
    /// Patterns of files, each with the name of their own compute capability.
    arch_overrides: Vec<(String, String)>,
    /// The libraries that the build has asked to download.
    downloads: Vec<String>,
}

/// Choosing the files.
impl KernelBuilder {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the `.cu` files at any depth in a folder.
    pub fn source_dir<P: AsRef<Path>>(mut self, dir: P) -> Self {
        self.sources.folders.push(dir.as_ref().into());
        self
    }

    /// Adds files.
    pub fn source_files<I: IntoIterator<Item = P>, P: AsRef<Path>>(mut self, files: I) -> Self {
        self.sources.files.extend(files.into_iter().map(|file| file.as_ref().into()));
        self
    }

    /// Adds the `.cu` files that match a pattern.
    pub fn source_glob(mut self, pattern: &str) -> Self {
        self.sources.patterns.push(pattern.into());
        self
    }

    /// Leaves out the files whose names match a pattern such as `test_*.cu`, or that lie under one such as `tests/*`.
    pub fn exclude(mut self, patterns: &[&str]) -> Self {
        self.sources.excluded.extend(patterns.iter().map(|&pattern| pattern.into()));
        self
    }

    /// Has cargo also watch these files or folders. It always watches the kernels and the headers that they include.
    pub fn watch<I: IntoIterator<Item = P>, P: AsRef<Path>>(mut self, paths: I) -> Self {
        self.watched.extend(paths.into_iter().map(|path| path.as_ref().into()));
        self
    }

    /// Writes the `.ptx` files to this folder.
    pub fn out_dir<P: Into<PathBuf>>(self, dir: P) -> Self {
        Self { out_dir: Some(dir.into()), ..self }
    }
}

/// Options, and the compute capability, which sets `__CUDA_ARCH__`.
impl KernelBuilder {
    /// Adds one of nvcc's options.
    pub fn arg(self, arg: &str) -> Self {
        self.args([arg])
    }

    /// Adds several of nvcc's options.
    pub fn args<I: IntoIterator<Item = S>, S: AsRef<str>>(mut self, args: I) -> Self {
        self.options.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// Also looks for headers in this folder.
    pub fn include_path<P: Into<PathBuf>>(self, path: P) -> Self {
        self.arg(&format!("-I{}", path.into().display()))
    }

    /// Sets the compute capability, whatever `CUDA_COMPUTE_CAP` says.
    pub fn compute_cap(self, cap: usize) -> Self {
        self.compute_cap_arch(&cap.to_string())
    }

    /// Like [`compute_cap`](Self::compute_cap), for a name such as `90a`.
    pub fn compute_cap_arch(self, arch: &str) -> Self {
        Self { arch: Some(arch.into()), ..self }
    }

    /// Sets the compute capability of all files, in place of any earlier choice for some of them.
    pub fn set_compute_cap(&mut self, cap: usize) {
        self.arch = Some(cap.to_string());
        self.arch_overrides.clear();
    }

    /// Sets the compute capability of the files whose names match a pattern.
    pub fn with_compute_override(self, pattern: &str, cap: usize) -> Self {
        self.with_compute_override_arch(pattern, &cap.to_string())
    }

    /// Like [`with_compute_override`](Self::with_compute_override), for a name such as `90a`.
    pub fn with_compute_override_arch(mut self, pattern: &str, arch: &str) -> Self {
        self.arch_overrides.push((pattern.into(), arch.into()));
        self
    }

    /// The compute capability of files that have none of their own, unless it is malformed.
    pub fn get_compute_cap(&self) -> Option<usize> {
        self.default_arch().ok().map(|arch| arch.base)
    }

    /// Checks the compute capability. There always is one, since the default does not depend on a GPU.
    ///
    /// # Errors
    ///
    /// If it is malformed.
    pub fn require_explicit_compute_cap(self) -> Result<Self> {
        self.default_arch().map(|_| self)
    }

    fn default_arch(&self) -> Result<GpuArch> {
        self.arch.as_deref().map_or_else(detect_compute_cap, GpuArch::parse)
    }

    fn arch_of(&self, path: &Path) -> Result<GpuArch> {
        match self.arch_overrides.iter().rfind(|(pattern, _)| sources::matches(pattern, path)) {
            Some((_, name)) => GpuArch::parse(name),
            None => self.default_arch(),
        }
    }
}

/// Settings for running nvcc. They do nothing, since it is not run.
impl KernelBuilder {
    /// Does nothing.
    pub fn cuda_root<P: AsRef<Path>>(self, _path: P) -> Self {
        self
    }

    /// Does nothing.
    pub fn no_incremental(self) -> Self {
        self
    }

    /// Does nothing.
    pub fn thread_percentage(self, _percentage: f32) -> Self {
        self
    }

    /// Does nothing.
    pub fn max_threads(self, _max: usize) -> Self {
        self
    }

    /// Does nothing.
    pub fn nvcc_thread_patterns<S: AsRef<str>>(self, _patterns: &[S], _num_nvcc_threads: usize) -> Self {
        self
    }
}

/// What the stand-in refuses.
impl KernelBuilder {
    /// Makes the build fail, since CUTLASS does not work on AMD's GPUs.
    pub fn with_cutlass(mut self, _commit: Option<&str>) -> Self {
        self.downloads.push("CUTLASS".into());
        self
    }

    /// Makes the build fail, since the stand-in downloads nothing.
    pub fn with_git_dependency(
        mut self,
        name: &str,
        _repo: &str,
        _commit: &str,
        _include_paths: Vec<&str>,
        _extra_paths: Vec<&str>,
        _recurse_submodules: bool,
    ) -> Self {
        self.downloads.push(name.into());
        self
    }

    /// Fails, since the stand-in downloads nothing.
    ///
    /// # Errors
    ///
    /// Always.
    pub fn fetch_git_dependency(&self, name: &str) -> Result<PathBuf> {
        Err(no_download(name))
    }

    /// Fails, since a static library holds host launch code.
    ///
    /// # Errors
    ///
    /// For every crate but candle's own.
    pub fn build_lib<P: Into<PathBuf>>(&self, out_file: P) -> Result<()> {
        source::build_library(&out_file.into()).map_err(|error| Error::InvalidConfig(error.to_string()))
    }
}

fn no_download(name: &str) -> Error {
    Error::InvalidConfig(format!(
        "redroc's stand-in for cudaforge does not download {name}; CUTLASS is not supported on AMD GPUs, and other \
         headers must be in a folder that `include_path` names"
    ))
}

/// Building.
impl KernelBuilder {
    /// Writes a `.ptx` file for each kernel, which holds its source.
    ///
    /// # Errors
    ///
    /// If there is no output folder, a file cannot be read or written, two kernels have the same name, a pattern, an
    /// option or a compute capability is malformed, or the build has asked for a download.
    pub fn build_ptx(&self) -> Result<PtxOutput> {
        if let Some(name) = self.downloads.first() {
            return Err(no_download(name));
        }
        let Some(out_dir) = self.out_dir.clone().or_else(|| env::var_os("OUT_DIR").map(PathBuf::from)) else {
            return Err(Error::InvalidConfig(
                "OUT_DIR is not set; call this from a build script, or call `out_dir`".into(),
            ));
        };

        let paths = self.sources.paths()?;
        let mut kernels = Vec::new();
        for path in &paths {
            let mut options = vec![format!("-arch={}", self.arch_of(path)?.to_nvcc_arch())];
            options.extend_from_slice(&self.options);
            kernels.push(Kernel { path: path.clone(), options });
        }
        self.watched.iter().for_each(|path| source::watch(path));
        source::build(&kernels, &out_dir)?;
        Ok(PtxOutput { kernels: paths })
    }
}

/// The kernels that were built.
#[derive(Debug)]
pub struct PtxOutput {
    kernels: Vec<PathBuf>,
}

impl PtxOutput {
    /// Writes a Rust file with a constant for each kernel's text: `SCALE` for `scale.cu`.
    ///
    /// # Errors
    ///
    /// If the file cannot be written.
    pub fn write<P: AsRef<Path>>(&self, out: P) -> Result<()> {
        Ok(source::write_constants(&self.kernels, out.as_ref())?)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_chosen_kernels_get_files_and_constants() {
        // The brackets would mean something in a pattern.
        let folder = tempfile::Builder::new().prefix("[kernels]").tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        for name in
            ["src/a-1.cu", "src/deep/new_b.cu", "src/skip_c.cu", "src/tests/d.cu", "src/e.cuh", "headers/own.cuh"]
        {
            fs::create_dir_all(path(name).parent().unwrap()).unwrap();
            fs::write(path(name), if name.ends_with(".cu") { "#include <own.cuh>" } else { "from_the_header" })
                .unwrap();
        }

        let builder = KernelBuilder::new().source_dir(path("src")).exclude(&["skip_*.cu", "tests/*"]);
        let builder = builder.include_path(path("headers")).compute_cap(80).with_compute_override("new_*", 90);
        builder.out_dir(path("out")).build_ptx().unwrap().write(path("kernels.rs")).unwrap();

        let constants = fs::read_to_string(path("kernels.rs")).unwrap();
        assert!(
            constants.lines().map(|line| line.split([' ', ':']).nth(2).unwrap()).eq(["A_1", "NEW_B"]),
            "{constants}"
        );
        for (file, arch) in [("out/a-1.ptx", "-arch=sm_80\n"), ("out/new_b.ptx", "-arch=sm_90a\n")] {
            let text = fs::read_to_string(path(file)).unwrap();
            assert!(text.contains(arch) && text.contains("from_the_header"), "{text}");
        }
        assert_eq!(crate::collect_headers(&[path("src")]), [path("src/e.cuh")]);
    }

    #[test]
    fn what_cannot_be_built_says_why() {
        let builder = || KernelBuilder::new().out_dir("unused");
        for (outcome, cause) in [
            (builder().build_lib("libkernels.a"), "host launch code"),
            (builder().with_cutlass(None).build_ptx().map(drop), "CUTLASS is not supported"),
            (builder().source_dir("nowhere").build_ptx().map(drop), "no kernels at nowhere"),
            (builder().source_glob("***").build_ptx().map(drop), "***"),
            (builder().compute_cap_arch("hopper").require_explicit_compute_cap().map(drop), "\"hopper\""),
        ] {
            let error = outcome.unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
