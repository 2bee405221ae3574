//! Tests the errors of candle's GPU work that only a later *wait*, a synchronisation or a download, reports. A process
//! has one stream for each GPU, so they are one test in its own program.
//!
//! Only a kernel can find an index out of range, so the call that enqueues it succeeds, and the next wait fails. The
//! test needs two GPUs.

use candle_nn::moe::{moe_gemm, moe_gemm_gguf};
use candle_rocm::cuda::kernels::ffi;
use candle_rocm::quantized::{GgmlDType, QMatMul, QTensor};
use candle_rocm::{DType, Module, Result, Tensor};

#[test]
fn each_is_reported_once_by_the_next_wait() -> Result<()> {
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

    // A kernel's fault is reported once to each thread that had work on the stream. A second thread waits first and
    // gets the error. This thread, which enqueued the bad index, must still get it from its own download. After that,
    // no thread gets it again.
    let picked = x.index_select(&past, 0)?;
    std::thread::scope(|scope| scope.spawn(|| reports("out of range")).join().unwrap())?;
    assert!(picked.to_vec2::<f32>().is_err_and(|error| error.to_string().contains("out of range")));
    std::thread::scope(|scope| scope.spawn(|| x.sum_all()?.to_scalar::<f32>()).join().unwrap())?;
    device.synchronize()?;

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
