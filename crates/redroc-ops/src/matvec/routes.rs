//! The routing of a mixture of experts: which expert's matrix makes each row of the output.
//!
//! The dense and the quantized routed products both take [`Routes`]. The host checks their types and shapes here.
//! Their values are on the GPU, so `routes.h` checks those in the kernel.

use bytemuck::NoUninit;
use redroc::Result;

use crate::kernel::{Fault, SourceFile, source_file};
use crate::tensor::Pointer;
use crate::{DType, Tensor, ensure};

pub(crate) const HEADER: SourceFile = source_file!("routes.h");
pub(crate) static OUT_OF_RANGE: Fault =
    Fault::new("a mixture of experts: an expert's or a row's index was out of range, and its product was left out");

/// Which expert's matrix makes each row of a mixture's output.
///
/// The output has a whole number of rows, `share`, for each row of the input: its row `i` is made
/// from the input's row `i / share`.
///
/// An index out of range leaves its row unwritten. The stream's next synchronisation reports it, as
/// an error of the kind [`Fault`](redroc::ErrorKind::Fault).
///
/// # Requirements
///
/// A product refuses routes unless each of their tensors is a contiguous list of the stated type, with one
/// element for each row of the output. There must be fewer than 2³¹ such rows, and fewer than 2³¹ experts.
#[derive(Clone, Copy, Debug)]
pub struct Routes<'a> {
    experts: &'a Tensor<'a>,
    order: Option<&'a Tensor<'a>>,
    scales: Option<&'a Tensor<'a>>,
}

/// The bounds that a kernel checks routes against. It matches `Routes` in `routes.h`.
#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
pub(crate) struct RouteCounts {
    pub out_rows: u32,
    pub experts: u32,
    pub share: u32,
}

/// Routes that were checked against a product's shapes, as the kernel's arguments. An absent tensor is null.
pub(crate) struct CheckedRoutes<'a> {
    pub counts: RouteCounts,
    pub chosen: Pointer<'a>,
    pub order: Pointer<'a>,
    pub scales: Pointer<'a>,
}

impl<'a> Routes<'a> {
    /// Row `i` takes the expert `experts[i]`, a `u32`.
    pub fn new(experts: &'a Tensor<'a>) -> Self {
        Self { experts, order: None, scales: None }
    }

    /// Row `order[i]`, a `u32`, takes the expert `experts[i]`. Sorting by expert makes better use of the cache.
    ///
    /// `order` must list each row once, which is not checked. Otherwise the output's values are unspecified.
    #[must_use]
    pub fn ordered(self, order: &'a Tensor<'a>) -> Self {
        Self { order: Some(order), ..self }
    }

    /// Row `i` is multiplied by `scales[i]`, an `f32`.
    #[must_use]
    pub fn scaled(self, scales: &'a Tensor<'a>) -> Self {
        Self { scales: Some(scales), ..self }
    }

    /// Checks the routes against the number of experts, and the rows of the input and the output.
    pub(crate) fn check(
        &self,
        operation: &str,
        experts: usize,
        x_rows: usize,
        out_rows: usize,
    ) -> Result<CheckedRoutes<'a>> {
        ensure!(
            out_rows.is_multiple_of(x_rows),
            "{operation}: `out` has {out_rows} rows, which is not a multiple of the {x_rows} of `x`"
        );
        // The kernel counts rows in a `u32`. The spare bit keeps its step past the last row from overflowing.
        ensure!(out_rows.max(experts) < 1 << 31, "{operation}: {out_rows} rows or {experts} experts are too many");

        let check_list = |name: &str, list: Option<&Tensor<'a>>, dtype: DType| -> Result<Pointer<'a>> {
            let Some(list) = list else { return Ok(Pointer::NULL) };
            list.expect(operation, name, dtype, &[out_rows])?;
            ensure!(list.layout().is_contiguous(), "{operation}: `{name}` must be contiguous");
            Ok(list.pointer())
        };
        // An `x` with no rows passes the first check only if `out` has none either. `max` avoids dividing 0 by 0.
        let share = out_rows / x_rows.max(1);
        Ok(CheckedRoutes {
            counts: RouteCounts { out_rows: out_rows as u32, experts: experts as u32, share: share as u32 },
            chosen: check_list("experts", Some(self.experts), DType::U32)?,
            order: check_list("order", self.order, DType::U32)?,
            scales: check_list("scales", self.scales, DType::F32)?,
        })
    }
}
