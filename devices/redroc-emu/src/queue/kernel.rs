//! Runs one kernel on all cores, and reports its fault if it has one.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};
use std::thread;

use redroc_isa::{Cause, Dispatch, Fault, Host, KernelDescriptor, Region, Runner};

use super::Queue;
use super::packet::Launch;
use crate::ffi::{Result, Status, report};
use crate::loader::Image;
use crate::memory;
use crate::signal;
use crate::system::now;

static CORES: LazyLock<u64> = LazyLock::new(|| thread::available_parallelism().map_or(1, |cores| cores.get() as u64));

struct Running<'a> {
    queue: &'a Queue,
    fault: OnceLock<Box<Fault>>,
}

// SAFETY: an allocation keeps its pages mapped. Locked memory is the program's, which HSA obliges
// to keep it while a kernel uses it.
unsafe impl Host for Running<'_> {
    fn region(&self, address: u64) -> Option<Region> {
        memory::find(address).map(|allocation| Region { range: allocation.range.clone(), owner: allocation })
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
    };

    // Workgroups start in order, so one may wait for any that came before it, as on hardware.
    let (host, total, next) = (Running { queue, fault: OnceLock::new() }, dispatch.workgroups(), AtomicU64::new(0));
    let work = |runner: &mut Runner| {
        let workgroups = std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&index| index < total);
        if let Err(fault) = runner.run(&dispatch, &host, workgroups) {
            host.fault.get_or_init(|| fault);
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
    host.fault.into_inner().map_or(Ok(()), |fault| Err(explain(&fault, image, launch.descriptor)))
}

fn explain(fault: &Fault, image: &Image, descriptor: u64) -> Status {
    let Fault { cause, pc, workgroup, thread, .. } = fault;
    let address = match cause {
        Cause::OutOfBounds(access) => format!("\n  {}", memory::describe(access.address)),
        _ => String::new(),
    };
    report(format_args!(
        "kernel `{}` stopped: {cause}{address}\n  in workgroup {workgroup:?}, thread {thread:?}, at {:#x} in its code object: {}",
        image.kernel_name(descriptor),
        pc.wrapping_sub(image.base),
        fault.instruction.as_deref().unwrap_or("?"),
    ));
    match cause {
        Cause::Trap => Status::EXCEPTION,
        _ if cause.access().is_some() => Status::MEMORY_FAULT,
        _ => Status::ILLEGAL_INSTRUCTION,
    }
}
