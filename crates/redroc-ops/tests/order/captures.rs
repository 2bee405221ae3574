//! Operations of several kernels, on a stream that another thread captures.
//!
//! If the capture ends partway, an operation's first kernels go into the graph and its later ones run for real, on a
//! workspace that nothing has prepared. The results may be anything, but no access may leave its buffer: the emulator
//! would report a fault.

use redroc::Result;

use crate::*;

/// Starts an operation within a capture, which ends while the operation is loading its `nth` new kernel.
/// The earlier kernels never run, so the rest read a workspace that holds `leftovers`.
fn cut_short(rig: &Rig, nth: usize, leftovers: &[&[u32]], operation: impl FnOnce() -> Result<()> + Send) {
    // Freed buffers go to the allocator's cache, from which the operation takes its workspace.
    drop(Vec::from_iter(leftovers.iter().map(|words| rig.stream.clone_htod(words).unwrap())));

    let loaded = || kernel_stats().compiled + kernel_stats().cached;
    let last = loaded() + nth;
    std::thread::scope(|scope| {
        let record = || -> Result<()> {
            let thread = scope.spawn(|| operation().unwrap());
            while loaded() < last && !thread.is_finished() {
                std::thread::sleep(std::time::Duration::from_micros(20));
            }
            Ok(())
        };
        rig.stream.capture(record).unwrap();
    });

    // Leftover indices may be refused, as any others may.
    if let Err(error) = rig.stream.synchronize() {
        assert!(error.to_string().contains("index was out of range"), "{error}");
    }
}

#[test]
fn a_capture_that_takes_part_of_an_operation_causes_no_stray_access() {
    // The cache of blocks keeps the leftovers, and the checker would object to their being read.
    redroc_tests::isolated(&[("REDROC_ALLOCATOR", "caching"), ("REDROC_EMU_CHECK", "0")], || {
        /// An index far outside any buffer here.
        const FAR: u32 = 0x1234_5678;
        let mut rig = Rig::new(0);
        let values = rig.ordinary::<f32>(&[9000]);
        let picks = ArrayD::<u32>::zeros(vec![40]);
        let x = rig.dense(&values);
        let list = rig.dense(&picks);
        let mut out = rig.dense(&values);
        let stream = &rig.stream;

        // Sorted runs that are in fact out of order, with zeros whose indices are far outside their line.
        let items = Vec::from_iter((0..9000).flat_map(|_| [FAR, rig.rng.random_range(0..3) << 30]));
        cut_short(&rig, 2, &[&items], || sort(stream, &x.tensor(), 0, SortOrder::Ascending, &mut out.tensor_mut()));

        // Whichever of these buffers holds the sorted indices, each index is padding or in range, and an index that is
        // in range has the source position −1.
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
