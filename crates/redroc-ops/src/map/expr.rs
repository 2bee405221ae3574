//! Builds elementwise expressions over tensors, each of which is compiled into one kernel.
//!
//! An [`Expr`] is a tree, stored as a list of nodes in prefix order. Building one never fails. When `map` runs it,
//! the expression is checked against the operands, and printed as a C++ type made of the templates in `expr.h`:
//!
//! ```text
//! Expr::input(0).square() + 1.0     the Rust
//! Add  Square  Input(0)  1.0        the nodes
//! Add<Square<Input<0>>, Constant<0>>
//! ```
//!
//! The type holds only each constant's number. The values go to the kernel as arguments.

use std::fmt;

use redroc::Result;
use smallvec::{SmallVec, smallvec};

use crate::__fused::Signature;
use crate::dtype::Number;
use crate::{DType, Element, ensure};

/// `MAX_CONSTANTS` in `expr.h` is the same.
/// Every launch passes this many slots of 8 bytes, used or not, so the limit bounds the kernel's argument.
pub(crate) const MAX_CONSTANTS: usize = 32;
/// Bounds the C++ type that an expression becomes. Each input, constant and function is one node.
const MAX_NODES: usize = 128;

#[derive(Clone, Copy, Debug)]
enum Node {
    Input(usize),
    Constant(Number),
    /// A function, which is followed by the nodes of each of its operands in turn.
    Call {
        /// The name of its template in `expr.h`.
        name: &'static str,
        operands: u8,
        /// Whether the function is refused for integers.
        needs_float: bool,
    },
}

/// What [`map`](crate::map()) computes for each element.
///
/// ```
/// use redroc_ops::Expr;
///
/// let x = Expr::input(0);
/// let y = Expr::input(1);
/// let leaky = Expr::select(x.clone().gt(0.0), x.clone(), 0.01 * x) + y.tanh();
/// ```
///
/// The whole expression is computed in one type: the widest float among the inputs and the output,
/// and at least `f32`, or else an integer type that holds them all. Integers wrap, and dividing one
/// by zero gives 0. Comparisons give 1 or 0. Constants are arguments of the kernel, so changing
/// their values compiles nothing.
///
/// # Limits
///
/// An expression is checked when it is run, and refused if:
///
/// - there are more than 7 inputs, or it has more than 32 constants or 128 parts in all;
/// - it uses an input that was not given;
/// - it is computed in integers, and has a function of floats, or a constant that the integer type cannot hold.
#[derive(Clone, Debug)]
#[must_use]
pub struct Expr(SmallVec<[Node; 5]>);

/// Defines a method of [`Expr`] for each `method(operands) => template in expr.h`.
macro_rules! methods {
    (
        needs_float = $needs_float:literal;
        $($(#[doc = $doc:literal])+ $method:ident($($operand:ident),*) => $name:ident;)*
    ) => {$(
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
        // `false` is `needs_float`, here and in the operators below: these work on integers too.
        Self::call("Select", false, [condition, yes.into(), no.into()])
    }

    methods! {
        needs_float = false;

        /// The magnitude.
        abs() => Abs;
        /// −1, 0 or 1. NaN stays NaN.
        sign() => Sign;
        /// `x·x`
        square() => Square;
        /// The larger of `x` and 0.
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

    methods! {
        needs_float = true;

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

    /// Applies the template `name` of `expr.h` to some operands.
    fn call<const N: usize>(name: &'static str, needs_float: bool, operands: [Expr; N]) -> Self {
        let mut nodes: SmallVec<_> = smallvec![Node::Call { name, operands: N as u8, needs_float }];
        for operand in &operands {
            nodes.extend_from_slice(&operand.0);
        }
        // Reusing a subexpression copies its nodes, so the list can grow exponentially. One node over the limit is
        // enough for the expression to be refused when it is run.
        nodes.truncate(MAX_NODES + 1);
        Self(nodes)
    }

    /// Checks the expression against the number of inputs and the compute type. Gives the bits of its constants in
    /// that type, in the order that [`type_name`](Self::type_name) numbers them.
    pub(crate) fn check_and_encode_constants(
        &self,
        inputs: usize,
        compute_type: DType,
    ) -> Result<[u64; MAX_CONSTANTS]> {
        ensure!(self.0.len() <= MAX_NODES, "the expression has more than {MAX_NODES} parts");
        let mut constants = [0; MAX_CONSTANTS];
        let mut count = 0;
        for node in &self.0 {
            match *node {
                Node::Input(index) => {
                    ensure!(index < inputs, "the expression uses input {index}, but there are {inputs} inputs");
                }
                Node::Call { name, needs_float, .. } => {
                    ensure!(
                        !needs_float || compute_type.is_float(),
                        "`{name}` needs floats, but the elements are {compute_type}"
                    );
                }
                Node::Constant(number) => {
                    let bits = encode_constant(number, compute_type)?;
                    ensure!(count < MAX_CONSTANTS, "the expression has more than {MAX_CONSTANTS} constants");
                    constants[count] = bits;
                    count += 1;
                }
            }
        }
        Ok(constants)
    }

    /// Checks the expression as [`map`](crate::map()) would, for inputs and an output of these types.
    ///
    /// # Errors
    ///
    /// If it is [invalid for them](Expr#limits).
    #[doc(hidden)]
    pub fn __check(&self, inputs: impl ExactSizeIterator<Item = DType>, out: DType) -> Result<()> {
        self.check_and_encode_constants(inputs.len(), out.promote_all(inputs)).map(drop)
    }

    /// How many constants it has.
    #[doc(hidden)]
    pub fn __constant_count(&self) -> usize {
        self.0.iter().filter(|node| matches!(node, Node::Constant(_))).count()
    }

    /// Whether it is input 0 and nothing else, so that mapping it only converts.
    #[doc(hidden)]
    pub fn __is_conversion(&self) -> bool {
        matches!(self.0[..], [Node::Input(0)])
    }

    /// Its constants, in order, if it differs from `pattern` in nothing but their values.
    #[doc(hidden)]
    pub fn __constants_if_like(&self, pattern: &Self) -> Option<SmallVec<[f64; 2]>> {
        let mut constants = SmallVec::new();
        for pair in self.0.iter().zip(&pattern.0) {
            match pair {
                (Node::Input(own), Node::Input(other)) if own == other => {}
                (Node::Call { name: own, .. }, Node::Call { name: other, .. }) if own == other => {}
                (&Node::Constant(Number::Float(value)), Node::Constant(_)) => constants.push(value),
                (&Node::Constant(Number::Integer(value)), Node::Constant(_)) => constants.push(value as f64),
                _ => return None,
            }
        }
        // Two trees that agree up to the end of one have the same length.
        Some(constants)
    }

    /// Adds the [C++ type](Self::type_name) to a fused kernel's name.
    pub(crate) fn add_to(&self, name: &mut Signature) {
        add_subtree(&mut self.0.iter(), &mut 0, name);
    }

    /// The expression's C++ type. The expression must have passed its check, since one that is too long is cut short.
    pub(super) fn type_name(&self) -> impl fmt::Display {
        // Constants are numbered from 0.
        fmt::from_fn(|f| write_subtree(&mut self.0.iter(), &mut 0, f))
    }
}

/// Takes one subtree from the front of `nodes`, and writes its C++ type. Constants are numbered from `next_constant`.
fn write_subtree(nodes: &mut std::slice::Iter<Node>, next_constant: &mut usize, f: &mut fmt::Formatter) -> fmt::Result {
    match *nodes.next().ok_or(fmt::Error)? {
        Node::Input(index) => write!(f, "Input<{index}>"),
        Node::Constant(_) => {
            let number = *next_constant;
            *next_constant += 1;
            write!(f, "Constant<{number}>")
        }
        Node::Call { name, operands, .. } => {
            f.write_str(name)?;
            for operand in 0..operands {
                f.write_str(if operand == 0 { "<" } else { ", " })?;
                write_subtree(nodes, next_constant, f)?;
            }
            f.write_str(">")
        }
    }
}

/// Like [`write_subtree`], into a signature.
fn add_subtree(nodes: &mut std::slice::Iter<Node>, next_constant: &mut usize, signature: &mut Signature) {
    match *nodes.next().expect("the expression has passed its check") {
        Node::Input(index) => _ = signature.open("Input").number(index),
        Node::Constant(_) => {
            signature.open("Constant").number(*next_constant);
            *next_constant += 1;
        }
        Node::Call { name, operands, .. } => {
            signature.open(name);
            for _ in 0..operands {
                add_subtree(nodes, next_constant, signature);
            }
        }
    }
    signature.close();
}

/// The bits of a constant in the compute type. A float type rounds it, and an integer type must hold it exactly.
fn encode_constant(number: Number, compute_type: DType) -> Result<u64> {
    let integer = match (number, compute_type) {
        (Number::Float(x), DType::F64) => return Ok(x.to_bits()),
        (Number::Float(x), DType::F32) => return Ok((x as f32).to_bits().into()),
        (Number::Integer(x), DType::F64) => return Ok((x as f64).to_bits()),
        (Number::Integer(x), DType::F32) => return Ok((x as f32).to_bits().into()),
        (Number::Integer(x), _) => i128::from(x),
        (Number::Float(x), _) => {
            ensure!(x.fract() == 0.0, "the constant {x} is no integer, but the elements are {compute_type}");
            x as i128
        }
    };

    let bits = 8 * compute_type.size();
    let signed = !matches!(compute_type, DType::U8 | DType::U32);
    let range = if signed { -(1 << (bits - 1))..1 << (bits - 1) } else { 0..1 << bits };
    ensure!(range.contains(&integer), "the constant {integer} does not fit in {compute_type}");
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

/// Implements binary operators, with an expression on either side. Each trait has a template of its name in `expr.h`.
macro_rules! operators {
    ($($trait:ident::$method:ident),*) => {$(
        impl<Other: Into<Expr>> std::ops::$trait<Other> for Expr {
            type Output = Self;

            fn $method(self, other: Other) -> Self {
                Self::call(stringify!($trait), false, [self, other.into()])
            }
        }

        // On the left, only one integer type and one float type are allowed. With more, Rust could not infer the
        // type of `2.0 * x` in time to resolve `(2.0 * x).exp()`.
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
