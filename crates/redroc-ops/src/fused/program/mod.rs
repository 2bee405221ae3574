//! Describes what a fused kernel computes for each element, as a list of steps.
//!
//! A [`Program`] runs over a shape whose last axis is a *row*. Each step gives one value for each element, from the
//! values of earlier steps, and rounds it to the type that a separate kernel would have stored:
//!
//! ```text
//! 0  Load x      1  Load weight      2  Norm of 0 by 1      3  Rotate 2      4  Store 3
//! ```
//!
//! [`Program::encode`] turns the steps into a C++ type, made of the templates in `program.h`, and their numbers into
//! the kernel's argument.

use redroc::hip::DeviceAddress;
use smallvec::SmallVec;

use super::launch::Encoder;
use crate::normalise::plan::min_safe_total;
use crate::walk::index_type;
use crate::{DType, Expr, Pairing, Reduction};

/// The most axes of a program's shape. All but the last are the `MAX_OUTER_AXES` of `program.h`.
pub const MAX_AXES: usize = 5;
/// The most tensors that a program reads and writes. With [`MAX_CONSTANTS`], this lets four programs fit in a launch.
pub const MAX_TENSORS: usize = 12;
/// The most constants in a program's expressions. A norm counts as two, and a rotation as one.
pub const MAX_CONSTANTS: usize = 24;

/// Where a tensor's element is, for each index of a program's shape.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    /// The element whose indices are all zero.
    pub address: DeviceAddress,
    /// In elements, for as many axes as the shape has.
    pub strides: [isize; MAX_AXES],
}

/// The result of an earlier step, and the type that its bits are read as.
#[derive(Clone, Copy, Debug)]
pub struct Register {
    /// The step's position in its program.
    pub step: usize,
    /// It has the size of the step's own type.
    pub dtype: DType,
}

/// One step of a [`Program`]. A `tensor` is a position in the program's tensors. The steps that work along a row take
/// only `f16`, `bf16` and `f32`.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Step<'a> {
    /// Reads a tensor.
    Load { tensor: usize, dtype: DType },
    /// Writes a tensor. If its stride along the row is 0, only the row's first element is written.
    Store { tensor: usize, from: Register },
    /// The first or second value that the kernel itself has computed, rounded to a type.
    Given { number: usize, dtype: DType },
    /// What [`map`](crate::map()) would store, to the bit. The expression must be [valid](Expr::__check) for its types.
    Apply { expr: &'a Expr, inputs: SmallVec<[Register; 3]>, dtype: DType },
    /// The row's sum, minimum or maximum, at every element of the row.
    Reduce { reduction: Reduction, x: Register },
    /// An RMS norm of the row or, with a bias, a layer norm. The weight and the bias are steps of the type of `x`.
    Norm { x: Register, weight: usize, bias: Option<usize>, epsilon: f64 },
    /// A rotary embedding of the row. The cosines and sines are tensors whose last axis goes over the row's pairs.
    Rotate { x: Register, pairing: Pairing, cos: usize, sin: usize },
}

/// Steps to run for each index of a shape.
#[derive(Clone, Debug)]
pub struct Program<'a> {
    /// From one to [`MAX_AXES`] lengths, none of which is 0.
    pub shape: SmallVec<[usize; MAX_AXES]>,
    /// Each reads only the results of those before it.
    pub steps: Vec<Step<'a>>,
    /// At most [`MAX_TENSORS`].
    pub tensors: SmallVec<[Access; 4]>,
}

impl Program<'_> {
    pub(super) fn outer_shape(&self) -> &[usize] {
        &self.shape[..self.shape.len() - 1]
    }

    pub(super) fn row_len(&self) -> usize {
        self.shape[self.shape.len() - 1]
    }

    /// Whether a step must see a whole row before it gives any result.
    pub(super) fn measures_rows(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Reduce { .. } | Step::Norm { .. }))
    }

    /// Whether it stores only one element for each row.
    pub(super) fn only_reduces(&self) -> bool {
        self.steps.iter().all(|step| !matches!(*step, Step::Store { tensor, .. } if !self.repeats(tensor)))
    }

    /// Whether a tensor has one element for a whole row.
    fn repeats(&self, tensor: usize) -> bool {
        self.tensors[tensor].strides[self.outer_shape().len()] == 0
    }

    /// The tensors that are accessed at every column, with their types.
    pub(super) fn streamed_tensors(&self) -> impl Iterator<Item = (&Access, DType)> {
        self.steps.iter().filter_map(|step| match *step {
            Step::Load { tensor, .. } | Step::Store { tensor, .. } if self.repeats(tensor) => None,
            Step::Load { tensor, dtype } | Step::Store { tensor, from: Register { dtype, .. } } => {
                Some((&self.tensors[tensor], dtype))
            }
            _ => None,
        })
    }

    /// Whether a thread can take `width` adjacent elements at a time, with vector accesses. `width` is a power of two.
    pub fn allows_width(&self, width: usize) -> bool {
        let outer_axes = self.outer_shape().len();
        let is_packable = |(access, dtype): (&Access, DType)| {
            let pack_len = width.min(dtype.max_vector_width());
            let keeps_alignment = |stride: &isize| stride.unsigned_abs().is_multiple_of(pack_len);
            access.strides[outer_axes] == 1
                && access.address.0.is_multiple_of(pack_len * dtype.size())
                && access.strides[..outer_axes].iter().all(keeps_alignment)
        };
        let rotates = self.steps.iter().any(|step| matches!(step, Step::Rotate { .. }));
        !rotates && self.row_len().is_multiple_of(width) && self.streamed_tensors().all(is_packable)
    }

    /// The type that holds every index and offset: `i32` if it can.
    pub fn index_type(&self) -> DType {
        let span = |access: &Access| -> usize {
            self.shape.iter().zip(access.strides).map(|(len, stride)| (len - 1) * stride.unsigned_abs()).sum()
        };
        index_type(self.tensors.iter().map(span).fold(self.shape.iter().product(), usize::max))
    }

    /// Adds the program to a kernel's name, as one argument, and appends its words.
    pub(crate) fn encode(&self, encoder: &mut Encoder) {
        encoder.name.open("Program").number(self.outer_shape().len());
        for step in &self.steps {
            self.encode_step(step, encoder);
            encoder.name.close();
        }
        encoder.name.close();
    }

    /// Leaves the step's template open.
    fn encode_step(&self, step: &Step, encoder: &mut Encoder) {
        match *step {
            Step::Load { tensor, dtype } => {
                encoder.name.open("Load").dtype(dtype);
                self.encode_tensor(tensor, encoder);
                encoder.name.flag(self.repeats(tensor));
            }
            Step::Store { tensor, from } => {
                encoder.name.open("Store").dtype(from.dtype).number(from.step);
                self.encode_tensor(tensor, encoder);
                encoder.name.flag(self.repeats(tensor));
            }
            Step::Given { number, dtype } => _ = encoder.name.open("Given").dtype(dtype).number(number),
            Step::Apply { expr, ref inputs, dtype } => encode_expression(expr, inputs, dtype, encoder),
            Step::Reduce { reduction, x } => {
                let reducer = match reduction {
                    Reduction::Sum => "RowSum",
                    Reduction::Min => "RowExtreme<false>",
                    Reduction::Max => "RowExtreme<true>",
                    _ => unreachable!("a program has no {reduction:?}"),
                };
                encoder.name.open("Reduce").name(reducer).dtype(x.dtype).number(x.step);
            }
            Step::Norm { x, weight, bias, epsilon } => {
                encoder.name.open("Norm").dtype(x.dtype).number(x.step).number(weight).optional_number(bias);
                encoder.name_next_word();
                encoder.bits(epsilon.to_bits());
                let min_safe_total = min_safe_total(x.dtype, epsilon, self.row_len()) as f32;
                encoder.bits(min_safe_total.to_bits().into());
            }
            Step::Rotate { x, pairing, cos, sin } => {
                encoder.name.open("Rotate").dtype(x.dtype).number(x.step).flag(pairing == Pairing::Neighbours);
                self.encode_tensor(cos, encoder);
                self.encode_tensor(sin, encoder);
                encoder.name_next_word();
                encoder.word(self.row_len() / 2);
            }
        }
    }

    fn encode_tensor(&self, tensor: usize, encoder: &mut Encoder) {
        let Access { address, strides } = &self.tensors[tensor];
        encoder.name_next_word();
        encoder.word(address.0);
        for &stride in &strides[..self.shape.len()] {
            encoder.bits(stride as u64);
        }
    }
}

fn encode_expression(expr: &Expr, inputs: &[Register], dtype: DType, encoder: &mut Encoder) {
    let compute_type = dtype.promote_all(inputs.iter().map(|input| input.dtype));
    let constants = expr.check_and_encode_constants(inputs.len(), compute_type).expect("the expression is valid");
    let constants = &constants[..expr.__constant_count()];

    encoder.name.open("Apply").dtype(dtype).dtype(compute_type);
    expr.add_to(&mut encoder.name);
    encoder.name_next_word().number(constants.len());
    for &constant in constants {
        encoder.bits(constant);
    }
    for input in inputs {
        encoder.name.open("From").dtype(input.dtype).number(input.step).close();
    }
}
