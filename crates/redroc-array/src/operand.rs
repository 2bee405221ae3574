//! Turns the operands of an elementwise operation, GPU arrays or scalars, into the leaves of its expression.
//!
//! There are two public traits. An [`Operand`] is an array or a scalar of a known element type, as in `&a + 1.0`.
//! An [`AnyArray`] is an array of any element type, as in [`Array::fuse`]. Each is sealed by a supertrait that has
//! the real method. [`Inputs`] collects the arrays of one expression: an array becomes the next numbered input, and
//! a scalar becomes a constant.

use std::sync::Arc;

use redroc::Result;
use redroc_ops::Tensor;

use crate::stream_state::StreamState;
use crate::{Array, ArrayBase, Element, Expr, Storage, invalid};

/// An array or a view, with its element type known only at run time.
pub struct Input<'a> {
    pub(crate) tensor: Result<Tensor<'a>>,
    pub(crate) state: &'a Arc<StreamState>,
}

/// An [`Operand`], as either a scalar or an array.
pub enum Term<'a, T> {
    Scalar(T),
    Array(&'a dyn AnyArray),
}

/// Seals [`AnyArray`]: it is public, but has no public path.
pub trait AsInput {
    fn input(&self) -> Input<'_>;
}

/// Seals [`Operand`] in the same way.
pub trait AsTerm<T> {
    fn term(&self) -> Term<'_, T>;
}

/// An array or a view of any element type, as an input of [`Array::fuse`].
pub trait AnyArray: AsInput {}

/// An array or a view of `T`, a reference to one, or a single `T`.
pub trait Operand<T: Element>: AsTerm<T> {}

impl<T: Element, S: Storage<T>> AnyArray for ArrayBase<T, S> {}
impl<T: Element> Operand<T> for T {}
impl<T: Element, S: Storage<T>> Operand<T> for ArrayBase<T, S> {}
impl<T: Element, S: Storage<T>> Operand<T> for &ArrayBase<T, S> {}

impl<T: Element, S: Storage<T>> AsInput for ArrayBase<T, S> {
    fn input(&self) -> Input<'_> {
        Input { tensor: self.tensor(), state: &self.state }
    }
}

impl<T: Element> AsTerm<T> for T {
    fn term(&self) -> Term<'_, T> {
        Term::Scalar(*self)
    }
}

impl<T: Element, S: Storage<T>> AsTerm<T> for ArrayBase<T, S> {
    fn term(&self) -> Term<'_, T> {
        Term::Array(self)
    }
}

impl<T: Element, S: Storage<T>> AsTerm<T> for &ArrayBase<T, S> {
    fn term(&self) -> Term<'_, T> {
        Term::Array(*self)
    }
}

/// The inputs of an expression, in order.
pub(crate) struct Inputs<'a> {
    tensors: Vec<Tensor<'a>>,
    /// The input number of `tensors[0]`. It is 1 for an update in place, whose input 0 is its target.
    first_number: usize,
    /// The state of the first array's stream, on which the result is computed.
    state: Option<&'a Arc<StreamState>>,
}

impl<'a> Inputs<'a> {
    pub fn numbered_from(first_number: usize) -> Self {
        Self { tensors: Vec::new(), first_number, state: None }
    }

    fn next_number(&self) -> usize {
        self.first_number + self.tensors.len()
    }

    /// Adds an array as the next input, and gives the expression for its element.
    pub fn add_array(&mut self, array: &'a dyn AnyArray) -> Result<Expr> {
        let Input { tensor, state } = array.input();
        let number = self.next_number();
        self.state.get_or_insert(state);
        self.tensors.push(tensor?);
        Ok(Expr::input(number))
    }

    /// Like [`add_array`](Self::add_array), for several.
    pub fn add_arrays<const N: usize>(&mut self, arrays: [&'a dyn AnyArray; N]) -> Result<[Expr; N]> {
        let first = self.next_number();
        for array in arrays {
            // The expression is dropped, since all of them are made below from the inputs' numbers.
            let _ = self.add_array(array)?;
        }
        Ok(std::array::from_fn(|i| Expr::input(first + i)))
    }

    /// Like [`add_array`](Self::add_array), but a scalar becomes a constant.
    pub fn add_operand<T: Element>(&mut self, operand: &'a impl Operand<T>) -> Result<Expr> {
        match operand.term() {
            Term::Scalar(value) => Ok(value.into()),
            Term::Array(array) => self.add_array(array),
        }
    }

    /// The inputs, as `redroc-ops` takes them.
    pub fn tensors(&self) -> Vec<&Tensor<'a>> {
        self.tensors.iter().collect()
    }

    /// Computes an expression of the inputs into a new array, of the shape that they broadcast to.
    pub fn evaluate<U: Element>(&self, expr: &Expr) -> Result<Array<U>> {
        let state = self.state.ok_or_else(|| invalid("an expression needs at least one array"))?;
        let shape = self.broadcast_shape()?;
        Array::from_operation(state, &shape, |stream, out| redroc_ops::map(stream, expr, &self.tensors(), out))
    }

    fn broadcast_shape(&self) -> Result<Vec<usize>> {
        let mut shape = Vec::new();
        for tensor in &self.tensors {
            let new = tensor.shape();
            let Some(combined) = broadcast(&shape, new) else {
                // The message names the shape of an array, since the user may never have seen the combined shape.
                let mut shapes = self.tensors.iter().map(Tensor::shape);
                let other = shapes.find(|other| broadcast(other, new).is_none()).unwrap_or(&shape);
                return Err(invalid(format_args!("the shapes {other:?} and {new:?} cannot be broadcast together")));
            };
            shape = combined;
        }
        Ok(shape)
    }
}

/// The shape that two shapes can both be repeated to fill, if there is one. Their last axes line up, and an axis of
/// length 1 stretches.
pub(crate) fn broadcast(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
    let (longer, shorter) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = longer.to_vec();
    for (len, &other) in shape.iter_mut().rev().zip(shorter.iter().rev()) {
        if *len == 1 {
            *len = other;
        } else if other != 1 && other != *len {
            return None;
        }
    }
    Some(shape)
}
