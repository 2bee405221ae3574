//! The start-up check: finds out what a machine lacks when the program starts, and not at its first request.
//!
//! ROCm's libraries are loaded on first use, so a missing one would otherwise go unnoticed until then.

use std::fmt;

use candle_core::{Error, Result, Tensor};
use redroc::blas::RocBlas;
use redroc::blaslt::HipBlasLt;
use redroc::rand::RocRand;

/// A library of ROCm that some programs can do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RocmLibrary {
    /// The compiler. Without it, every kernel must come from a [`Pack`](crate::Pack).
    HipRtc,
    /// Needed for random numbers on the GPU, as in `Tensor::randn` and dropout.
    RocRand,
    /// Matrix products. Without it, redroc's own kernels run.
    RocBlas,
    /// Matrix products in 16 bits. Without it, rocBLAS or redroc's own kernels run.
    HipBlasLt,
}

impl RocmLibrary {
    fn consequence_of_absence(self) -> &'static str {
        match self {
            Self::HipRtc => "a kernel that no pack has is an error",
            Self::RocRand => "drawing random numbers on the GPU is an error",
            Self::RocBlas | Self::HipBlasLt => "redroc's own kernels run the products that no other library takes",
        }
    }
}

impl fmt::Display for RocmLibrary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::HipRtc => "hipRTC",
            Self::RocRand => "rocRAND",
            Self::RocBlas => "rocBLAS",
            Self::HipBlasLt => "hipBLASLt",
        })
    }
}

/// What [`check()`] has found. It prints as a line for the GPU and one for each missing library, for a log.
#[derive(Clone, Debug)]
pub struct Readiness {
    gpu: String,
    /// Each library that cannot be used on this GPU, with the reason.
    missing: Vec<(RocmLibrary, redroc::Error)>,
}

impl Readiness {
    /// Whether the library loads, and can be used on this GPU.
    pub fn has(&self, library: RocmLibrary) -> bool {
        self.require(library).is_ok()
    }

    /// Turns the absence of a library that the program needs into an error.
    ///
    /// # Errors
    ///
    /// Unless the GPU [has](Self::has) the library. The error gives the reason.
    pub fn require(&self, library: RocmLibrary) -> Result<()> {
        match self.missing.iter().find(|(missing, _)| *missing == library) {
            Some((_, reason)) => Err(Error::msg(format!("this program needs {library}: {reason}"))),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Readiness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.gpu)?;
        for (library, reason) in &self.missing {
            write!(f, "\nno {library}, so {}: {reason}", library.consequence_of_absence())?;
        }
        Ok(())
    }
}

/// Checks that tensors work on a GPU, by running one small kernel, and loads each library that candle may need later.
///
/// Install any [`Pack`](crate::Pack) first. The kernel then comes from the pack, which shows that the pack suits this
/// GPU, this ROCm and this redroc. So the run that records the pack must call this function too.
///
/// ```
/// use candle_rocm::RocmLibrary;
///
/// let readiness = candle_rocm::check(0)?;
/// eprintln!("{readiness}");
/// readiness.require(RocmLibrary::RocRand)?;
/// # Ok::<(), candle_rocm::Error>(())
/// ```
///
/// # Errors
///
/// If HIP or the GPU is missing, if the temporary folder cannot be written, or if there is no hipRTC and no installed
/// pack has that kernel. Any other missing library is only reported.
pub fn check(ordinal: usize) -> Result<Readiness> {
    let context = crate::context(ordinal)?;
    let version = redroc::hip::version().map_err(Error::wrap)?;
    let properties = context.properties();
    let gpu = format!(
        "GPU {ordinal}: {}, {} with {} multiprocessors, under HIP {version}",
        properties.name, properties.arch, properties.multiprocessors
    );
    run_small_kernel(ordinal)?;

    // Making a handle also finds a library that loads, but has no kernels for this GPU.
    let stream = context.new_stream().map_err(Error::wrap)?;
    let failures = [
        (RocmLibrary::HipRtc, redroc::sys::hiprtc::LIBRARY.load().err().map(redroc::Error::from)),
        (RocmLibrary::RocRand, RocRand::new(0, stream.clone()).err()),
        (RocmLibrary::RocBlas, RocBlas::new(stream.clone()).err()),
        (RocmLibrary::HipBlasLt, HipBlasLt::new(stream).err()),
    ];
    let missing = failures.into_iter().filter_map(|(library, failure)| Some((library, failure?))).collect();
    Ok(Readiness { gpu, missing })
}

fn run_small_kernel(ordinal: usize) -> Result<()> {
    let squares: Vec<f32> = Tensor::new(&[2f32, 3.0], &crate::device(ordinal)?)?.sqr()?.to_vec1()?;
    if squares != [4.0, 9.0] {
        return Err(Error::msg(format!("GPU {ordinal} gives {squares:?} for the squares of 2 and 3")));
    }
    Ok(())
}
