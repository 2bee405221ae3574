//! Seeded random programs over candle's tensors.
//!
//! A program keeps a pool of matrices. Each step makes one from others, changes one in place, drops one or reads one.
//! What it reads is its result. No choice depends on a value, so one seed takes the same steps on every run.

use candle_nn::ops::{layer_norm, rms_norm, softmax_last_dim};
use candle_nn::rotary_emb::{rope, rope_i};
use candle_rocm::backend::BackendStorage;
use candle_rocm::cuda::WrapErr;
use candle_rocm::cuda::cudarc::driver::{DevicePtr, LaunchConfig, PushKernelArg};
use candle_rocm::quantized::{GgmlDType, QMatMul, QTensor};
use candle_rocm::{CpuStorage, CudaStorage, CustomOp1, DType, Device, Layout, Module, Result, Shape, Tensor, Var};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

const COLUMNS: usize = 64;

/// Which steps a program may take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Steps {
    /// Those without a sum. Fusing them must not change a bit.
    Exact,
    /// Also norms, products and reductions. Every step is smooth, so that a small difference stays small.
    WithSums,
}

pub struct Program {
    rng: SmallRng,
    steps: Steps,
    device: Device,
    dtype: DType,
    rows: usize,
    /// Each is `rows`×[`COLUMNS`], with any strides.
    pool: Vec<Tensor>,
    /// Rows that grow by concatenation, as a model's keys do.
    cache: Tensor,
    reads: Vec<Vec<f32>>,
}

/// Reverses a contiguous tensor of `f32`. The kernel gets its input's address in GPU memory, where nothing can see it.
struct Reverse;

impl CustomOp1 for Reverse {
    fn name(&self) -> &'static str {
        "reverse"
    }

    fn cpu_fwd(&self, _: &CpuStorage, _: &Layout) -> Result<(CpuStorage, Shape)> {
        unreachable!("programs run on the GPU")
    }

    fn cuda_fwd(&self, storage: &CudaStorage, layout: &Layout) -> Result<(CudaStorage, Shape)> {
        const SOURCE: &str = r#"extern "C" __global__ void reverse(const float** x, float* out, unsigned n) {
            const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n) out[i] = (*x)[n - 1 - i];
        }"#;
        let device = storage.device();
        let x = storage.as_cuda_slice::<f32>()?.slice(layout.start_offset()..);
        let address = device.clone_htod(&[x.device_ptr(x.stream()).0])?;
        let len = layout.shape().elem_count() as u32;
        let out = device.alloc_zeros::<f32>(len as usize)?;
        let kernel = device.get_or_load_custom_func("reverse", "reverse", SOURCE)?;
        // SAFETY: both buffers have `len` elements.
        unsafe { kernel.builder().arg(&address).arg(&out).arg(&len).launch(LaunchConfig::for_num_elems(len)) }.w()?;
        Ok((CudaStorage::wrap_cuda_slice(out, device.clone()), layout.shape().clone()))
    }
}

impl Program {
    /// `shared` is a tensor of [`COLUMNS`] that other threads' programs read too.
    pub fn new(seed: u64, steps: Steps, dtype: DType, shared: &Tensor) -> Result<Self> {
        let mut rng = SmallRng::seed_from_u64(seed);
        let rows = *[1, 2, 3, 12].choose(&mut rng).unwrap();
        let first = shared.to_dtype(dtype)?.broadcast_as((rows, COLUMNS))?;
        let device = shared.device().clone();
        let cache = first.contiguous()?.unsqueeze(1)?;
        let mut program = Self { rng, steps, device, dtype, rows, pool: vec![first], cache, reads: Vec::new() };
        for _ in 0..2 {
            let fresh = program.fresh(&[rows, COLUMNS])?;
            program.pool.push(fresh);
        }
        Ok(program)
    }

    /// Takes this many steps, and gives every read. The last ones are of all that is left.
    pub fn run(mut self, count: usize) -> Result<Vec<Vec<f32>>> {
        for _ in 0..count {
            self.step()?;
        }
        for tensor in std::mem::take(&mut self.pool).into_iter().chain([self.cache.clone()]) {
            self.read(&tensor)?;
        }
        Ok(self.reads)
    }

    fn read(&mut self, tensor: &Tensor) -> Result<()> {
        self.reads.push(tensor.to_device(&Device::Cpu)?.to_dtype(DType::F32)?.flatten_all()?.to_vec1()?);
        Ok(())
    }

    fn fresh_on_cpu(&mut self, shape: &[usize]) -> Result<Tensor> {
        let values = (0..shape.iter().product()).map(|_: usize| self.rng.random_range(-1f32..1.0)).collect();
        Tensor::from_vec(values, shape, &Device::Cpu)
    }

    fn fresh(&mut self, shape: &[usize]) -> Result<Tensor> {
        self.fresh_on_cpu(shape)?.to_dtype(self.dtype)?.to_device(&self.device)
    }

    /// Mostly the newest tensor, so that steps form chains.
    fn pick(&mut self) -> Tensor {
        let index =
            if self.rng.random_bool(0.6) { self.pool.len() - 1 } else { self.rng.random_range(0..self.pool.len()) };
        self.pool[index].clone()
    }

    fn step(&mut self) -> Result<()> {
        let result = match self.rng.random_range(0..20) {
            0..7 => self.elementwise()?,
            7..10 => self.rearranged()?,
            10..12 => self.changed_in_place()?,
            12 => self.gradient()?,
            13 => self.pick().to_dtype(DType::F32)?.contiguous()?.apply_op1_no_bwd(&Reverse)?.to_dtype(self.dtype)?,
            14 => {
                let tensor = self.pick();
                return self.read(&tensor);
            }
            _ if self.steps == Steps::WithSums => self.with_sums()?,
            _ => self.uneven()?,
        };
        // The newest tensor is often a temporary, and any other may be dropped.
        if self.rng.random_bool(0.6) && self.pool.len() > 2 {
            self.pool.pop();
        }
        if self.pool.len() > 4 {
            self.pool.remove(self.rng.random_range(0..self.pool.len()));
        }
        self.pool.push(result);
        Ok(())
    }

    /// None of these makes a value or a difference much larger.
    fn elementwise(&mut self) -> Result<Tensor> {
        let [x, y] = [self.pick(), self.pick()];
        match self.rng.random_range(0..7) {
            0 => (x + y)? * 0.5,
            1 => x.tanh()? * y,
            2 => x.affine(-0.7, 0.3),
            3 => x.silu()? - y.sin()?,
            4 => (x * y.sin()?)? + self.pick().affine(0.1, 0.0)?,
            5 => x.broadcast_sub(&y.narrow(1, 5, 1)?.cos()?),
            _ => x.to_dtype(DType::F32)?.gelu()?.to_dtype(self.dtype),
        }
    }

    /// Elementwise steps with jumps, or that overflow or round coarsely.
    fn uneven(&mut self) -> Result<Tensor> {
        let [x, y] = [self.pick(), self.pick()];
        match self.rng.random_range(0..5) {
            0 => x.lt(&y)?.where_cond(
                &y.exp()?,
                &Tensor::new(0.25f32, &self.device)?.to_dtype(self.dtype)?.broadcast_as(x.shape())?,
            ),
            1 => x.maximum(&y)?.abs()?.sqrt(),
            2 => x / (y.sqr()? + 0.01)?,
            3 => (x.abs()? * 9.0)?.to_dtype(DType::F32)?.to_dtype(DType::U8)?.to_dtype(self.dtype),
            _ => x.to_dtype(DType::F32)?.to_dtype(DType::BF16)?.to_dtype(DType::F64)?.sin()?.to_dtype(self.dtype),
        }
    }

    fn rearranged(&mut self) -> Result<Tensor> {
        let [x, y] = [self.pick(), self.pick()];
        let rows = self.rows;
        match self.rng.random_range(0..8) {
            0 => x.t()?.contiguous()?.t(),
            1 => x.reshape((rows, 4, 16))?.transpose(1, 2)?.reshape((rows, COLUMNS)),
            2 => Tensor::cat(&[x.narrow(1, 40, 24)?.neg()?, y.narrow(1, 3, 40)?.contiguous()?], 1),
            3 => Tensor::cat(&[&x.narrow(1, 16, 16)?.contiguous()?; 4], 1),
            4 => x.index_select(&Tensor::from_iter((0..rows as u32).rev(), &self.device)?, 0).or_else(|_| x.copy()),
            5 => {
                let [cos, sin] = [(); 2].map(|()| self.fresh(&[1, 16]).and_then(|table| table * 0.7));
                let rotate = if self.rng.random() { rope } else { rope_i };
                rotate(&x.contiguous()?.reshape((rows, 2, 1, 32))?, &cos?, &sin?)?.reshape((rows, COLUMNS))
            }
            _ => {
                // The earlier cache is still read after a later one has been made from it, and may be extended again.
                let earlier = self.cache.clone();
                for part in [&x, &y, &x] {
                    self.cache = Tensor::cat(&[&self.cache, &part.contiguous()?.unsqueeze(1)?], 1)?;
                    self.cache.narrow(1, 0, 1)?.neg()?;
                }
                let branch = Tensor::cat(&[&earlier, &y.neg()?.unsqueeze(1)?], 1)?;
                let last = branch.dim(1)? - 1;
                (branch.get_on_dim(1, last)? + self.cache.get_on_dim(1, last)?)? * 0.5
            }
        }
    }

    /// Changes a tensor that other tensors of the pool may share storage with, or have been computed from.
    fn changed_in_place(&mut self) -> Result<Tensor> {
        let target = self.pick().contiguous()?;
        let before = target.copy()?;
        match self.rng.random_range(0..4) {
            0 => target.slice_set(&self.pick().narrow(1, 8, 24)?.neg()?, 1, self.rng.random_range(0..40))?,
            1 => target.narrow(1, 7, 9)?.zero_set()?,
            2 => target.slice_set(&self.pick().cos()?, 0, 0)?,
            _ => {
                let places = Tensor::new(&[3u32, 60], &self.device)?.broadcast_as((self.rows, 2))?.contiguous()?;
                target.scatter_set(&places, &self.pick().narrow(1, 0, 2)?.neg()?, 1)?;
            }
        }
        self.pool.insert(0, target.clone());
        (before + target)? * 0.5
    }

    /// A step of gradient descent, by backpropagation.
    fn gradient(&mut self) -> Result<Tensor> {
        let variable = Var::from_tensor(&self.pick())?;
        let mut hidden = (variable.as_tensor() * self.pick().sin()?)?.tanh()?;
        if self.steps == Steps::WithSums {
            hidden = hidden.matmul(&(self.fresh(&[COLUMNS, COLUMNS])? * 0.1)?.t()?)?.silu()?;
        }
        let gradients = hidden.sqr()?.sum_all()?.backward()?;
        variable.set(&(variable.as_tensor() - (gradients.get(&variable).unwrap() * 0.25)?)?)?;
        Ok(variable.as_detached_tensor())
    }

    fn with_sums(&mut self) -> Result<Tensor> {
        let [x, y] = [self.pick().contiguous()?, self.pick()];
        let weight = self.fresh(&[COLUMNS])?;
        // A large epsilon keeps a norm from magnifying the differences in a small row.
        let normed = rms_norm(&x, &weight, 0.5)?;
        let linear = |program: &mut Self| (program.fresh(&[COLUMNS, COLUMNS])? * 0.15)?.t();
        match self.rng.random_range(0..7) {
            0 => layer_norm(&x, &weight, &self.fresh(&[COLUMNS])?, 0.5),
            1 => x.broadcast_div(&(x.sqr()?.mean_keepdim(1)? + 1.0)?.sqrt()?),
            2 => x.broadcast_sub(&y.max_keepdim(1)?.tanh()?),
            3 => normed.matmul(&linear(self)?)?.broadcast_add(&weight)?.tanh()? + y,
            4 => normed.matmul(&linear(self)?)?.silu()? * normed.matmul(&linear(self)?)?,
            5 if self.dtype == DType::F32 || self.rows <= 8 => {
                let weights = (self.fresh_on_cpu(&[COLUMNS, COLUMNS])? * 0.01)?;
                QMatMul::from_qtensor(QTensor::quantize_onto(&weights, GgmlDType::Q8_0, &self.device)?)?
                    .forward(&normed)?
                    + y
            }
            _ => {
                // Each row is two heads of queries, which share one head of keys and values.
                let keys = self.cache.narrow(2, 0, 32)?.contiguous()?;
                let keys = Tensor::cat(&[&keys, &keys], 1)?.reshape((2 * self.rows, (), 32))?;
                let scores = (x.reshape((2 * self.rows, 1, 32))?.matmul(&keys.t()?)? * 0.1)?;
                softmax_last_dim(&scores)?.matmul(&keys)?.reshape((self.rows, COLUMNS))
            }
        }
    }
}

/// A tensor for [`Program::new`], which is itself still pending.
pub fn shared_input(device: &Device) -> Result<Tensor> {
    Tensor::arange(0f32, COLUMNS as f32, device)?.sin()
}
