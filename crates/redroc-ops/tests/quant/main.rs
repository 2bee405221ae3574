//! Compares products with dense and quantized matrices with sums made on the host.

#[path = "../rig/mod.rs"]
mod rig;

mod dense;
mod formats;
mod quantized;
mod sweep;

use ndarray::{Array2, ArrayD, ArrayView2, Axis, Ix2, arr1};
use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use redroc_ops::*;
use redroc_tests::assert_refused;
use rig::{Host, Placed, Rig};

fn wide<T: Host>(values: ndarray::ArrayViewD<T>) -> Array2<f64> {
    values.mapv(T::f64).into_dimensionality::<Ix2>().unwrap()
}

/// Random choices of a mixture of experts.
struct Mixture {
    experts: Placed<u32>,
    order: Placed<u32>,
    scales: Placed<f32>,
}

impl Mixture {
    fn new(rig: &mut Rig, experts: u32, slots: u32) -> Self {
        let chosen: Vec<u32> = (0..slots).map(|_| rig.rng.random_range(0..experts)).collect();
        let mut order: Vec<u32> = (0..slots).collect();
        order.shuffle(&mut rig.rng);
        let scales = rig.tame::<f32>(&[slots as usize]) / 4.0;
        let [experts, order] = [chosen, order].map(|list| rig.dense(&arr1(&list).into_dyn()));
        Self { experts, order, scales: rig.dense(&scales) }
    }

    /// Gives a product its routes: the experts alone, or with the order and the scales.
    fn route<R>(&self, full: bool, product: impl FnOnce(Routes) -> R) -> R {
        let experts = self.experts.tensor();
        let order = self.order.tensor();
        let scales = self.scales.tensor();
        product(if full { Routes::new(&experts).ordered(&order).scaled(&scales) } else { Routes::new(&experts) })
    }

    /// The result, for experts that are k×n.
    fn expected<T: Host>(&self, full: bool, x: ArrayView2<f64>, experts: &[Array2<f64>]) -> ArrayD<T> {
        let chosen = self.experts.read();
        let order = self.order.read();
        let scales = self.scales.read();
        let mut out = Array2::zeros([chosen.len(), experts[0].ncols()]);
        for (slot, &expert) in chosen.iter().enumerate() {
            let row = if full { order[slot] as usize } else { slot };
            let share = chosen.len() / x.nrows();
            let scale = if full { scales[row].into() } else { 1.0 };
            out.row_mut(row).assign(&(x.row(row / share).dot(&experts[expert as usize]) * scale));
        }
        out.mapv(T::from_f64).into_dyn()
    }
}
