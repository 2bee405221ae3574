//! Runs flash attention and convolutions. Each may first copy its operands, so it uses the stream directly.

use redroc::Result;
use redroc::hip::DeviceAddress;
use redroc_ops::__fused::{self, Flash, MaskEffect};
use redroc_ops::{DType, Layout, Tensor, TensorMut};
use smallvec::smallvec;

use super::{Outcomes, Runner, address_of, layout_of};
use crate::graph::{Graph, View};
use crate::rules::attention::many_queries::{Attention, Mask};
use crate::rules::convolution::{Convolution, Images};
use crate::strided::PerAxis;

impl Runner {
    pub(super) fn run_flash(&mut self, graph: &Graph, attention: &Attention) -> Result<Outcomes> {
        let outcome = self.new_outcome(graph, attention.value)?;
        let for_each_head = |matrix: &[usize]| -> PerAxis { attention.heads.iter().chain(matrix).copied().collect() };
        let tensor = |view: &View, matrix: &[usize]| {
            let shape = for_each_head(matrix);
            let strides = view.strided.strides_over(&shape).expect("the rule has cut the heads to suit every view");
            // SAFETY: it is a view of a stored value.
            unsafe { Tensor::from_raw(graph.address_of(view), view.dtype, layout_of(&shape, &strides)?) }
        };

        let [q, k, v] = &attention.operands;
        let mask = |Mask { view, factor, replacement }: &Mask| -> Result<(Tensor, MaskEffect)> {
            let effect = replacement.as_ref().map_or(MaskEffect::Add { factor: *factor }, |own| MaskEffect::Replace {
                where_set: own.where_set,
                score: graph.address_of(&own.score),
                dtype: own.score.dtype,
                factor: *factor,
            });
            Ok((tensor(view, &[q.shape[1], k.shape[1]])?, effect))
        };
        let flash = Flash {
            qkv: [tensor(&q.view, &q.shape[1..])?, tensor(&k.view, &k.shape[1..])?, tensor(&v.view, &v.shape[1..])?],
            may_round: attention.may_round,
            scoring: attention.scores.scoring,
            masks: attention.scores.masks.iter().map(mask).collect::<Result<_>>()?,
            window: [usize::MAX; 2],
            sequences: None,
            // That is what a softmax makes of a row of −∞.
            nothing_seen: f32::NAN,
            extras: __fused::Extras::default(),
        };

        self.launcher.wait_until_sent()?;
        let layout = Layout::contiguous(&for_each_head(&[q.shape[1], v.shape[2]]))?;
        // SAFETY: the rule has matched the shapes and the kernel's limits, and the output is new memory of this size.
        unsafe { flash.run(&self.stream, &mut TensorMut::from_raw(outcome.address(graph), attention.dtype, layout)?) }?;
        Ok(smallvec![outcome])
    }

    pub(super) fn run_convolution(&mut self, graph: &Graph, convolution: &Convolution) -> Result<Outcomes> {
        let Convolution { operands, chain } = convolution;
        let mut outcomes = Outcomes::new();
        self.add_new_values(graph, chain, &mut outcomes)?;
        let written = |place| address_of(place, graph, &outcomes, DeviceAddress::NULL);
        let program = chain.program_over(operands.result_shape(), written);

        self.launcher.wait_until_sent()?;
        let x = tensor_of(graph, &operands.x, operands.dtype)?;
        let weight = tensor_of(graph, &operands.weight, operands.dtype)?;
        let ready = __fused::Convolution::new(&self.stream, &x, &weight, operands.window)?;
        let launch = ready.launch(&program)?;
        let function = self.plans.prepare(&self.stream, &launch)?;
        // SAFETY: the operands and the program read views of stored values, and the program writes new memory of its
        // values' sizes. `ready` keeps its copies until the launch is on the stream.
        unsafe { launch.enqueue(&self.stream, &function) }?;
        Ok(outcomes)
    }
}

fn tensor_of<'a>(graph: &'a Graph, images: &Images, dtype: DType) -> Result<Tensor<'a>> {
    let address = DeviceAddress(graph.address(images.value).0 + images.offset * dtype.size());
    // SAFETY: the images are made of views of one stored value.
    unsafe { Tensor::from_raw(address, dtype, layout_of(&images.shape, &images.strides)?) }
}
