//! Tests a rocRAND generator among threads, streams, GPUs and graph captures.
//!
//! `uniform` downloads a generator's next raw outputs. They are compared with `philox_words`, which computes Philox's
//! on the host, or with those of a second generator that is used alone. Seeds and lengths are arbitrary.

use redroc::ErrorKind;
use redroc::hip::HipContext;
use redroc::rand::{Pseudo, Quasi, RocRand};
use redroc_tests::assert_refused;

use crate::common::handles::{assert_loads_between_compilations, drop_in_a_capture, fault, leave_an_error};
use crate::published::philox_words;
use crate::{philox, stream, uniform};

#[test]
fn threads_that_share_a_generator_get_different_parts_of_its_sequence() {
    let generator = std::sync::Arc::new(philox(6));
    let threads = [(); 4].map(|()| {
        let generator = generator.clone();
        std::thread::spawn(move || uniform::<u32>(&generator, 25))
    });
    let mut seen: Vec<u32> = threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect();
    let mut expected: Vec<u32> = philox_words(6).take(100).collect();
    seen.sort_unstable();
    expected.sort_unstable();
    assert_eq!(seen, expected);
}

#[test]
fn work_outlasts_its_generator_and_is_ordered_before_another_stream() {
    let own = stream();
    let other = stream();
    let expected = uniform::<u32>(&RocRand::pseudo(Pseudo::Mtgp32, 1, stream()).unwrap(), 100);
    let mut out = other.alloc_zeros::<u32>(100).unwrap();
    let generator = RocRand::pseudo(Pseudo::Mtgp32, 1, own).unwrap();
    generator.fill_with_uniform(&mut out).unwrap();
    drop(generator);
    assert_eq!(other.clone_dtoh(&out).unwrap(), expected);
}

#[test]
fn a_generator_works_on_its_own_gpu_only() {
    let second = HipContext::new(1).unwrap().default_stream();
    let generator = RocRand::new(4, second.clone()).unwrap();
    let mut on_first = stream().alloc_zeros::<u32>(5).unwrap();
    assert_eq!(uniform::<u32>(&generator, 5), philox_words(4).take(5).collect::<Vec<_>>());
    assert_refused(generator.fill_with_uniform(&mut on_first), &["GPU 0", "GPU 1"]);

    // rocRAND uploads a sequence's tables once in a process, to the first GPU that asks. This generator is made only to
    // claim them for GPU 0, so that one on GPU 1 is refused.
    RocRand::quasi(Quasi::Sobol32, 1, stream()).unwrap();
    let refused = assert_refused(RocRand::quasi(Quasi::Sobol32, 1, second), &["`stream` is on GPU 1", "Sobol32"]);
    assert_eq!(refused.kind(), ErrorKind::Unsupported);
}

#[test]
fn another_failed_call_is_not_blamed_on_a_fill() {
    let generator = philox(0);
    let mut out = generator.stream().alloc_zeros::<u32>(1).unwrap();
    // An unrelated HIP call fails, and leaves its error for this thread's next `hipGetLastError`.
    leave_an_error();
    generator.fill_with_uniform(&mut out).unwrap();
}

#[test]
fn a_generator_may_be_dropped_after_a_fault() {
    let ended = redroc_tests::Child::new("fault").try_run(|| {
        let generator = philox(0);
        uniform::<u32>(&generator, 1);
        let stream = generator.stream().clone();
        // Runs a kernel that faults and waits for it, after which HIP fails every call.
        fault(&stream);
        drop((generator, stream));
    });
    // The child process never gets here. The parent gets `Some`, with the child's exit status and output, which nothing
    // has checked yet.
    let ended = ended.unwrap();
    // Before HIP 7, the fault itself ends the process.
    assert_eq!(ended.status.success(), redroc::hip::version().unwrap().major >= 7, "{}", ended.stderr);
}

#[test]
fn a_capture_refuses_fills_and_survives_a_drop() {
    redroc_tests::isolated(&[], || {
        let generator = philox(0);
        let stream = generator.stream().clone();
        let mut out = generator.stream().alloc_zeros(3).unwrap();
        generator.fill_with_poisson(&mut out, 4.0).unwrap();
        assert_refused(stream.capture(|| generator.fill_with_uniform(&mut out)), &["fill_with_uniform: ", "captur"]);
        // Drops the generator during a capture, which must still give a graph that replays.
        drop_in_a_capture(&stream, generator);
    });
}

/// Making an `Mt19937` first asks for rocRAND's release. Loading the library while another thread compiles can
/// deadlock. So the helper stalls a compilation, runs the closure on another thread, and asserts that the library is
/// loaded only after the compilation goes on.
#[test]
fn asking_for_the_release_does_not_load_the_library_during_a_compilation() {
    assert_loads_between_compilations("librocrand", |stream| drop(RocRand::pseudo(Pseudo::Mt19937, 1, stream)));
}

/// The helper runs the closure while another stream captures, when it may fail. rocRAND must work afterwards.
#[test]
fn a_capture_on_another_stream_does_no_lasting_harm() {
    crate::common::handles::assert_outlives_another_capture(|stream| {
        let mut counts = stream.alloc_zeros(1000)?;
        RocRand::pseudo(Pseudo::Mtgp32, 1, stream.clone())?.fill_with_poisson(&mut counts, 4.0)?;
        RocRand::quasi(Quasi::Sobol32, 1, stream.clone())?.fill_with_poisson(&mut counts, 4.0)?;
        stream.clone_dtoh(&counts).map(|counts| crate::assert_poisson(&counts, 4.0))
    });
}
