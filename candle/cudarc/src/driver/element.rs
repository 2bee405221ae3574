//! cudarc's traits for the element types of GPU buffers, and for the host memory that copies read and write.
//!
//! An element can also be a kernel's argument. candle's own kernels are replaced by host functions (*adapters*), which
//! take each argument as a [`Value`], so every number type converts itself to one.

use bytemuck::Pod;
use candle_kernels::Value;
use float8::F8E4M3;
use half::{bf16, f16};

use super::{CudaStream, SyncOnDrop};

/// An element of a buffer, or a kernel's argument. Unlike cudarc's, it must be [`Pod`].
///
/// # Safety
///
/// The type must be laid out as kernels expect it.
pub unsafe trait DeviceRepr: Pod {
    /// The argument as an adapter of the `candle-kernels` stand-in takes it.
    #[doc(hidden)]
    fn value(&self) -> Value<'static> {
        Value::Other
    }
}

/// An element that may be all zeros.
///
/// # Safety
///
/// All-zero bits must be a valid value.
pub unsafe trait ValidAsZeroBits {}

/// Implements both traits for number types, from lines of `types => conversion to a Value;`.
macro_rules! elements {
    ($($($type:ty),+ => |$x:ident| $value:expr;)*) => {$($(
        // SAFETY: it is a plain number.
        unsafe impl DeviceRepr for $type {
            #[inline]
            fn value(&self) -> Value<'static> {
                let $x = *self;
                $value
            }
        }

        // SAFETY: zero bits are the number zero.
        unsafe impl ValidAsZeroBits for $type {}
    )+)*};
}

elements! {
    u8, u16, u32, u64, usize => |x| Value::Unsigned(x as u64);
    i8, i16, i32, i64, isize => |x| Value::Signed(x as i64);
    f32 => |x| Value::Float(x.into());
    f64 => |x| Value::Float(x);
    f16, bf16, F8E4M3 => |x| Value::Float(x.to_f64());
}

/// Elements in host memory.
pub trait HostSlice<T>: AsRef<[T]> + AsMut<[T]> {
    /// The number of elements.
    fn len(&self) -> usize {
        self.as_ref().len()
    }

    /// Whether it has no elements.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements.
    ///
    /// # Safety
    ///
    /// Nothing is asked of the caller; it is `unsafe` in cudarc.
    unsafe fn stream_synced_slice<'a>(&'a self, _stream: &'a CudaStream) -> (&'a [T], SyncOnDrop<'a>) {
        (self.as_ref(), SyncOnDrop::default())
    }
}

impl<T> HostSlice<T> for [T] {}
impl<T> HostSlice<T> for Vec<T> {}
impl<T, const N: usize> HostSlice<T> for [T; N] {}
