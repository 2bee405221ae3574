//! Implements Rust's arithmetic operators for GPU arrays. Each gives a `Result`.
//!
//! An operator builds the same operator of [`Expr`], and runs it through [`binary`]. An owned array on the left is
//! updated in place where it can be, so that a chain such as `((&a * &b)? + &c)?` allocates only once.

use std::ops::{Add, Div, Mul, Neg, Rem, Sub};

use half::{bf16, f16};
use redroc::Result;
use redroc::hip::{HipSlice, HipView};

use crate::elementwise::binary;
use crate::operand::Term;
use crate::{Array, ArrayBase, Element, Expr, Operand, Storage};

impl<T: Element> Array<T> {
    /// Like [`binary`], but reuses this array's memory if that is laid out as the new result would be.
    fn binary_reusing(mut self, other: impl Operand<T>, expression: fn(Expr, Expr) -> Expr) -> Result<Self> {
        // The result has this array's shape if the other operand can be broadcast to that shape.
        let has_result_shape = match other.term() {
            Term::Scalar(_) => true,
            Term::Array(array) => array.input().tensor?.layout().broadcast(self.shape()).is_ok(),
        };
        let fills_buffer = self.layout.is_contiguous() && self.len() == self.buffer.len();
        if has_result_shape && fills_buffer {
            self.combine_in_place(other, expression)?;
            return Ok(self);
        }
        binary(self, other, expression)
    }
}

/// Implements one operator for one pair of types, by a function with the signature of [`binary`]. The arguments are
/// `Trait::method, [generics] Left, Right => Element, function`.
macro_rules! operator {
    ($trait:ident::$method:ident, [$($generics:tt)*] $left:ty, $right:ty => $element:ty, $function:path) => {
        impl<$($generics)*> $trait<$right> for $left {
            type Output = Result<Array<$element>>;

            fn $method(self, other: $right) -> Self::Output {
                $function(self, other, <Expr as $trait>::$method)
            }
        }
    };
}

/// Implements one operator with a scalar on the left. The orphan rule demands an `impl` for each scalar type.
macro_rules! scalar_operator {
    ($trait:ident::$method:ident for $($type:ty)*) => {$(
        operator!($trait::$method, [S: Storage<$type>] $type, ArrayBase<$type, S> => $type, binary);
        operator!($trait::$method, [S: Storage<$type>] $type, &ArrayBase<$type, S> => $type, binary);
    )*};
}

/// Implements operators for an owned array, a view, a reference to any array, or a scalar on the left.
///
/// `Array` and `ArrayView` are spelt out as `ArrayBase`, since the listing of the public API in `api/` misses what is
/// implemented on an alias.
macro_rules! operators {
    ($($trait:ident::$method:ident),*) => {$(
        operator!(
            $trait::$method, [T: Element, Other: Operand<T>] ArrayBase<T, HipSlice<T>>, Other => T,
            Array::binary_reusing
        );
        operator!($trait::$method, [T: Element, Other: Operand<T>] ArrayBase<T, HipView<'_, T>>, Other => T, binary);
        operator!(
            $trait::$method, [T: Element, S: Storage<T>, Other: Operand<T>] &ArrayBase<T, S>, Other => T, binary
        );
        scalar_operator!($trait::$method for u8 i16 u32 i32 i64 f16 bf16 f32 f64);
    )*};
}

operators!(Add::add, Sub::sub, Mul::mul, Div::div, Rem::rem);

impl<T: Element, S: Storage<T>> Neg for &ArrayBase<T, S> {
    type Output = Result<Array<T>>;

    fn neg(self) -> Self::Output {
        self.map(Expr::neg)
    }
}

impl<T: Element, S: Storage<T>> Neg for ArrayBase<T, S> {
    type Output = Result<Array<T>>;

    fn neg(self) -> Self::Output {
        -&self
    }
}
