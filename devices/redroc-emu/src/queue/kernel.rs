//! Runs one kernel on all cores, and reports its fault if it has one.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, OnceLock};
use std::thread;
use std::time::Instant;

use parking_lot::Mutex;
use redroc_isa::{Cause, Counts, Dispatch, Fault, Host, KernelDescriptor, Region, Runner};

use super::Queue;
use super::packet::Launch;
use crate::explain::explain;
use crate::ffi::{Result, Status, report};
use crate::loader::Image;
use crate::settings::SETTINGS;
use crate::system::now;
use crate::{check, memory, signal, stats};

static CORES: LazyLock<u64> = LazyLock::new(|| thread::available_parallelism().map_or(1, |cores| cores.get() as u64));

struct Running<'a> {
    queue: &'a Queue,
    image: &'a Image,
    descriptor: u64,
    deadline: Option<Instant>,
    fault: OnceLock<Box<Fault>>,
}

// SAFETY: an allocation keeps its pages and its shadow mapped. Locked memory is the program's, which HSA obliges
// to keep it while a kernel uses it.
unsafe impl Host for Running<'_> {
    fn region(&self, address: u64) -> Option<Region> {
        memory::find(address).map(|allocation| Region {
            range: allocation.range.clone(),
            shadow: allocation.shadow.as_ref().map(memory::Shadow::start),
            owner: allocation,
        })
    }

    fn interrupt(&self) {
        signal::wake_all();
    }

    fn clock(&self) -> u64 {
        now() / 10
    }

    fn cancelled(&self) -> bool {
        self.queue.stopped() || self.fault.get().is_some()
    }

    fn overdue(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() > deadline)
    }

    fn finding(&self, finding: Fault) {
        check::in_kernel(&finding, self.image, self.descriptor);
    }
}

pub fn run(queue: &Queue, launch: &Launch, packet: u64, id: u64, runners: &mut Vec<Runner>) -> Result {
    if queue.stopped() {
        return Ok(());
    }
    let allocation = memory::find(launch.descriptor);
    let image = allocation.as_ref().and_then(|allocation| allocation.image());
    let (Some(image), Some(descriptor)) = (image, memory::read(launch.descriptor)) else {
        report(format_args!("no kernel is loaded at {:#x}; its module may have been unloaded", launch.descriptor));
        return Err(Status::INVALID_CODE_OBJECT);
    };
    if SETTINGS.only_kernels.as_ref().is_some_and(|start| !image.kernel_symbol(launch.descriptor).starts_with(start)) {
        return Ok(());
    }
    let dispatch = Dispatch {
        code: &image.code,
        kernel: KernelDescriptor::new(launch.descriptor, &descriptor),
        grid: launch.grid,
        workgroup: launch.workgroup,
        shared_bytes: launch.shared_bytes,
        scratch_bytes: launch.scratch_bytes,
        arguments: launch.arguments,
        packet,
        queue: queue.memory.range.start,
        id,
        check: SETTINGS.check,
    };

    let deadline = SETTINGS.time_limit.and_then(|limit| Instant::now().checked_add(limit));
    let host = Running { queue, image, descriptor: launch.descriptor, deadline, fault: OnceLock::new() };
    stats::record(image, launch.descriptor, &dispatch, spread(&dispatch, &host, runners));

    let Some(fault) = host.fault.into_inner() else { return Ok(()) };
    report(format_args!("kernel `{}` stopped: {}", image.kernel_name(launch.descriptor), explain(&fault, image)));
    Err(match fault.cause {
        Cause::Trap | Cause::Overdue => Status::EXCEPTION,
        cause if cause.access().is_some() => Status::MEMORY_FAULT,
        _ => Status::ILLEGAL_INSTRUCTION,
    })
}

/// Workgroups start in order, so one may wait for any that came before it, as on hardware.
fn spread(dispatch: &Dispatch, host: &Running, runners: &mut Vec<Runner>) -> Counts {
    let total = dispatch.workgroups();
    let counts = Mutex::new(Counts::default());
    let next = &host.queue.next_workgroup;
    next.store(0, Relaxed);
    let work = |runner: &mut Runner| {
        let workgroups = std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&index| index < total);
        match runner.run(dispatch, host, workgroups) {
            Ok(done) => *counts.lock() += done,
            Err(fault) => _ = host.fault.set(fault),
        }
    };
    let threads = total.clamp(1, *CORES) as usize;
    runners.resize_with(runners.len().max(threads), Runner::default);
    let (own, others) = runners[..threads].split_at_mut(1);
    thread::scope(|scope| {
        for runner in others {
            // Without a helper the kernel only takes longer.
            let _ = thread::Builder::new().spawn_scoped(scope, || work(runner));
        }
        work(&mut own[0]);
    });
    counts.into_inner()
}
