//! Unary and binary operations, comparisons, `affine` and `where`.

use redroc_ops::{DType, Expr, map};

use super::{Adapter, adapter, layouts, typed};
use crate::Result;
use crate::launch::{Arg, Launch};

fn map_one(launch: &Launch, expr: &Expr, dtype: DType, header: [Arg; 3], x: Arg, out: Arg) -> Result<()> {
    let [layout] = layouts(header)?;
    let mut out = out.dense_mut(dtype, layout.shape())?;
    Ok(map(launch.hip(), expr, &[&x.tensor(dtype, layout)?], &mut out)?)
}

pub(crate) fn unary(name: &str) -> Option<Adapter> {
    let (stem, dtype) = typed(name)?;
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
        // Both are 0 for NaN in candle.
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
        map_one(launch, &expr, dtype, [count, rank, sizes], x, out)
    })
}

fn with_parameter(dtype: DType, function: fn(Expr, Expr) -> Expr) -> Option<Adapter> {
    adapter(move |launch| {
        let [count, rank, sizes, parameter, x, out] = launch.args()?;
        map_one(launch, &function(Expr::input(0), parameter.constant()?), dtype, [count, rank, sizes], x, out)
    })
}

pub(crate) fn affine(name: &str) -> Option<Adapter> {
    let ("affine", dtype) = typed(name)? else { return None };
    adapter(move |launch| {
        let [count, rank, sizes, x, out, factor, addend] = launch.args()?;
        let expr = Expr::input(0) * factor.constant()? + addend.constant()?;
        map_one(launch, &expr, dtype, [count, rank, sizes], x, out)
    })
}

pub(crate) fn binary(name: &str) -> Option<Adapter> {
    let (stem, dtype) = typed(name)?;
    let x = Expr::input(0);
    let y = Expr::input(1);
    let (expr, result) = match stem {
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
        let [left, right] = layouts([count, rank, sizes])?;
        let mut out = out.dense_mut(result, left.shape())?;
        Ok(map(launch.hip(), &expr, &[&x.tensor(dtype, left)?, &y.tensor(dtype, right)?], &mut out)?)
    })
}

pub(crate) fn ternary(name: &str) -> Option<Adapter> {
    let (stem, dtype) = typed(name)?;
    let ("where", condition_type) = typed(stem)? else { return None };
    let expr = Expr::select(Expr::input(0), Expr::input(1), Expr::input(2));
    adapter(move |launch| {
        let [count, rank, sizes, condition, yes, no, out] = launch.args()?;
        let [first, second, third] = layouts([count, rank, sizes])?;
        let mut out = out.dense_mut(dtype, first.shape())?;
        let inputs =
            [&condition.tensor(condition_type, first)?, &yes.tensor(dtype, second)?, &no.tensor(dtype, third)?];
        Ok(map(launch.hip(), &expr, &inputs, &mut out)?)
    })
}
