//! Emulates one kernel launch on all of the host's cores, and reports the kernel's fault if it has one.
//!
//! This is where the emulator meets the interpreter, `redroc-isa`. A queue's thread calls [`run`], which turns the
//! launch into a [`Dispatch`] and gives each core a [`Runner`]. The runners take workgroups from one counter until
//! none is left, and reach the world outside the kernel through [`KernelHost`].

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use parking_lot::Mutex;
use redroc_isa::{Cause, Counts, Dispatch, Fault, Host, KernelDescriptor, Region, Runner};

use super::crew::Crew;
use super::packet::Launch;
use super::{Queue, Slot};
use crate::explain::explain;
use crate::ffi::{Result, Status, report};
use crate::loader::{self, Image};
use crate::settings::{FindingKind, SETTINGS};
use crate::{check, clock, memory, signal, stats};

/// What the interpreter may ask of the emulator while one kernel runs.
struct KernelHost<'a> {
    queue: &'a Queue,
    image: &'a Image,
    /// The address of the kernel's descriptor: the 64 bytes that say how to start it, by which launches name it.
    descriptor: u64,
    deadline: Option<Instant>,
    /// The first fault on any core, which makes the other cores stop too.
    fault: OnceLock<Box<Fault>>,
}

// SAFETY: an allocation keeps its pages and its shadow mapped. Locked memory is the program's, which HSA obliges
// to keep it while a kernel uses it.
unsafe impl Host for KernelHost<'_> {
    fn region(&self, address: u64) -> Option<Region> {
        memory::find(address).map(|allocation| Region {
            range: allocation.range.clone(),
            shadow: allocation.shadow.as_ref().map(memory::Shadow::start),
            owner: allocation,
        })
    }

    // The kernel has changed an HSA signal, a counter that host threads wait on. It does not say which.
    fn interrupt(&self) {
        signal::wake_all();
    }

    fn clock(&self) -> u64 {
        clock::gpu_ticks()
    }

    fn cancelled(&self) -> bool {
        self.queue.is_stopped() || self.fault.get().is_some()
    }

    fn overdue(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() > deadline)
    }

    // A mistake that `--check` has found, and that does not stop the kernel.
    fn finding(&self, finding: Fault) {
        check::report_kernel_finding(&finding, self.image, self.descriptor);
    }
}

/// Runs the launch in a queue's slot to its end. Fails, with a report, if the kernel is not loaded or faults.
pub fn run(queue: &Queue, launch: &Launch, slot: &Slot, crew: &mut Crew) -> Result {
    if queue.is_stopped() {
        return Ok(());
    }
    let descriptor = launch.descriptor;
    let (Some(image), Some(descriptor_bytes)) = (loader::image_at(descriptor), memory::read(descriptor)) else {
        report(format_args!("no kernel is loaded at {descriptor:#x}; its module may have been unloaded"));
        return Err(Status::INVALID_CODE_OBJECT);
    };
    // `REDROC_EMU_ONLY_KERNELS` skips all other kernels, to show whether a test's result depends on them.
    if let Some(prefixes) = &SETTINGS.only_kernels
        && !prefixes.split(',').any(|prefix| image.kernel_symbol(descriptor).starts_with(prefix))
    {
        return Ok(());
    }

    let dispatch = Dispatch {
        code: &image.code,
        kernel: KernelDescriptor::new(descriptor, &descriptor_bytes),
        grid: launch.grid,
        workgroup: launch.workgroup,
        shared_bytes: launch.shared_bytes,
        scratch_bytes: launch.scratch_bytes,
        arguments: launch.arguments,
        packet: slot.address,
        queue: queue.handle(),
        id: slot.index,
        check: SETTINGS.check,
        measure: SETTINGS.wants_stats().then_some(&queue.target.compute_unit),
        scatter_seed: SETTINGS.scatter_seed.filter(|_| !is_known_to_race(&image, descriptor)),
    };
    let deadline = SETTINGS.time_limit.and_then(|limit| Instant::now().checked_add(limit));
    let host = KernelHost { queue, image: &image, descriptor, deadline, fault: OnceLock::new() };
    let counts = run_on_all_cores(&dispatch, &host, crew);
    stats::record_launch(&image, descriptor, &dispatch, counts);

    let Some(fault) = host.fault.into_inner() else { return Ok(()) };
    report(format_args!("kernel `{}` stopped: {}", image.kernel_name(descriptor), explain(&fault, &image)));
    Err(fault_status(&fault.cause))
}

/// Whether a suppression says that a kernel has a race. Such a kernel may rely on its waves keeping in step, as some of
/// AMD's do.
fn is_known_to_race(image: &Image, descriptor: u64) -> bool {
    SETTINGS.suppressions.covers(FindingKind::Race, &image.kernel_name(descriptor))
}

/// The queue error that HIP is given for a fault.
fn fault_status(cause: &Cause) -> Status {
    match cause {
        Cause::Trap | Cause::Overdue => Status::EXCEPTION,
        _ if cause.access().is_some() => Status::MEMORY_FAULT,
        _ => Status::ILLEGAL_INSTRUCTION,
    }
}

/// Runs every workgroup, on this thread and a helper for each other core, and returns what they cost.
///
/// Workgroups start in order, so one may wait for any that came before it, as on hardware.
fn run_on_all_cores(dispatch: &Dispatch, host: &KernelHost, crew: &mut Crew) -> Counts {
    let workgroup_count = dispatch.workgroups();
    let next_workgroup = &host.queue.next_workgroup;
    next_workgroup.store(0, Relaxed);

    let total_counts = Mutex::new(Counts::default());
    let run_workgroups = |runner: &mut Runner| {
        // The iterator is lazy, so a runner claims its next workgroup only when it is ready to start it.
        let claimed = std::iter::repeat_with(|| next_workgroup.fetch_add(1, Relaxed));
        match runner.run(dispatch, host, claimed.take_while(|&index| index < workgroup_count)) {
            Ok(counts) => *total_counts.lock() += counts,
            // Only the first fault is kept.
            Err(fault) => _ = host.fault.set(fault),
        }
    };
    crew.run(workgroup_count, run_workgroups);
    total_counts.into_inner()
}
