//! The loss of connectionist temporal classification (CTC), and its gradient.
//!
//! MIOpen's kernel clamps every logarithm at −10²⁰, which gives a finite loss for a NaN or an impossible target. So
//! the loss runs the kernel of `ctc.hip`, which describes the algorithm. This module checks and uploads the targets,
//! allocates the kernel's workspaces, and takes the log-softmax of the scores.
//!
//! A target of `n` labels has `2n + 1` *states*: its labels, with a blank before, between and after them.

use super::check::{MAX_COUNT, int_in_range, length, require};
use super::kernels::{kernel_file, launch};
use super::{Miopen, Shape, Softmax, Tensor};
use crate::Result;
use crate::hip::library::own_kernels::KernelFile;
use crate::hip::{DevicePtr, DevicePtrMut};

/// The kernels' source. `kernel_file!` embeds the file, after the headers that all of `dnn`'s kernels share.
const KERNELS: KernelFile = kernel_file!("ctc.hip");
/// Enough to occupy any GPU. With a larger batch, each workgroup takes several sequences in turn.
const MAX_WORKGROUPS: usize = 1 << 16;

/// The `Target` of `ctc.hip`: where the target's labels start among all labels, how many it has, and its time steps.
type KernelTarget = [u32; 3];

/// What one sequence of a batch should spell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CtcTarget<'a> {
    /// At least one class, none of which is the blank.
    pub labels: &'a [usize],
    /// How many time steps the sequence has: at least one for each label, and one more between each
    /// pair of equal neighbours.
    pub steps: usize,
}

/// The three axes of the scores.
#[derive(Clone, Copy)]
struct Sizes {
    time: usize,
    batch: usize,
    classes: usize,
}

/// Checks every number that the kernel indexes with, and returns the number of states of the longest target.
fn check_targets(targets: &[CtcTarget], blank: usize, Sizes { time, batch, classes }: Sizes) -> Result<usize> {
    length("targets", targets.len(), batch)?;
    for (index, &CtcTarget { labels, steps }) in targets.iter().enumerate() {
        // `require!` returns an `InvalidArgument` error unless its condition holds.
        require!(!labels.is_empty(), "`targets[{index}]` has no labels");
        for (place, &label) in labels.iter().enumerate() {
            require!(label < classes, "`targets[{index}].labels[{place}]` is {label}, but there are {classes} classes");
            require!(label != blank, "`targets[{index}].labels[{place}]` is the blank, {blank}");
        }

        // A path must pass through the blank between two equal labels, or they would merge into one.
        let repeats = labels.windows(2).filter(|pair| pair[0] == pair[1]).count();
        let min_steps = labels.len() + repeats;
        require!(steps <= time, "`targets[{index}].steps` is {steps}, but `x` has {time} time steps");
        require!(steps >= min_steps, "`targets[{index}].steps` is {steps}, but its labels need {min_steps}");
    }

    let max_labels = targets.iter().map(|target| target.labels.len()).max().unwrap_or(0);
    let max_states = 2 * max_labels + 1;
    let table_len = (time * batch).saturating_mul(max_states);
    require!(
        table_len <= MAX_COUNT,
        "the problem is too large: it has {table_len} states, and the most is {MAX_COUNT}"
    );
    Ok(max_states)
}

/// Puts the labels of all targets in one list, and says where each target's labels are.
fn pack_targets(targets: &[CtcTarget]) -> (Vec<KernelTarget>, Vec<u32>) {
    let mut kernel_targets = Vec::new();
    let mut all_labels = Vec::new();
    for target in targets {
        kernel_targets.push([all_labels.len() as u32, target.labels.len() as u32, target.steps as u32]);
        all_labels.extend(target.labels.iter().map(|&label| label as u32));
    }
    (kernel_targets, all_labels)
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
    /// - If `x` does not have three axes in row-major order, or `dx` has another shape.
    /// - If `targets` or `losses` does not have one element for each sequence.
    /// - If `blank` or a label is not a class, or a target breaks the rules of [`CtcTarget`] or has more steps than
    ///   `x`.
    /// - If time × batch × (2 × the longest target + 1) is 2³¹ or more.
    /// - The [common errors](crate::dnn#errors).
    pub fn ctc_loss(
        &self,
        x: &Tensor<f32, impl DevicePtr<f32>>,
        targets: &[CtcTarget],
        blank: usize,
        losses: &mut impl DevicePtrMut<f32>,
        dx: &mut Tensor<f32, impl DevicePtrMut<f32>>,
    ) -> Result<()> {
        // `routine` keeps all these steps out of any graph capture, and starts each error with the method's name.
        self.stream().routine("ctc_loss", || {
            x.shape().expect_rank("x", 3)?;
            let shape = Shape::new(x.shape().dims())?;
            // `shape` is row-major, so this refuses any other layout.
            x.expect_shape("x", shape)?;
            let dx = dx.expect_shape("dx", shape)?;

            let time = shape.dims()[0];
            let batch = shape.dims()[1];
            let classes = shape.dims()[2];
            int_in_range("blank", blank, 0..=classes - 1)?;
            let max_states = check_targets(targets, blank, Sizes { time, batch, classes })?;
            length("losses", losses.as_view().len(), batch)?;

            let (kernel_targets, all_labels) = pack_targets(targets);
            let all_labels = self.stream().clone_htod(&all_labels)?;
            let kernel_targets = self.stream().clone_htod(&kernel_targets)?;
            // The kernel keeps a table of steps × states for each sequence, and two rows of states for its backward
            // pass.
            let tables = self.stream().uninitialised::<f32>(batch * time * max_states)?;
            let beta_rows = self.stream().uninitialised::<f32>(batch * 2 * max_states)?;

            let mut log_probs = Tensor::uninitialised(self.stream(), shape)?;
            let class_axis = 2;
            self.launch_softmax(Softmax::LogAlong(class_axis), x, &mut log_probs)?;

            // SAFETY: `check_targets` checked every index, the workspaces have room for the longest target, and
            // `losses` and `dx` are borrowed mutably.
            unsafe {
                // The kernel is compiled on first use. After its name come the workgroup count and its arguments.
                launch!(
                    self,
                    KERNELS,
                    ctc::<f32>,
                    batch.min(MAX_WORKGROUPS),
                    [
                        time as u32,
                        batch as u32,
                        classes as u32,
                        blank as u32,
                        max_states as u32,
                        kernel_targets,
                        all_labels,
                        log_probs.as_view(),
                        tables,
                        beta_rows,
                        losses.as_view(),
                        dx.view
                    ]
                )
            }
        })
    }
}
