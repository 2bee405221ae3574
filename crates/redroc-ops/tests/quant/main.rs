//! Tests products by unquantized (`dense`) and quantized matrices against `ndarray`'s products in `f64`.
//!
//! A product multiplies `x`, of m × k, by weights of k × n. [`formats`] decodes quantized weights on the host. In a
//! *routed* product there are several matrices, the *experts*. It has one *slot* of work for each row of the result,
//! which names the expert to multiply by and the row to write.

#[path = "../rig/disassembly.rs"]
mod disassembly;
#[path = "../rig/mod.rs"]
mod rig;

mod dense;
mod formats;
mod many_rows;
mod quantized;
mod sweep;

use ndarray::{Array2, ArrayD, ArrayView2, Axis, Ix2, arr1};
use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use redroc_ops::*;
use redroc_tests::assert_refused;
use rig::{HostElement, Rig, UNWRITTEN, Uploaded};

/// A matrix in `f64`, for the host's reference.
fn f64_matrix<T: HostElement>(values: ndarray::ArrayViewD<T>) -> Array2<f64> {
    values.mapv(T::f64).into_dimensionality::<Ix2>().unwrap()
}

/// Random choices of a mixture of experts.
struct Mixture {
    /// The expert of each slot.
    experts: Uploaded<u32>,
    /// A permutation: the row of the result that each slot writes.
    order: Uploaded<u32>,
    /// A factor for each row of the result.
    scales: Uploaded<f32>,
}

impl Mixture {
    /// Draws one of `experts` experts for each of `slots` slots, and an order and scales for as many rows.
    fn new(rig: &mut Rig, experts: u32, slots: u32) -> Self {
        let chosen: Vec<u32> = (0..slots).map(|_| rig.rng.random_range(0..experts)).collect();
        let mut order: Vec<u32> = (0..slots).collect();
        order.shuffle(&mut rig.rng);
        // `ordinary` values are within ±4, so the scales are within ±1.
        let scales = rig.ordinary::<f32>(&[slots as usize]) / 4.0;
        let [experts, order] = [chosen, order].map(|list| rig.dense(&arr1(&list).into_dyn()));
        Self { experts, order, scales: rig.dense(&scales) }
    }

    /// Calls `product` with the routes: the experts alone, or with the order and the scales too.
    fn route<R>(&self, ordered_and_scaled: bool, product: impl FnOnce(Routes) -> R) -> R {
        let experts = self.experts.tensor();
        let order = self.order.tensor();
        let scales = self.scales.tensor();
        product(if ordered_and_scaled {
            Routes::new(&experts).ordered(&order).scaled(&scales)
        } else {
            Routes::new(&experts)
        })
    }

    /// The host's result, for experts that are k × n. Consecutive rows of the result share a row of `x`.
    fn expected<T: HostElement>(
        &self,
        ordered_and_scaled: bool,
        x: ArrayView2<f64>,
        experts: &[Array2<f64>],
    ) -> ArrayD<T> {
        let chosen = self.experts.read();
        let order = self.order.read();
        let scales = self.scales.read();
        let mut out = Array2::zeros([chosen.len(), experts[0].ncols()]);
        let slots_per_row = chosen.len() / x.nrows();
        for (slot, &expert) in chosen.iter().enumerate() {
            let row = if ordered_and_scaled { order[slot] as usize } else { slot };
            let scale = if ordered_and_scaled { scales[row].into() } else { 1.0 };
            out.row_mut(row).assign(&(x.row(row / slots_per_row).dot(&experts[expert as usize]) * scale));
        }
        out.mapv(T::from_f64).into_dyn()
    }
}
