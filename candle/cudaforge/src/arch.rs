//! NVIDIA's compute capabilities. Here one only sets `__CUDA_ARCH__`, since the GPU is chosen when the program runs.

use std::fmt;

use crate::{Error, Result};

/// A compute capability, such as `80` or `90a`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GpuArch {
    /// The number.
    pub base: usize,
    /// The letter after it.
    pub suffix: Option<String>,
}

impl GpuArch {
    /// A number without a letter.
    pub fn new(base: usize) -> Self {
        Self { base, suffix: None }
    }

    /// A number and a letter.
    pub fn with_suffix(base: usize, suffix: &str) -> Self {
        Self { base, suffix: Some(suffix.into()) }
    }

    /// A number, with the letter that is usual for it.
    pub fn auto_suffix(base: usize) -> Self {
        match base {
            ..90 => Self::new(base),
            90..=120 => Self::with_suffix(base, "a"),
            121.. => Self::with_suffix(base, "f"),
        }
    }

    /// Reads a name such as `80`, `90a` or `sm_90a`. A number below 20 is a major version, so `8` means `80`.
    ///
    /// # Errors
    ///
    /// If the text is no such name.
    pub fn parse(text: &str) -> Result<Self> {
        let lowercase = text.trim().to_lowercase();
        let name = lowercase.trim_start_matches("sm_");
        let digits = name.strip_suffix(['a', 'f']).unwrap_or(name);
        let Ok(number) = digits.parse() else {
            return Err(Error::ComputeCapDetectionFailed(format!("{text:?} is no compute capability, such as 80")));
        };
        let base = if number < 20 { 10 * number } else { number };
        Ok(match &name[digits.len()..] {
            "" => Self::auto_suffix(base),
            letter => Self::with_suffix(base, letter),
        })
    }

    /// The number.
    pub fn base(&self) -> usize {
        self.base
    }

    /// The name that nvcc's `-arch` takes.
    pub fn to_nvcc_arch(&self) -> String {
        format!("sm_{self}")
    }

    /// nvcc's `-gencode` option for it.
    pub fn to_gencode_arg(&self) -> String {
        format!("-gencode=arch=compute_{self},code=sm_{self}")
    }
}

impl fmt::Display for GpuArch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.base, self.suffix.as_deref().unwrap_or_default())
    }
}

impl From<usize> for GpuArch {
    fn from(base: usize) -> Self {
        Self::auto_suffix(base)
    }
}

/// The compute capability in `CUDA_COMPUTE_CAP`, or else 89, which redroc's compiler takes by default.
///
/// # Errors
///
/// If the variable is malformed.
pub fn detect_compute_cap() -> Result<GpuArch> {
    match redroc_cuda_source::compute_cap_variable() {
        Some(text) => GpuArch::parse(&text),
        None => Ok(redroc_cuda_source::DEFAULT_COMPUTE_CAP.into()),
    }
}

/// The name that nvcc's `-arch` takes for a number.
pub fn get_gpu_arch_string(compute_cap: usize) -> String {
    GpuArch::from(compute_cap).to_nvcc_arch()
}
