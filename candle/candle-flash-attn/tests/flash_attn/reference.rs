//! Attention for one sequence, on the host in `f64`, and the random tensors that the tests give it.

use candle_core::{DType, Device, Tensor};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

pub fn gpu() -> Device {
    // Each `Device` has an identity of its own, and an operation's tensors must share one.
    static GPU: std::sync::OnceLock<Device> = std::sync::OnceLock::new();
    GPU.get_or_init(|| Device::new_cuda(0).unwrap()).clone()
}

/// Sixteenths from −2 to 2, which both types hold exactly.
pub fn random(seed: u64, shape: &[usize], dtype: DType) -> Tensor {
    let mut rng = StdRng::seed_from_u64(seed);
    let values = (0..shape.iter().product()).map(|_| rng.random_range(-32..=32) as f32 / 16.0);
    let on_cpu = Tensor::from_vec(values.collect(), shape, &Device::Cpu).unwrap();
    on_cpu.to_dtype(dtype).unwrap().to_device(&gpu()).unwrap()
}

fn on_host(tensor: &Tensor) -> Vec<Vec<Vec<f64>>> {
    tensor.to_device(&Device::Cpu).unwrap().to_dtype(DType::F64).unwrap().to_vec3().unwrap()
}

pub const SCALE: f32 = 0.3;

#[derive(Clone, Debug, Default)]
pub struct Reference {
    pub before: Option<usize>,
    pub after: Option<usize>,
    pub cap: Option<f32>,
    pub slopes: Vec<f32>,
    pub spans: Vec<[i32; 2]>,
}

impl Reference {
    pub fn causal() -> Self {
        Self { after: Some(0), ..Self::default() }
    }

    fn sees(&self, position: i64, key: i64) -> bool {
        let is_within =
            |limit: Option<usize>, distance: i64| limit.is_none_or(|limit| distance as i128 <= limit as i128);
        let holds_both =
            |&[start, end]: &[i32; 2]| [position, key].iter().all(|at| (start.into()..end.into()).contains(at));
        (is_within(self.before, position - key) && is_within(self.after, key - position))
            || self.spans.iter().any(holds_both)
    }

    /// Each tensor is one sequence: `[tokens, heads, width]`.
    #[track_caller]
    pub fn check(&self, qkv: [Tensor; 3], found: &Tensor) {
        assert_eq!((found.dims(), found.dtype()), (qkv[0].dims(), qkv[0].dtype()));
        // The weights and the result are rounded once each, and no value exceeds 2.
        let tolerance = if found.dtype() == DType::F16 { 2.2e-3 } else { 1.7e-2 };
        let sharers = qkv[0].dims()[1] / qkv[1].dims()[1];
        let [q, k, v] = qkv.each_ref().map(on_host);
        for (query, heads) in on_host(found).iter().enumerate() {
            let position = query as i64 + k.len() as i64 - q.len() as i64;
            for (head, columns) in heads.iter().enumerate() {
                let weight = |key: usize| {
                    let dot: f64 = q[query][head].iter().zip(&k[key][head / sharers]).map(|(a, b)| a * b).sum();
                    let score = dot * f64::from(SCALE);
                    let capped = self.cap.map(f64::from).map_or(score, |cap| cap * (score / cap).tanh());
                    let slope = self.slopes.get(head).copied().map_or(0.0, f64::from);
                    (key, (capped - slope * (position - key as i64).abs() as f64).exp())
                };
                let weights = Vec::from_iter((0..k.len()).filter(|&key| self.sees(position, key as i64)).map(weight));
                let total: f64 = weights.iter().map(|(_, weight)| weight).sum();
                for (column, found) in columns.iter().enumerate() {
                    let terms = weights.iter().map(|&(key, weight)| weight / total * v[key][head / sharers][column]);
                    let expected: f64 = terms.sum();
                    let place = [query, head, column];
                    assert!((found - expected).abs() <= tolerance, "{place:?} is {found}, not {expected}, in {self:?}");
                }
            }
        }
    }
}
