//! Tests that the *launcher* which `#[kernel]` generates for the host starts only the kernel that it was generated
//! from, with the parameters that it knows.
//!
//! A launcher finds its GPU kernel by name. It must refuse it unless the host's build and the GPU's agree on the
//! module, the line, the safety, and the parameters' types and offsets. Most of the kernels here differ in one of
//! those. Every launch is of one thread.

use redroc_kernel_tests::mismatches::*;

use crate::*;

/// Asserts that every launch was refused as invalid code. A failure shows every launch that was let through.
#[track_caller]
fn assert_all_refused<const N: usize>(launches: [redroc::Result<()>; N]) {
    let kinds = launches.map(|launch| launch.map_err(|error| error.kind()));
    assert_eq!(kinds, [Err(ErrorKind::InvalidCode); N]);
}

#[test]
fn a_parameter_that_is_aligned_otherwise_is_refused() {
    let stream = stream();
    let slice = stream.alloc_zeros(1).unwrap();
    // `Wide` is a `u128` enum, which is aligned to 16 bytes on the host and to 8 on the GPU. So the offsets differ. The
    // texts are parts of the error's message.
    assert_refused(shifted(&stream, config_1d(1, 1), 0, Wide::Only, &slice, Aligned(0)), &["`shifted`", "parameters"]);
}

#[test]
fn another_type_of_the_same_size_is_refused() {
    let stream = stream();
    let one_thread = config_1d(1, 1);
    assert_all_refused([
        // A `u8` on the host, and a `[bool; 1]` on the GPU.
        number_or_array(&stream, one_thread, 2),
        // A `u32` on the host, and an `f32` on the GPU.
        integer_or_float(&stream, one_thread, 2),
        // A struct of one `bool` on the host, and an enum of one byte on the GPU.
        struct_or_enum(&stream, one_thread, Flag(true)),
    ]);
}

#[test]
fn another_kernel_of_the_same_name_is_refused() {
    // This launcher finds, by name, the code of the library's own `namesake`, which is another kernel.
    #[redroc_device::kernel]
    fn namesake() {}

    let stream = stream();
    let one_thread = config_1d(1, 1);
    assert_all_refused([
        namesake(&stream, one_thread),
        // The GPU's version is an `unsafe fn`.
        other_safety(&stream, one_thread),
        // The GPU's version is in another module.
        here::other_module(&stream, one_thread),
        // The GPU's version is on another line of the source.
        other_line(&stream, one_thread),
    ]);
}

#[test]
fn arguments_that_a_launch_has_no_room_for_are_refused() {
    let stream = stream();
    // A launch has 4,096 bytes, of which redroc's header takes 16. `oversized` takes 511 `u64`s, and `largest` 510.
    assert_refused(oversized(&stream, config_1d(1, 1), [0; _]), &["`oversized`", "4104 bytes", "4096"]);
    largest(&stream, config_1d(1, 1), [0; _]).and_then(|()| stream.synchronize()).unwrap();
}
