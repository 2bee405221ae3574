//! Stands in for the PTX modules of *upstream*, the published candle-kernels crate, and finds their kernels by name.
//!
//! Here a module's "PTX" is only a tag, and a kernel is an *adapter*: a host closure that makes an operation.
//!
//! For every launch, candle passes a module's [`ptx`](Module::ptx) and a kernel's name to `cudarc`. The stand-in finds
//! the module again with [`Module::tagged`], and asks it for the [`Kernel`]. The first time, the module offers the name
//! to each of its [families](crate::adapters), which are functions that parse a name into an adapter or `None`. The
//! result is cached for the rest of the process.

use std::fmt;

use parking_lot::RwLock;
use redroc::hip::LaunchConfig;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::adapters::{self, Adapter, Family};
use crate::launch::Launch;
use crate::{Result, Stream, Value};

/// Defines [`Id`], [`ALL_IDS`] and a constant for each module, from lines of `CONSTANT Id: families;`.
macro_rules! modules {
    ($($constant:ident $id:ident: $($file:ident::$family:ident),*;)*) => {
        /// One of candle's modules.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[allow(missing_docs)]
        pub enum Id {
            $($id),*
        }

        /// Every module, in the order of [`Module::index`].
        pub const ALL_IDS: [Id; [$(Id::$id),*].len()] = [$(Id::$id),*];

        static MODULES: [Module; ALL_IDS.len()] = [$($constant),*];

        $(
            #[doc = concat!("The kernels of upstream's `", stringify!($id), "` module.")]
            pub const $constant: Module = Module {
                id: Id::$id,
                tag: concat!("// candle-rocm: ", stringify!($id)),
                families: &[$(adapters::$file::$family),*],
            };
        )*
    };
}

// Each module, with the functions in `adapters` that recognise its kernels' names.
modules! {
    AFFINE Affine: elementwise::affine;
    BINARY Binary: elementwise::binary;
    CAST Cast: copy::cast;
    CONV Conv: image::find;
    FILL Fill: copy::fill;
    INDEXING Indexing: indexing::find;
    QUANTIZED Quantized: quantized::dequantize, quantized::embedding, quantized::product, quantized::mixture;
    REDUCE Reduce: reduce::find, normalise::find, rope::find, attention::find;
    SORT Sort: sort::find;
    TERNARY Ternary: elementwise::ternary;
    UNARY Unary: elementwise::unary, copy::strided_copy;
}

/// The kernels that have been asked for, by module. They are leaked, which is bounded: only valid names
/// are added, and there are few of those.
static KERNELS: [RwLock<FxHashMap<&str, &Kernel>>; ALL_IDS.len()] =
    [const { RwLock::new(FxHashMap::with_hasher(FxBuildHasher)) }; _];

/// Stands for one of upstream's PTX modules, and knows the names of that module's kernels.
#[derive(Debug)]
pub struct Module {
    id: Id,
    tag: &'static str,
    families: &'static [Family],
}

impl Module {
    /// The module's position in [`ALL_IDS`].
    pub fn index(&self) -> usize {
        self.id as usize
    }

    /// A short tag that identifies the module. Upstream returns PTX here.
    pub fn ptx(&self) -> &'static str {
        self.tag
    }

    /// The module that has this tag.
    pub fn tagged(tag: &str) -> Option<&'static Self> {
        MODULES.iter().find(|module| module.tag == tag)
    }

    /// Finds a kernel. candle asks again for each launch, so a name is parsed only the first time.
    ///
    /// # Errors
    ///
    /// If this module has no kernel of that name.
    #[inline]
    pub fn kernel(&self, name: &str) -> Result<&'static Kernel> {
        let cached = KERNELS[self.index()].read().get(name).copied();
        cached.map_or_else(|| self.parse_and_cache(name), Ok)
    }

    #[cold]
    fn parse_and_cache(&self, name: &str) -> Result<&'static Kernel> {
        let mut kernels = KERNELS[self.index()].write();
        // Another thread may have added the kernel since the caller looked.
        if let Some(kernel) = kernels.get(name) {
            return Ok(kernel);
        }

        let adapter = self.families.iter().find_map(|family| family(name));
        let adapter = adapter.ok_or_else(|| format!("candle-rocm has no kernel {name:?} in module {:?}", self.id))?;
        let kernel: &Kernel = Box::leak(Box::new(Kernel { name: name.into(), adapter }));
        kernels.insert(&kernel.name, kernel);
        Ok(kernel)
    }
}

/// Stands for one of upstream's kernels. Launching it enqueues the matching operation of `redroc-ops`.
pub struct Kernel {
    name: Box<str>,
    adapter: Adapter,
}

impl Kernel {
    /// The name that candle knows the kernel by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Checks the arguments, and enqueues the operation that upstream's kernel would do with them.
    ///
    /// # Errors
    ///
    /// If the number or kinds of the arguments are not those that candle passes, if a buffer is too
    /// small for its tensor, or if `redroc-ops` refuses the operation or cannot compile or launch it.
    /// The error names the kernel.
    ///
    /// # Safety
    ///
    /// Each address must be a handle of the stream's queue, or else live memory on its GPU for all that the kernel
    /// accesses through it, which no other stream uses.
    /// The input of `quantize_q8_1` must stay as it is until its
    /// product is launched.
    #[inline]
    pub unsafe fn launch(&self, stream: &Stream, config: LaunchConfig, values: &[Value]) -> Result<()> {
        // SAFETY: the caller's promise.
        let launch = unsafe { Launch::new(stream, config, values) };
        (self.adapter)(&launch).map_err(|cause| LaunchError { kernel: self.name.clone(), cause }.into())
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.name).finish()
    }
}

/// An adapter's error, with the name of its kernel.
#[derive(Debug, thiserror::Error)]
#[error("kernel `{kernel}`: {cause}")]
struct LaunchError {
    kernel: Box<str>,
    #[source]
    cause: crate::Error,
}
