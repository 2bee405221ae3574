//! Tests hipBLASLt handles, their caches of algorithms and their workspaces, and the owned descriptors.
//!
//! Products are compared with the host's by [`Case`], or are small enough for their results to be written out.
//!
//! `Case::new([m, n, k], orders)` describes a product, and its `check::<Input, Output>` runs it. Sizes and counts with
//! no comment are arbitrary.

use std::ptr::null_mut;

use half::f16;
use redroc::Result;
use redroc::blaslt::{Activation, HipBlasLt, MatmulDesc, MatmulOptions, MatmulPref, MatrixLayout};
use redroc::hip::{DevicePtr, HipContext};
use redroc::matrix::{Layout, Matrix, MatrixMut, Order};
use redroc::sys::hipblaslt::{hipblasLtMatmul, hipblasLtMatmulAlgoGetHeuristic, hipblasLtMatmulHeuristicResult_t};
use redroc_tests::{assert_refused, isolated};

use crate::case::{Bias, Case};
use crate::common::handles::assert_loads_between_compilations;
use crate::{handle, stream};

#[test]
fn the_choice_of_kernel_is_remembered_for_each_product() {
    let lt = handle();
    let case = Case::new([3, 4, 5], [Order::RowMajor; 3]);
    case.check::<f32, f32>(&lt);
    // Scalars and addresses are no part of the cache's key. Types, activations and layouts are.
    Case { alpha: 2.0, beta: 1.0, offset: 1, ..case }.check::<f32, f32>(&lt);
    assert_eq!(lt.__cached_algorithms(), 1);

    case.check::<f16, f16>(&lt);
    Case { activation: Activation::Relu, ..case }.check::<f32, f32>(&lt);
    Case { a: case.a.with_ld(6), ..case }.check::<f32, f32>(&lt);
    assert_eq!(lt.__cached_algorithms(), 4);
}

#[test]
fn the_cache_is_bounded() {
    let lt = handle();
    let case = Case::new([2, 1, 1], [Order::RowMajor; 3]);
    // Each leading dimension is a new key, and there are a few more than the cache's limit of 1024 (`MAX_CACHED`).
    for ld in 1..=1030 {
        Case { a: case.a.with_ld(ld), ..case }.check::<f32, f32>(&lt);
    }
    assert!(lt.__cached_algorithms() <= 1024);
}

#[test]
fn workspace_is_provided_within_the_preference() {
    // The `direct` allocator gives each buffer exactly its size, so a kernel that overruns its workspace faults.
    isolated(&[("REDROC_ALLOCATOR", "direct")], || {
        // Some algorithms for this small result with long sums need workspace. `run` checks and returns up to the given
        // number of algorithms, and 256 is the most that a search returns.
        let case = Case { beta: 1.0, bias: Bias::PerColumn, ..Case::new([9, 7, 1024], [Order::RowMajor; 3]) };
        let by_default = case.run::<f16, f16>(&handle(), Some(256)).unwrap();
        // Workspace is for kernels that split a sum among workgroups, and ROCm 7.2 has none for RDNA 4.
        let has_split_sums = !stream().context().properties().arch.processor().starts_with("gfx12");
        let uses_workspace = by_default.iter().any(|algorithm| algorithm.workspace_bytes() > 0);
        assert!(uses_workspace || !has_split_sums, "{by_default:?}");
        // The preference's argument is the most bytes of workspace that an algorithm may use.
        let no_workspace = HipBlasLt::with_pref(MatmulPref::new(0).unwrap(), stream()).unwrap();
        assert!(case.run::<f16, f16>(&no_workspace, Some(4)).unwrap().iter().all(|found| found.workspace_bytes() == 0));
    });
}

#[test]
fn an_algorithm_serves_only_its_own_handle_and_product() -> Result<()> {
    let lt = handle();
    let square = Layout::col_major(2, 2);
    let a = lt.stream().alloc_zeros::<f32>(4)?;
    let mut d = lt.stream().alloc_zeros::<f32>(4)?;
    let a = Matrix::new(&a, square)?;
    let mut d = MatrixMut::new(&mut d, square)?;
    // The last argument is the most algorithms to return.
    assert!(lt.algorithms(a, a, &d, MatmulOptions::new(), 0)?.is_empty());
    let found = lt.algorithms(a, a, &d, MatmulOptions::new(), usize::MAX)?;
    let options = MatmulOptions::new().algorithm(&found[0]);
    assert_refused(handle().matmul(a, a, d.reborrow(), options), &["`algorithm`", "another handle"]);
    assert_refused(lt.matmul(a.t(), a, d.reborrow(), options), &["`algorithm`", "other layouts"]);
    lt.matmul(a, a, d, options)
}

#[test]
fn threads_share_a_handle_and_each_gets_its_own_bias() {
    let lt = handle();
    let one = Layout::col_major(1, 1);
    let work = |value: f32| -> Result<()> {
        let own = stream();
        let x = own.clone_htod(&[value])?;
        let mut sum = own.alloc_zeros::<f32>(1)?;
        for _ in 0..20 {
            let a = Matrix::new(&x, one)?;
            let options = MatmulOptions::new().accumulate(1.0).bias_per_row(&x);
            lt.matmul(a, a, MatrixMut::new(&mut sum, one)?, options)?;
        }
        // Each of the 20 calls adds the product, and this thread's own bias, to the sum.
        assert_eq!(own.clone_dtoh(&sum)?, [20.0 * (value * value + value)]);
        Ok(())
    };
    std::thread::scope(|scope| {
        for value in [1.0, 2.0, 3.0, 4.0] {
            scope.spawn(move || work(value).unwrap());
        }
    });
}

/// The emulator delays the work (`REDROC_EMU_DELAY_US`, in microseconds), so the work is still pending when the handle
/// and the input are dropped.
#[test]
fn work_outlasts_its_handle_and_inputs_and_then_the_handle_is_reused() {
    // The `direct` allocator caches nothing, so an input that was released too early would really be freed.
    isolated(&[("REDROC_ALLOCATOR", "direct"), ("REDROC_EMU_DELAY_US", "20000")], || {
        let stream = stream();
        let one = Layout::col_major(1, 1);
        let lt = HipBlasLt::new(stream.clone()).unwrap();
        let x = stream.clone_htod(&[3.0f32]).unwrap();
        let mut d = stream.alloc_zeros::<f32>(1).unwrap();
        let raw = lt.as_raw();
        let a = Matrix::new(&x, one).unwrap();
        let options = MatmulOptions::new().bias_per_column(&x);
        lt.matmul(a, a, MatrixMut::new(&mut d, one).unwrap(), options).unwrap();
        drop((lt, x));
        // 3·3, plus a bias of 3.
        assert_eq!(stream.clone_dtoh(&d).unwrap(), [12.0]);
        stream.synchronize().unwrap();
        // redroc keeps a dropped handle for reuse, so the next one is the same raw handle.
        assert_eq!(HipBlasLt::new(stream.clone()).unwrap().as_raw(), raw);
    });
}

#[test]
fn the_owned_descriptors_serve_raw_calls() -> Result<()> {
    let lt = handle();
    let stream = lt.stream();
    let a = stream.clone_htod(&[1.0f32, 2.0, 3.0, -4.0, -5.0, -6.0])?;
    let b = stream.clone_htod(&[1.0f32, 10.0, 100.0])?;
    let d = stream.alloc_zeros::<f32>(2)?;
    let layouts = [Layout::row_major(2, 3), Layout::col_major(3, 1), Layout::col_major(2, 1)];
    let layouts = layouts.map(|layout| MatrixLayout::new::<f32>(layout).unwrap());
    // The orders are those of `a` and `b`.
    let desc = MatmulDesc::new(Order::RowMajor, Order::ColMajor, Activation::Relu)?;
    let pref = MatmulPref::new(0)?;
    assert_eq!(pref.max_workspace_bytes(), 0);

    let [layout_a, layout_b, layout_d] = layouts.each_ref().map(MatrixLayout::as_raw);
    let [ptr_a, ptr_b, ptr_d] = [&a, &b, &d].map(|buffer| buffer.device_ptr(stream).unwrap().as_ptr());
    let raw = lt.as_raw();
    let desc = desc.as_raw();
    let pref = pref.as_raw();
    let raw_stream = stream.as_raw();
    let mut found = hipblasLtMatmulHeuristicResult_t::default();
    let mut count = 0;
    let [alpha, beta] = [&1.0f32, &0.0].map(|scalar| std::ptr::from_ref(scalar).cast());

    // SAFETY: the descriptors are live, and there is room for one result.
    unsafe {
        hipblasLtMatmulAlgoGetHeuristic(
            raw, desc, layout_a, layout_b, layout_d, layout_d, pref, 1, &mut found, &mut count,
        )
    }?;
    assert_eq!(count, 1);

    // SAFETY: the layouts fit the buffers, which outlive the work.
    unsafe {
        hipblasLtMatmul(
            raw,
            desc,
            alpha,
            ptr_a,
            layout_a,
            ptr_b,
            layout_b,
            beta,
            ptr_d,
            layout_d,
            ptr_d,
            layout_d,
            &found.algo,
            null_mut(),
            0,
            raw_stream,
        )
    }?;
    // The product is [321, −654], and ReLU zeroes the second.
    assert_eq!(stream.clone_dtoh(&d)?, [321.0, 0.0]);
    Ok(())
}

#[test]
fn each_gpu_runs_its_own_kernels_on_its_own_buffers() {
    // The variable has the emulator, the software GPU that runs these tests, present two GPUs of one architecture.
    isolated(&[("REDROC_EMU_GPUS", "gfx1102,gfx1102")], || {
        let handle_on = |ordinal| HipBlasLt::new(HipContext::new(ordinal).unwrap().default_stream()).unwrap();
        // redroc keeps a dropped handle for reuse. The next one, which is for the other GPU, must not get it.
        drop(handle_on(0));
        let second = handle_on(1);
        let first = handle_on(0);
        let case = Case { bias: Bias::PerColumn, ..Case::new([5, 6, 7], [Order::RowMajor; 3]) };
        for lt in [&first, &second, &first] {
            case.check::<f16, f16>(lt);
            case.check::<f32, f32>(lt);
        }

        let on_first_gpu = first.stream().clone_htod(&[2.0f32]).unwrap();
        let one = Layout::col_major(1, 1);
        let bias = second.stream().clone_htod(&[3.0]).unwrap();
        let mut d = second.stream().clone_htod(&[5.0f32]).unwrap();
        let a = Matrix::new(&on_first_gpu, one).unwrap();
        let options = MatmulOptions::new().bias_per_column(&bias);
        assert_refused(second.matmul(a, a, MatrixMut::new(&mut d, one).unwrap(), options), &["GPU 0"]);
        assert_eq!(second.stream().clone_dtoh(&d).unwrap(), [5.0]);
    });
}

#[test]
fn a_clone_shares_the_handle_and_its_choices() {
    let lt = handle();
    let case = Case::new([3, 4, 5], [Order::RowMajor; 3]);
    case.check::<f32, f32>(&lt.clone());
    assert_eq!((lt.__cached_algorithms(), lt.as_raw()), (1, lt.clone().as_raw()));
}

/// The library's constructors take the compiler's lock under the dynamic linker's, and a compilation does the opposite,
/// so the two could deadlock. The helper stalls a compilation and runs the closure on another thread, which must not
/// load the library until the compilation goes on.
#[test]
fn the_library_is_not_loaded_during_a_compilation() {
    assert_loads_between_compilations("libhipblaslt", |stream| drop(HipBlasLt::new(stream).unwrap()));
}
