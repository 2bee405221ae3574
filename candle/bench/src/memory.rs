//! Measures the peak use of GPU memory while one of candle's benchmarks runs.
//!
//! A second thread polls the driver's figure of free memory while the work runs. So memory that an
//! allocator has cached counts as used, whichever backend the program is built on.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use candle_core::cuda_backend::cudarc::driver::CudaContext;
use candle_core::{Error, Result};

// The pause between samples. It must be short beside the work, since a peak that is briefer can be missed.
const POLL_INTERVAL: Duration = Duration::from_micros(200);

/// Measures how much more of the first GPU's memory is in use than when the meter was made.
pub struct MemoryMeter {
    context: Arc<CudaContext>,
    /// The free bytes with the GPU open, before candle has allocated anything.
    initially_free: usize,
}

impl MemoryMeter {
    pub fn new() -> Result<Self> {
        let context = CudaContext::new(0).map_err(Error::wrap)?;
        Ok(Self { initially_free: free_bytes(&context)?, context })
    }

    /// All the bytes that are in use now, the driver's own included.
    pub fn in_use(&self) -> Result<usize> {
        let (free, total) = self.context.mem_get_info().map_err(Error::wrap)?;
        Ok(total - free)
    }

    /// Runs `work`. Returns the most bytes that were seen in use during it or just after, and its result.
    pub fn peak_during<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(usize, T)> {
        let is_done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let sampler = scope.spawn(|| self.least_free_until(&is_done));
            let result = work();
            is_done.store(true, Ordering::SeqCst);

            let least_free = sampler.join().expect("the sampler does not panic")?;
            Ok((self.initially_free.saturating_sub(least_free), result?))
        })
    }

    fn least_free_until(&self, is_done: &AtomicBool) -> Result<usize> {
        let mut least = usize::MAX;
        loop {
            // The flag is read first, so that the last sample is taken after the work has ended.
            let is_last_sample = is_done.load(Ordering::SeqCst);
            least = least.min(free_bytes(&self.context)?);
            if is_last_sample {
                return Ok(least);
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}

fn free_bytes(context: &Arc<CudaContext>) -> Result<usize> {
    let (free, _total) = context.mem_get_info().map_err(Error::wrap)?;
    Ok(free)
}
