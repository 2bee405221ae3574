//! Tests safe programs that push at the soundness of `redroc::hip`: over-aligned types, types of no size, and handles
//! that outlive HIP's own thread-local state. Each must give the right result, or an error.

use std::cell::RefCell;

use bytemuck::{Pod, Zeroable};
use redroc_tests::assert_refused;

use crate::*;

/// An asynchronous download lands in pinned memory from redroc's allocator, which promises an alignment of only 256.
#[test]
fn a_cast_cannot_smuggle_an_over_aligned_type_to_the_host() {
    #[derive(Clone, Copy, Pod, Zeroable)]
    #[repr(C, align(16384))]
    struct Aligned([u8; 16384]);

    let stream = stream();
    let bytes = stream.alloc_zeros::<u8>(2 * size_of::<Aligned>()).unwrap();
    // The offset of the first aligned address in the buffer.
    let start = bytes.slice(..).unwrap().address().0.wrapping_neg() % align_of::<Aligned>();
    let one = bytes.slice(start..start + size_of::<Aligned>()).unwrap().reinterpret::<Aligned>().unwrap();
    assert_refused(stream.clone_dtoh_async(&one), &["Aligned", "alignment"]);
    assert!(stream.clone_dtoh(&one).unwrap()[0].0 == [0; 16384]);
}

#[test]
fn elements_of_no_size_may_be_any_number() {
    let stream = stream();
    let mut device = stream.alloc_zeros::<()>(usize::MAX).unwrap();
    let mut host = stream.alloc_pinned::<()>(usize::MAX).unwrap();
    stream.fill(&mut device, ()).and_then(|()| stream.memcpy_dtod(&device, &mut host)).unwrap();
    assert_eq!(host.write().unwrap().len(), usize::MAX);
    assert_eq!(stream.clone_dtoh_async(&device.slice(1..).unwrap()).unwrap().wait().unwrap().len(), usize::MAX - 1);
    assert_eq!(device.reinterpret::<u64>().unwrap().len(), 0);
}

#[test]
fn a_thread_may_end_with_work_and_handles_in_its_locals() {
    /// Uses the GPU from its destructor, and sends the result.
    struct Late {
        stream: Arc<HipStream>,
        x: redroc::hip::HipSlice<u32>,
        sender: mpsc::Sender<Vec<u32>>,
    }
    impl Drop for Late {
        fn drop(&mut self) {
            // The capture only records the third step as a graph. Launching the graph runs it.
            let graph = self.stream.capture(|| affine(&self.stream, &mut self.x, 10, 3)).unwrap();
            graph.launch(&self.stream).unwrap();
            self.sender.send(stream().clone_dtoh(&self.x).unwrap()).unwrap();
        }
    }
    thread_local!(static LATE: RefCell<Option<Late>> = const { RefCell::new(None) });

    let (sender, result) = mpsc::channel();
    // `LATE` is first used before this thread's first HIP call. Thread-locals are destroyed in reverse order, so
    // `Late::drop` calls HIP after HIP's own are gone.
    let work = move |late: &mut Option<Late>| {
        let stream = stream();
        let mut x = stream.clone_htod(&[1]).unwrap();
        affine(&stream, &mut x, 10, 2).unwrap();
        *late = Some(Late { stream, x, sender });
    };
    std::thread::spawn(|| LATE.with_borrow_mut(work)).join().unwrap();
    // Each `affine` multiplies by 10 and adds its last argument, so 123 shows the upload and both kernels in order.
    assert_eq!(result.recv().unwrap(), [123]);
}
