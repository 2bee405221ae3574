//! Chooses the headers that hipRTC is given with a kernel's source.
//!
//! hipRTC has most of HIP's own headers built in, but no standard library, and it finds the host's only on a machine
//! that has a C++ compiler. So small standard headers of our own, in `include/`, are handed to hipRTC with the source.
//! They cannot suit all source: some source defines the same names itself, and some needs the rest of the host's
//! library. What does not compile with one [`HeaderSet`] is therefore tried with the next.
//!
//! CUDA source gets the headers of [`cuda`] as well.

pub(super) mod cuda;

use std::path::PathBuf;

use crate::Arch;

/// The header that is included before every kernel.
pub(super) const PRELUDE: &str = "redroc_prelude.h";

/// What is supplied beside the user's own headers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum HeaderSet {
    /// Our standard headers in place of the host's, and the commonest names without any `#include`.
    Standard,
    /// Only the fixed-width integers and `assert`.
    Minimal,
    /// Nothing without an `#include`, and our standard headers only where the host has none.
    Host,
}

/// Embeds files of `include/`, each as its name under `redroc/` and its text.
macro_rules! files {
    ($($name:literal),* $(,)?) => {
        [$((concat!("redroc/", $name), include_str!(concat!("include/", $name)))),*]
    };
}

/// Our own files. They include each other by these names, which a user's headers do not replace.
const FILES: [(&str, &str); 13] = files![
    "assert.h",
    "float.h",
    "library.h",
    "limits.h",
    "math.h",
    "minimal_prelude.h",
    "numeric_limits.h",
    "prelude.h",
    "stdarg.h",
    "stddef.h",
    "stdint.h",
    "type_traits.h",
    "utility.h",
];

/// Our files for CUDA source.
const CUDA_FILES: [(&str, &str); 11] = files![
    "cuda/bf16.h",
    "cuda/constants.h",
    "cuda/float16.h",
    "cuda/fp16.h",
    "cuda/fp8.h",
    "cuda/intrinsics.h",
    "cuda/prelude.h",
    "cuda/rounding.h",
    "cuda/unsupported.h",
    "cuda/vectors.h",
    "cuda/warp.h",
];

/// Each file of [`FILES`] that stands for standard headers, with the names of those headers.
const STANDARD: [(&str, &[&str]); 11] = [
    ("assert.h", &["assert.h", "cassert"]),
    ("float.h", &["float.h", "cfloat"]),
    ("library.h", &["stdbool.h", "stdio.h", "cstdio", "stdlib.h", "cstdlib", "string.h", "cstring"]),
    ("limits.h", &["limits.h", "climits"]),
    ("math.h", &["math.h", "cmath"]),
    ("numeric_limits.h", &["limits"]),
    ("stdarg.h", &["stdarg.h"]),
    ("stddef.h", &["stddef.h", "cstddef"]),
    ("stdint.h", &["stdint.h", "cstdint"]),
    ("type_traits.h", &["type_traits"]),
    ("utility.h", &["utility", "algorithm"]),
];

/// The standard headers that [`HeaderSet::Minimal`] accepts, and leaves empty.
const EMPTY_IN_MINIMAL: [&str; 6] = ["assert.h", "cassert", "stdint.h", "cstdint", "stddef.h", "cstddef"];

/// HIP's headers whose contents hipRTC has built in. They are supplied empty, so that an `#include` of one works.
const BUILT_IN: [&str; 6] = [
    "hip/hip_runtime.h",
    "hip/hip_runtime_api.h",
    "hip/hip_fp16.h",
    "hip/hip_bfloat16.h",
    "hip/hip_complex.h",
    "hip/hip_vector_types.h",
];

/// More headers like [`BUILT_IN`], which [`HeaderSet::Minimal`] leaves to the include path.
const ALSO_BUILT_IN: [&str; 4] =
    ["hip/device_functions.h", "hip/hip_cooperative_groups.h", "hip/hip_math_constants.h", "hip/math_functions.h"];

/// HIP's headers that hipRTC lacks but can read from the install, each with the file there that has its contents.
const INSTALLED: [(&str, &str); 2] =
    [("hip/hip_bf16.h", "hip/amd_detail/amd_hip_bf16.h"), ("hip/hip_fp8.h", "hip/amd_detail/amd_hip_fp8.h")];

impl HeaderSet {
    /// In the order in which they are tried.
    pub const ALL: [Self; 3] = [Self::Standard, Self::Minimal, Self::Host];

    /// Whether a standard header's name may lead to a file of the user's, through the environment's include path.
    pub fn may_read_users_headers(self) -> bool {
        self != Self::Standard && ["CPATH", "CPLUS_INCLUDE_PATH"].iter().any(|name| std::env::var_os(name).is_some())
    }

    /// The name and text of each header.
    pub fn headers(self, arch: &Arch) -> Vec<(&'static str, String)> {
        let include = |file: &str| format!("#include \"redroc/{file}\"\n");
        let prelude = match self {
            Self::Standard => include("prelude.h"),
            Self::Minimal => include("minimal_prelude.h"),
            Self::Host => String::new(),
        };
        let mut headers = vec![(PRELUDE, prelude)];
        headers.extend(FILES.map(|(name, text)| (name, text.to_owned())));
        headers.extend(BUILT_IN.map(|name| (name, String::new())));
        if self == Self::Minimal {
            headers.extend(EMPTY_IN_MINIMAL.map(|name| (name, String::new())));
            return headers;
        }

        headers.extend(ALSO_BUILT_IN.map(|name| (name, String::new())));
        let is_for_amd = arch.processor().starts_with("gfx");
        // AMD's architectures are named `gfx…`. The installed headers are for those only.
        if is_for_amd {
            headers.extend(INSTALLED.map(|(name, file)| (name, from_install(name, file))));
        }

        for (file, names) in STANDARD {
            for &name in names {
                // The host's <limits.h> leaves its macros to the compiler's own, which hipRTC lacks.
                let prefers_host = self == Self::Host && is_for_amd && name != "limits.h";
                let text = if prefers_host { host_first(name, &include(file)) } else { include(file) };
                headers.push((name, text));
            }
        }
        headers
    }
}

/// The text of a header that includes the host's header of this name if there is one, and is `fallback` otherwise.
fn host_first(name: &str, fallback: &str) -> String {
    format!("#if __has_include_next(<{name}>)\n#include_next <{name}>\n#else\n{fallback}#endif\n")
}

/// The text of a header that includes one of HIP's installed files, or says what is missing.
fn from_install(name: &str, file: &str) -> String {
    let contents = match installed_file(file) {
        Some(path) => format!("#include \"{}\"", path.display()),
        None => {
            format!("#error \"{name} needs HIP's headers, which this ROCm lacks; install its development package\"")
        }
    };
    format!(
        "#if HIP_VERSION_MAJOR < 6\n#error \"{name} needs HIP 6 or later; hip/hip_bfloat16.h works on this one\"\n\
         #else\n{contents}\n#endif\n"
    )
}

/// Looks for a file in the `include` folder of the install, whose libraries are in `lib`, `bin` or `lib/TRIPLE`.
fn installed_file(file: &str) -> Option<PathBuf> {
    let library = redroc_sys::hiprtc::LIBRARY.find().ok()?;
    // The first two ancestors are the library and its folder. The install's root is one of the next two.
    let possible_roots = library.ancestors().skip(2).take(2);
    possible_roots.map(|root| root.join("include").join(file)).find(|path| path.is_file())
}
