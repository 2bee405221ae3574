//! Translates clang's options, which callers of hipRTC pass, into the spellings of NVIDIA's run-time compiler, NVRTC.
//!
//! An option that is not known here is passed on as it is, so that NVRTC's own options work too.

use super::BUILT_INS_HEADER;
use crate::driver::toolkits;

pub struct NvrtcOptions {
    /// The target that the caller named, such as `sm_90`. It is not among the `options`, since the source may be
    /// compiled again with the same options for a newer target, whose output shows which of a kernel's parameters are
    /// pointers.
    pub architecture: Option<String>,
    pub options: Vec<String>,
}

/// Turns clang's options into NVRTC's, and picks out the architecture.
pub fn translate(options: &[String]) -> NvrtcOptions {
    let mut architecture = None;
    // Every source starts with the header that defines HIP's built-in functions in CUDA's terms.
    let mut translated = vec![format!("--pre-include={}", BUILT_INS_HEADER.to_string_lossy())];
    let mut options = options.iter();
    while let Some(option) = options.next() {
        match option.split_once('=').unwrap_or((option, "")) {
            ("--offload-arch" | "--gpu-architecture", name) => architecture = Some(name.to_owned()),
            ("-include", "") => translated.extend(options.next().map(|name| format!("--pre-include={name}"))),
            ("-std", _) => {
                // Only the last is kept, which is the one that clang obeys.
                translated.retain(|earlier| !earlier.starts_with("-std="));
                translated.push(option.clone());
            }
            ("-ffast-math", _) => translated.push("--use_fast_math".into()),
            // Whether a product and a sum may be fused into one multiply-add.
            ("-ffp-contract", mode) => translated.push(format!("--fmad={}", mode != "off")),
            // `ftz` is "flush to zero".
            ("-fgpu-flush-denormals-to-zero", _) => translated.push("--ftz=true".into()),
            ("-g", _) => translated.push("--generate-line-info".into()),
            // NVRTC always optimises, and has its own warnings.
            _ if option.starts_with("-O") || option.starts_with("-W") => {}
            _ => translated.push(option.clone()),
        }
    }

    // CUDA's own headers, such as `cuda_fp16.h`. From CUDA 13, those under `cuda/std` have a folder of their own.
    let folders = toolkits().flat_map(|root| [root.join("include"), root.join("include/cccl")]);
    for folder in folders.filter(|folder| folder.is_dir()) {
        translated.push(format!("-I{}", folder.display()));
    }
    NvrtcOptions { architecture, options: translated }
}

#[cfg(test)]
mod tests {
    #[test]
    fn clang_options_become_nvrtc_options() {
        let options = [
            "--offload-arch=sm_90",
            "-std=c++17",
            "-include",
            "a.h",
            "-O3",
            "-DX=1",
            "-ffp-contract=off",
            "-std=c++20",
        ];
        let translated = super::translate(&options.map(String::from));
        assert_eq!(translated.architecture.unwrap(), "sm_90");
        // Option 0 includes the built-in header, and any after these name this machine's CUDA headers.
        assert_eq!(translated.options[1..5], ["--pre-include=a.h", "-DX=1", "--fmad=false", "-std=c++20"]);
    }
}
