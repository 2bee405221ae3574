//! Instantiates a C++ template, sizes its launch for the GPU, times it, and checks the result.
//!
//! `cargo redroc run --example saxpy`

use redroc::hip::HipContext;
use redroc::rtc::Compiler;

const SOURCE: &str = "
template <class T>
__global__ void axpy(T a, const T* x, T* y, size_t n) {
    // Each thread steps by the size of the grid, so a grid of any size covers all the elements.
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        y[i] += a * x[i];
    }
}";

fn main() -> redroc::Result<()> {
    let context = HipContext::new(0)?;
    let stream = context.default_stream();

    // A name expression makes the compiler instantiate the template, and is then the kernel's name.
    let code = Compiler::new().device(&context).name_expression("axpy<float>").compile(SOURCE)?;
    let saxpy = context.load_module(&code)?.load_function("axpy<float>")?;

    let a = 2.5f32;
    let n = 1_000_000usize;
    let x: Vec<f32> = (0..n).map(|i| (i % 1000) as f32).collect();
    let x_gpu = stream.clone_htod(&x)?;
    let mut y_gpu = stream.alloc_zeros(n)?;
    stream.fill(&mut y_gpu, 1.0f32)?;

    // The launch that keeps the GPU fullest. The 0 is the bytes of dynamic shared memory that the kernel needs.
    let config = saxpy.best_occupancy(0)?;

    let start = stream.record_timed_event()?;
    // SAFETY: the kernel touches the first `n` elements of each buffer, whatever the grid.
    unsafe { stream.launch_builder(&saxpy).arg(&a).arg(&x_gpu).arg(&mut y_gpu).arg(&n).launch(config) }?;
    let end = stream.record_timed_event()?;
    let time = start.elapsed(&end)?;

    let expected: Vec<f32> = x.iter().map(|x| a * x + 1.0).collect();
    assert!(stream.clone_dtoh(&y_gpu)? == expected, "the GPU's values differ from the host's");
    println!("saxpy of {n} elements is right, and took {time:?} on {}", context.properties().name);
    Ok(())
}
