//! Tests every rocBLAS routine that multiplies, adds or solves on every kind of awkward [`Data`], such as an extreme
//! scale or a NaN in one operand.
//!
//! All that a routine must not read is NaN: padding, the other triangle and a unit diagonal. A Hermitian
//! diagonal has imaginary parts to ignore. A NaN or an infinity in an operand must reach the results that depend
//! on it, and except in `trmm` and `trsm` no others.
//!
//! This file lists the routines and pairs them with the data. Each pair makes a [`Case`], for which a function of
//! [`checks`] calls the routine and compares it with the host's result, within the error bound of `common::exact`.

mod case;
mod checks;

use half::{bf16, f16};
use num_complex::{Complex32, Complex64 as Z};
use redroc::blas::{Diagonal, Side};
use redroc_tests::awkward::{Format, ORDERS};

use self::case::{BAND_WIDTH, Case};
use self::checks::*;
use crate::common::findings::{Findings, format_of};
use crate::common::operands::{Data, Operands};
use crate::host::{FILLS, Op, Tested};
use crate::rig::{Rig, Storage};

/// A routine's name, and its check.
type Routine = (&'static str, fn(&mut Case));

/// Every routine that exists for `T`. For real types, the Hermitian routines are the symmetric ones.
fn routines<T: Tested>() -> Vec<Routine> {
    const BANDED: Storage = Storage::Banded(BAND_WIDTH);
    // A last argument of `true` selects the banded form of `gemv`, and the conjugating (Hermitian) form of the others.
    // The number for `gemm` is the size of its batch.
    let mut routines: Vec<Routine> = vec![
        ("axpy, copy, scal, swap", axpy_and_scal::<T>),
        ("dot, asum", dot_and_asum::<T>),
        ("rot", rot::<T>),
        ("gemv", |case| gemv::<T>(case, false)),
        ("gbmv", |case| gemv::<T>(case, true)),
        ("hemv", |case| symv::<T>(case, Storage::Full, true)),
        ("hbmv", |case| symv::<T>(case, BANDED, true)),
        ("hpmv", |case| symv::<T>(case, Storage::Packed, true)),
        ("gerc", |case| ger::<T>(case, true)),
        ("her", |case| syr::<T>(case, Storage::Full, true)),
        ("hpr", |case| syr::<T>(case, Storage::Packed, true)),
        ("her2", |case| syr2::<T>(case, Storage::Full, true)),
        ("hpr2", |case| syr2::<T>(case, Storage::Packed, true)),
        ("trmv", |case| trmv::<T>(case, Storage::Full)),
        ("tbmv", |case| trmv::<T>(case, BANDED)),
        ("tpmv", |case| trmv::<T>(case, Storage::Packed)),
        ("trsv", |case| trsv::<T>(case, Storage::Full)),
        ("tbsv", |case| trsv::<T>(case, BANDED)),
        ("tpsv", |case| trsv::<T>(case, Storage::Packed)),
        ("geam", geam::<T>),
        ("gemm", |case| gemm::<T>(case, 1)),
        ("batched gemm", |case| gemm::<T>(case, 2)),
        ("hemm", |case| symm::<T>(case, true)),
        ("herk", |case| syrk::<T>(case, true)),
        ("her2k", |case| syr2k::<T>(case, true)),
        ("trmm", trmm::<T>),
        ("trsm", trsm::<T>),
    ];
    let complex_only: [Routine; 8] = [
        ("symv", |case| symv::<T>(case, Storage::Full, false)),
        ("ger", |case| ger::<T>(case, false)),
        ("syr", |case| syr::<T>(case, Storage::Full, false)),
        ("spr", |case| syr::<T>(case, Storage::Packed, false)),
        ("syr2", |case| syr2::<T>(case, Storage::Full, false)),
        ("symm", |case| symm::<T>(case, false)),
        ("syrk", |case| syrk::<T>(case, false)),
        ("syr2k", |case| syr2k::<T>(case, false)),
    ];
    if T::IS_COMPLEX {
        routines.extend(complex_only);
    } else {
        routines.push(("rotm", rotm::<T::Real>));
    }
    routines
}

/// Runs each routine on each kind of data, with the side of its square matrices rotating through `orders`.
fn sweep(type_name: &str, format: Format, routines: &[Routine], orders: &[usize]) {
    // The gaps between uploaded elements are NaN, so a routine that reads one spoils its result.
    let mut rig = Rig { padding: f64::NAN.into(), ..Rig::new() };
    // This records each case that panics, and fails the test when it is dropped.
    let mut findings = Findings::default();
    for (routine_index, (name, routine)) in routines.iter().enumerate() {
        for (data_index, data) in Data::all().into_iter().enumerate() {
            let n = orders[(routine_index + data_index) % orders.len()];
            let fill = rig.pick(&FILLS);
            let op = rig.pick(&Op::ALL);
            let side = rig.pick(&[Side::Left, Side::Right]);
            // Ones on the diagonal would leave a matrix of another scale singular to working precision. So only data of
            // about 1 or less gets a unit diagonal. `Scaled(2)` is the scale 1.
            let is_moderate = matches!(data, Data::Scaled(2) | Data::NotFinite(..) | Data::Zero | Data::Constant);
            let diagonals: &[_] = if is_moderate { &[Diagonal::NonUnit, Diagonal::Unit] } else { &[Diagonal::NonUnit] };
            let diagonal = rig.pick(diagonals);

            let operands = Operands::new(data, format);
            let mut case = Case { rig: &mut rig, operands, n, fill, op, side, diagonal };
            let name = format!("{name} {type_name} {data:?} {n} {fill:?} {op:?} {side:?} {diagonal:?}");
            findings.case(name, || routine(&mut case));
        }
    }
}

fn sweep_type<T: Tested>(orders: &[usize]) {
    sweep(std::any::type_name::<T>(), format_of::<T>(), &routines::<T>(), orders);
}

/// Sweeps `gemm_ex` from each half-precision type.
fn sweep_mixed(orders: &[usize]) {
    let from_f16: [Routine; 2] = [("gemm_ex", gemm_ex::<f16, f16>), ("gemm_ex to f32", gemm_ex::<f16, f32>)];
    sweep("f16", Format::F16, &from_f16, orders);
    let from_bf16: [Routine; 2] = [("gemm_ex", gemm_ex::<bf16, bf16>), ("gemm_ex to f32", gemm_ex::<bf16, f32>)];
    sweep("bf16", Format::BF16, &from_bf16, orders);
}

/// The side lengths for the quick tests: one below rocBLAS's block sizes, and one just above each of 32 and 64.
const SOME_ORDERS: [usize; 3] = [9, 33, 66];

#[test]
fn awkward_data_in_f64() {
    sweep_type::<f64>(&SOME_ORDERS);
}

#[test]
fn awkward_data_in_complex32() {
    sweep_type::<Complex32>(&SOME_ORDERS);
}

#[test]
fn awkward_data_in_half_precision() {
    sweep_mixed(&SOME_ORDERS);
}

#[test]
#[ignore = "slow: every type, at orders around each block size"]
fn whole_sweep() {
    sweep_type::<f32>(&ORDERS);
    sweep_type::<f64>(&ORDERS);
    sweep_type::<Complex32>(&ORDERS);
    sweep_type::<Z>(&ORDERS);
    sweep_mixed(&ORDERS);
}
