//! Runs one operation by itself, on the kernel that `redroc-ops` has for it.
//!
//! This is all that runs when fusion is off, and so it is what the fused launches are tested against.

use redroc::Result;
use redroc::hip::HipSlice;
use redroc_ops::{__invalid as invalid, Tensor, TensorMut};
use smallvec::SmallVec;

use super::Runner;
use crate::{Kind, Operand, Operation, ensure};

impl Runner {
    /// Checks an operation whose addresses are real, and enqueues it.
    ///
    /// # Safety
    ///
    /// The operands must be live memory of the stream's GPU, which no other stream uses. The output must overlap no
    /// input.
    pub unsafe fn run_now(&mut self, operation: &Operation) -> Result<()> {
        let Operation { kind, inputs: operands, output } = operation;
        let mut inputs = SmallVec::<[Tensor; 3]>::new();
        for Operand { address, dtype, layout } in operands {
            // SAFETY: the caller's promise.
            inputs.push(unsafe { Tensor::from_raw(*address, *dtype, layout.clone()) }?);
        }
        // SAFETY: the caller's promise.
        let out = &mut unsafe { TensorMut::from_raw(output.address, output.dtype, output.layout.clone()) }?;

        self.launcher.wait_until_sent()?;
        let stream = &self.stream;
        match (kind, &inputs[..]) {
            (Kind::Map(expr), _) => redroc_ops::map(stream, expr, &SmallVec::<[_; 3]>::from_iter(&inputs), out),
            (Kind::Copy, [x])
                if x.dtype() == out.dtype()
                    && x.shape() == out.shape()
                    && is_one_run(&operands[0])
                    && is_one_run(output) =>
            {
                // SAFETY: the caller's promise.
                unsafe { stream.memcpy_dtod(&self.bytes_of(&operands[0]), &mut self.bytes_of(output)) }
            }
            (Kind::Copy, [x]) => redroc_ops::copy(stream, x, out),
            (Kind::Zeros, []) => {
                ensure!(is_one_run(output), "zeros: the output must be contiguous");
                // SAFETY: the caller's promise.
                stream.memset_zeros(&mut unsafe { self.bytes_of(output) })
            }
            (&Kind::Product { alpha, beta, .. }, [x, w]) => self.multiplier.__gemm(alpha, x, w, beta, out),
            // SAFETY: the caller's promise.
            (&Kind::QuantizedProduct(format), [x, _]) => unsafe {
                self.multiply_quantized(x, &operands[1], format, out)
            },
            (&Kind::Unfold(window), [x]) => redroc_ops::unfold(stream, x, window, out),
            (&Kind::Norm { epsilon }, [x, weight]) => redroc_ops::rms_norm(stream, x, Some(weight), epsilon, out),
            (&Kind::Norm { epsilon }, [x, weight, bias]) => {
                redroc_ops::layer_norm(stream, x, Some(weight), Some(bias), epsilon, out)
            }
            (Kind::Softmax, [x]) => redroc_ops::softmax(stream, x, x.shape().len().saturating_sub(1), out),
            (&Kind::Rotate(pairing), [x, cos, sin]) => redroc_ops::rope(stream, x, [cos, sin], pairing, out),
            (&Kind::Reduce(reduction), [x]) => {
                let axes: SmallVec<[usize; 6]> = (out.shape().len()..x.shape().len()).collect();
                redroc_ops::reduce(stream, reduction, x, &axes, out)
            }
            _ => Err(invalid(format_args!("a {} does not take {} inputs", kind.name(), inputs.len()))),
        }
    }

    /// The memory from an operand's address to the end of its last element.
    ///
    /// # Safety
    ///
    /// As for [`run_now`](Self::run_now).
    pub(super) unsafe fn bytes_of(&self, operand: &Operand) -> HipSlice<u8> {
        // SAFETY: the caller's promise.
        unsafe { HipSlice::borrow_raw(&self.stream, operand.address, operand.span()) }
    }
}

/// Whether the elements are adjacent and in order, from the operand's address on.
fn is_one_run(operand: &Operand) -> bool {
    operand.layout.is_contiguous() && operand.layout.offset() == 0
}
