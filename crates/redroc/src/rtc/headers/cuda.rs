//! The headers that let hipRTC compile CUDA source for an AMD GPU. They are in `include/cuda/`, and need nothing from
//! ROCm's development package.

use std::collections::BTreeSet;

use super::{CUDA_FILES, HeaderSet, PRELUDE};

/// CUDA's headers, each with the file of [`CUDA_FILES`] that stands for it.
const STAND_INS: [(&str, &str); 4] = [
    ("cuda_fp16.h", "fp16.h"),
    ("cuda_bf16.h", "bf16.h"),
    ("cuda_fp8.h", "fp8.h"),
    ("math_constants.h", "constants.h"),
];

/// CUDA's headers whose device code is in hipRTC or in `prelude.h`.
const BUILT_IN: [&str; 9] = [
    "cooperative_groups.h",
    "cuda.h",
    "cuda_runtime.h",
    "cuda_runtime_api.h",
    "device_functions.h",
    "device_launch_parameters.h",
    "math_functions.h",
    "vector_functions.h",
    "vector_types.h",
];

/// The headers of `cuda::std`, each with the standard header that has the same names.
const CUDA_STD: [(&str, &str); 9] = [
    ("cuda/std/cassert", "cassert"),
    ("cuda/std/cfloat", "cfloat"),
    ("cuda/std/climits", "climits"),
    ("cuda/std/cmath", "cmath"),
    ("cuda/std/cstddef", "cstddef"),
    ("cuda/std/cstdint", "cstdint"),
    ("cuda/std/limits", "limits"),
    ("cuda/std/type_traits", "type_traits"),
    ("cuda/std/utility", "utility"),
];

/// NVIDIA's libraries that have no stand-in: how the names of their headers start, and what to call them.
const UNSUPPORTED: [(&str, &str); 6] = [
    ("cutlass/", "CUTLASS"),
    ("cute/", "CUTLASS"),
    ("cub/", "CUB"),
    ("thrust/", "Thrust"),
    ("mma.h", "WMMA"),
    ("curand", "cuRAND"),
];

/// What `vectors.h` has vectors of.
const VECTOR_ELEMENTS: [&str; 10] =
    ["char", "uchar", "short", "ushort", "int", "uint", "longlong", "ulonglong", "float", "double"];

/// Adds to `headers`, which are the names and texts of `set`. `included` has the names that the user's source includes.
pub(in crate::rtc) fn add_headers(headers: &mut Vec<(String, String)>, set: HeaderSet, included: &BTreeSet<String>) {
    if let Some((_, prelude)) = headers.iter_mut().find(|(name, _)| name == PRELUDE) {
        // nvcc includes these two headers by itself.
        *prelude += match set {
            HeaderSet::Standard => "#include <cmath>\n#include <climits>\n",
            HeaderSet::Minimal => "",
            HeaderSet::Host => "#define REDROC_HOST_HEADERS\n",
        };
        *prelude += "#include \"redroc/cuda/prelude.h\"\n";
    }

    let mut add = |name: &str, text: String| headers.push((name.to_owned(), text));
    for (name, text) in CUDA_FILES {
        add(name, text.to_owned());
    }
    add("redroc/cuda/vector_names.h", vector_names());
    for (name, file) in STAND_INS {
        add(name, format!("#include \"redroc/cuda/{file}\"\n"));
    }
    for name in BUILT_IN {
        add(name, String::new());
    }
    for (name, standard) in CUDA_STD {
        add(name, format!("#include <{standard}>\nnamespace cuda {{ namespace std {{ using namespace ::std; }} }}\n"));
    }
    for name in included {
        if let Some((_, library)) = UNSUPPORTED.iter().find(|(start, _)| name.starts_with(start)) {
            add(name, format!("#error \"{library} is not supported on AMD GPUs\"\n"));
        }
    }
}

/// The macros that lead the names of CUDA's vector types, and of their constructors, to those of `vectors.h`.
fn vector_names() -> String {
    let mut text = String::new();
    for element in VECTOR_ELEMENTS {
        // `uint3` stays HIP's, since it is the type that `threadIdx` and `dim3` go with.
        for name in (2..=4).map(|length| format!("{element}{length}")).filter(|name| name != "uint3") {
            text += &format!("#define {name} redroc_{name}\n#define make_{name} redroc_make_{name}\n");
        }
    }
    text
}
