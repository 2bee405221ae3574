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
        self.options.push(option.into());
        self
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
