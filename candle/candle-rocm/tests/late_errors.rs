//! Tests the errors of candle's GPU work that only a later *wait*, a synchronisation or a download, reports. A process
//! has one stream for each GPU, so each test takes a process of its own.
//!
//! Only a kernel can find an index out of range, and a deferred operation gets its memory only when it runs. The tests
//! need two GPUs.

use candle_nn::moe::{moe_gemm, moe_gemm_gguf};
use candle_rocm::cuda::WrapErr;
use candle_rocm::cuda::cudarc::driver::{LaunchConfig, PushKernelArg};
use candle_rocm::cuda::kernels::ffi;
use candle_rocm::quantized::{GgmlDType, QMatMul, QTensor};
use candle_rocm::{DType, Module, Result, Storage, Tensor};
use redroc_tests::{Child, isolated};

#[track_caller]
fn fails_with<T>(result: Result<T>, part: &str) {
    let error = result.err().expect(part).to_string();
    assert!(error.contains(part), "{error:?} does not have {part:?}");
}

/// Runs a test with fusion on, and with it off.
fn in_both_modes(test: fn() -> Result<()>) {
    for mode in ["on", "off"] {
        Child::new(mode).env("REDROC_FUSION", mode).run(|| test().unwrap());
    }
}

#[test]
fn a_bad_index_fails_the_reads_that_depend_on_it_and_no_others() {
    in_both_modes(|| {
        let device = &candle_rocm::device(0)?;
        let table = &Tensor::arange(0f32, 40.0, device)?.reshape((5, 8))?;
        let weights = &Tensor::ones((8, 8), DType::F32, device)?;
        let look_up = |row: u32| table.index_select(&Tensor::new(&[row], device)?, 0);
        let total = |x: &Tensor| x.matmul(weights)?.sum_all()?.to_scalar::<f32>();

        // Thirty requests at once, of which one has a bad token.
        std::thread::scope(|scope| {
            for request in 0..30 {
                scope.spawn(move || match request {
                    13 => fails_with(total(&look_up(5).unwrap()), "out of range"),
                    _ => assert_eq!(total(&look_up(request % 5).unwrap()).unwrap(), (512 * (request % 5) + 224) as f32),
                });
            }
        });
        // That error has been read.
        device.synchronize()?;

        // The cache grows in place, and only its later self has the bad row.
        let mut cache = look_up(0)?;
        for row in 1..4 {
            cache = Tensor::cat(&[cache, look_up(row)?], 0)?;
        }
        let bad = look_up(7)?;
        let spoiled = Tensor::cat(&[&cache, &bad], 0)?;
        let patched = Tensor::zeros((2, 8), DType::F32, device)?;
        let unpatched = patched.copy()?;
        patched.slice_set(&bad, 0, 1)?;
        // More lookups than can be told apart between two waits.
        for _ in 0..200 {
            look_up(1)?;
        }

        // Each read fails, again and again, on any thread, and also for what is computed after the failure is known.
        for _ in 0..2 {
            for tensor in [&bad, &spoiled, &patched, &bad.copy()?, &(&bad * 2.0)?] {
                std::thread::scope(|scope| _ = scope.spawn(|| fails_with(total(tensor), "out of range")));
            }
        }
        fails_with(bad.to_device(&candle_rocm::device(1)?), "out of range");
        assert_eq!([total(&cache)?, total(&unpatched)?, total(table)?], [3968.0, 0.0, 6240.0]);
        // Overwriting all of a tensor heals it.
        bad.slice_set(&look_up(0)?, 0, 0)?;
        assert_eq!(total(&bad)?, 224.0);
        device.synchronize()
    });
}

#[test]
fn a_custom_kernel_passes_a_bad_index_on_to_what_it_writes() {
    in_both_modes(|| {
        const SOURCE: &str = r#"extern "C" __global__ void add(const float* a, const float* b, float* sum) {
            *sum = *a + *b;
        }"#;
        let device = candle_rocm::device(0)?;
        let good = Tensor::new(&[1f32, 2.0], &device)?;
        let bad = good.index_select(&Tensor::new(&[2u32], &device)?, 0)?;
        let storages = [&good, &bad].map(|tensor| tensor.storage_and_layout().0);
        let [a, b] = storages.each_ref().map(|storage| match &**storage {
            Storage::Cuda(storage) => storage.as_cuda_slice::<f32>().unwrap(),
            _ => panic!("it is on the GPU"),
        });

        let gpu = device.as_cuda_device()?;
        let kernel = gpu.get_or_load_custom_func("add", "add", SOURCE)?;
        let sum = gpu.alloc_zeros::<f32>(1)?;
        let one_thread = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };
        // SAFETY: each buffer has an element.
        unsafe { kernel.builder().arg(a).arg(b).arg(&sum).launch(one_thread) }.w()?;
        fails_with(gpu.clone_dtoh(&sum), "out of range");
        assert_eq!(gpu.clone_dtoh(a)?, [1.0, 2.0]);
        Ok(())
    });
}

#[test]
fn deferred_work_that_runs_out_of_memory_can_be_tried_again() {
    const MIB: usize = 1 << 20;
    let recover = || -> Result<()> {
        let device = candle_rocm::device(0)?;
        let bytes = |mebibytes: usize| Tensor::from_vec(vec![1u8; mebibytes * MIB], mebibytes * MIB, &device);
        let last = |tensor: &Tensor| tensor.get(tensor.dim(0)? - 1)?.copy()?.to_scalar::<u8>();
        let x = bytes(12)?;
        let ballast = bytes(12)?;

        let doubled = (&x + &x)?;
        let first = doubled.narrow(0, 0, 4)?.sum_all()?;
        fails_with(last(&doubled), "a deferred elementwise: cannot allocate");
        fails_with(first.to_scalar::<u8>(), "cannot allocate");
        fails_with(device.synchronize(), "cannot allocate");
        assert_eq!(last(&x)?, 1);

        // With room again, nothing has been lost.
        drop(ballast);
        assert_eq!([last(&doubled)?, first.to_scalar()?], [2, 8]);

        // Giving the work up is a way out too.
        let tripled = (&doubled + &x)?;
        fails_with(device.synchronize(), "cannot allocate");
        drop(tripled);
        device.synchronize()?;

        // A dropped tensor that only pending work keeps does not stand in an upload's way.
        let total = doubled.max(0)?;
        drop(doubled);
        assert_eq!([last(&bytes(12)?)?, total.to_scalar()?], [1, 2]);
        Ok(())
    };
    isolated(&[("REDROC_MEMORY_LIMIT", "32MiB"), ("REDROC_FUSION", "on")], || recover().unwrap());
}

#[test]
fn a_forked_child_gets_errors_and_can_drop_tensors() {
    in_both_modes(|| {
        let x = Tensor::new(&[1f32, 2.0], &candle_rocm::device(0)?)?;
        let pending = (&x + &x)?;
        // SAFETY: the child only makes calls that fail before they take a lock of redroc's, and ends with `_exit`.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let is_refused = (&x + &x).is_err_and(|error| error.to_string().contains("`fork`"));
            drop(pending);
            // SAFETY: this takes an integer only.
            unsafe { libc::_exit(i32::from(!is_refused)) };
        }
        let mut status = -1;
        // SAFETY: the status is a live integer.
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!(status, 0);
        assert_eq!(pending.to_vec1::<f32>()?, [2.0, 4.0]);
        Ok(())
    });
}

#[test]
fn an_unknown_setting_is_refused() {
    isolated(&[("REDROC_FUSION", "0")], || fails_with(candle_rocm::device(0), "REDROC_FUSION is \"0\", but must be"));
}

#[test]
fn what_nothing_has_read_is_reported_once_by_the_next_synchronisation() {
    in_both_modes(report_unread_errors);
}

fn report_unread_errors() -> Result<()> {
    let device = candle_rocm::device(0)?;
    // Asserts that the next wait fails with `part` in its message, and gives the result of the wait after that.
    let reports = |part: &str| {
        let error = device.synchronize().expect_err(part).to_string();
        assert!(error.contains(part), "{error:?} does not have {part:?}");
        device.synchronize()
    };

    let experts = Tensor::ones((5, 1, 256), DType::F32, &device)?;
    let x = Tensor::ones((1, 256), DType::F32, &device)?;
    let first = Tensor::new(&[0u32], &device)?;
    // An index one past the last of the five experts.
    let past = Tensor::new(&[5u32], &device)?;

    // A lookup in an embedding table of five rows, of floats and of quantized blocks.
    for format in [GgmlDType::F16, GgmlDType::Q4K] {
        QTensor::quantize(&experts.squeeze(1)?, format)?.embedding(&past)?;
        reports("out of range")?;
    }

    // An expert or a slot out of range, in each kind of mixture. In a mixture, each row of the result (a *slot*) names
    // the matrix (an *expert*) that it is multiplied by.
    let blocks = QTensor::quantize(&experts, GgmlDType::Q4K)?;
    blocks.indexed_moe_forward(&x.unsqueeze(0)?, &past.unsqueeze(0)?)?;
    reports("out of range")?;
    // `order` lists the slots, and `chosen` the expert for each. There is only one slot, so 5 is past those too.
    for (order, chosen) in [(&first, &past), (&past, &first)] {
        // No scales, one expert for each token, and not candle's path for a whole prompt.
        moe_gemm_gguf(&x, &blocks, &None, order, chosen, 1, false, DType::F32)?;
        reports("out of range")?;
        moe_gemm(&x.to_dtype(DType::BF16)?, &experts.to_dtype(DType::BF16)?, &None, order, chosen, 1, false)?;
        reports("out of range")?;
    }

    // This launcher returns nothing, so its error must come from a later wait. It fails because no activations were
    // quantized for it. Its numbers are k, n, two strides and m.
    let stream = device.as_cuda_device()?.cuda_stream().cu_stream().cast();
    let null = std::ptr::null_mut();
    // SAFETY: no pointer is used, since there are no activations.
    unsafe { ffi::launch_mmvq_gguf_q4_k_f32_plain(null, null, null, 256, 1, 16, 1, 1, stream) };
    // Another thread that waits first is told too, and this thread must still get the error afterwards.
    std::thread::scope(|scope| scope.spawn(|| reports("on another thread")).join().unwrap())?;
    reports("`launch_mmvq_gguf_q4_k_f32_plain`: this thread has not just quantized")?;

    // Operands on two GPUs.
    let weights = QMatMul::from_qtensor(QTensor::quantize(&experts.squeeze(1)?, GgmlDType::Q4K)?)?;
    let product = weights.forward(&x.to_device(&candle_rocm::device(1)?)?).and_then(|y| y.to_vec2::<f32>());
    assert!(product.is_err_and(|error| error.to_string().contains("is on GPU 1")));
    device.synchronize()
}
