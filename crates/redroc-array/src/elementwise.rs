//! The methods of GPU arrays that compute a function of each element, in one kernel.
//!
//! Each function is an [`Expr`]: a formula that is built on the host, and compiled into a kernel. Its leaves are
//! constants and numbered inputs: `Expr::input(n)` is the current element of array `n`.
//!
//! A method collects its arrays in [`Inputs`], which gives an `Expr` for each, and builds its expression from those.
//! `redroc_ops::map` then writes a new array, or `redroc_ops::update` overwrites one in place. The macros here only
//! list the functions of `Expr` as methods of arrays.

use redroc::Result;

use crate::operand::{Inputs, Term};
use crate::{AnyArray, Array, ArrayBase, Element, Expr, Float, Operand, Storage, StorageMut};

impl<T: Element> Array<T> {
    /// Computes an expression of up to seven arrays in one kernel, with no array in between.
    ///
    /// The limit of seven comes from the kernel of `redroc-ops`, whose argument has room for the strides of that many
    /// inputs.
    ///
    /// The arrays are broadcast together, and may differ in type: [`Expr`] says which type is computed in. The
    /// closure runs once, on the host. Each new form of expression is compiled once, and then cached on disk.
    ///
    /// ```
    /// # use redroc_array::{Array, Expr};
    /// let stream = redroc::hip::HipContext::new(0)?.default_stream();
    /// let x = Array::from_slice(&stream, [3], &[1.0f32, 4.0, 9.0])?;
    /// let keep = Array::from_slice(&stream, [2, 1], &[1u8, 0])?;
    /// let y = Array::<f32>::fuse([&x, &keep], |[x, keep]| Expr::select(keep, 2.0 * x.sqrt(), -1.0))?;
    /// assert_eq!(y.to_vec()?, [2.0, 4.0, 6.0, -1.0, -1.0, -1.0]);
    /// # Ok::<(), redroc::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if there are no arrays, if their shapes cannot be broadcast together, if the expression is
    /// [invalid](Expr#limits) for them, or as [any operation](crate#errors) can.
    #[doc(alias = "zip")]
    pub fn fuse<const N: usize>(
        arrays: [&dyn AnyArray; N],
        expression: impl FnOnce([Expr; N]) -> Expr,
    ) -> Result<Self> {
        let mut inputs = Inputs::numbered_from(0);
        let expr = expression(inputs.add_arrays(arrays)?);
        inputs.evaluate(&expr)
    }
}

/// Computes an expression of two operands, of which at least one is an array.
pub(crate) fn binary<T: Element, U: Element>(
    left: impl Operand<T>,
    right: impl Operand<T>,
    expression: fn(Expr, Expr) -> Expr,
) -> Result<Array<U>> {
    let mut inputs = Inputs::numbered_from(0);
    let expr = expression(inputs.add_operand(&left)?, inputs.add_operand(&right)?);
    inputs.evaluate(&expr)
}

/// Defines a method for each function of [`Expr`] that has one operand.
macro_rules! unary {
    ($($(#[doc = $doc:literal])+ $name:ident;)*) => {$(
        $(#[doc = $doc])+
        ///
        /// # Errors
        ///
        /// Fails only as [any operation](crate#errors) can.
        pub fn $name(&self) -> Result<Array<T>> {
            self.map(Expr::$name)
        }
    )*};
}

/// Defines methods for functions of [`Expr`] that have two operands, and whose results have the given element type.
macro_rules! binary {
    ($result:ty: $($(#[doc = $doc:literal])+ $name:ident => $function:ident;)*) => {$(
        $(#[doc = $doc])+
        ///
        /// # Errors
        ///
        /// Fails if the shapes cannot be broadcast together, or as [any operation](crate#errors) can.
        pub fn $name(&self, other: impl Operand<T>) -> Result<Array<$result>> {
            binary(self, other, Expr::$function)
        }
    )*};
}

/// # Elementwise functions
///
/// The operators `+`, `-`, `*`, `/` and `%` take arrays, views and scalars on either side, and give a
/// `Result`. Shapes are broadcast together: last axes line up, and one of length 1 stretches. An owned
/// array on the left gives its memory to the result, if the result has the same shape.
///
/// ```
/// # use redroc_array::Array;
/// let stream = redroc::hip::HipContext::new(0)?.default_stream();
/// let row = Array::from_slice(&stream, [3], &[1.0f32, 2.0, 3.0])?;
/// let table = ((&row * row.insert_axis(1)?)? - 1.0)?;
/// assert_eq!(table.gt(2.0)?.select(&table, 0.0)?.sum()?, 21.0);
///
/// let error = (&row + table.reshape([9])?).unwrap_err();
/// assert_eq!(error.to_string(), "the shapes [3] and [9] cannot be broadcast together");
/// # Ok::<(), redroc::Error>(())
/// ```
impl<T: Element, S: Storage<T>> ArrayBase<T, S> {
    /// Computes an expression of each element in one kernel. See [`Array::fuse`].
    ///
    /// # Errors
    ///
    /// Fails if the expression is [invalid](Expr#limits) for this type, or as [any operation](crate#errors) can.
    #[doc(alias = "mapv")]
    pub fn map(&self, expression: impl FnOnce(Expr) -> Expr) -> Result<Array<T>> {
        Array::fuse([self], |[x]| expression(x))
    }

    /// `yes` where this array's element is not zero, and `no` elsewhere.
    ///
    /// # Errors
    ///
    /// Fails if the three shapes cannot be broadcast together, or as [any operation](crate#errors) can.
    #[doc(alias = "where")]
    pub fn select<U: Element>(&self, yes: impl Operand<U>, no: impl Operand<U>) -> Result<Array<U>> {
        // An expression is computed in one type, which is chosen from all its inputs, the condition included. Unless
        // the condition is `U` or `u8` (the only type of one byte), the values might pass through a type that cannot
        // hold them. So the condition is first turned into a `u8` mask, by comparing it with zero.
        if T::DTYPE != U::DTYPE && size_of::<T>() > 1 {
            return self.ne(T::__ZERO)?.select(yes, no);
        }
        let mut inputs = Inputs::numbered_from(0);
        let expr = Expr::select(inputs.add_array(self)?, inputs.add_operand(&yes)?, inputs.add_operand(&no)?);
        inputs.evaluate(&expr)
    }

    /// Raised to `low`, and then lowered to `high`. NaN stays NaN.
    ///
    /// # Errors
    ///
    /// Fails only as [any operation](crate#errors) can.
    pub fn clamp(&self, low: T, high: T) -> Result<Array<T>> {
        self.map(|x| x.max(low).min(high))
    }

    unary! {
        /// The magnitude.
        abs;
        /// −1, 0 or 1. NaN stays NaN.
        sign;
        /// `x·x`
        square;
        /// The larger of each element and 0.
        relu;
    }

    binary! { T:
        /// The larger of each pair, or NaN if either is.
        maximum => max;
        /// The smaller of each pair, or NaN if either is.
        minimum => min;
    }

    binary! { u8:
        /// 1 where `x == other`, and 0 elsewhere.
        eq => eq;
        /// 1 where `x != other`, and 0 elsewhere.
        ne => ne;
        /// 1 where `x < other`, and 0 elsewhere.
        lt => lt;
        /// 1 where `x <= other`, and 0 elsewhere.
        le => le;
        /// 1 where `x > other`, and 0 elsewhere.
        gt => gt;
        /// 1 where `x >= other`, and 0 elsewhere.
        ge => ge;
    }
}

/// # Functions of floats
impl<T: Float, S: Storage<T>> ArrayBase<T, S> {
    unary! {
        /// `1/x`
        recip;
        /// The square root.
        sqrt;
        /// `eˣ`
        exp;
        /// The natural logarithm.
        ln;
        /// The sine, of radians.
        sin;
        /// The cosine, of radians.
        cos;
        /// The hyperbolic tangent.
        tanh;
        /// The error function.
        erf;
        /// Rounded down.
        floor;
        /// Rounded up.
        ceil;
        /// Rounded to the nearest integer, and a half away from zero.
        round;
        /// `1/(1 + e⁻ˣ)`
        sigmoid;
        /// `x·sigmoid(x)`
        silu;
        /// GELU, in its usual approximation by `tanh`.
        gelu;
        /// GELU, exactly.
        gelu_erf;
    }

    binary! { T:
        /// To a power.
        powf => powf;
    }
}

/// Defines a method for each operator, which overwrites its left operand.
macro_rules! in_place {
    ($($(#[doc = $doc:literal])+ $name:ident => $function:path;)*) => {$(
        $(#[doc = $doc])+
        ///
        /// # Errors
        ///
        /// Fails if `other` cannot be broadcast to this array's shape, or as [any operation](crate#errors) can.
        pub fn $name(&mut self, other: impl Operand<T>) -> Result<()> {
            self.combine_in_place(other, $function)
        }
    )*};
}

/// # In place
///
/// Other operands are broadcast to the array's shape. There is no `+=`, which could not report an error.
///
/// ```
/// # use redroc_array::Array;
/// let stream = redroc::hip::HipContext::new(0)?.default_stream();
/// let mut weights = Array::<f32>::ones(&stream, [2])?;
/// let gradient = Array::full(&stream, [2], 4.0f32)?;
/// weights.mul_in_place(3.0)?;
/// weights.update([&gradient], |weight, [gradient]| weight - 0.5 * gradient)?;
/// assert_eq!(weights.to_vec()?, [1.0, 1.0]);
/// # Ok::<(), redroc::Error>(())
/// ```
impl<T: Element, S: StorageMut<T>> ArrayBase<T, S> {
    /// Sets every element to one value.
    ///
    /// # Errors
    ///
    /// Fails only as [any operation](crate#errors) can.
    pub fn fill(&mut self, value: T) -> Result<()> {
        self.write(|stream, out| redroc_ops::fill(stream, value, out))
    }

    /// Sets the elements to those of another array, or to a scalar.
    ///
    /// # Errors
    ///
    /// Fails if `other` cannot be broadcast to this array's shape, or as [any operation](crate#errors) can.
    pub fn assign(&mut self, other: impl Operand<T>) -> Result<()> {
        match other.term() {
            Term::Scalar(value) => self.fill(value),
            Term::Array(array) => self.write(|stream, out| redroc_ops::copy(stream, &array.input().tensor?, out)),
        }
    }

    /// Like [`map`](Self::map), but overwrites the elements.
    ///
    /// # Errors
    ///
    /// Fails as [`map`](Self::map) does.
    pub fn map_in_place(&mut self, expression: impl FnOnce(Expr) -> Expr) -> Result<()> {
        self.update([], |x, []| expression(x))
    }

    /// Replaces each element by an expression of it and of up to six other arrays. This array is the seventh input that
    /// the kernel has room for. See [`Array::fuse`].
    ///
    /// # Errors
    ///
    /// Fails if another array cannot be broadcast to this one's shape, if the expression is [invalid](Expr#limits),
    /// or as [any operation](crate#errors) can.
    pub fn update<const N: usize>(
        &mut self,
        others: [&dyn AnyArray; N],
        expression: impl FnOnce(Expr, [Expr; N]) -> Expr,
    ) -> Result<()> {
        // Input 0 is this array's own element.
        let mut inputs = Inputs::numbered_from(1);
        let expr = expression(Expr::input(0), inputs.add_arrays(others)?);
        self.write(|stream, target| redroc_ops::update(stream, &expr, &inputs.tensors(), target))
    }

    in_place! {
        /// `x += other`
        add_in_place => std::ops::Add::add;
        /// `x -= other`
        sub_in_place => std::ops::Sub::sub;
        /// `x *= other`
        mul_in_place => std::ops::Mul::mul;
        /// `x /= other`
        div_in_place => std::ops::Div::div;
        /// `x %= other`
        rem_in_place => std::ops::Rem::rem;
    }

    /// Replaces each element `x` by `expression(x, other)`.
    pub(crate) fn combine_in_place(
        &mut self,
        other: impl Operand<T>,
        expression: fn(Expr, Expr) -> Expr,
    ) -> Result<()> {
        match other.term() {
            Term::Scalar(value) => self.map_in_place(|x| expression(x, value.into())),
            Term::Array(array) => self.update([array], |x, [y]| expression(x, y)),
        }
    }
}
