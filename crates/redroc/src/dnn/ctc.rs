//! Connectionist temporal classification.

use redroc_sys::miopen::{miopenCTCLossAlgo_t, miopenDataType_t};

use super::check::{LIMIT, int, length, require};
use super::{Miopen, Shape, Tensor};
use crate::Result;
use crate::hip::{DevicePtr, DevicePtrMut};

/// What one sequence of a batch should spell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CtcTarget<'a> {
    /// At least one class, none of which is the blank.
    pub labels: &'a [usize],
    /// How many time steps the sequence has: at least one for each label, and one more between each
    /// pair of equal neighbours.
    pub steps: usize,
}

/// All labels in a row, each target's number of labels, and each one's number of steps.
///
/// MIOpen's kernel indexes with these, and MIOpen checks only their upper bounds.
fn flatten(targets: &[CtcTarget], blank: usize, shape: Shape) -> Result<[Vec<i32>; 3]> {
    let [time, batch, classes] = [0, 1, 2].map(|axis| shape.dims()[axis]);
    length("targets", targets.len(), batch)?;
    for (index, &CtcTarget { labels, steps }) in targets.iter().enumerate() {
        require!(!labels.is_empty(), "`targets[{index}]` has no labels, which MIOpen cannot handle");
        for (place, &label) in labels.iter().enumerate() {
            require!(label < classes, "`targets[{index}].labels[{place}]` is {label}, but there are {classes} classes");
            require!(label != blank, "`targets[{index}].labels[{place}]` is the blank, {blank}");
        }
        let least = labels.len() + labels.windows(2).filter(|pair| pair[0] == pair[1]).count();
        require!(steps <= time, "`targets[{index}].steps` is {steps}, but `x` has {time} time steps");
        require!(steps >= least, "`targets[{index}].steps` is {steps}, but its labels need {least}");
    }
    let longest = targets.iter().map(|target| target.labels.len()).max().unwrap_or(0);
    let paths = (time * batch).saturating_mul(2 * longest + 1);
    require!(paths <= LIMIT, "the problem is too large: it has {paths} states, and MIOpen counts to {LIMIT}");
    Ok([
        targets.iter().flat_map(|target| target.labels).map(|&label| label as i32).collect(),
        targets.iter().map(|target| target.labels.len() as i32).collect(),
        targets.iter().map(|target| target.steps as i32).collect(),
    ])
}

/// # CTC loss
impl Miopen {
    /// Sets `losses` to the negative log-likelihood of each target, and `dx` to the gradient of their sum.
    ///
    /// `x` is time × batch × classes and row-major, and holds scores before the softmax. `dx` is zero
    /// after the end of a sequence. This call waits for the stream's earlier work.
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
            let (x, _) = (x.expect("x", shape)?, dx.expect("dx", shape)?);
            let blank_id = int("blank", blank, 0..=shape.dims()[2] - 1)?;
            let lists = flatten(targets, blank, shape)?;
            length("losses", losses.as_view().len(), targets.len())?;

            let (loss, all) =
                (descriptor!(miopenCreateCTCLossDescriptor, miopenDestroyCTCLossDescriptor)?, x.describe()?);
            let (ctc, d, [labels, counts, steps]) = (loss.raw(), all.raw(), lists.each_ref().map(|list| list.as_ptr()));
            let algorithm = miopenCTCLossAlgo_t::MIOPEN_CTC_LOSS_ALGO_DETERMINISTIC;
            // SAFETY: there is a count and a number of steps for each sequence, and the counts add up.
            let bytes: usize = self.run(&[], |h| unsafe {
                call!(miopen::miopenSetCTCLossDescriptor(ctc, miopenDataType_t::miopenFloat, blank_id, true))?;
                get!(|n| miopen::miopenGetCTCLossWorkspaceSize(h, d, d, labels, counts, steps, algorithm, ctc, n))
            })?;
            require!(bytes / 4 <= LIMIT, "the problem is too large: MIOpen counts to {LIMIT} elements of workspace");
            let workspace = self.stream().alloc_zeros::<u8>(bytes)?;
            self.stream().memset_zeros(&mut dx.as_view_mut())?;
            // MIOpen copies the labels into the workspace without regard to the stream's order.
            self.stream().synchronize()?;

            let (losses, dx, work) = (losses.as_view(), dx.operand(), workspace.as_view());
            let (spans, x, dx) = ([x.span(), dx.span(), losses.span(), work.span()], x.raw(), dx.raw());
            let (losses, work) = (losses.raw(), work.raw());
            // SAFETY: `flatten` checked every index, and MIOpen sized the workspace.
            self.run(&spans, |h| unsafe {
                call!(miopen::miopenCTCLoss(h, d, x, labels, counts, steps, losses, d, dx, algorithm, ctc, work, bytes))
            })
        })
    }
}
