//! Tests what code that takes candle's HIP stream may rely on: all of candle's work is on that stream, in order.
//!
//! This is a program of its own, since all tests of a process share the stream, and taking it ends deferral for good.

use std::sync::mpsc;

use candle_rocm::cuda::cudarc::driver::DevicePtr;
use candle_rocm::{Result, Storage, Tensor};
use redroc::hip::{DeviceAddress, HipSlice};
use redroc_tests::isolated;

/// A tensor's memory, for `redroc`.
///
/// # Safety
///
/// The tensor must be all of its storage, and outlive the buffer.
unsafe fn borrow(tensor: &Tensor) -> HipSlice<u32> {
    let (storage, _) = tensor.storage_and_layout();
    let Storage::Cuda(storage) = &*storage else { panic!("it is on the GPU") };
    let slice = storage.as_cuda_slice::<u32>().unwrap();
    let address = DeviceAddress(slice.device_ptr(slice.stream()).0 as usize);
    // SAFETY: the caller's promise.
    unsafe { HipSlice::borrow_raw(slice.stream().hip(), address, slice.len()) }
}

#[test]
fn work_on_the_stream_is_in_order_with_candles() -> Result<()> {
    let device = candle_rocm::device(0)?;
    let x = Tensor::arange(0u32, 8, &device)?.reshape((2, 4))?;
    // In the first round all this is pending until the stream is taken. In the second it must not be deferred at all.
    for _ in 0..2 {
        let joined = Tensor::cat(&[&x, &x], 1)?;
        let copy = joined.copy()?;
        let doubled = (&joined + &joined)?;
        let stream = device.as_cuda_device()?.cuda_stream().hip().clone();
        // SAFETY: `joined` outlives the buffer.
        let mut raw = unsafe { borrow(&joined) };
        assert_eq!(stream.clone_dtoh(&raw).unwrap(), [0, 1, 2, 3, 0, 1, 2, 3, 4, 5, 6, 7, 4, 5, 6, 7]);

        // A write through the stream changes that tensor, and nothing that was made from it before.
        stream.memset_zeros(&mut raw).unwrap();
        let sums = [&joined, &copy, &doubled].map(|tensor| tensor.sum_all()?.to_scalar::<u32>());
        assert_eq!(sums.map(Result::unwrap), [0, 56, 112]);
        // The tensor keeps its address when candle overwrites it.
        joined.slice_set(&doubled, 0, 0)?;
        assert_eq!(stream.clone_dtoh(&raw).unwrap()[..4], [0, 2, 4, 6]);
    }

    // A wait on the stream itself reports a bad index.
    let stream = device.as_cuda_device()?.cuda_stream().hip().clone();
    x.index_select(&Tensor::new(&[2u32], &device)?, 0)?;
    assert!(stream.synchronize().is_err_and(|error| error.to_string().contains("out of range")));

    // candle's stream refuses a capture, since a graph could not own its buffers. Another stream allows one.
    assert!(stream.capture(|| Ok(())).is_err_and(|error| error.to_string().contains("candle's")));
    stream.context().default_stream().capture(|| Ok(())).unwrap();
    Ok(())
}

#[test]
fn a_bad_index_fails_one_wait_of_each_thread_that_had_work_and_spoils_no_tensor() {
    isolated(&[], || {
        let device = &candle_rocm::device(0).unwrap();
        device.as_cuda_device().unwrap().cuda_stream().hip();
        let table = &Tensor::new(&[5u32, 6], device).unwrap();
        let look_up = |row: u32| table.index_select(&Tensor::new(&[row], device).unwrap(), 0).unwrap();
        let is_bad_index = |result: Result<()>| result.is_err_and(|error| error.to_string().contains("out of range"));

        let good = look_up(1);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                look_up(2);
                assert!(is_bad_index(device.synchronize()));
            });
        });
        assert!(is_bad_index(device.synchronize()));
        assert_eq!(good.to_vec1::<u32>().unwrap(), [6]);
    });
}

#[test]
fn one_threads_wait_does_not_hold_up_anothers_work() {
    isolated(&[], || {
        let device = &candle_rocm::device(0).unwrap();
        let stream = device.as_cuda_device().unwrap().cuda_stream().hip().clone();
        let x = Tensor::new(&[1u32, 2], device).unwrap();
        // Loading a kernel may wait for the stream.
        (&x + &x).unwrap().to_vec1::<u32>().unwrap();

        // The stream stands still until the sum has been launched.
        let (sender, receiver) = mpsc::channel();
        stream.add_callback(move || receiver.recv().unwrap()).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| device.synchronize().unwrap());
            // Any order is right. This makes it likely that the wait comes first.
            std::thread::sleep(std::time::Duration::from_millis(50));
            let sum = (&x + &x).unwrap();
            sender.send(()).unwrap();
            assert_eq!(sum.to_vec1::<u32>().unwrap(), [2, 4]);
        });
    });
}
