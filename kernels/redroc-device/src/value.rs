//! The types that a kernel can take by value, and the digests of their layouts.
//!
//! A kernel crate is compiled once for the host and once for the GPU, and a `cfg` could make a type differ between the
//! two. So each build computes a digest of every parameter's layout at compile time, and the launcher refuses a kernel
//! whose digests differ.

/// Plain data, which means on the GPU what it means on the host: numbers, `bool`, `char`, arrays of
/// them, and types that derive it. Unlike [`Pod`](crate::Pod), it may have padding.
///
/// ```
/// #[derive(Clone, Copy, redroc_device::Value)]
/// #[repr(C)]
/// struct Filter {
///     enabled: bool,
///     weights: [f64; 3],
/// }
/// ```
///
/// # Safety
///
/// The type must hold no address, and be laid out alike on the host and the GPU. The derive checks that.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a kernel",
    label = "not plain data",
    note = "a kernel takes numbers, arrays, `#[derive(Value)]` types, `&[T]`, `&[Atomic<T>]` and `Output<T>`"
)]
pub unsafe trait Value: Copy + 'static {
    /// A digest of the layout, which the launcher compares with the GPU's.
    #[doc(hidden)]
    const LAYOUT: u64 = layout_of::<Self>("opaque", &[]);
}

const FNV_OFFSET_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
const FNV_PRIME: u64 = 0x100_0000_01b3;

/// Continues the FNV-1a hash `digest` over more bytes.
const fn fnv1a(mut digest: u64, mut bytes: &[u8]) -> u64 {
    while let [byte, rest @ ..] = bytes {
        digest = (digest ^ *byte as u64).wrapping_mul(FNV_PRIME);
        bytes = rest;
    }
    digest
}

/// A digest of a type: a tag for its kind, its size and alignment, and `parts` such as its fields' digests and offsets.
pub const fn layout_of<T>(tag: &str, mut parts: &[u64]) -> u64 {
    let mut digest = fnv1a(FNV_OFFSET_BASIS, &(tag.len() as u64).to_le_bytes());
    digest = fnv1a(digest, tag.as_bytes());
    digest = fnv1a(digest, &(size_of::<T>() as u64).to_le_bytes());
    digest = fnv1a(digest, &(align_of::<T>() as u64).to_le_bytes());
    while let [part, rest @ ..] = parts {
        digest = fnv1a(digest, &part.to_le_bytes());
        parts = rest;
    }
    digest
}

/// Implements [`Value`] for scalar types.
macro_rules! values {
    ($($ty:ty),*) => {$(
        // SAFETY: it is a scalar, and its name is in its digest, so both sides agree on which bits are valid.
        unsafe impl Value for $ty {
            const LAYOUT: u64 = layout_of::<Self>(stringify!($ty), &[]);
        }
    )*};
}

values!(u8, i8, u16, i16, u32, i32, u64, i64, usize, isize, f32, f64, bool, char);
#[cfg(feature = "half")]
values!(half::f16, half::bf16);

// SAFETY: an array adds nothing to its elements.
unsafe impl<T: Value, const N: usize> Value for [T; N] {
    const LAYOUT: u64 = layout_of::<Self>("array", &[T::LAYOUT, N as u64]);
}
