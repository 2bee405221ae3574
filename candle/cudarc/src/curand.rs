//! cudarc's generator of random numbers, implemented over rocRAND. A seed gives other numbers than it does with cuRAND.
//!
//! ```
//! let stream = cudarc::driver::CudaContext::new(0)?.default_stream();
//! let mut numbers = stream.alloc_zeros::<f32>(8)?;
//! cudarc::curand::CudaRng::new(7, stream.clone())?.fill_with_uniform(&mut numbers)?;
//! assert!(stream.clone_dtoh(&numbers)?.iter().all(|&x| x > 0.0 && x <= 1.0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::sync::Arc;

use parking_lot::Mutex;
use redroc::hip::{HipSlice, Pod};
use redroc::rand::{NormalElement, RocRand, UniformElement};
use result::CurandError;

use crate::driver::{CudaStream, DevicePtrMut};

/// The error type, under its path in cudarc.
pub mod result {
    // Defines a public error type that wraps any boxed error.
    error_type! {
        /// A failure of rocRAND, or a call that was refused.
        CurandError
    }
}

/// A generator of pseudo-random numbers.
#[derive(Debug)]
pub struct CudaRng {
    seed: u64,
    stream: Arc<CudaStream>,
    /// Created on first use, so that a program that draws no numbers needs no rocRAND.
    generator: Mutex<Option<RocRand>>,
}

impl CudaRng {
    /// A generator whose work goes to `stream`.
    ///
    /// # Errors
    ///
    /// Never; it returns a `Result` in cudarc.
    pub fn new(seed: u64, stream: Arc<CudaStream>) -> Result<Self, CurandError> {
        Ok(Self { seed, stream, generator: Mutex::default() })
    }

    /// Fills with values spread evenly over (0, 1].
    ///
    /// # Errors
    ///
    /// If `out` is on another GPU or has no memory, if rocRAND cannot be loaded, or if it fails.
    pub fn fill_with_uniform<T: UniformElement>(&self, out: &mut impl DevicePtrMut<T>) -> Result<(), CurandError> {
        self.fill(out, |generator, out| generator.fill_with_uniform(out))
    }

    /// Fills with normally distributed values of this mean and standard deviation.
    ///
    /// # Errors
    ///
    /// As for [`fill_with_uniform`](Self::fill_with_uniform), and if `redroc` refuses `mean` or `std`.
    pub fn fill_with_normal<T: NormalElement>(
        &self,
        out: &mut impl DevicePtrMut<T>,
        mean: T,
        std: T,
    ) -> Result<(), CurandError> {
        self.fill(out, |generator, out| generator.fill_with_normal(out, mean, std))
    }

    /// Calls `draw` with the generator, and with `out` as a `redroc` buffer.
    fn fill<T: Pod>(
        &self,
        out: &mut impl DevicePtrMut<T>,
        draw: impl FnOnce(&RocRand, &mut HipSlice<T>) -> redroc::Result<()>,
    ) -> Result<(), CurandError> {
        // A buffer may keep a copy of its elements on the host. This discards that copy, which is about to be stale.
        out.will_write();
        let address = self.stream.address_of(out).map_err(CurandError::new)?;

        let mut generator = self.generator.lock();
        let session = self.stream.queue().session()?;
        let generator = match &mut *generator {
            Some(generator) => generator,
            none => none.insert(RocRand::new(self.seed, session.stream().clone())?),
        };

        let address = session.overwrite(address, out.len() * size_of::<T>())?;
        // SAFETY: the session holds these elements, and all work on them is on this stream.
        let mut buffer = unsafe { HipSlice::borrow_raw(session.stream(), address, out.len()) };
        Ok(draw(generator, &mut buffer)?)
    }
}
