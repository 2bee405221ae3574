//! Tests the raw bindings of hipRAND, the cuRAND-like interface to rocRAND, against Philox's definition and the normal
//! distribution's moments. The seed, offset and lengths are arbitrary.

use redroc::hip::DevicePtr;
use redroc::sys::LoadError;
use redroc::sys::hiprand::*;

use crate::published::philox_words;
use crate::{assert_moments, stream};

/// Asserts that a raw call was found and succeeded.
#[track_caller]
fn succeeds(outcome: Result<hiprandStatus, LoadError>) {
    assert_eq!(outcome.unwrap(), hiprandStatus::HIPRAND_STATUS_SUCCESS);
}

#[test]
fn hiprand_gives_philox_words_and_normal_values() {
    let stream = stream();
    let words = stream.alloc_zeros::<u32>(101).unwrap();
    let normal = stream.alloc_zeros::<f64>(2000).unwrap();
    let mut generator = std::ptr::null_mut();
    unsafe {
        succeeds(hiprandCreateGenerator(&mut generator, hiprandRngType::HIPRAND_RNG_PSEUDO_PHILOX4_32_10));
        succeeds(hiprandSetStream(generator, stream.as_raw()));
        succeeds(hiprandSetPseudoRandomGeneratorSeed(generator, 99));
        succeeds(hiprandSetGeneratorOffset(generator, 6));
        succeeds(hiprandGenerate(generator, words.device_ptr(&stream).unwrap().as_ptr(), 101));
        succeeds(hiprandGenerateNormalDouble(generator, normal.device_ptr(&stream).unwrap().as_ptr(), 2000, -3.0, 2.0));
    }
    // `philox_words(seed)` computes the generator's raw 32-bit outputs on the host.
    assert_eq!(stream.clone_dtoh(&words).unwrap(), philox_words(99).skip(6).take(101).collect::<Vec<_>>());
    // The mean, the variance (the deviation of 2, squared), and any normal distribution's kurtosis. The first two must
    // be met within five standard errors.
    assert_moments("hiprandGenerateNormalDouble", stream.clone_dtoh(&normal).unwrap(), -3.0, 4.0, 3.0);
    succeeds(unsafe { hiprandDestroyGenerator(generator) });
}
