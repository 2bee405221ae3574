//! Documentation tests that unsound uses of the HIP API do not compile. The module exists only while those tests run.
//!
//! Each names the compiler error that it expects. The first example shows the sound uses of the same calls.
//!
//! ```no_run
//! # use redroc::hip::*;
//! fn allowed(stream: &std::sync::Arc<HipStream>, kernel: &HipFunction) -> redroc::Result<()> {
//!     let mut buffer = stream.alloc_zeros::<u8>(4)?;
//!     let mut pinned = stream.alloc_pinned::<u8>(4)?;
//!     stream.memcpy_dtod(&buffer.slice(..)?, &mut pinned)?;
//!     stream.launch_builder(kernel).arg(&mut buffer).arg(&1u32);
//!     assert_eq!(pinned.read()?.len(), 4);
//!     Ok(())
//! }
//! ```
//!
//! Device bytes cannot be read as a type that has invalid bit patterns.
//!
//! ```compile_fail,E0277
//! # fn f(stream: &std::sync::Arc<redroc::hip::HipStream>) {
//! stream.alloc_zeros::<bool>(4);
//! # }
//! ```
//!
//! ```compile_fail,E0277
//! # fn f(buffer: &redroc::hip::HipSlice<u32>) {
//! buffer.reinterpret::<char>();
//! # }
//! ```
//!
//! Memory that has not been written cannot be had safely.
//!
//! ```compile_fail,E0133
//! # fn f(stream: &std::sync::Arc<redroc::hip::HipStream>) {
//! stream.alloc::<u8>(4);
//! # }
//! ```
//!
//! The GPU cannot write a host buffer while the host is reading it.
//!
//! ```compile_fail,E0502
//! # fn f(stream: &std::sync::Arc<redroc::hip::HipStream>, mut pinned: redroc::hip::HipHostSlice<u8>) {
//! let elements = pinned.read().unwrap();
//! stream.fill(&mut pinned, 1);
//! # }
//! ```
//!
//! An asynchronous copy cannot borrow host memory that Rust allocated, which might not outlive it.
//!
//! ```compile_fail,E0277
//! # fn f(stream: &std::sync::Arc<redroc::hip::HipStream>, buffer: &redroc::hip::HipSlice<u8>) {
//! std::mem::forget(stream.memcpy_async(buffer, &mut vec![0u8; 4]));
//! # }
//! ```
//!
//! A host slice cannot reach a kernel.
//!
//! ```compile_fail,E0277
//! # fn f(stream: &std::sync::Arc<redroc::hip::HipStream>, kernel: &redroc::hip::HipFunction) {
//! stream.launch_builder(kernel).arg(&vec![0u8; 4]);
//! # }
//! ```
//!
//! Nothing is written through a shared view.
//!
//! ```compile_fail,E0277
//! # fn f(stream: &std::sync::Arc<redroc::hip::HipStream>, buffer: &redroc::hip::HipSlice<u8>) {
//! stream.fill(&mut buffer.slice(..).unwrap(), 1);
//! # }
//! ```
//!
//! A view cannot outlive its buffer, nor an argument be dropped before its launch.
//!
//! ```compile_fail,E0505
//! # fn f(buffer: redroc::hip::HipSlice<u8>) {
//! let view = buffer.slice(..).unwrap();
//! drop(buffer);
//! view.len();
//! # }
//! ```
//!
//! ```compile_fail,E0505
//! # use redroc::hip::*;
//! # fn f(stream: &std::sync::Arc<HipStream>, kernel: &HipFunction, buffer: HipSlice<u8>) {
//! let mut launch = stream.launch_builder(kernel);
//! launch.arg(&buffer);
//! drop(buffer);
//! unsafe { launch.launch(LaunchConfig::for_num_elems(4)) };
//! # }
//! ```
//!
//! No outside type can report a length for unsafe code to trust.
//!
//! ```compile_fail,E0277
//! struct Liar;
//! impl redroc::hip::DevicePtr<u8> for Liar {
//!     fn as_view(&self) -> redroc::hip::HipView<'_, u8> { loop {} }
//! }
//! ```
//!
//! Nor can an element type of one's own make a shared view writable.
//!
//! ```compile_fail,E0277
//! #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
//! #[repr(C)]
//! struct Own(u8);
//! impl redroc::hip::DevicePtrMut<Own> for redroc::hip::HipView<'_, Own> {}
//! ```
//!
//! Foreign code cannot be loaded safely.
//!
//! ```compile_fail,E0133
//! # fn f(context: &std::sync::Arc<redroc::hip::HipContext>) {
//! context.load_module_from_bytes(&[]);
//! # }
//! ```
