//! Rust's arithmetic operators. Each gives a `Result`.

use std::ops::{Add, Div, Mul, Neg, Rem, Sub};

use half::{bf16, f16};
use redroc::Result;
use redroc::hip::{HipSlice, HipView};

use crate::elementwise::binary;
use crate::operand::Term;
use crate::{Array, ArrayBase, Element, Expr, Operand, Storage};

impl<T: Element> Array<T> {
    /// Uses its own memory for the result, if that is laid out as a new one would be.
    fn consume(mut self, other: impl Operand<T>, expression: fn(Expr, Expr) -> Expr) -> Result<Self> {
        let fits = match other.term() {
            Term::Scalar(_) => true,
            Term::Array(array) => array.input().tensor?.layout().broadcast(self.shape()).is_ok(),
        };
        if fits && self.layout.is_contiguous() && self.len() == self.buffer.len() {
            return self.combine(other, expression).map(|()| self);
        }
        binary(self, other, expression)
    }
}

// The types are spelt out, since the list in `api/` misses what is implemented on an alias.
macro_rules! operators {
    ($($trait:ident::$method:ident),*) => {$(
        operators!($trait::$method, [T: Element, Other: Operand<T>] ArrayBase<T, HipSlice<T>>, Other => T, Array::consume);
        operators!($trait::$method, [T: Element, Other: Operand<T>] ArrayBase<T, HipView<'_, T>>, Other => T, binary);
        operators!(
            $trait::$method, [T: Element, S: Storage<T>, Other: Operand<T>] &ArrayBase<T, S>, Other => T, binary
        );
        operators!($trait::$method for u8 i16 u32 i32 i64 f16 bf16 f32 f64);
    )*};
    ($trait:ident::$method:ident for $($type:ty)*) => {$(
        operators!($trait::$method, [S: Storage<$type>] $type, ArrayBase<$type, S> => $type, binary);
        operators!($trait::$method, [S: Storage<$type>] $type, &ArrayBase<$type, S> => $type, binary);
    )*};
    ($trait:ident::$method:ident, [$($generics:tt)*] $left:ty, $right:ty => $element:ty, $function:path) => {
        impl<$($generics)*> $trait<$right> for $left {
            type Output = Result<Array<$element>>;

            fn $method(self, other: $right) -> Self::Output {
                $function(self, other, <Expr as $trait>::$method)
            }
        }
    };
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
