//! Compiles a tensor kernel's C++ template on first use, keeps it loaded, and launches it.
//!
//! Each operation declares a static [`Source`] for its `.hip` file. To launch, it asks [`Source::kernel`] for an
//! instantiation by its C++ name, such as `gather<u32, i32, 16, 4>`, and calls [`Kernel::launch`] with a
//! [`grid`] and a list of [`Argument`]s.
//!
//! There are two levels of cache. A `Source` maps each name to a loaded kernel, and a hit there allocates
//! nothing. On a miss, [`compile`](crate::compile) asks `redroc`'s compiler, which looks in the installed packs and
//! in its disk cache first.

use std::cell::RefCell;
use std::fmt::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytemuck::NoUninit;
use parking_lot::{Mutex, RwLock};
pub(crate) use redroc::hip::__Fault as Fault;
use redroc::hip::{HipContext, HipFunction, HipStream, LaunchArgs, LaunchConfig};
use redroc::rtc::Compiler;
use redroc::{Arch, CodeObject, Result};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::compile::Instantiation;

/// Threads per workgroup, unless a kernel says otherwise. `BLOCK` in `common.h` is the same.
pub(crate) const BLOCK: usize = 256;

/// The most workgroups along a grid's y axis.
/// It is CUDA's limit, and the kernels also run on NVIDIA's GPUs.
pub(crate) const MAX_GRID_Y: usize = 65535;

/// The most workgroups that are launched along x. AMD's GPUs count an axis's threads in 32 bits, which this
/// leaves room for at any workgroup size.
/// A workgroup has at most 2¹⁰ threads, so the axis has at most 2³¹.
const MAX_GRID_X: usize = 1 << 21;

/// A C++ file that is embedded in the library.
pub(crate) struct SourceFile {
    /// The name that `#include` and the compiler's messages use.
    pub name: &'static str,
    pub text: &'static str,
}

/// Embeds a [`SourceFile`], from beside the calling Rust file or from a folder relative to it.
macro_rules! source_file {
    ($name:literal $(in $folder:literal)?) => {
        $crate::kernel::SourceFile { name: $name, text: include_str!(concat!($($folder, "/",)? $name)) }
    };
}
pub(crate) use source_file;

/// A kernel's argument: a value that is passed as its bytes, or a [`Pointer`](crate::tensor::Pointer).
pub(crate) trait Argument {
    /// Appends this argument to a launch.
    fn add_to<'a>(&'a self, launch: &mut LaunchArgs<'a>);
}

impl<T: NoUninit> Argument for T {
    fn add_to<'a>(&'a self, launch: &mut LaunchArgs<'a>) {
        launch.arg(self);
    }
}

/// A `.hip` file of kernel templates, with the headers that only it needs.
pub(crate) struct Source {
    file: SourceFile,
    headers: &'static [SourceFile],
    /// Keyed by the GPU's ordinal and the instantiation's name. Kernels stay loaded until the program ends.
    loaded: RwLock<FxHashMap<String, Kernel<'static>>>,
}

/// One instantiation of a kernel template, loaded on one GPU.
#[derive(Clone, Copy)]
pub(crate) struct Kernel<'f>(&'f HipFunction);

impl<'f> From<&'f HipFunction> for Kernel<'f> {
    fn from(function: &'f HipFunction) -> Self {
        Self(function)
    }
}

/// How many kernels this process has compiled, or found in the disk cache or in a pack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelStats {
    /// How many kernels were compiled.
    pub compiled: usize,
    /// The time that compiling them took.
    pub compile_time: Duration,
    /// How many kernels came from the disk cache.
    pub cached: usize,
    /// How many kernels came from a [pack](redroc::rtc::Pack).
    pub packed: usize,
}

static STATS: Mutex<KernelStats> =
    Mutex::new(KernelStats { compiled: 0, compile_time: Duration::ZERO, cached: 0, packed: 0 });
/// The source and name of every instantiation that has been loaded, for [`compile_loaded`].
static LOADED_NAMES: Mutex<Vec<(&Source, String)>> = Mutex::new(Vec::new());

/// How many kernels this process has compiled, or found in the disk cache or in a pack, so far.
pub fn kernel_stats() -> KernelStats {
    *STATS.lock()
}

/// Compiles every kernel that has been loaded so far for another architecture, and gives each with its name.
/// Tests use this to inspect the machine code for GPUs that are not present.
///
/// # Errors
///
/// Fails if a kernel does not compile for that architecture.
pub fn compile_loaded(arch: &Arch) -> Result<Vec<(String, CodeObject)>> {
    let loaded = LOADED_NAMES.lock().clone();
    let compiler = Compiler::new().arch(arch.clone());
    let mut compiled = Vec::new();
    for (source, name) in loaded {
        let code = source.instantiation(&name).compile(compiler.clone(), arch)?;
        compiled.push((name, code));
    }
    Ok(compiled)
}

impl Source {
    pub const fn new(file: SourceFile, headers: &'static [SourceFile]) -> Self {
        Self { file, headers, loaded: RwLock::new(FxHashMap::with_hasher(FxBuildHasher)) }
    }

    /// The instantiation with this C++ name, loaded on a stream's GPU.
    pub fn kernel(&'static self, stream: &HipStream, name: fmt::Arguments) -> Result<Kernel<'static>> {
        // Each thread reuses one string for its keys, so that finding a loaded kernel allocates nothing.
        thread_local!(static KEY: RefCell<String> = const { RefCell::new(String::new()) });
        let context = stream.context();
        let write_key = |key: &mut String| {
            write!(key, "{} {name}", context.ordinal()).expect("a string takes any text");
        };

        // While a thread exits, its string may be gone. That counts as a miss.
        let found = KEY.try_with(|key| {
            let mut key = key.borrow_mut();
            key.clear();
            write_key(&mut key);
            self.loaded.read().get(&*key).copied()
        });
        if let Ok(Some(kernel)) = found {
            return Ok(kernel);
        }

        // No lock is held while compiling. If two threads load one kernel, the first to insert it wins.
        let mut key = String::new();
        write_key(&mut key);
        let name = name.to_string();
        let function = self.load(context, &name)?;
        Ok(*self.loaded.write().entry(key).or_insert_with(|| {
            LOADED_NAMES.lock().push((self, name));
            Kernel(Box::leak(Box::new(function)))
        }))
    }

    fn instantiation<'a>(&'a self, name: &'a str) -> Instantiation<'a> {
        Instantiation { file: &self.file, headers: self.headers, name }
    }

    /// Compiles one instantiation for a GPU, counts it in the statistics, and loads it there.
    #[cold]
    pub fn load(&self, context: &Arc<HipContext>, name: &str) -> Result<HipFunction> {
        let start = Instant::now();
        let code = self.instantiation(name).compile(Compiler::new().device(context), &context.properties().arch)?;

        let mut stats = STATS.lock();
        if code.was_packed() {
            stats.packed += 1;
        } else if code.was_cached() {
            stats.cached += 1;
        } else {
            stats.compiled += 1;
            stats.compile_time += start.elapsed();
        }
        drop(stats);
        #[cfg(feature = "tracing")]
        tracing::info!(
            kernel = name,
            from_disk_cache = code.was_cached(),
            from_pack = code.was_packed(),
            time = ?start.elapsed(),
            "compiled"
        );

        context.load_module(&code)?.load_function(name)
    }
}

/// A grid of `tiles` × `splits` workgroups of `threads` threads. `splits` must not exceed [`MAX_GRID_Y`].
///
/// The x axis is capped, so the kernel must loop over its tiles (the units of a workgroup's work) with `FOR_EACH_TILE`
/// or `FOR_EACH_INDEX`.
pub(crate) fn grid(tiles: usize, splits: usize, threads: usize) -> LaunchConfig {
    let workgroups = tiles.min(MAX_GRID_X) as u32;
    LaunchConfig { grid_dim: (workgroups, splits as u32, 1), block_dim: (threads as u32, 1, 1), shared_mem_bytes: 0 }
}

/// A [`grid`] with one thread for each of `items`, in workgroups of [`BLOCK`].
pub(crate) fn linear_grid(items: usize) -> LaunchConfig {
    grid(items.div_ceil(BLOCK), 1, BLOCK)
}

/// How many multiprocessors the stream's GPU has. Plans use it to decide how many workgroups fill the GPU.
pub(crate) fn multiprocessors(stream: &HipStream) -> usize {
    stream.context().properties().multiprocessors as usize
}

impl<'f> Kernel<'f> {
    fn bind<'a>(self, stream: &'a Arc<HipStream>, arguments: &[&'a dyn Argument]) -> LaunchArgs<'a>
    where
        'f: 'a,
    {
        #[cfg(feature = "tracing")]
        tracing::debug!(kernel = self.0.name(), "launch");
        let mut launch = stream.launch_builder(self.0);
        for argument in arguments {
            argument.add_to(&mut launch);
        }
        launch
    }

    /// Enqueues the kernel.
    ///
    /// # Safety
    ///
    /// With these arguments, the kernel must read only its tensors' elements and write only its outputs'.
    pub unsafe fn launch(
        self,
        stream: &Arc<HipStream>,
        config: LaunchConfig,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.bind(stream, arguments).launch(config) }
    }

    /// Enqueues a kernel whose last parameter is a `Report` that it cannot raise with these arguments.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch), and the kernel must not raise the report.
    pub unsafe fn launch_with_unused_report(
        self,
        stream: &Arc<HipStream>,
        config: LaunchConfig,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.bind(stream, arguments).arg(&[0u64; 2]).launch(config) }
    }

    /// Enqueues a kernel whose last parameter is a `Report` (see `common.h`), which `arguments` leaves out. If the
    /// kernel raises the report, the stream's next synchronisation fails with `fault`. That holds the error's message.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    pub unsafe fn launch_reporting(
        self,
        stream: &Arc<HipStream>,
        config: LaunchConfig,
        arguments: &[&dyn Argument],
        fault: &'static Fault,
    ) -> Result<()> {
        let redirected = crate::reports::redirected(fault);
        let mut launch = self.bind(stream, arguments);
        match &redirected {
            // SAFETY: the caller's promise, and that of whoever supplied the word.
            Some(report) => unsafe { launch.arg(report).launch(config) },
            // SAFETY: the caller's promise.
            None => unsafe { launch.__launch_reporting(config, fault) },
        }
    }
}
