//! Submits candle's unary and binary operations, comparisons, `affine` and `where`.
//!
//! Each kernel's name becomes an [`Expr`] over the inputs, or `None` if it is another function's to parse. At each
//! launch, the name's [adapter](super), a closure, submits the expression with its operands.
//!
//! All these kernels begin with the same arguments: `count` elements, `rank` axes, and `sizes`, which has the shape and
//! then each input's strides, or is null if all are contiguous. The output is always contiguous.

use redroc_fusion::Kind;
use redroc_ops::{DType, Expr};

use super::{Adapter, adapter, layouts, split_dtype};
use crate::Result;
use crate::launch::{Arg, Launch};

/// Evaluates an expression of one input. `layout_args` are the kernel's `count`, `rank` and `sizes`.
fn map_one(launch: &Launch, expr: Expr, dtype: DType, layout_args: [Arg; 3], x: Arg, out: Arg) -> Result<()> {
    let [layout] = layouts(layout_args)?;
    let out = out.dense_operand(dtype, layout.shape())?;
    launch.submit(Kind::Map(expr), [x.operand(dtype, layout)?], out)
}

/// `uFUNCTION_TYPE`, such as `uexp_f32`.
pub(crate) fn unary(name: &str) -> Option<Adapter> {
    let (stem, dtype) = split_dtype(name)?;
    let x = Expr::input(0);
    let expr = match stem.strip_prefix('u')? {
        "elu" => return with_parameter(dtype, Expr::elu),
        "powf" => return with_parameter(dtype, Expr::powf),
        "abs" => x.abs(),
        "ceil" => x.ceil(),
        "cos" => x.cos(),
        "erf" => x.erf(),
        "exp" => x.exp(),
        "floor" => x.floor(),
        "gelu" => x.gelu(),
        "gelu_erf" => x.gelu_erf(),
        "log" => x.ln(),
        "neg" => -x,
        "recip" => x.recip(),
        "round" => x.round(),
        "sigmoid" => x.sigmoid(),
        // A comparison gives 1 or 0, and 0 for a NaN. So `relu` and `sign` of a NaN are 0, as they are in candle.
        "relu" => Expr::select(x.clone().gt(0), x, 0),
        "sign" => x.clone().gt(0) - x.lt(0),
        "silu" => x.silu(),
        "sin" => x.sin(),
        "sqr" => x.square(),
        "sqrt" => x.sqrt(),
        "tanh" => x.tanh(),
        _ => return None,
    };
    adapter(move |launch| {
        let [count, rank, sizes, x, out] = launch.args()?;
        map_one(launch, expr.clone(), dtype, [count, rank, sizes], x, out)
    })
}

/// A unary function with a scalar parameter, such as the exponent of `powf`.
fn with_parameter(dtype: DType, function: fn(Expr, Expr) -> Expr) -> Option<Adapter> {
    adapter(move |launch| {
        let [count, rank, sizes, parameter, x, out] = launch.args()?;
        let expr = function(Expr::input(0), parameter.constant()?);
        map_one(launch, expr, dtype, [count, rank, sizes], x, out)
    })
}

/// `affine_TYPE`: `x * factor + addend`.
pub(crate) fn affine(name: &str) -> Option<Adapter> {
    let ("affine", dtype) = split_dtype(name)? else { return None };
    adapter(move |launch| {
        let [count, rank, sizes, x, out, factor, addend] = launch.args()?;
        let expr = Expr::input(0) * factor.constant()? + addend.constant()?;
        map_one(launch, expr, dtype, [count, rank, sizes], x, out)
    })
}

/// Arithmetic such as `badd_f32`, and comparisons such as `lt_f32`, whose result is a `u8`.
pub(crate) fn binary(name: &str) -> Option<Adapter> {
    let (stem, dtype) = split_dtype(name)?;
    let x = Expr::input(0);
    let y = Expr::input(1);
    let (expr, out_dtype) = match stem {
        "badd" => (x + y, dtype),
        "bsub" => (x - y, dtype),
        "bmul" => (x * y, dtype),
        "bdiv" => (x / y, dtype),
        // As on candle's CPU, these give `x` if either is NaN.
        "bminimum" => (Expr::select(x.clone().gt(y.clone()), y, x), dtype),
        "bmaximum" => (Expr::select(x.clone().lt(y.clone()), y, x), dtype),
        "eq" => (x.eq(y), DType::U8),
        "ne" => (x.ne(y), DType::U8),
        "lt" => (x.lt(y), DType::U8),
        "le" => (x.le(y), DType::U8),
        "gt" => (x.gt(y), DType::U8),
        "ge" => (x.ge(y), DType::U8),
        _ => return None,
    };
    adapter(move |launch| {
        let [count, rank, sizes, x, y, out] = launch.args()?;
        let [x_layout, y_layout] = layouts([count, rank, sizes])?;
        let out = out.dense_operand(out_dtype, x_layout.shape())?;
        let x = x.operand(dtype, x_layout)?;
        let y = y.operand(dtype, y_layout)?;
        launch.submit(Kind::Map(expr.clone()), [x, y], out)
    })
}

/// `where_CONDITIONTYPE_TYPE`, which takes `if_true` where the condition is not zero, and `if_false` elsewhere.
pub(crate) fn ternary(name: &str) -> Option<Adapter> {
    let (stem, dtype) = split_dtype(name)?;
    let ("where", condition_type) = split_dtype(stem)? else { return None };
    let expr = Expr::select(Expr::input(0), Expr::input(1), Expr::input(2));
    adapter(move |launch| {
        let [count, rank, sizes, condition, if_true, if_false, out] = launch.args()?;
        let [condition_layout, true_layout, false_layout] = layouts([count, rank, sizes])?;
        let out = out.dense_operand(dtype, condition_layout.shape())?;
        let condition = condition.operand(condition_type, condition_layout)?;
        let if_true = if_true.operand(dtype, true_layout)?;
        let if_false = if_false.operand(dtype, false_layout)?;
        launch.submit(Kind::Map(expr.clone()), [condition, if_true, if_false], out)
    })
}
