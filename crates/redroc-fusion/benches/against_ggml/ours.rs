//! Runs one case through a queue, in the operations that a model would submit.

use redroc::Result;
use redroc::hip::{DeviceAddress, HipContext};
use redroc_fusion::{Fusion, Kind, Operand, Operation, Queue};
use redroc_ops::{DType, Expr, Layout};

use crate::{Case, KEY_HEADS, QUERY_HEADS};

/// A queue, with operations that take and give contiguous tensors.
struct Tensors(Queue);

impl Tensors {
    fn alloc(&self, dtype: DType, shape: &[usize]) -> Result<Operand> {
        let layout = Layout::contiguous(shape)?;
        // SAFETY: each caller has the whole tensor written.
        Ok(Operand { address: unsafe { self.0.alloc(layout.len() * dtype.size()) }?, dtype, layout })
    }

    fn zeros(&self, dtype: DType, shape: &[usize]) -> Result<Operand> {
        let tensor = self.alloc(dtype, shape)?;
        // SAFETY: the address is the queue's.
        unsafe { self.0.upload(&vec![0; tensor.layout.len() * dtype.size()], tensor.address) }?;
        Ok(tensor)
    }

    /// Frees the inputs, as a model does with what it is done with.
    fn compute<const N: usize>(
        &self,
        kind: Kind,
        inputs: [Operand; N],
        dtype: DType,
        shape: &[usize],
    ) -> Result<Operand> {
        let output = self.alloc(dtype, shape)?;
        let addresses: [DeviceAddress; N] = inputs.each_ref().map(|input| input.address);
        // SAFETY: the addresses are the queue's, and the output is new.
        unsafe { self.0.submit(Operation::new(kind, inputs, output.clone())) }?;
        addresses.into_iter().for_each(|address| self.0.free(address));
        Ok(output)
    }

    /// Keys or values, with each head repeated for the heads of queries that share it.
    fn repeated_heads(&self, dtype: DType, keys: usize, width: usize) -> Result<Operand> {
        let shape = [KEY_HEADS, QUERY_HEADS / KEY_HEADS, keys, width];
        let cache = self.zeros(dtype, &[KEY_HEADS, 1, keys, width])?;
        let repeated =
            self.compute(Kind::Copy, [Operand { layout: cache.layout.broadcast(&shape)?, ..cache }], dtype, &shape)?;
        Ok(Operand { layout: Layout::contiguous(&[QUERY_HEADS, keys, width])?, ..repeated })
    }
}

pub fn run(case: Case) -> Result<()> {
    let tensors = Tensors(Queue::new(HipContext::new(0)?.new_stream()?, Fusion::On)?);
    let product = Kind::Product { alpha: 1.0, beta: 0.0 };
    match case {
        Case::Product { format, n, k } => {
            let weights = tensors.zeros(DType::U8, &[n * k / format.weights() * format.bytes()])?;
            let x = tensors.zeros(DType::F32, &[1, k])?;
            tensors.compute(Kind::QuantizedProduct(format), [x, weights], DType::F32, &[1, n])?;
        }
        Case::Attention { dtype, width, keys } => {
            let q = tensors.zeros(dtype, &[QUERY_HEADS, 1, width])?;
            let k = tensors.repeated_heads(dtype, keys, width)?;
            let v = tensors.repeated_heads(dtype, keys, width)?;
            let k_transposed = Operand { layout: k.layout.permute(&[0, 2, 1])?, ..k };

            let shape = [QUERY_HEADS, 1, keys];
            let dots = tensors.compute(product.clone(), [q, k_transposed], dtype, &shape)?;
            let scores =
                tensors.compute(Kind::Map(Expr::input(0) * (width as f64).sqrt().recip()), [dots], dtype, &shape)?;
            let rows = Operand { layout: Layout::contiguous(&[QUERY_HEADS, keys])?, ..scores };
            let weights = tensors.compute(Kind::Softmax, [rows], dtype, &[QUERY_HEADS, keys])?;
            let weights = Operand { layout: Layout::contiguous(&shape)?, ..weights };
            tensors.compute(product, [weights, v], dtype, &[QUERY_HEADS, 1, width])?;
        }
    }
    tensors.0.session()?.synchronize()
}
