//! candle's modules, and the kernels that their names stand for.

use std::fmt;

use parking_lot::RwLock;
use redroc::hip::LaunchConfig;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::adapters::{self, Adapter, Family};
use crate::launch::Launch;
use crate::{Result, Stream, Value};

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

// Each module, with the functions in `adapters` that know its kernels.
modules! {
    AFFINE Affine: elementwise::affine;
    BINARY Binary: elementwise::binary;
    CAST Cast: copy::cast;
    CONV Conv: image::find;
    FILL Fill: copy::fill;
    INDEXING Indexing: indexing::gather, indexing::scatter;
    QUANTIZED Quantized: quantized::dequantize, quantized::embedding, quantized::product, quantized::mixture;
    REDUCE Reduce: reduce::find, normalise::find, rope::find;
    SORT Sort: sort::find;
    TERNARY Ternary: elementwise::ternary;
    UNARY Unary: elementwise::unary, copy::strided_copy;
}

/// The kernels that have been asked for, by module. Only valid names get in, and those are few.
static KERNELS: [RwLock<FxHashMap<&str, &Kernel>>; ALL_IDS.len()] =
    [const { RwLock::new(FxHashMap::with_hasher(FxBuildHasher)) }; _];

/// A set of kernel names.
#[derive(Debug)]
pub struct Module {
    id: Id,
    tag: &'static str,
    families: &'static [Family],
}

impl Module {
    /// Its place in [`ALL_IDS`].
    pub fn index(&self) -> usize {
        self.id as usize
    }

    /// Its tag, which stands where upstream has PTX.
    pub fn ptx(&self) -> &'static str {
        self.tag
    }

    /// The module that has this tag.
    pub fn tagged(tag: &str) -> Option<&'static Self> {
        MODULES.iter().find(|module| module.tag == tag)
    }

    /// Finds a kernel. candle asks for each launch, so a name is parsed only the first time.
    #[inline]
    pub fn kernel(&self, name: &str) -> Result<&'static Kernel> {
        let known = KERNELS[self.index()].read().get(name).copied();
        known.map_or_else(|| self.parse(name), Ok)
    }

    #[cold]
    fn parse(&self, name: &str) -> Result<&'static Kernel> {
        let mut kernels = KERNELS[self.index()].write();
        if let Some(kernel) = kernels.get(name) {
            return Ok(kernel);
        }
        let adapter = self.families.iter().find_map(|find| find(name));
        let adapter = adapter.ok_or_else(|| format!("candle-rocm has no kernel {name:?} in module {:?}", self.id))?;
        let kernel: &Kernel = Box::leak(Box::new(Kernel { name: name.into(), adapter }));
        kernels.insert(&kernel.name, kernel);
        Ok(kernel)
    }
}

/// What candle takes for a kernel.
pub struct Kernel {
    name: Box<str>,
    adapter: Adapter,
}

impl Kernel {
    /// Its name in candle.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Checks the arguments, and enqueues the operation that upstream's kernel would do with them.
    ///
    /// # Safety
    ///
    /// Each [`Value::Buffer`] must describe live memory on the stream's GPU, and an address that is
    /// passed as an integer must have what the kernel reaches through it. All other work on that
    /// memory must be on this stream. The input of `quantize_q8_1` must stay as it is until its
    /// product is launched.
    #[inline]
    pub unsafe fn launch(&self, stream: &Stream, config: LaunchConfig, values: &[Value]) -> Result<()> {
        // SAFETY: the caller's promise.
        let launch = unsafe { Launch::new(stream, config, values) };
        (self.adapter)(&launch).map_err(|cause| Failure { kernel: self.name.clone(), cause }.into())
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.name).finish()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("kernel `{kernel}`: {cause}")]
struct Failure {
    kernel: Box<str>,
    #[source]
    cause: crate::Error,
}
