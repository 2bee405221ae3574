//! Compiles a kernel template on first use, keeps it loaded, and launches it.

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

/// Threads per block, unless a kernel says otherwise. `BLOCK` in `common.h` is the same.
pub(crate) const BLOCK: usize = 256;

/// A file's name and text.
pub(crate) type File = (&'static str, &'static str);

/// The [`File`] beside the Rust file that names it.
macro_rules! source_file {
    ($name:literal) => {
        ($name, include_str!($name))
    };
}
pub(crate) use source_file;

/// What every source may include.
const HEADERS: [File; 5] = [
    ("common.h", include_str!("include/common.h")),
    ("group.h", include_str!("include/group.h")),
    ("indices.h", include_str!("include/indices.h")),
    ("pack.h", include_str!("include/pack.h")),
    ("walk.h", include_str!("include/walk.h")),
];

/// A kernel's argument: a plain value, or a [`Pointer`](crate::tensor::Pointer).
pub(crate) trait Argument {
    fn add_to<'a>(&'a self, launch: &mut LaunchArgs<'a>);
}

impl<T: NoUninit> Argument for T {
    fn add_to<'a>(&'a self, launch: &mut LaunchArgs<'a>) {
        launch.arg(self);
    }
}

/// A `.hip` file of kernel templates, with the headers that only it needs.
pub(crate) struct Source {
    file: File,
    headers: &'static [File],
    /// By the GPU's ordinal and the instantiation. Kernels stay loaded until the program ends.
    loaded: RwLock<FxHashMap<String, Kernel>>,
}

/// One instantiation, loaded on one GPU.
#[derive(Clone, Copy)]
pub(crate) struct Kernel(&'static HipFunction);

/// What getting kernels ready has cost this process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelStats {
    /// How many kernels were compiled.
    pub compiled: usize,
    /// The time that compiling them took.
    pub compile_time: Duration,
    /// How many came from the disk cache.
    pub cached: usize,
}

static STATS: Mutex<KernelStats> = Mutex::new(KernelStats { compiled: 0, compile_time: Duration::ZERO, cached: 0 });
static HISTORY: Mutex<Vec<(&Source, String)>> = Mutex::new(Vec::new());

/// What getting kernels ready has cost this process so far.
pub fn kernel_stats() -> KernelStats {
    *STATS.lock()
}

/// Every kernel that was loaded so far, by name, compiled for any architecture. For tests.
pub fn compile_loaded(arch: &Arch) -> Result<Vec<(String, CodeObject)>> {
    let history = HISTORY.lock().clone();
    let compiler = Compiler::new().arch(arch.clone());
    history.into_iter().map(|(source, name)| source.compile(compiler.clone(), &name).map(|code| (name, code))).collect()
}

impl Source {
    pub const fn new(file: File, headers: &'static [File]) -> Self {
        Self { file, headers, loaded: RwLock::new(FxHashMap::with_hasher(FxBuildHasher)) }
    }

    /// The instantiation with this C++ name, such as `gather<u32, i32, 16>`, on a stream's GPU.
    pub fn kernel(&'static self, stream: &HipStream, name: fmt::Arguments) -> Result<Kernel> {
        thread_local!(static KEY: RefCell<String> = const { RefCell::new(String::new()) });
        let context = stream.context();
        let key = |text: &mut String| write!(text, "{} {name}", context.ordinal()).expect("a string takes any text");
        let found = KEY.try_with(|text| {
            let mut text = text.borrow_mut();
            text.clear();
            key(&mut text);
            self.loaded.read().get(&*text).copied()
        });
        if let Ok(Some(kernel)) = found {
            return Ok(kernel);
        }
        let mut text = String::new();
        let name = name.to_string();
        key(&mut text);
        let function = self.load(context, &name)?;
        Ok(*self.loaded.write().entry(text).or_insert_with(|| {
            HISTORY.lock().push((self, name));
            Kernel(Box::leak(Box::new(function)))
        }))
    }

    fn compile(&self, compiler: Compiler, name: &str) -> Result<CodeObject> {
        let headers = HEADERS.iter().chain(self.headers);
        let mut compiler = headers.fold(compiler, |compiler, (name, text)| compiler.header(*name, text));
        if name.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| word == "f16") {
            compiler = compiler.define("WITH_F16", 1);
        }
        compiler.name(self.file.0).name_expression(name).compile(self.file.1)
    }

    #[cold]
    fn load(&self, context: &Arc<HipContext>, name: &str) -> Result<HipFunction> {
        let start = Instant::now();
        let code = self.compile(Compiler::new().device(context), name)?;
        let mut stats = STATS.lock();
        if code.was_cached() {
            stats.cached += 1;
        } else {
            stats.compiled += 1;
            stats.compile_time += start.elapsed();
        }
        drop(stats);
        context.load_module(&code)?.load_function(name)
    }
}

/// Blocks of `threads` for `tiles` along x, which the kernel visits with `FOR_EACH_TILE`, and
/// `splits` along y, of which there may be 65535.
pub(crate) fn grid(tiles: usize, splits: usize, threads: usize) -> LaunchConfig {
    // AMD's GPUs count an axis's threads in 32 bits.
    let blocks = tiles.min(1 << 21) as u32;
    LaunchConfig { grid_dim: (blocks, splits as u32, 1), block_dim: (threads as u32, 1, 1), shared_mem_bytes: 0 }
}

impl Kernel {
    fn with<'a>(self, stream: &'a Arc<HipStream>, arguments: &[&'a dyn Argument]) -> LaunchArgs<'a> {
        let mut launch = stream.launch_builder(self.0);
        arguments.iter().for_each(|argument| argument.add_to(&mut launch));
        launch
    }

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
        unsafe { self.with(stream, arguments).launch(config) }
    }

    /// For a kernel that has a `Report` as one more parameter, through which it can raise `fault`.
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
        // SAFETY: the caller's promise.
        unsafe { self.with(stream, arguments).__launch_reporting(config, fault) }
    }
}
