//! The host's cost of a launch and of an allocation, beside the raw HIP call and another crate.
//!
//! ```text
//! cargo redroc --device nvidia run --release -p redroc-benchmarks -- cudarc
//! cargo redroc --device emulator run --release -p redroc-benchmarks -- rocmrc
//! ```

mod race;

use std::ffi::c_void;
use std::hint::black_box;

use anyhow::{Result, bail, ensure};
use race::{Contender, Races};
use redroc::hip::{DevicePtr, HipContext, LaunchConfig};

const SOURCE: &str = r#"
extern "C" __global__ void add(const float* a, const float* b, float* sum, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) sum[i] = a[i] + b[i];
}"#;
/// One wave's worth, so that the GPU keeps up with the host.
const N: u32 = 32;
const ONES: [f32; N as usize] = [1.0; N as usize];
const ALLOCATION: usize = 1 << 20;

/// Enters a crate that has cudarc's names, as all three do.
macro_rules! enter {
    ($races:expr, $name:expr, $stream:expr, $function:expr, $config:ident) => {{
        let stream = $stream;
        let function = $function;
        let a = stream.clone_htod(&ONES[..])?;
        let b = stream.clone_htod(&ONES[..])?;
        let mut sum = stream.alloc_zeros::<f32>(ONES.len())?;
        let config = $config { grid_dim: (1, 1, 1), block_dim: (N, 1, 1), shared_mem_bytes: 0 };
        let own = stream.clone();
        $races.launches.push(Contender::new($name, move |timer| {
            timer.batch(|| {
                // SAFETY: the kernel touches the first `N` elements of each buffer, which are all of them.
                Ok(unsafe { own.launch_builder(&function).arg(&a).arg(&b).arg(&mut sum).arg(&N).launch(config) }
                    .map(drop)?)
            })?;
            ensure!(own.clone_dtoh(&sum)? == [2.0; N as usize], "wrong sums");
            Ok(())
        }));
        $races.allocations.push(Contender::new($name, move |timer| {
            // SAFETY: the buffer is never read.
            timer.batch(|| Ok(drop(black_box(unsafe { stream.alloc::<u8>(ALLOCATION) }?))))?;
            Ok(stream.synchronize()?)
        }));
    }};
}

fn enter_raw_hip(
    races: &mut Races,
    context: &std::sync::Arc<HipContext>,
    function: redroc::hip::HipFunction,
) -> Result<()> {
    let stream = context.new_stream()?;
    let buffers = [stream.clone_htod(&ONES)?, stream.clone_htod(&ONES)?, stream.alloc_zeros(ONES.len())?];
    races.launches.push(Contender::new("raw HIP", move |timer| {
        let [a, b, sum] = [0, 1, 2].map(|index| buffers[index].device_ptr(&stream));
        let mut a = a?;
        let mut b = b?;
        let mut sum = sum?;
        let mut n = N;
        let mut arguments: [*mut c_void; 4] =
            [(&raw mut a).cast(), (&raw mut b).cast(), (&raw mut sum).cast(), (&raw mut n).cast()];
        let function = function.as_raw();
        let raw = stream.as_raw();
        let none = std::ptr::null_mut();
        timer.batch(|| {
            // SAFETY: these are the kernel's four arguments, and it stays within them.
            let status = unsafe {
                redroc::sys::hip::hipModuleLaunchKernel(
                    function,
                    1,
                    1,
                    1,
                    N,
                    1,
                    1,
                    0,
                    raw,
                    arguments.as_mut_ptr(),
                    none,
                )
            }?;
            ensure!(status.0 == 0, "{status:?}");
            Ok(())
        })?;
        ensure!(stream.clone_dtoh(&buffers[2])? == [2.0; N as usize], "wrong sums");
        Ok(())
    }));
    Ok(())
}

fn enter_cudarc(races: &mut Races) -> Result<()> {
    use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
    for (name, tracking) in [("cudarc", true), ("cudarc, tracking off", false)] {
        let context = CudaContext::new(0)?;
        if !tracking {
            // SAFETY: its buffers stay on one stream.
            unsafe { context.disable_event_tracking() };
        }
        let function = context.load_module(cudarc::nvrtc::compile_ptx(SOURCE)?)?.load_function("add")?;
        enter!(races, name, context.new_stream()?, function, LaunchConfig);
    }
    Ok(())
}

fn enter_rocmrc(races: &mut Races) -> Result<()> {
    use rocmrc::hip::{HipContext, LaunchConfig, PushKernelArg};
    let context = HipContext::new(0)?;
    let code = rocmrc::hiprtc::compile_hsaco(SOURCE, context.gfx_version()?)?;
    enter!(races, "rocmrc", context.new_stream()?, context.load_module(code)?.load_function("add")?, LaunchConfig);
    Ok(())
}

fn main() -> Result<()> {
    let context = HipContext::new(0)?;
    let mut races = Races::default();
    let function = context.load_module(&redroc::rtc::compile(SOURCE)?)?.load_function("add")?;
    enter!(races, "redroc", context.new_stream()?, function.clone(), LaunchConfig);
    enter_raw_hip(&mut races, &context, function)?;
    match std::env::args().nth(1).as_deref() {
        Some("cudarc") => enter_cudarc(&mut races)?,
        Some("rocmrc") => enter_rocmrc(&mut races)?,
        None => {}
        Some(other) => bail!("there is no peer `{other}`; there are cudarc and rocmrc"),
    }
    println!("{}, HIP {}", context.properties().name, redroc::hip::version()?);
    race::run("Launch with three buffers", races.launches)?;
    race::run("Allocate and drop 1 MiB", races.allocations)
}
