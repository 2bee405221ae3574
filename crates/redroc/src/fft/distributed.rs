//! Plans that run on several GPUs.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::Arc;

use bytemuck::Pod;
use redroc_sys::rocfft::{self, rocfft_result_placement};

use super::layout::{Layout, SIDES};
use super::raw::{Draft, Handle};
use super::transform::{Description, Kind};
use super::{Field, Transform};
use crate::hip::library::check::named;
use crate::hip::library::{across_gpus, create};
use crate::hip::{DevicePtrMut, HipStream};
use crate::{Error, ErrorKind, Result};

/// A transform whose data is spread over GPUs. [`Transform::plan_distributed`] makes it.
#[derive(Debug)]
pub struct DistributedPlan<I, O> {
    sides: [Side; 2],
    /// An empty transform has none.
    plan: Option<Handle<rocfft::rocfft_plan_t>>,
    elements: PhantomData<fn(I) -> O>,
}

impl<I: Pod, O: Pod> Transform<I, O> {
    /// Plans it between two fields, which rocFFT calls an experimental feature.
    ///
    /// The fields give the layout, so the transform must have no strides. It must have no scale
    /// either. rocFFT may gather all the data on one of the input's GPUs.
    pub fn plan_distributed(&self, input: &Field, output: &Field) -> Result<DistributedPlan<I, O>> {
        named("plan_distributed", || DistributedPlan::new(&self.description, [input, output]))
    }
}

impl<I: Pod, O: Pod> DistributedPlan<I, O> {
    fn new(description: &Description, fields: [&Field; 2]) -> Result<Self> {
        description.check()?;
        if description.strides.iter().any(Option::is_some) {
            return Err(Error::invalid("bricks are packed, so `input_strides` and `output_strides` cannot be set"));
        }
        let wholes = Layout::apart(description)?;
        let [input, output] = [0, 1].map(|side| Side::new(SIDES[side], fields[side], &wholes[side]));
        let sides = [input?, output?];
        let elements = PhantomData;
        let Some(first) = sides[0].parts.first() else { return Ok(Self { sides, plan: None, elements }) };
        check_supported(description, &sides)?;

        let draft = Draft::new(first.stream.context(), description)?;
        let input = sides[0].describe(description)?;
        let output = sides[1].describe(description)?;
        // SAFETY: both handles are live, and the field is copied.
        unsafe { call!(rocfft::rocfft_plan_description_add_infield(draft.handle.raw(), input.raw())) }?;
        // SAFETY: as above.
        unsafe { call!(rocfft::rocfft_plan_description_add_outfield(draft.handle.raw(), output.raw())) }?;
        let plan = draft.finish(rocfft_result_placement::rocfft_placement_notinplace)?;
        Ok(Self { sides, plan: Some(plan), elements })
    }

    /// Does the transform, given a buffer for each brick, on that brick's GPU and in the field's order.
    ///
    /// It waits for the buffers' earlier work, and returns when the GPUs are idle. It leaves
    /// unspecified values in `input`, and is refused while any stream is capturing.
    pub fn execute(&self, input: &mut [impl DevicePtrMut<I>], output: &mut [impl DevicePtrMut<O>]) -> Result<()> {
        named("execute", || across_gpus(|| self.run(input, output)))
    }

    fn run(&self, input: &mut [impl DevicePtrMut<I>], output: &mut [impl DevicePtrMut<O>]) -> Result<()> {
        let mut input = self.sides[0].ready(input)?;
        let mut output = self.sides[1].ready(output)?;
        let Some(plan) = &self.plan else { return Ok(()) };
        // The plan has scratch buffers of its own, which this stream's lock guards until the GPUs are idle.
        self.sides[0].parts[0].stream.exclusively(&[], || {
            // SAFETY: each brick has a buffer of its size, which is idle and stays borrowed until the wait
            // below. Without execution info, rocFFT makes streams and work buffers on each GPU.
            let outcome = unsafe {
                call!(once rocfft::rocfft_execute(plan.raw(), input.as_mut_ptr(), output.as_mut_ptr(), null_mut()))
            };
            // Even a failure may have enqueued work, on streams that this crate does not know.
            let parts = self.sides.iter().flat_map(|side| &side.parts);
            parts.map(Part::wait_for_gpu).fold(outcome, Result::and)
        })
    }
}

/// Refuses what rocFFT would accept, only to give wrong values or to overrun its own buffers.
fn check_supported(description: &Description, sides: &[Side; 2]) -> Result<()> {
    let refuse = |message: &str| Err(Error::new(ErrorKind::Unsupported, message));
    // It hands the factor to the pass over each axis.
    if description.scale != 1.0 {
        return refuse("`scale` cannot be set, since rocFFT may apply it more than once");
    }
    // It takes these for the bricks of separate processes.
    let inputs = &sides[0].parts;
    if inputs.len() > 1 && inputs.iter().all(|part| part.gpu() == inputs[0].gpu()) {
        return refuse("`input` has several bricks, all on one GPU; join them, or use a second GPU");
    }
    // It copies some bricks and repacks others, and cannot do both in one field.
    for Side { name, parts, .. } in sides {
        if parts.iter().any(|part| part.cut_axes != parts[0].cut_axes) {
            return refuse(&format!("the bricks of `{name}` must all be cut along the same axes"));
        }
    }
    // It repacks any other real output in a buffer that it sizes by the shape of the spectrum.
    if description.kind == Kind::RealInverse {
        let [spectrum, _] = description.shapes();
        let slowest = spectrum.iter().position(|&length| length > 1).unwrap_or_default();
        let is_slab = |part: &Part| part.cut_axes == [slowest] && part.layout.shape[slowest] < spectrum[slowest];
        if !sides[1].parts.iter().all(is_slab) {
            return refuse(&format!(
                "the bricks of a real `output` must be cut along axis {slowest} alone, each shorter there than {}",
                spectrum[slowest]
            ));
        }
    }
    Ok(())
}

/// A field that has been checked.
#[derive(Debug)]
struct Side {
    name: &'static str,
    brick_count: usize,
    /// The bricks that are not empty, in the order of their first elements.
    parts: Vec<Part>,
}

#[derive(Debug)]
struct Part {
    /// Its place in the caller's field.
    index: usize,
    corner: Vec<usize>,
    /// The axes along which it is shorter than the field.
    cut_axes: Vec<usize>,
    layout: Layout,
    stream: Arc<HipStream>,
}

impl Part {
    fn gpu(&self) -> usize {
        self.stream.context().ordinal()
    }

    fn wait_for_gpu(&self) -> Result<()> {
        self.stream.context().bind_to_thread()?;
        // SAFETY: this call has no arguments.
        unsafe { call!(hip::hipDeviceSynchronize()) }
    }
}

impl Side {
    fn new(name: &'static str, field: &Field, whole: &Layout) -> Result<Self> {
        field.check(name, &whole.shape, whole.len)?;
        let mut parts = Vec::new();
        for (index, brick) in field.bricks().iter().enumerate().filter(|(_, brick)| !brick.is_empty()) {
            let (corner, shape): (_, Vec<_>) = brick.ranges().iter().map(|range| (range.start, range.len())).unzip();
            let cut_axes = (0..shape.len()).filter(|&axis| shape[axis] < whole.shape[axis]).collect();
            let layout = Layout::packed(&shape);
            let stream = brick.context().new_stream()?;
            parts.push(Part { index, corner, cut_axes, layout, stream });
        }
        // rocFFT joins contiguous bricks in the order given, wherever they belong.
        parts.sort_by(|a, b| a.corner.cmp(&b.corner));
        Ok(Self { name, brick_count: field.bricks().len(), parts })
    }

    fn describe(&self, description: &Description) -> Result<Handle<rocfft::rocfft_field_t>> {
        // SAFETY: the only argument is the place of the handle, which is new.
        let field = unsafe { create!(rocfft::rocfft_field_create(), rocfft_field_destroy) }?;
        for part @ Part { corner, layout, .. } in &self.parts {
            let lower = description.reorder(corner.clone());
            let upper = description.reorder(corner.iter().zip(&layout.shape).map(|(start, length)| start + length));
            let strides = description.reorder(layout.strides.clone());
            let gpu = part.gpu() as i32;
            // SAFETY: the three arrays are equally long, and the handle is new.
            let brick = unsafe {
                create!(
                    rocfft::rocfft_brick_create(lower.as_ptr(), upper.as_ptr(), strides.as_ptr(), lower.len(), gpu),
                    rocfft_brick_destroy
                )
            }?;
            // SAFETY: both handles are live, and the brick is copied.
            unsafe { call!(rocfft::rocfft_field_add_brick(field.raw(), brick.raw())) }?;
        }
        Ok(field)
    }

    /// Checks the buffers, waits for their work, and gives their addresses in rocFFT's order.
    fn ready<T: Pod>(&self, buffers: &mut [impl DevicePtrMut<T>]) -> Result<Vec<*mut c_void>> {
        let Self { name, brick_count, parts } = self;
        if buffers.len() != *brick_count {
            return Err(Error::invalid(format!(
                "`{name}` has {} buffers, but its field has {brick_count} bricks",
                buffers.len()
            )));
        }
        let address = |Part { index, layout, stream, .. }: &Part| {
            let view = buffers[*index].as_view();
            layout.check_buffer(format_args!("{name}[{index}]"), view.len())?;
            let claimed = stream.exclusively(&[view.span()], || Ok(()));
            claimed.map_err(|error| error.while_(format_args!("`{name}[{index}]`")))?;
            stream.synchronize().map(|()| view.raw())
        };
        parts.iter().map(address).collect()
    }
}
