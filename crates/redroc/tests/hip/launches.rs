//! Tests kernel launches: the checks of arguments and shapes, how each kind of argument is passed, shared memory and
//! `printf`.
//!
//! Each kernel is written beside its test, and its result is worked out on the host.

use redroc::ErrorKind;
use redroc::hip::{DeviceAddress, DevicePtr};
use redroc_tests::{assert_refused, isolated};

use crate::*;

#[test]
fn lengths_around_a_block_are_right_and_stay_in_bounds() {
    isolated(&[("REDROC_ALLOCATOR", "direct")], || {
        let stream = stream();
        // `affine(stream, x, scale, offset)` enqueues `x = x * scale + offset`, in blocks of 256. This child process
        // uses the `direct` allocator, whose buffers have their exact size, so a stray access faults.
        for len in [0, 1, 255, 256, 257, 1000] {
            let mut buffer = stream.clone_htod(&(0..len).collect::<Vec<u32>>()).unwrap();
            affine(&stream, &mut buffer, 3, 1).unwrap();
            assert!(stream.clone_dtoh(&buffer).unwrap().into_iter().eq((0..len).map(|x| 3 * x + 1)));
        }
    });
}

#[test]
fn wrong_arguments_are_refused_and_nothing_runs() {
    let source =
        r#"extern "C" __global__ void set(float* x, unsigned long long index, float value) { x[index] = value; }"#;
    let stream = stream();
    let set = kernel(source, "set");
    let mut x = stream.alloc_zeros::<f32>(1).unwrap();
    let other = stream.alloc_zeros::<u64>(1).unwrap();
    macro_rules! launch {
        ($($argument:expr),*) => { unsafe { stream.launch_builder(&set)$(.arg($argument))*.launch(ONE_THREAD) } };
    }
    for error in [
        assert_refused(launch!(), &["`set`", "takes 3 arguments, but 0"]),
        assert_refused(launch!(&mut x, &0u64), &["takes 3 arguments, but 2"]),
        assert_refused(launch!(&mut x, &0u64, &1f32, &1f32), &["takes 3 arguments, but 4"]),
        assert_refused(launch!(&mut x, &0u32, &1f32), &["argument 2", "8 bytes", "`u32` of 4"]),
        assert_refused(launch!(&mut x, &0u64, &1f64), &["argument 3", "4 bytes", "`f64` of 8"]),
        assert_refused(launch!(&0u64, &0u64, &1f32), &["argument 1", "takes a buffer", "`u64`"]),
        assert_refused(launch!(&mut x, &other, &1f32), &["argument 2", "a buffer was given"]),
    ] {
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    }
    assert_eq!(stream.clone_dtoh(&x).unwrap(), [0.0]);
    launch!(&mut x, &0u64, &1f32).unwrap();
    assert_eq!(stream.clone_dtoh(&x).unwrap(), [1.0]);
}

#[test]
fn impossible_shapes_are_refused() {
    let source = r#"extern "C" __global__ void any() {}  extern "C" __global__ void __launch_bounds__(64) small() {}"#;
    let stream = stream();
    let any = kernel(source, "any");
    let small = kernel(source, "small");
    let launch =
        |function: &HipFunction, config: LaunchConfig| unsafe { stream.launch_builder(function).launch(config) };
    let block = |block_dim: (u32, u32, u32)| LaunchConfig { block_dim, ..ONE_THREAD };

    // A block has at most 1024 threads, counted over all three axes with no overflow.
    assert_refused(launch(&any, block((1025, 1, 1))), &["`any`", "1025 threads", "1024"]);
    assert_refused(launch(&any, block((32, 32, 2))), &["2048 threads"]);
    assert_refused(launch(&any, block((1 << 16, 1 << 16, 1))), &["4294967296 threads"]);
    assert_refused(launch(&any, block((8, 0, 1))), &["0 threads"]);
    // `__launch_bounds__(64)` lowers that limit for `small`.
    assert_refused(launch(&small, block((65, 1, 1))), &["65 threads", "to 64"]);
    assert_refused(
        // 2²⁴ blocks of 256 are 2³² threads, one more than an axis can count.
        launch(&any, LaunchConfig { grid_dim: (1 << 24, 1, 1), ..block((256, 1, 1)) }),
        &["16777215 along x"],
    );
    assert_refused(launch(&any, LaunchConfig { grid_dim: (1, u32::MAX, 1), ..ONE_THREAD }), &["along y"]);
    assert_refused(launch(&any, LaunchConfig { shared_mem_bytes: 1 << 20, ..ONE_THREAD }), &["1048576 dynamic bytes"]);
    launch(&any, block((1024, 1, 1))).and_then(|()| stream.synchronize()).unwrap();
}

#[test]
fn structs_small_values_and_raw_addresses_are_passed() {
    #[repr(C)]
    #[derive(Clone, Copy, bytemuck::NoUninit)]
    struct Terms {
        a: f64,
        b: [i32; 2],
    }
    let source = r#"
        struct Terms { double a; int b[2]; };
        extern "C" __global__ void sum(bool negate, Terms terms, short c, const double* optional, double* out) {
            *out = (negate ? -1 : 1) * (terms.a + terms.b[1] + c + (optional ? *optional : 0));
        }"#;
    let stream = stream();
    let sum = kernel(source, "sum");
    let extra = stream.clone_htod(&[1000.0]).unwrap();
    let mut out = stream.alloc_zeros::<f64>(1).unwrap();
    for (optional, expected) in [(DeviceAddress::NULL, -320.5), (extra.device_ptr(&stream).unwrap(), -1320.5)] {
        let mut launch = stream.launch_builder(&sum);
        launch.arg(&true).arg(&Terms { a: 0.5, b: [7, 20] }).arg(&300i16).arg(&optional).arg(&mut out);
        unsafe { launch.launch(ONE_THREAD) }.unwrap();
        assert_eq!(stream.clone_dtoh(&out).unwrap(), [expected]);
    }
}

#[test]
fn a_launch_may_have_many_arguments() {
    // Forty inputs are an arbitrary many. Each is uploaded on a stream of its own, which the launch must wait for.
    let list = |part: fn(u32) -> String| (0..40).map(part).collect::<String>();
    let source = format!(
        r#"extern "C" __global__ void sum({} int* out) {{ *out = {} 0; }}"#,
        list(|n| format!("const int* x{n},")),
        list(|n| format!("*x{n} +"))
    );
    let stream = stream();
    let sum = kernel(&source, "sum");
    let inputs: Vec<_> = (0..40).map(|n| crate::stream().clone_htod(&[n]).unwrap()).collect();
    let mut out = stream.alloc_zeros::<i32>(1).unwrap();
    let mut launch = stream.launch_builder(&sum);
    for input in &inputs {
        launch.arg(input);
    }
    unsafe { launch.arg(&mut out).launch(ONE_THREAD) }.unwrap();
    // The sum of 0 to 39.
    assert_eq!(stream.clone_dtoh(&out).unwrap(), [780]);
}

#[test]
fn dynamic_shared_memory_works_and_lowers_occupancy() {
    let source = r#"
        extern "C" __global__ void reverse(int* x) {
            extern __shared__ int dynamic[];
            __shared__ int fixed[100];
            dynamic[threadIdx.x] = x[threadIdx.x], fixed[threadIdx.x % 100] = threadIdx.x % 100;
            __syncthreads();
            x[threadIdx.x] = dynamic[blockDim.x - 1 - threadIdx.x] + fixed[1];
        }"#;
    let stream = stream();
    let reverse = kernel(source, "reverse");
    let mut x = stream.clone_htod(&(0..700).collect::<Vec<i32>>()).unwrap();
    // Each of the 700 threads has 4 bytes of `dynamic`. The kernel reverses `x` and adds `fixed[1]`, which is 1.
    let config = LaunchConfig { block_dim: (700, 1, 1), shared_mem_bytes: 2800, ..ONE_THREAD };
    unsafe { stream.launch_builder(&reverse).arg(&mut x).launch(config) }.unwrap();
    assert!(stream.clone_dtoh(&x).unwrap().into_iter().eq((1..=700).rev()));

    // The static bytes are the 100 `int`s of `fixed`. Scratch is each thread's private memory outside registers.
    assert_eq!((reverse.static_shared_bytes(), reverse.scratch_bytes().unwrap()), (400, 0));
    assert!(reverse.registers().unwrap() > 0);
    // The arguments are a block's threads and its bytes of dynamic shared memory.
    assert!(reverse.max_active_blocks(64, 0).unwrap() > reverse.max_active_blocks(64, 40_000).unwrap());
    assert_refused(reverse.max_active_blocks(0, 0), &["0 threads"]);
    let best = reverse.best_occupancy(0).unwrap();
    assert!(best.grid_dim.0 > 0 && (32..=1024).contains(&best.block_dim.0), "{best:?}");
}

#[test]
fn device_printf_reaches_stdout() {
    // The closure runs in a child process, whose output the parent gets.
    let ended = isolated(&[], || {
        let source = r#"
            extern "C" __global__ void greet(float x) {
                printf("%s %d has %.2f\n", "thread", int(threadIdx.x), x);
            }"#;
        let stream = stream();
        let greet = kernel(source, "greet");
        // More threads than a 32-lane wave has.
        let config = LaunchConfig { block_dim: (40, 1, 1), ..ONE_THREAD };
        unsafe { stream.launch_builder(&greet).arg(&1.5f32).launch(config) }.unwrap();
        stream.synchronize().unwrap();
    });
    assert!((0..40).all(|thread| ended.stdout.contains(&format!("thread {thread} has 1.50\n"))), "{ended:?}");
}
