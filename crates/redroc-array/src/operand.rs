//! What elementwise operations take, and how it becomes an expression's inputs.

use std::sync::Arc;

use redroc::Result;
use redroc_ops::Tensor;

use crate::home::Home;
use crate::{Array, ArrayBase, Element, Expr, Storage, invalid};

/// An array or a view, whatever its elements.
pub struct Input<'a> {
    pub(crate) tensor: Result<Tensor<'a>>,
    pub(crate) home: &'a Arc<Home>,
}

pub enum Term<'a, T> {
    Scalar(T),
    Array(&'a dyn AnyArray),
}

pub trait AsInput {
    fn input(&self) -> Input<'_>;
}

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
        Input { tensor: self.tensor(), home: &self.home }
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
    /// The number of the first. An update's input 0 is its target.
    first: usize,
    home: Option<&'a Arc<Home>>,
}

impl<'a> Inputs<'a> {
    pub fn numbered_from(first: usize) -> Self {
        Self { tensors: Vec::new(), first, home: None }
    }

    pub fn array(&mut self, array: &'a dyn AnyArray) -> Result<Expr> {
        let Input { tensor, home } = array.input();
        self.home.get_or_insert(home);
        self.tensors.push(tensor?);
        Ok(Expr::input(self.first + self.tensors.len() - 1))
    }

    pub fn arrays<const N: usize>(&mut self, arrays: [&'a dyn AnyArray; N]) -> Result<[Expr; N]> {
        let first = self.first + self.tensors.len();
        arrays.into_iter().try_for_each(|array| self.array(array).map(drop))?;
        Ok(std::array::from_fn(|place| Expr::input(first + place)))
    }

    pub fn operand<T: Element>(&mut self, operand: &'a impl Operand<T>) -> Result<Expr> {
        match operand.term() {
            Term::Scalar(value) => Ok(value.into()),
            Term::Array(array) => self.array(array),
        }
    }

    pub fn tensors(&self) -> Vec<&Tensor<'a>> {
        self.tensors.iter().collect()
    }

    /// Computes an expression of them, in the shape that they broadcast to, on the stream of the first.
    pub fn map<U: Element>(&self, expr: &Expr) -> Result<Array<U>> {
        let home = self.home.ok_or_else(|| invalid("an expression needs at least one array"))?;
        let shape = self.tensors.iter().try_fold(Vec::new(), |shape, tensor| {
            broadcast(&shape, tensor.shape()).ok_or_else(|| {
                let clashes = |earlier: &&Tensor| broadcast(earlier.shape(), tensor.shape()).is_none();
                let a = self.tensors.iter().find(clashes).map_or(&*shape, Tensor::shape);
                let b = tensor.shape();
                invalid(format_args!("the shapes {a:?} and {b:?} cannot be broadcast together"))
            })
        })?;
        Array::result(home, &shape, |stream, out| redroc_ops::map(stream, expr, &self.tensors(), out))
    }
}

/// The shape that both can be repeated to fill.
pub(crate) fn broadcast(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
    let (mut shape, shorter) = if a.len() >= b.len() { (a.to_vec(), b) } else { (b.to_vec(), a) };
    for (len, &other) in shape.iter_mut().rev().zip(shorter.iter().rev()) {
        if *len == 1 {
            *len = other;
        } else if other != 1 && other != *len {
            return None;
        }
    }
    Some(shape)
}
