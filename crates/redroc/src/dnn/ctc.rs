//! Connectionist temporal classification.
//!
//! MIOpen's kernel raises every logarithm to −10²⁰, which makes a finite loss of a NaN or of an impossible
//! target. So `ctc.hip` stands in for it.

use super::check::{LIMIT, int, length, require};
use super::kernels::{kernel_file, launch};
use super::{Miopen, Shape, Softmax, Tensor};
use crate::Result;
use crate::hip::library::own_kernels::KernelFile;
use crate::hip::{DevicePtr, DevicePtrMut};

const KERNELS: KernelFile = kernel_file!("ctc.hip");
/// Enough to occupy any GPU. Each block loops over its share of a larger batch.
const MOST_BLOCKS: usize = 1 << 16;

/// What one sequence of a batch should spell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CtcTarget<'a> {
    /// At least one class, none of which is the blank.
    pub labels: &'a [usize],
    /// How many time steps the sequence has: at least one for each label, and one more between each
    /// pair of equal neighbours.
    pub steps: usize,
}

/// Checks all that the kernel indexes with, and gives the number of states of the longest target.
fn check_targets(targets: &[CtcTarget], blank: usize, shape: Shape) -> Result<usize> {
    let [time, batch, classes] = [0, 1, 2].map(|axis| shape.dims()[axis]);
    length("targets", targets.len(), batch)?;
    for (index, &CtcTarget { labels, steps }) in targets.iter().enumerate() {
        require!(!labels.is_empty(), "`targets[{index}]` has no labels");
        for (place, &label) in labels.iter().enumerate() {
            require!(label < classes, "`targets[{index}].labels[{place}]` is {label}, but there are {classes} classes");
            require!(label != blank, "`targets[{index}].labels[{place}]` is the blank, {blank}");
        }
        let least = labels.len() + labels.windows(2).filter(|pair| pair[0] == pair[1]).count();
        require!(steps <= time, "`targets[{index}].steps` is {steps}, but `x` has {time} time steps");
        require!(steps >= least, "`targets[{index}].steps` is {steps}, but its labels need {least}");
    }
    let longest = targets.iter().map(|target| target.labels.len()).max().unwrap_or(0);
    let width = 2 * longest + 1;
    let states = (time * batch).saturating_mul(width);
    require!(states <= LIMIT, "the problem is too large: it has {states} states, and the most is {LIMIT}");
    Ok(width)
}

/// # CTC loss
impl Miopen {
    /// Sets `losses` to the negative log-likelihood of each target, and `dx` to the gradient of their sum.
    ///
    /// `x` is time × batch × classes and row-major, and holds scores before the softmax. `dx` is zero
    /// after the end of a sequence. A target that scores of −∞ rule out has an infinite loss, and a NaN
    /// gradient. This call uploads the targets, and so may wait for the stream's earlier work.
    ///
    /// # Errors
    ///
    /// If the shapes or lengths do not agree, or a target breaks the rules of [`CtcTarget`].
    pub fn ctc_loss(
        &self,
        x: &Tensor<f32, impl DevicePtr<f32>>,
        targets: &[CtcTarget],
        blank: usize,
        losses: &mut impl DevicePtrMut<f32>,
        dx: &mut Tensor<f32, impl DevicePtrMut<f32>>,
    ) -> Result<()> {
        self.stream().routine("ctc_loss", || {
            x.shape().expect_rank("x", 3)?;
            let shape = Shape::new(x.shape().dims())?;
            x.expect("x", shape)?;
            let dx = dx.expect("dx", shape)?;
            let [time, batch, classes] = [0, 1, 2].map(|axis| shape.dims()[axis]);
            int("blank", blank, 0..=classes - 1)?;
            let width = check_targets(targets, blank, shape)?;
            length("losses", losses.as_view().len(), batch)?;

            let mut labels: Vec<u32> = Vec::new();
            // Each is a `Target` of `ctc.hip`.
            let mut places: Vec<[u32; 3]> = Vec::new();
            for target in targets {
                places.push([labels.len(), target.labels.len(), target.steps].map(|number| number as u32));
                labels.extend(target.labels.iter().map(|&label| label as u32));
            }
            let labels = self.stream().clone_htod(&labels)?;
            let places = self.stream().clone_htod(&places)?;
            let tables = self.stream().uninitialised::<f32>(batch * time * width)?;
            let spare_rows = self.stream().uninitialised::<f32>(batch * 2 * width)?;
            let mut logs = Tensor::uninitialised(self.stream(), shape)?;
            self.softmax_into(Softmax::LogAlong(2), x, &mut logs)?;

            let blocks = batch.min(MOST_BLOCKS);
            let [time, batch, classes, blank, width] = [time, batch, classes, blank, width].map(|number| number as u32);
            // SAFETY: `check_targets` checked every index, the tables have room for the longest target, and
            // `losses` and `dx` are borrowed mutably.
            unsafe {
                launch!(
                    self,
                    KERNELS,
                    ctc::<f32>,
                    blocks,
                    [
                        time,
                        batch,
                        classes,
                        blank,
                        width,
                        places,
                        labels,
                        logs.as_view(),
                        tables,
                        spare_rows,
                        losses.as_view(),
                        dx.view
                    ]
                )
            }
        })
    }
}
