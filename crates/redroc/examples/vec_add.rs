//! Compiles a kernel, adds two vectors with it, and checks the sums.
//!
//! `cargo redroc run --example vec_add`

use redroc::hip::{HipContext, LaunchConfig};

const SOURCE: &str = r#"
extern "C" __global__ void vec_add(const float* a, const float* b, float* sum, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) sum[i] = a[i] + b[i];
}"#;

fn main() -> redroc::Result<()> {
    let context = HipContext::new(0)?;
    let stream = context.default_stream();

    // hipRTC compiles the HIP C++ source while the program runs.
    let code = redroc::rtc::compile(SOURCE)?;
    let vec_add = context.load_module(&code)?.load_function("vec_add")?;

    // Any length will do. This one leaves the last block with spare threads, which the kernel's `if` turns away.
    let n = 100_003u32;
    let a: Vec<f32> = (0..n).map(|i| i as f32).collect();
    let b: Vec<f32> = (0..n).map(|i| (i as f32).sqrt()).collect();
    let a_gpu = stream.clone_htod(&a)?;
    let b_gpu = stream.clone_htod(&b)?;
    let mut sum = stream.alloc_zeros::<f32>(a.len())?;

    // The arguments go in the order of the kernel's parameters. `for_num_elems` gives each element a thread.
    let mut launch = stream.launch_builder(&vec_add);
    launch.arg(&a_gpu).arg(&b_gpu).arg(&mut sum).arg(&n);
    // SAFETY: the kernel touches the first `n` elements of each buffer, and all have that many.
    unsafe { launch.launch(LaunchConfig::for_num_elems(n)) }?;

    // `clone_dtoh` waits for the kernel, which is on the same stream.
    let expected: Vec<f32> = a.iter().zip(&b).map(|(a, b)| a + b).collect();
    assert!(stream.clone_dtoh(&sum)? == expected, "the GPU's sums differ from the host's");
    let gpu = context.properties();
    println!("{n} sums are right on {} [{}], with HIP {}", gpu.name, gpu.arch, redroc::hip::version()?);
    Ok(())
}
