//! Tests what a shipped program relies on: the start-up check, the statistics, and kernel packs.
//!
//! `generate` has the tests of that example. They need it built, as by `cargo build --examples`, and are ignored unless
//! asked for, since they take a minute or two.

mod container;
mod generate;
mod model;

use candle_rocm::{DType, Pack, Recording, RocmLibrary, Tensor};
use redroc_tests::{Child, assert_refused, isolated};

#[test]
fn the_check_reports_each_library_that_is_missing() {
    // This is how `cargo redroc pack --without` hides libraries. `generate::` has a machine that really lacks them.
    isolated(&[("REDROC_RECORDING_WITHOUT", "rocrand,hipblaslt")], || {
        let readiness = candle_rocm::check(0).unwrap();
        let libraries = [RocmLibrary::HipRtc, RocmLibrary::RocRand, RocmLibrary::RocBlas, RocmLibrary::HipBlasLt];
        assert_eq!(libraries.map(|library| readiness.has(library)), [true, false, true, false], "{readiness}");
        assert_refused(readiness.require(RocmLibrary::RocRand), &["needs rocRAND", "hidden"]);

        let report = readiness.to_string();
        assert!(report.contains(&candle_rocm::device_name(0).unwrap()), "{report}");
        assert!(report.contains("no rocRAND, so drawing") && report.contains("no hipBLASLt, so redroc's"), "{report}");
        assert_refused(candle_rocm::check(99), &["no GPU 99"]);
    });
}

#[test]
fn the_allocators_statistics_follow_a_tensor() {
    isolated(&[("REDROC_ALLOCATOR", "caching")], || {
        const BYTES: usize = 1 << 20;
        let device = candle_rocm::device(0).unwrap();
        let in_use = || device.synchronize().and_then(|()| candle_rocm::allocator_stats(0)).unwrap().in_use;
        let before = in_use();
        let tensor = Tensor::from_vec(vec![1u8; BYTES], BYTES, &device).unwrap();
        assert_eq!(in_use(), before + BYTES);
        drop(tensor);
        assert_eq!(in_use(), before);
        assert!(candle_rocm::allocator_stats(0).unwrap().peak_in_use >= BYTES);
    });
}

#[test]
fn a_pack_serves_the_tensor_kernels_that_another_process_recorded() {
    let folder = (!Child::is_this_process()).then(|| tempfile::tempdir().unwrap());
    let path = match &folder {
        Some(folder) => folder.path().join("kernels.pack"),
        None => std::env::var_os("PACK").unwrap().into(),
    };
    let work = || {
        let x = Tensor::new(&[1u32, 2, 3], &candle_rocm::device(0)?)?;
        x.to_dtype(DType::F32)?.sqr()?.sum_all()?.to_scalar::<f32>()
    };

    Child::new("record").env("PACK", &path).run(|| {
        Recording::start();
        assert_eq!(work().unwrap(), 14.0);
        Recording::so_far().pack.write(&path).unwrap();
    });
    Child::new("use").env("PACK", &path).run(|| {
        let pack = Pack::read(&path).unwrap();
        // SAFETY: the first child has just recorded it.
        unsafe { pack.install() }.unwrap();
        assert_eq!(work().unwrap(), 14.0);
        let stats = candle_rocm::compiler_stats();
        assert!(stats.packed > 0);
        assert_eq!((stats.compiled, stats.cached, stats.packed), (0, 0, pack.kernels().len()));
        assert_eq!(redroc_ops::kernel_stats().packed, stats.packed);
    });
}
