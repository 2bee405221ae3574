//! The choices of a mixture of experts.

use bytemuck::NoUninit;
use redroc::Result;

use crate::kernel::{Fault, File, source_file};
use crate::tensor::Pointer;
use crate::{DType, Tensor, ensure};

pub(crate) const HEADER: File = source_file!("routes.h");
pub(crate) static OUT_OF_RANGE: Fault =
    Fault::new("a mixture of experts: an expert's or a row's index was out of range, and its product was left out");

/// Which expert's matrix makes each row of a mixture's output.
///
/// The output has a whole number of rows, `share`, for each row of the input: its row `i` is made
/// from the input's row `i / share`. Each tensor here is contiguous, with one element for each row
/// of the output.
///
/// An index out of range leaves its row unwritten. The stream's next synchronisation reports it, as
/// an error of the kind [`Fault`](redroc::ErrorKind::Fault).
#[derive(Clone, Copy, Debug)]
pub struct Routes<'a> {
    experts: &'a Tensor<'a>,
    order: Option<&'a Tensor<'a>>,
    scales: Option<&'a Tensor<'a>>,
}

/// See `routes.h`.
#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
pub(crate) struct Counts {
    slots: u32,
    experts: u32,
    share: u32,
}

impl<'a> Routes<'a> {
    /// Row `i` takes the expert `experts[i]`, a `u32`.
    pub fn new(experts: &'a Tensor<'a>) -> Self {
        Self { experts, order: None, scales: None }
    }

    /// Row `order[i]`, a `u32`, takes the expert `experts[i]`. Sorting by expert makes better use of the cache.
    ///
    /// It must list each row once, which is not checked. Otherwise the output's values are unspecified.
    #[must_use]
    pub fn ordered(self, order: &'a Tensor<'a>) -> Self {
        Self { order: Some(order), ..self }
    }

    /// Row `i` is multiplied by `scales[i]`, an `f32`.
    #[must_use]
    pub fn scaled(self, scales: &'a Tensor<'a>) -> Self {
        Self { scales: Some(scales), ..self }
    }

    /// Checks them against the numbers of experts and of rows, and gives a kernel's arguments.
    pub(crate) fn check(
        &self,
        operation: &str,
        experts: usize,
        inputs: usize,
        slots: usize,
    ) -> Result<(Counts, [Pointer<'a>; 3])> {
        ensure!(
            slots.is_multiple_of(inputs),
            "{operation}: `out` has {slots} rows, which is not a multiple of the {inputs} of `x`"
        );
        ensure!(slots.max(experts) < 1 << 31, "{operation}: {slots} rows or {experts} experts are too many");
        let pointer = |name, tensor: Option<&Tensor<'a>>, dtype| {
            let Some(tensor) = tensor else { return Ok(Pointer::NULL) };
            tensor.expect(operation, name, dtype, &[slots])?;
            ensure!(tensor.layout().is_contiguous(), "{operation}: `{name}` must be contiguous");
            Ok(tensor.pointer())
        };
        let pointers = [
            pointer("experts", Some(self.experts), DType::U32)?,
            pointer("order", self.order, DType::U32)?,
            pointer("scales", self.scales, DType::F32)?,
        ];
        Ok((Counts { slots: slots as u32, experts: experts as u32, share: (slots / inputs.max(1)) as u32 }, pointers))
    }
}
