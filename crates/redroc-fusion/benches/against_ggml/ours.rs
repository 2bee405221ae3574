//! Runs one case through a queue, in the operations that a model would submit.

use redroc::Result;
use redroc::hip::{DeviceAddress, HipContext};
use redroc_fusion::{Fusion, Kind, Operand, Operation, Queue};
use redroc_ops::{DType, Expr, Layout};

use crate::{Case, KEY_HEADS, QUERY_HEADS, causal_mask};

/// A queue, with operations that take and give contiguous tensors.
struct Tensors(Queue);

impl Tensors {
    fn alloc(&self, dtype: DType, shape: &[usize]) -> Result<Operand> {
        let layout = Layout::contiguous(shape)?;
        // SAFETY: each caller has the whole tensor written.
        Ok(Operand { address: unsafe { self.0.alloc(layout.len() * dtype.size()) }?, dtype, layout })
    }

    fn upload(&self, dtype: DType, shape: &[usize], bytes: Vec<u8>) -> Result<Operand> {
        let tensor = self.alloc(dtype, shape)?;
        // SAFETY: the address is the queue's.
        unsafe { self.0.upload(&bytes, tensor.address) }?;
        Ok(tensor)
    }

    fn zeros(&self, dtype: DType, shape: &[usize]) -> Result<Operand> {
        self.upload(dtype, shape, vec![0; shape.iter().product::<usize>() * dtype.size()])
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
    match case {
        Case::Product { format, m, n, k } => {
            let weights = tensors.zeros(DType::U8, &[n * k / format.weights() * format.bytes()])?;
            let x = tensors.zeros(DType::F32, &[m, k])?;
            tensors.compute(Kind::QuantizedProduct(format), [x, weights], DType::F32, &[m, n])?;
        }
        Case::Experts(_) => unreachable!("a mixture needs no queue"),
        Case::Attention { dtype, width, queries, keys, is_causal, may_round } => {
            let product = Kind::Product { alpha: 1.0, beta: 0.0, may_round };
            let q = tensors.zeros(dtype, &[QUERY_HEADS, queries, width])?;
            let k = tensors.repeated_heads(dtype, keys, width)?;
            let v = tensors.repeated_heads(dtype, keys, width)?;
            let k_transposed = Operand { layout: k.layout.permute(&[0, 2, 1])?, ..k };
            let mask =
                tensors.upload(DType::U8, &[queries, keys], causal_mask(queries, keys).map(u8::from).collect())?;

            let shape = [QUERY_HEADS, queries, keys];
            let dots = tensors.compute(product.clone(), [q, k_transposed], dtype, &shape)?;
            let mut scores =
                tensors.compute(Kind::Map(Expr::input(0) * (width as f64).sqrt().recip()), [dots], dtype, &shape)?;
            if is_causal {
                let mask = Operand { layout: mask.layout.broadcast(&shape)?, ..mask };
                let hidden = tensors.compute(Kind::Map(f64::NEG_INFINITY.into()), [], dtype, &[])?;
                let hidden = Operand { layout: hidden.layout.broadcast(&shape)?, ..hidden };
                let select = Kind::Map(Expr::select(Expr::input(0), Expr::input(1), Expr::input(2)));
                scores = tensors.compute(select, [mask, hidden, scores], dtype, &shape)?;
            }
            let matrix = [QUERY_HEADS * queries, keys];
            let rows = Operand { layout: Layout::contiguous(&matrix)?, ..scores };
            let weights = tensors.compute(Kind::Softmax, [rows], dtype, &matrix)?;
            let weights = Operand { layout: Layout::contiguous(&shape)?, ..weights };
            tensors.compute(product, [weights, v], dtype, &[QUERY_HEADS, queries, width])?;
        }
    }
    tensors.0.session()?.synchronize()
}
