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
    const LAYOUT: u64 = digest(&[size_of::<Self>() as u64, align_of::<Self>() as u64]);
}

/// FNV-1a, a word at a time.
pub const fn digest(mut words: &[u64]) -> u64 {
    let mut digest = 0xcbf2_9ce4_8422_2325u64;
    while let [word, rest @ ..] = words {
        (digest, words) = ((digest ^ *word).wrapping_mul(0x100_0000_01b3), rest);
    }
    digest
}

macro_rules! values {
    ($($ty:ty),*) => {$(
        // SAFETY: it is a number.
        unsafe impl Value for $ty {}
    )*};
}

values!(u8, i8, u16, i16, u32, i32, u64, i64, usize, isize, f32, f64);
#[cfg(feature = "half")]
values!(half::f16, half::bf16);

// SAFETY: it is a number. Not all bits are valid, so its digest is not that of `u8`.
unsafe impl Value for bool {
    const LAYOUT: u64 = 1;
}

// SAFETY: as for `bool`.
unsafe impl Value for char {
    const LAYOUT: u64 = 2;
}

// SAFETY: an array adds nothing to its elements.
unsafe impl<T: Value, const N: usize> Value for [T; N] {
    const LAYOUT: u64 = digest(&[T::LAYOUT, N as u64]);
}
