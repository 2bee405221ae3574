//! What a kernel can take by value.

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
/// The type must hold no address, and be laid out alike on both sides. The derive checks that.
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

/// FNV-1a, carried on from `digest`.
const fn absorb(mut digest: u64, mut bytes: &[u8]) -> u64 {
    while let [byte, rest @ ..] = bytes {
        (digest, bytes) = ((digest ^ *byte as u64).wrapping_mul(0x100_0000_01b3), rest);
    }
    digest
}

/// A digest of a type: a tag for its kind, its size and alignment, and what it is made of.
pub const fn layout_of<T>(tag: &str, mut parts: &[u64]) -> u64 {
    let mut digest = absorb(0xcbf2_9ce4_8422_2325, &(tag.len() as u64).to_le_bytes());
    digest = absorb(digest, tag.as_bytes());
    digest = absorb(digest, &(size_of::<T>() as u64).to_le_bytes());
    digest = absorb(digest, &(align_of::<T>() as u64).to_le_bytes());
    while let [part, rest @ ..] = parts {
        (digest, parts) = (absorb(digest, &part.to_le_bytes()), rest);
    }
    digest
}

macro_rules! values {
    ($($ty:ty),*) => {$(
        // SAFETY: it is a number, and its digest is its own, so both sides agree on which bits are valid.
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
