//! Tests MIOpen's connectionist temporal classification (CTC) loss against a sum over every path.
//!
//! A *path* chooses one class at each time step. It *spells* the labels that are left once repeats are merged and
//! blanks dropped. The loss is −ln of the total probability of the paths that spell the target.

use redroc::dnn::{CtcTarget, Shape, Tensor};
use redroc_tests::assert_refused;

use crate::elementwise::log_softmax;
use crate::host::{Host, Rig, indices};

/// Whether `path` gives `labels`, once its repeats are merged and its blanks dropped.
pub fn spells(path: &[usize], labels: &[usize], blank: usize) -> bool {
    let merged = path.chunk_by(|a, b| a == b).map(|run| &run[0]);
    merged.filter(|&&class| class != blank).eq(labels)
}

/// The loss of each sequence. The scores `x` are steps × sequences × classes.
fn on_host(x: &Host, targets: &[CtcTarget], blank: usize) -> Vec<f64> {
    let class_axis = 2;
    let logs = log_softmax(x, class_axis);
    let loss = |(sequence, target): (usize, &CtcTarget)| {
        let likelihood = |path: Vec<usize>| {
            path.iter().enumerate().map(|(step, &class)| logs.at(&[step, sequence, class])).sum::<f64>().exp()
        };
        let classes_at_each_step = vec![x.dims[2]; target.steps];
        // `indices` lists every index of a tensor with these sizes, which here is every choice of a class at each step.
        let paths = indices(&classes_at_each_step).filter(|path| spells(path, target.labels, blank));
        -paths.map(likelihood).sum::<f64>().ln()
    };
    targets.iter().enumerate().map(loss).collect()
}

#[test]
fn the_loss_and_its_gradient_match() {
    let rig = &mut Rig::new();
    // Four steps, three sequences and three classes.
    let x = rig.random(&[4, 3, 3]);
    // Of the three classes, the blank is first the lowest and then the highest. `a` and `b` are the other two.
    for (blank, a, b) in [(0, 1, 2), (2, 1, 0)] {
        let targets = [
            CtcTarget { labels: &[a, b], steps: 4 },
            // A repeated label needs a blank between, so three steps are the fewest.
            CtcTarget { labels: &[b, b], steps: 3 },
            CtcTarget { labels: &[a], steps: 1 },
        ];
        let mut losses = rig.output(&[3]);
        let mut dx = rig.output(&x.dims);
        rig.dnn.ctc_loss(&rig.upload(&x), &targets, blank, &mut losses.as_view_mut(), &mut dx).unwrap();
        // `check` allows `f32`'s tolerance times the largest expected magnitude. `gradient` takes finite differences.
        rig.check(("losses", blank), &losses, &Host { dims: vec![3], values: on_host(&x, &targets, blank) });
        rig.check(("dx", blank), &dx, &x.gradient(|x| on_host(x, &targets, blank).iter().sum()));
    }
}

/// The kernel's table has an element for each step and each place in the labels with blanks around them. 2¹⁶ steps and
/// 2¹⁵ labels make 2¹⁶ × (2 × 2¹⁵ + 1) = 2³² + 2¹⁶ elements, a count that would wrap round to a small one in 32 bits.
#[test]
fn a_table_of_paths_beyond_32_bits_is_refused() {
    let Rig { dnn, stream, .. } = &Rig::new();
    let zeros = || Tensor::zeros(stream, Shape::new(&[1 << 16, 1, 3]).unwrap()).unwrap();
    let labels = [1, 2].repeat(1 << 14);
    let targets = [CtcTarget { labels: &labels, steps: 1 << 16 }];
    let mut losses = stream.alloc_zeros(1).unwrap();
    // Class 0 is the blank.
    assert_refused(dnn.ctc_loss(&zeros(), &targets, 0, &mut losses, &mut zeros()), &["ctc_loss: ", "too large"]);
}
