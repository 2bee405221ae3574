//! The source of a user's library, for `Project::gpu_tests`. It calls HIP directly, so that nothing else need be built.
#![cfg(test)]

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;

type Pointer = *mut c_void;

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: i32) -> Pointer;
    fn dlsym(library: Pointer, name: *const c_char) -> Pointer;
}

fn find(library: &CStr, function: &str) -> Pointer {
    const RTLD_NOW: i32 = 2;
    // SAFETY: both names are C strings.
    let address = unsafe { dlsym(dlopen(library.as_ptr(), RTLD_NOW), format!("{function}\0").as_ptr().cast()) };
    assert!(!address.is_null(), "cannot load {function} from {library:?}");
    address
}

/// Calls a function whose arguments are all integers or pointers, and asserts that it succeeds.
macro_rules! call {
    ($library:expr, $function:ident($($argument:expr),*)) => {
        // SAFETY: on x86-64 each such argument takes one register or one slot of the stack, whatever its type.
        unsafe {
            let function: unsafe extern "C" fn(usize, ...) -> i32 =
                std::mem::transmute(find($library, stringify!($function)));
            assert_eq!(function($($argument as usize),*), 0, stringify!($function));
        }
    };
}

const HIP: &CStr = c"libamdhip64.so.7";
const RTC: &CStr = c"libhiprtc.so.7";

fn compile(source: &str) -> Vec<u8> {
    let source = format!("{source}\0");
    let mut program: Pointer = null_mut();
    let mut size = 0usize;
    call!(RTC, hiprtcCreateProgram(&raw mut program, source.as_ptr(), c"reverse.hip".as_ptr(), 0, 0, 0));
    call!(RTC, hiprtcCompileProgram(program, 1, [c"--offload-arch=gfx1100".as_ptr()].as_ptr()));
    call!(RTC, hiprtcGetCodeSize(program, &raw mut size));
    let mut code = vec![0; size];
    call!(RTC, hiprtcGetCode(program, code.as_mut_ptr()));
    code
}

/// Has two waves swap their indexes through shared memory, with `barrier` between the store and the load.
fn reverse(barrier: &str) -> [i32; 64] {
    let code = compile(&format!(
        "extern \"C\" __global__ void reverse(int* out) {{
            __shared__ int shared[64];
            shared[threadIdx.x] = threadIdx.x;
            {barrier}
            out[threadIdx.x] = shared[63 - threadIdx.x];
        }}"
    ));
    let mut module: Pointer = null_mut();
    let mut kernel: Pointer = null_mut();
    let mut buffer: Pointer = null_mut();
    let mut values = [0; 64];
    call!(HIP, hipModuleLoadData(&raw mut module, code.as_ptr()));
    call!(HIP, hipModuleGetFunction(&raw mut kernel, module, c"reverse".as_ptr()));
    call!(HIP, hipMalloc(&raw mut buffer, size_of_val(&values)));
    call!(HIP, hipModuleLaunchKernel(kernel, 1, 1, 1, 64, 1, 1, 0, 0, [&raw mut buffer].as_ptr(), 0));
    call!(HIP, hipMemcpyDtoH(values.as_mut_ptr(), buffer, size_of_val(&values)));
    call!(HIP, hipFree(buffer));
    values
}

#[test]
fn clean() {
    let values = reverse("__syncthreads();");
    let first = values[0];
    assert_eq!(first, 63); // The line for a breakpoint.
}

/// Only the checker can fail this test.
#[test]
fn planted_race() {
    assert_eq!(reverse("")[63], 0);
}

#[test]
fn rerun() {
    for test in ["clean", "compiler_only"] {
        let output = std::process::Command::new(std::env::current_exe().unwrap()).args([test, "--exact"]).output();
        let output = output.unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
    }
}

#[test]
fn compiler_only() {
    assert!(compile("__global__ void nothing() {}").starts_with(b"\x7fELF"));
}
