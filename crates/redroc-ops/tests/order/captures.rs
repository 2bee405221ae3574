//! Tests that an operation of several kernels stays within its buffers while another thread captures its stream into a
//! graph.
//!
//! If the capture ends partway, an operation's first kernels go into the graph and its later ones run for real, on a
//! *workspace* (the temporary buffer through which the kernels pass results) that nothing has prepared. The results may
//! be anything, but no access may leave its buffer: the emulator would report a fault.

use redroc::Result;

use crate::*;

/// Starts an operation within a capture, which ends while the operation is loading its `nth` new kernel.
/// The earlier kernels never run, so the rest read a workspace that holds `leftovers`.
fn cut_short(rig: &Rig, nth: usize, leftovers: &[&[u32]], operation: impl FnOnce() -> Result<()> + Send) {
    // Freed buffers go to the allocator's cache, from which the operation takes its workspace.
    drop(Vec::from_iter(leftovers.iter().map(|words| rig.stream.clone_htod(words).unwrap())));

    // An operation loads each kernel before its first launch, so the count of loaded kernels shows how far it has got.
    // Loading is slow, which leaves this thread time to end the capture before that kernel is launched.
    let loaded = || kernel_stats().compiled + kernel_stats().cached;
    let last = loaded() + nth;
    std::thread::scope(|scope| {
        // The capture lasts until this closure returns. The operation's thread goes on until the scope ends.
        let record = || -> Result<()> {
            let thread = scope.spawn(|| operation().unwrap());
            // The interval of polling is arbitrary, but must be short beside the time that a kernel takes to load.
            while loaded() < last && !thread.is_finished() {
                std::thread::sleep(std::time::Duration::from_micros(20));
            }
            Ok(())
        };
        rig.stream.capture(record).unwrap();
    });

    // A kernel may take leftovers for indices, and report them as out of range. No other error is allowed.
    if let Err(error) = rig.stream.synchronize() {
        assert!(error.to_string().contains("index was out of range"), "{error}");
    }
}

#[test]
fn a_capture_that_takes_part_of_an_operation_causes_no_stray_access() {
    // The test runs in a child process with this environment. The caching allocator hands out freed memory with its
    // contents intact. The emulator's optional checks are off, since they would report the reads of a workspace that no
    // kernel has written.
    redroc_tests::isolated(&[("REDROC_ALLOCATOR", "caching"), ("REDROC_EMU_CHECK", "0")], || {
        /// An index far outside any buffer here.
        const FAR: u32 = 0x1234_5678;
        let mut rig = Rig::new(0);
        // One workgroup sorts 4,096 elements, so this takes one kernel to sort three runs, and two more to merge them.
        let values = rig.ordinary::<f32>(&[9000]);
        let picks = ArrayD::<u32>::zeros(vec![40]);
        let x = rig.dense(&values);
        let list = rig.dense(&picks);
        let mut out = rig.dense(&values);
        let stream = &rig.stream;

        // The capture ends while the second kernel loads, and so takes only the first. The merge then reads these
        // items in place of sorted runs. A sort item is two words: an element's position, and its key. Here each has a
        // position far past the end of `x`, and one of three keys in random order. The key 2 << 30 stands for the
        // float 0. To keep a zero's sign, the kernel reads it again from `x`, and so must clamp the item's position.
        let items = Vec::from_iter((0..9000).flat_map(|_| [FAR, rig.rng.random_range(0..3) << 30]));
        cut_short(&rig, 2, &[&items], || sort(stream, &x.tensor(), 0, SortOrder::Ascending, &mut out.tensor_mut()));

        // The scatter sorts its 40 indices with a kernel that is already loaded, so the capture takes that sort. Its
        // two workspaces, for indices and for their positions in the source, get the two leftover buffers in either
        // order. Both ways, each index is `u32::MAX` (padding, which is skipped) or a valid 0 whose position is
        // `u32::MAX`.
        let source = Tensor::new(&x.buffer, Layout::contiguous(&[40]).unwrap()).unwrap();
        let list = list.tensor();
        cut_short(&rig, 1, &[&[0, u32::MAX].repeat(20), &[u32::MAX, 0].repeat(20)], || {
            scatter(stream, &source, Indices::new(&list, 0).padded(), &mut out.tensor_mut())
        });

        // The stream still works.
        sort(stream, &x.tensor(), 0, SortOrder::Ascending, &mut out.tensor_mut()).unwrap();
        assert!(out.read().iter().is_sorted());
    });
}
