//! Fast Fourier transforms, through rocFFT.
//!
//! Describe a [`Transform`], plan it once, and execute the plan as often as needed.
//!
//! ```
//! use redroc::fft::{Complex, Transform};
//!
//! let stream = redroc::hip::HipContext::new(0)?.default_stream();
//! let plan = Transform::real_forward(&[4]).plan(&stream)?;
//!
//! let mut signal = stream.clone_htod(&[1.0f32, 2.0, 3.0, 4.0])?;
//! let mut spectrum = stream.alloc_zeros(plan.output_len())?;
//! plan.execute(&mut signal, &mut spectrum)?;
//!
//! let expected = [Complex::new(10.0, 0.0), Complex::new(-2.0, 2.0), Complex::new(-2.0, 0.0)];
//! assert!(stream.clone_dtoh(&spectrum)?.iter().zip(expected).all(|(x, y)| (x - y).norm() < 1e-5));
//! # Ok::<(), redroc::Error>(())
//! ```
//!
//! rocFFT may use a transform's input as scratch space, so every plan takes its input by `&mut`:
//!
//! ```compile_fail,E0308
//! # use redroc::{fft::{Complex, Plan}, hip::HipSlice};
//! fn keep(plan: &Plan<f32, Complex<f32>>, signal: &HipSlice<f32>, spectrum: &mut HipSlice<Complex<f32>>) {
//!     plan.execute(signal, spectrum);
//! }
//! ```
//!
//! The first plan sets the library up, and it stays so until the process ends. Planning compiles
//! kernels, which can take seconds; rocFFT keeps them between runs in the file that
//! `ROCFFT_RTC_CACHE_PATH` names.

// `transform` records what the caller asks for. When it is planned, `layout` checks the strides and finds the sizes of
// the buffers, and `raw` creates rocFFT's plan. `plan` runs that on one stream. `distributed` runs it on several GPUs,
// over data that `field` cuts into bricks. Most of these keep a value for the input and one for the output, in the pair
// that `side` defines.

mod distributed;
mod field;
mod layout;
mod plan;
mod raw;
mod side;
mod transform;

pub use distributed::DistributedPlan;
pub use field::{Brick, Field};
pub use half::f16;
pub use num_complex::Complex;
pub use plan::{InPlacePlan, Plan};
pub use transform::{Real, Transform};

// Fails to compile if a plan stops being `Send` and `Sync`.
const _: () = {
    const fn shareable<T: Send + Sync>() {}
    shareable::<(Plan<f32, Complex<f32>>, InPlacePlan<f32>, DistributedPlan<f32, Complex<f32>>)>();
};
