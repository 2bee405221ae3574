//! The clocks that the emulator gives to HIP and to kernels, and the random delay that it can put before each piece of
//! work.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use crate::settings::SETTINGS;

/// The frequency of [`now`].
pub const SYSTEM_CLOCK_HZ: u64 = 1_000_000_000;
/// The frequency of [`gpu_ticks`], which `redroc_isa::Host::clock` requires.
pub const GPU_CLOCK_HZ: u64 = 100_000_000;

/// HSA's system timestamp: nanoseconds since the first call. It is never zero, which stands for "not recorded".
pub fn now() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64 + 1
}

/// The clock that kernels read.
pub fn gpu_ticks() -> u64 {
    now() / (SYSTEM_CLOCK_HZ / GPU_CLOCK_HZ)
}

/// Sleeps for a random time of up to `REDROC_EMU_DELAY_US`, to bring out missing synchronisation between streams.
pub fn random_delay() {
    if SETTINGS.max_delay_us > 0 {
        // Each new `RandomState` has other keys, so its hash of nothing serves as a random number.
        let random = RandomState::new().hash_one(());
        std::thread::sleep(Duration::from_micros(random % SETTINGS.max_delay_us));
    }
}
