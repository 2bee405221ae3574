//! Measures the host's cost of a launch and of an allocation in redroc, beside the raw HIP call and another crate.
//!
//! ```text
//! cargo redroc --device nvidia run --release -p redroc-benchmarks -- cudarc
//! cargo redroc --device emulator run --release -p redroc-benchmarks -- rocmrc
//! ```
//!
//! Each crate enters two *races*, one of launches and one of allocations. A race times its contenders in turn, and
//! prints each one's median time for a call. One measurement is `BATCH` calls in a row: few enough that no queue fills,
//! so the host never waits for the GPU while it is timed. The download or wait after each batch empties the queue.

mod race;

use std::ffi::c_void;
use std::hint::black_box;
use std::ptr::null_mut;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use race::{BATCH, Race};
use redroc::hip::{DevicePtr, HipContext, HipFunction, LaunchConfig};
use redroc::sys::hip::hipModuleLaunchKernel;
use redroc_timing::seconds_per_call;

const SOURCE: &str = r#"
extern "C" __global__ void add(const float* a, const float* b, float* sum, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) sum[i] = a[i] + b[i];
}"#;
/// The number of elements and of threads. It is only one wave's worth, so that the GPU keeps up with the host.
const N: u32 = 32;
const ONES: [f32; N as usize] = [1.0; N as usize];
/// The bytes in each timed allocation.
const ALLOCATION: usize = 1 << 20;

#[derive(Default)]
struct Races {
    launches: Race,
    allocations: Race,
}

/// Enters a crate in both races. It is a macro because redroc, cudarc and rocmrc share their methods' names, but no trait.
macro_rules! enter {
    ($races:expr, $name:expr, $stream:expr, $function:expr, $config:ident) => {{
        let stream = $stream;
        let function = $function;
        let a = stream.clone_htod(&ONES[..])?;
        let b = stream.clone_htod(&ONES[..])?;
        let mut sum = stream.alloc_zeros::<f32>(ONES.len())?;
        let config = $config { grid_dim: (1, 1, 1), block_dim: (N, 1, 1), shared_mem_bytes: 0 };

        let launch_stream = stream.clone();
        $races.launches.enter($name, move || {
            let seconds = seconds_per_call(BATCH, || {
                // SAFETY: the kernel touches the first `N` elements of each buffer, which are all of them.
                unsafe { launch_stream.launch_builder(&function).arg(&a).arg(&b).arg(&mut sum).arg(&N).launch(config) }
                    .map(drop)
            })?;
            ensure!(launch_stream.clone_dtoh(&sum)? == [2.0; N as usize], "wrong sums");
            Ok(seconds)
        });

        $races.allocations.enter($name, move || {
            let seconds = seconds_per_call(BATCH, || {
                // SAFETY: the buffer is never read.
                black_box(unsafe { stream.alloc::<u8>(ALLOCATION) }).map(drop)
            })?;
            stream.synchronize()?;
            Ok(seconds)
        });
    }};
}

/// Enters HIP's own launch call, with no checks or ordering: the floor for any safe wrapper.
fn enter_raw_hip(races: &mut Races, context: &Arc<HipContext>, function: HipFunction) -> Result<()> {
    let stream = context.new_stream()?;
    let a = stream.clone_htod(&ONES)?;
    let b = stream.clone_htod(&ONES)?;
    let sum = stream.alloc_zeros::<f32>(ONES.len())?;
    races.launches.enter("raw HIP", move || {
        let mut a_address = a.device_ptr(&stream)?;
        let mut b_address = b.device_ptr(&stream)?;
        let mut sum_address = sum.device_ptr(&stream)?;
        let mut n = N;
        let mut arguments: [*mut c_void; 4] = [
            (&raw mut a_address).cast(),
            (&raw mut b_address).cast(),
            (&raw mut sum_address).cast(),
            (&raw mut n).cast(),
        ];
        let kernel = function.as_raw();
        let raw_stream = stream.as_raw();

        let seconds = seconds_per_call(BATCH, || {
            let arguments = arguments.as_mut_ptr();
            // After the kernel come the grid's size, the block's size, and the bytes of dynamic shared memory.
            // SAFETY: these are the kernel's four arguments, and it stays within them.
            let status =
                unsafe { hipModuleLaunchKernel(kernel, 1, 1, 1, N, 1, 1, 0, raw_stream, arguments, null_mut()) }?;
            ensure!(status.0 == 0, "{status:?}");
            Ok(())
        })?;
        ensure!(stream.clone_dtoh(&sum)? == [2.0; N as usize], "wrong sums");
        Ok(seconds)
    });
    Ok(())
}

fn enter_cudarc(races: &mut Races) -> Result<()> {
    use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
    // By default cudarc records events on each buffer that a launch uses, to order work between streams.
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
    races.launches.run("Launch with three buffers")?;
    races.allocations.run("Allocate and drop 1 MiB")
}
