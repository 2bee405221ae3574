//! Collects the settings of a compilation. They are checked when `job` reads them.

use std::fmt::Display;

use crate::Arch;
use crate::hip::HipContext;

/// Settings for compiling. They can be used any number of times.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Compiler {
    /// The source's file name.
    pub(super) name: Option<String>,
    /// An architecture that overrides every other choice.
    pub(super) arch: Option<Arch>,
    /// The architecture of the chosen GPU, which `HIP_ARCH` overrides.
    pub(super) device_arch: Option<Arch>,
    pub(super) options: Vec<String>,
    /// The name and text of each of the user's headers.
    pub(super) headers: Vec<(String, Vec<u8>)>,
    /// The name expressions.
    pub(super) expressions: Vec<String>,
    pub(super) uncached: bool,
    /// Whether the source is CUDA C++, and the options are nvcc's.
    pub(super) cuda: bool,
}

impl Compiler {
    /// The defaults: `-O3`, C++17, the first GPU, and the disk cache.
    pub fn new() -> Self {
        Self::default()
    }

    /// Compiles for this GPU, unless `HIP_ARCH` is set.
    pub fn device(mut self, context: &HipContext) -> Self {
        self.device_arch = Some(context.properties().arch.clone());
        self
    }

    /// Compiles for this architecture, whatever `HIP_ARCH` says. No GPU is needed.
    pub fn arch(mut self, arch: Arch) -> Self {
        self.arch = Some(arch);
        self
    }

    /// The source's file name in the compiler's messages. The default is `kernel.hip`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Adds one of clang's command-line options, such as `-ffast-math` or `-I/some/folder`.
    ///
    /// An option that clang does not know is an error. One behind `-mllvm` goes to LLVM unchecked,
    /// which ends the process with a message if it does not know it.
    pub fn option(mut self, option: impl Into<String>) -> Self {
        let mut option = option.into();
        // For CUDA source this names one of NVIDIA's generations. `target` would take the long form for the GPU.
        if self.cuda
            && let Some(generation) = option.strip_prefix("--gpu-architecture=")
        {
            option = format!("-arch={generation}");
        }
        self.options.push(option);
        self
    }

    /// Takes the source for CUDA C++, and the [options](Self::option) for nvcc's. It needs HIP 6 or later.
    ///
    /// `cuda_fp16.h`, `cuda_bf16.h` and `cuda_fp8.h` are supplied, and a warp has 32 lanes on every GPU. Inline PTX,
    /// CUTLASS and host code that launches a kernel are errors. The manual's `cuda-source.md` has the details.
    ///
    /// ```
    /// let code = redroc::rtc::Compiler::new().cuda().option("--use_fast_math").compile(r#"
    ///     #include <cuda_bf16.h>
    ///     extern "C" __global__ void add_neighbour(__nv_bfloat16* x) {
    ///         x[threadIdx.x] += __shfl_xor_sync(0xffffffff, x[threadIdx.x], 1);
    ///     }"#)?;
    /// assert!(code.kernel_names().eq(["add_neighbour"]));
    /// # Ok::<(), redroc::Error>(())
    /// ```
    pub fn cuda(mut self) -> Self {
        self.cuda = true;
        let earlier_options = std::mem::take(&mut self.options);
        earlier_options.into_iter().fold(self, Self::option)
    }

    /// Defines a macro.
    pub fn define(self, name: &str, value: impl Display) -> Self {
        self.option(format!("-D{name}={value}"))
    }

    /// Supplies a header for the source to `#include`, in place of any earlier one of that name.
    pub fn header(mut self, name: impl Into<String>, source: impl AsRef<[u8]>) -> Self {
        let name = name.into();
        self.headers.retain(|(known, _)| *known != name);
        self.headers.push((name, source.as_ref().to_owned()));
        self
    }

    /// Names a kernel or variable in C++, such as `reduce<float, 256>`. A template is instantiated,
    /// and the module then knows the kernel by this name.
    pub fn name_expression(mut self, expression: impl Into<String>) -> Self {
        let expression = expression.into();
        if !self.expressions.contains(&expression) {
            self.expressions.push(expression);
        }
        self
    }

    /// Whether to use the disk cache.
    pub fn cache(mut self, enabled: bool) -> Self {
        self.uncached = !enabled;
        self
    }
}
