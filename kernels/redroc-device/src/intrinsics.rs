//! Declares the GPU operations that kernels need and stable Rust cannot express.
//!
//! On the GPU, each is an undefined external function. `redroc-build` links in its definition, which is
//! LLVM assembly in that crate's `ir` folder. On the host, each is a function that panics, so that
//! kernels type-check there too.

/// Declares each function for the GPU, and defines its stand-in for the host.
macro_rules! intrinsics {
    ($($safety:ident fn $name:ident($($parameter:ident: $ty:ty),*) $(-> $result:ty)?;)*) => {
        #[cfg(target_arch = "amdgpu")]
        unsafe extern "C" {
            $(pub $safety fn $name($($parameter: $ty),*) $(-> $result)?;)*
        }
        $(#[cfg(not(target_arch = "amdgpu"))] intrinsics!(host $safety $name($($ty),*) $(-> $result)?);)*
    };
    (host safe $name:ident($($ty:ty),*) $(-> $result:ty)?) => {
        pub fn $name($(_: $ty),*) $(-> $result)? {
            on_host()
        }
    };
    (host unsafe $name:ident($($ty:ty),*) $(-> $result:ty)?) => {
        /// # Safety
        ///
        /// As for the function or macro of this crate that wraps it.
        pub unsafe fn $name($(_: $ty),*) $(-> $result)? {
            on_host()
        }
    };
}

#[cfg(not(target_arch = "amdgpu"))]
fn on_host() -> ! {
    panic!("this function of redroc-device works only inside a kernel")
}

intrinsics! {
    // HIP's `threadIdx`.
    safe fn redroc_thread_x() -> u32;
    safe fn redroc_thread_y() -> u32;
    safe fn redroc_thread_z() -> u32;
    // `blockIdx`.
    safe fn redroc_block_x() -> u32;
    safe fn redroc_block_y() -> u32;
    safe fn redroc_block_z() -> u32;
    // `blockDim`.
    safe fn redroc_threads_x() -> u32;
    safe fn redroc_threads_y() -> u32;
    safe fn redroc_threads_z() -> u32;
    // `gridDim`.
    safe fn redroc_blocks_x() -> u32;
    safe fn redroc_blocks_y() -> u32;
    safe fn redroc_blocks_z() -> u32;

    // Shared memory, and synchronisation. `redroc_shared` is only a marker, which `redroc-build` replaces with the
    // address of an array in shared memory. Calls with the same `key` get the same array.
    unsafe fn redroc_shared(key: *const u8, bytes: usize, alignment: usize) -> *mut u8;
    safe fn redroc_dynamic_shared() -> *mut u8;
    safe fn redroc_dynamic_shared_bytes() -> u32;
    safe fn redroc_barrier();
    safe fn redroc_fence();

    // Waves. A ballot has a bit for each active lane whose vote is not 0. A shuffle gives the `value` of lane `lane`.
    safe fn redroc_wave_size() -> u32;
    safe fn redroc_lane() -> u32;
    safe fn redroc_ballot(vote: u32) -> u64;
    safe fn redroc_shuffle(value: u32, lane: u32) -> u32;

    // Relaxed atomics, at the scope of one GPU. An update returns the previous value.
    unsafe fn redroc_load32(place: *mut u32) -> u32;
    unsafe fn redroc_store32(place: *mut u32, value: u32);
    unsafe fn redroc_cmpxchg32(place: *mut u32, current: u32, new: u32) -> u32;
    unsafe fn redroc_xchg32(place: *mut u32, value: u32) -> u32;
    unsafe fn redroc_add32(place: *mut u32, value: u32) -> u32;
    unsafe fn redroc_and32(place: *mut u32, value: u32) -> u32;
    unsafe fn redroc_or32(place: *mut u32, value: u32) -> u32;
    unsafe fn redroc_xor32(place: *mut u32, value: u32) -> u32;
    unsafe fn redroc_umin32(place: *mut u32, value: u32) -> u32;
    unsafe fn redroc_umax32(place: *mut u32, value: u32) -> u32;
    unsafe fn redroc_min32(place: *mut i32, value: i32) -> i32;
    unsafe fn redroc_max32(place: *mut i32, value: i32) -> i32;
    unsafe fn redroc_fadd32(place: *mut f32, value: f32) -> f32;
    unsafe fn redroc_fmin32(place: *mut f32, value: f32) -> f32;
    unsafe fn redroc_fmax32(place: *mut f32, value: f32) -> f32;

    unsafe fn redroc_load64(place: *mut u64) -> u64;
    unsafe fn redroc_store64(place: *mut u64, value: u64);
    unsafe fn redroc_cmpxchg64(place: *mut u64, current: u64, new: u64) -> u64;
    unsafe fn redroc_xchg64(place: *mut u64, value: u64) -> u64;
    unsafe fn redroc_add64(place: *mut u64, value: u64) -> u64;
    unsafe fn redroc_and64(place: *mut u64, value: u64) -> u64;
    unsafe fn redroc_or64(place: *mut u64, value: u64) -> u64;
    unsafe fn redroc_xor64(place: *mut u64, value: u64) -> u64;
    unsafe fn redroc_umin64(place: *mut u64, value: u64) -> u64;
    unsafe fn redroc_umax64(place: *mut u64, value: u64) -> u64;
    unsafe fn redroc_min64(place: *mut i64, value: i64) -> i64;
    unsafe fn redroc_max64(place: *mut i64, value: i64) -> i64;
    unsafe fn redroc_fadd64(place: *mut f64, value: f64) -> f64;
    unsafe fn redroc_fmin64(place: *mut f64, value: f64) -> f64;
    unsafe fn redroc_fmax64(place: *mut f64, value: f64) -> f64;
}
