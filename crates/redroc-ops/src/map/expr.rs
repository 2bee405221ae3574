//! Elementwise expressions, which become one kernel each.

use std::fmt;

use redroc::Result;
use smallvec::{SmallVec, smallvec};

use crate::dtype::Number;
use crate::{DType, Element, ensure, invalid};

pub(super) const MAX_CONSTANTS: usize = 32;
const MAX_NODES: usize = 128;

#[derive(Clone, Copy, Debug)]
enum Node {
    Input(usize),
    Constant(Number),
    /// A template in `expr.h`. Its operands follow it.
    Call {
        name: &'static str,
        operands: u8,
        needs_float: bool,
    },
}

/// What [`map`](crate::map()) computes for each element.
///
/// ```
/// use redroc_ops::Expr;
///
/// let (x, y) = (Expr::input(0), Expr::input(1));
/// let leaky = Expr::select(x.clone().gt(0.0), x.clone(), 0.01 * x) + y.tanh();
/// ```
///
/// The whole expression is computed in one type: the widest float among the inputs and the output,
/// and at least `f32`, or else an integer type that holds them all. Integers wrap, and dividing one
/// by zero gives 0. Comparisons give 1 or 0. Constants are arguments of the kernel, so changing
/// their values compiles nothing.
///
/// An expression may have 7 inputs, 32 constants and 128 parts in all.
#[derive(Clone, Debug)]
#[must_use]
pub struct Expr(SmallVec<[Node; 5]>);

macro_rules! methods {
    ($needs_float:literal: $($(#[doc = $doc:literal])+ $method:ident($($operand:ident),*) => $name:ident;)*) => {$(
        $(#[doc = $doc])+
        pub fn $method(self $(, $operand: impl Into<Expr>)*) -> Self {
            Self::call(stringify!($name), $needs_float, [self $(, $operand.into())*])
        }
    )*};
}

impl Expr {
    /// The element of one of the inputs, counted from 0.
    pub fn input(index: usize) -> Self {
        Self(smallvec![Node::Input(index)])
    }

    /// `yes` where the condition is not zero, and `no` elsewhere.
    pub fn select(condition: Expr, yes: impl Into<Expr>, no: impl Into<Expr>) -> Self {
        Self::call("Select", false, [condition, yes.into(), no.into()])
    }

    methods! { false:
        /// The magnitude.
        abs() => Abs;
        /// −1, 0 or 1. NaN stays NaN.
        sign() => Sign;
        /// `x·x`
        square() => Square;
        /// The larger of it and 0.
        relu() => Relu;
        /// The larger, or NaN if either is.
        max(other) => Max;
        /// The smaller, or NaN if either is.
        min(other) => Min;
        /// `x == other`
        eq(other) => Eq;
        /// `x != other`
        ne(other) => Ne;
        /// `x < other`
        lt(other) => Lt;
        /// `x <= other`
        le(other) => Le;
        /// `x > other`
        gt(other) => Gt;
        /// `x >= other`
        ge(other) => Ge;
    }

    methods! { true:
        /// `1/x`
        recip() => Recip;
        /// The square root.
        sqrt() => Sqrt;
        /// `eˣ`
        exp() => Exp;
        /// The natural logarithm.
        ln() => Ln;
        /// To a power.
        powf(exponent) => Pow;
        /// The sine, of radians.
        sin() => Sin;
        /// The cosine, of radians.
        cos() => Cos;
        /// The hyperbolic tangent.
        tanh() => Tanh;
        /// The error function.
        erf() => Erf;
        /// Rounded down.
        floor() => Floor;
        /// Rounded up.
        ceil() => Ceil;
        /// Rounded to the nearest integer, and a half away from zero.
        round() => Round;
        /// `1/(1 + e⁻ˣ)`
        sigmoid() => Sigmoid;
        /// `x·sigmoid(x)`
        silu() => Silu;
        /// GELU, in its usual approximation by `tanh`.
        gelu() => Gelu;
        /// GELU, exactly: `x` times the normal distribution's cumulative function.
        gelu_erf() => GeluErf;
        /// `x` above 0, and `alpha·(eˣ − 1)` elsewhere.
        elu(alpha) => Elu;
    }

    fn call<const N: usize>(name: &'static str, needs_float: bool, operands: [Expr; N]) -> Self {
        let mut nodes: SmallVec<_> = smallvec![Node::Call { name, operands: N as u8, needs_float }];
        operands.iter().for_each(|operand| nodes.extend_from_slice(&operand.0));
        // One that is too long is refused when it is used, and reusing its parts must not exhaust memory first.
        nodes.truncate(MAX_NODES + 1);
        Self(nodes)
    }

    /// Checks it for so many inputs and a computed type, and gives its constants' bits in that type.
    pub(super) fn constants(&self, inputs: usize, computed: DType) -> Result<[u64; MAX_CONSTANTS]> {
        ensure!(self.0.len() <= MAX_NODES, "the expression has more than {MAX_NODES} parts");
        let mut constants = [0; MAX_CONSTANTS];
        let mut free = constants.iter_mut();
        for node in &self.0 {
            match *node {
                Node::Input(index) => {
                    ensure!(index < inputs, "the expression uses input {index}, but there are {inputs} inputs");
                }
                Node::Call { name, needs_float, .. } => {
                    ensure!(
                        !needs_float || computed.is_float(),
                        "`{name}` needs floats, but the elements are {computed}"
                    );
                }
                Node::Constant(number) => {
                    let full = || invalid(format_args!("the expression has more than {MAX_CONSTANTS} constants"));
                    *free.next().ok_or_else(full)? = bits(number, computed)?;
                }
            }
        }
        Ok(constants)
    }

    /// Its C++ type, once [`constants`](Self::constants) has accepted it.
    pub(super) fn type_name(&self) -> impl fmt::Display {
        fn write(nodes: &mut std::slice::Iter<Node>, constants: &mut usize, f: &mut fmt::Formatter) -> fmt::Result {
            match *nodes.next().ok_or(fmt::Error)? {
                Node::Input(index) => write!(f, "Input<{index}>"),
                Node::Constant(_) => write!(f, "Constant<{}>", std::mem::replace(constants, *constants + 1)),
                Node::Call { name, operands, .. } => {
                    f.write_str(name)?;
                    for operand in 0..operands {
                        f.write_str(if operand == 0 { "<" } else { ", " })?;
                        write(nodes, constants, f)?;
                    }
                    f.write_str(">")
                }
            }
        }
        fmt::from_fn(|f| write(&mut self.0.iter(), &mut 0, f))
    }
}

fn bits(number: Number, computed: DType) -> Result<u64> {
    let integer = match (number, computed) {
        (Number::Float(x), DType::F64) => return Ok(x.to_bits()),
        (Number::Float(x), DType::F32) => return Ok((x as f32).to_bits().into()),
        (Number::Integer(x), DType::F64) => return Ok((x as f64).to_bits()),
        (Number::Integer(x), DType::F32) => return Ok((x as f32).to_bits().into()),
        (Number::Integer(x), _) => i128::from(x),
        (Number::Float(x), _) => {
            ensure!(x.fract() == 0.0, "the constant {x} is no integer, but the elements are {computed}");
            x as i128
        }
    };
    let width = 8 * computed.size();
    let signed = !matches!(computed, DType::U8 | DType::U32);
    let range = if signed { -(1 << (width - 1))..1 << (width - 1) } else { 0..1 << width };
    ensure!(range.contains(&integer), "the constant {integer} does not fit in {computed}");
    Ok(integer as u64)
}

/// A constant.
impl<T: Element> From<T> for Expr {
    fn from(value: T) -> Self {
        Self(smallvec![Node::Constant(value.number())])
    }
}

impl std::ops::Neg for Expr {
    type Output = Self;

    fn neg(self) -> Self {
        Self::call("Neg", false, [self])
    }
}

macro_rules! operators {
    ($($trait:ident::$method:ident),*) => {$(
        impl<Other: Into<Expr>> std::ops::$trait<Other> for Expr {
            type Output = Self;

            fn $method(self, other: Other) -> Self {
                Self::call(stringify!($trait), false, [self, other.into()])
            }
        }

        // One type of each kind, or Rust could not infer that of `(2.0 * x).exp()`.
        operators!($trait::$method for i32 f64);
    )*};
    ($trait:ident::$method:ident for $($constant:ty)*) => {$(
        impl std::ops::$trait<Expr> for $constant {
            type Output = Expr;

            fn $method(self, other: Expr) -> Expr {
                Expr::from(self).$method(other)
            }
        }
    )*};
}

operators!(Add::add, Sub::sub, Mul::mul, Div::div, Rem::rem);
