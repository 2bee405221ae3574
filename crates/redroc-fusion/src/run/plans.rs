//! The plan cache: the compiled kernel for each structure of fused launch that has been met.
//!
//! A structure has no size or address in it, so a model's launches find their kernels here at every token, however long
//! its context grows. Programs can be fused in endless ways, though, so the cache drops what was used longest ago.

use redroc::Result;
use redroc::hip::{HipFunction, HipStream};
use redroc_ops::__fused::{Launch, Signature};
use rustc_hash::FxHashMap;

/// A model needs a few dozen. A dropped kernel is still in the disk cache.
const MAX_PLANS: usize = 512;

struct Plan {
    function: HipFunction,
    last_use: u64,
}

pub(crate) struct Plans {
    plans: FxHashMap<Signature, Plan>,
    uses: u64,
    capacity: usize,
}

impl Default for Plans {
    fn default() -> Self {
        Self { plans: FxHashMap::default(), uses: 0, capacity: MAX_PLANS }
    }
}

impl Plans {
    /// The kernel of a launch, which is compiled and loaded if it is not here.
    pub fn prepare(&mut self, stream: &HipStream, launch: &Launch) -> Result<HipFunction> {
        self.uses += 1;
        if let Some(plan) = self.plans.get_mut(launch.signature()) {
            plan.last_use = self.uses;
            return Ok(plan.function.clone());
        }

        let function = launch.load(stream)?;
        if self.plans.len() >= self.capacity {
            // The stream keeps a kernel loaded until its launches have run.
            let oldest = self.plans.values().map(|plan| plan.last_use).min();
            self.plans.retain(|_, plan| Some(plan.last_use) != oldest);
        }
        self.plans.insert(launch.signature().clone(), Plan { function: function.clone(), last_use: self.uses });
        Ok(function)
    }
}

#[cfg(test)]
mod tests {
    use redroc::hip::{DevicePtr, HipContext};
    use redroc_ops::__fused::{Access, Program, Register, Step, jobs};
    use redroc_ops::{DType, Expr};

    use super::*;

    #[test]
    fn a_full_cache_drops_the_plan_that_was_used_longest_ago() {
        let stream = HipContext::new(0).unwrap().new_stream().unwrap();
        let out = stream.alloc_zeros::<i32>(1).unwrap();
        let launch_of = |expr: &Expr| {
            let apply = Step::Apply { expr, inputs: [].into_iter().collect(), dtype: DType::I32 };
            let store = Step::Store { tensor: 0, from: Register { step: 0, dtype: DType::I32 } };
            let access = Access { address: out.as_view().address(), strides: [0; _] };
            jobs(&[Program { shape: [1][..].into(), steps: vec![apply, store], tensors: [access][..].into() }])
        };
        let launches = [Expr::from(5), -Expr::from(5), Expr::from(5).square()].each_ref().map(launch_of);

        let mut plans = Plans { capacity: 2, ..Plans::default() };
        for (index, expected) in [(0, 5), (1, -5), (0, 5), (2, 25)] {
            let function = plans.prepare(&stream, &launches[index]).unwrap();
            // SAFETY: the program writes the one element of `out`.
            unsafe { launches[index].enqueue(&stream, &function) }.unwrap();
            assert_eq!(stream.clone_dtoh(&out).unwrap(), [expected]);
        }
        assert_eq!(launches.each_ref().map(|launch| plans.plans.contains_key(launch.signature())), [true, false, true]);
    }
}
