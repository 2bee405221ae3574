//! Tests the host threads on which the emulator runs kernels.

use std::collections::BTreeSet;
use std::path::PathBuf;

use redroc::hip::DevicePtr;

use crate::*;

const SOURCE: &str = r#"
extern "C" __global__ void add_one(unsigned* count) { atomicAdd(count, 1); }
extern "C" __global__ void wait_for(volatile unsigned* count, unsigned wanted) { while (*count < wanted) {} }

// Each workgroup waits for all the earlier ones.
extern "C" __global__ void in_order(volatile unsigned* count) {
    while (*count != blockIdx.x) {}
    *count = blockIdx.x + 1;
}"#;

/// More workgroups than the host has cores, of one thread each.
fn many_workgroups() -> LaunchConfig {
    LaunchConfig { grid_dim: (4 * cores() as u32, 1, 1), ..one_workgroup(1) }
}

fn cores() -> usize {
    std::thread::available_parallelism().unwrap().get()
}

/// The folder in `/proc` of each thread that helps a queue's own thread to run kernels.
fn helpers() -> BTreeSet<PathBuf> {
    let threads = std::fs::read_dir("/proc/self/task").unwrap().map(|entry| entry.unwrap().path());
    threads.filter(|thread| std::fs::read(thread.join("comm")).is_ok_and(|name| name == b"redroc helper\n")).collect()
}

#[test]
fn a_queue_keeps_its_helpers_and_starts_workgroups_in_order() {
    emulated("gfx1100", "only").run(|| {
        let stream = HipContext::new(0).unwrap().default_stream();
        let in_order = kernel(SOURCE, "in_order");
        let helpers_after_launch = || {
            let mut count = stream.alloc_zeros::<u32>(1).unwrap();
            unsafe { stream.launch_builder(&in_order).arg(&mut count).launch(many_workgroups()) }.unwrap();
            assert_eq!(stream.clone_dtoh(&count).unwrap(), [many_workgroups().grid_dim.0]);
            helpers()
        };

        // A thread names itself once it runs, so a slow one may be missing from the first list.
        let first = helpers_after_launch();
        let later = helpers_after_launch();
        assert!(first.is_subset(&later) && later.len() < cores(), "{first:?}, and then {later:?}");
        assert_eq!(first.is_empty(), cores() == 1);
    });
}

/// The waiting kernel keeps all of its threads busy. The other queue must get through two kernels regardless.
#[test]
fn a_kernel_on_every_core_may_wait_for_another_queue() {
    emulated("gfx1100", "only").env("REDROC_EMU_TIME_LIMIT", "60").run(|| {
        let context = HipContext::new(0).unwrap();
        let [waiting, adding] = [context.new_stream().unwrap(), context.new_stream().unwrap()];
        let [wait_for, add_one] = ["wait_for", "add_one"].map(|name| kernel(SOURCE, name));
        let count = waiting.alloc_zeros::<u32>(1).unwrap();
        // As a bare address, so that neither stream waits for the other.
        let address = count.device_ptr(&waiting).unwrap();
        waiting.synchronize().unwrap();

        let wanted = 2 * many_workgroups().grid_dim.0;
        unsafe { waiting.launch_builder(&wait_for).arg(&address).arg(&wanted).launch(many_workgroups()) }.unwrap();
        for _ in 0..2 {
            unsafe { adding.launch_builder(&add_one).arg(&address).launch(many_workgroups()) }.unwrap();
        }
        context.synchronize().unwrap();
        assert_eq!(waiting.clone_dtoh(&count).unwrap(), [wanted]);
    });
}
