//! Plans and runs Fourier transforms across several GPUs, with rocFFT.
//!
//! The input and the output are the transform's two *sides*. The data of each is a [`Field`], which is cut into
//! *bricks*: boxes of the data, each in a buffer on one GPU. Planning checks each field and turns it into a
//! [`CheckedField`], refuses the cases that rocFFT gets wrong, and describes the bricks to rocFFT.
//!
//! rocFFT runs such a plan on streams of its own, which this crate cannot order with other work. So an execution is
//! synchronous: it waits for each buffer's earlier work, calls rocFFT, and then waits for every GPU that has a brick.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::Arc;

use bytemuck::Pod;
use redroc_sys::rocfft::{self, rocfft_result_placement};

use super::layout::DataLayout;
use super::raw::{FftHandle, PlanBuilder};
use super::side::{PerSide, Side};
use super::transform::{Description, Kind};
use super::{Field, Transform};
use crate::hip::library::check::named;
use crate::hip::library::{create, with_whole_gpu_waits};
use crate::hip::{DevicePtrMut, HipStream};
use crate::{Error, ErrorKind, Result};

/// A transform whose data is spread over GPUs. [`Transform::plan_distributed`] makes it.
#[derive(Debug)]
pub struct DistributedPlan<I, O> {
    fields: PerSide<CheckedField>,
    /// `None` for an empty transform, which does nothing.
    plan: Option<FftHandle<rocfft::rocfft_plan_t>>,
    elements: PhantomData<fn(I) -> O>,
}

impl<I: Pod, O: Pod> Transform<I, O> {
    /// Plans the transform between two fields, which rocFFT calls an experimental feature.
    ///
    /// The fields give the layout, so the transform must have no strides. It must have no scale
    /// either. rocFFT may gather all the data on one of the input's GPUs.
    ///
    /// # Errors
    ///
    /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if there are not 1 to 3 lengths, if strides are set, if
    ///   a side has more than 2³¹ − 1 elements, or if the bricks of a field do not hold each element exactly once.
    /// - [`Unsupported`](crate::ErrorKind::Unsupported) where rocFFT would go wrong: with a scale, with several input
    ///   bricks that are all on one GPU, with bricks of one field that are cut along different axes, or with a real
    ///   output that is not cut into slabs along its slowest axis. Also if this rocFFT has no fields.
    /// - [`Unavailable`](crate::ErrorKind::Unavailable) if rocFFT is not installed, and
    ///   [`Other`](crate::ErrorKind::Other) if it finds no plan.
    pub fn plan_distributed(&self, input: &Field, output: &Field) -> Result<DistributedPlan<I, O>> {
        named("plan_distributed", || DistributedPlan::new(&self.description, input, output))
    }
}

impl<I: Pod, O: Pod> DistributedPlan<I, O> {
    fn new(description: &Description, input: &Field, output: &Field) -> Result<Self> {
        description.check()?;
        if description.has_strides() {
            return Err(Error::invalid("bricks are packed, so `input_strides` and `output_strides` cannot be set"));
        }
        let whole = DataLayout::out_of_place(description)?;
        let fields = PerSide {
            input: CheckedField::new(Side::Input, input, &whole.input)?,
            output: CheckedField::new(Side::Output, output, &whole.output)?,
        };
        // Empty bricks have been left out, so a field with none belongs to an empty transform.
        let Some(first_brick) = fields.input.bricks.first() else {
            return Ok(Self { fields, plan: None, elements: PhantomData });
        };
        check_supported(description, &fields)?;

        let builder = PlanBuilder::new(first_brick.stream.context(), description)?;
        let input = fields.input.to_rocfft(description)?;
        let output = fields.output.to_rocfft(description)?;
        // SAFETY: both handles are live, and the field is copied.
        unsafe { call!(rocfft::rocfft_plan_description_add_infield(builder.handle.raw(), input.raw())) }?;
        // SAFETY: both handles are live, and the field is copied.
        unsafe { call!(rocfft::rocfft_plan_description_add_outfield(builder.handle.raw(), output.raw())) }?;
        let plan = builder.finish(rocfft_result_placement::rocfft_placement_notinplace)?;
        Ok(Self { fields, plan: Some(plan), elements: PhantomData })
    }

    /// Does the transform, given a buffer for each brick, on that brick's GPU and in the field's order.
    ///
    /// It waits for the buffers' earlier work, and returns when the GPUs are idle. It leaves
    /// unspecified values in `input`, and is refused while any stream is capturing.
    ///
    /// # Errors
    ///
    /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if a side does not have one buffer for each brick, if a
    ///   buffer is too short or out of its GPU's reach, or while any stream is capturing.
    /// - [`Fault`](crate::ErrorKind::Fault) if the buffers' earlier work failed, and [`Other`](crate::ErrorKind::Other)
    ///   if rocFFT fails.
    pub fn execute(&self, input: &mut [impl DevicePtrMut<I>], output: &mut [impl DevicePtrMut<O>]) -> Result<()> {
        // `with_whole_gpu_waits` fails while any stream captures a graph, since HIP then refuses to wait for a GPU.
        named("execute", || with_whole_gpu_waits(|| self.run(input, output)))
    }

    fn run(&self, input: &mut [impl DevicePtrMut<I>], output: &mut [impl DevicePtrMut<O>]) -> Result<()> {
        let mut input = self.fields.input.idle_addresses(input)?;
        let mut output = self.fields.output.idle_addresses(output)?;
        let Some(plan) = &self.plan else { return Ok(()) };

        // The closure runs with this stream locked and its GPU current. The plan has scratch buffers of its own, which
        // that lock guards until the GPUs are idle.
        self.fields.input.bricks[0].stream.submit_without_owner(&[], || {
            // SAFETY: each brick has a buffer of its size, which is idle and stays borrowed until the wait
            // below. Without execution info, rocFFT makes streams and work buffers on each GPU.
            let outcome = unsafe {
                // With `once`, `call!` does not retry when memory is short.
                call!(once rocfft::rocfft_execute(plan.raw(), input.as_mut_ptr(), output.as_mut_ptr(), null_mut()))
            };

            // Even a failure may have enqueued work, on streams that this crate does not know. So every GPU is waited
            // for, and the first error is kept.
            let bricks = self.fields.input.bricks.iter().chain(&self.fields.output.bricks);
            bricks.map(CheckedBrick::wait_for_gpu).fold(outcome, Result::and)
        })
    }
}

/// Refuses what rocFFT would accept, only to give wrong values or to overrun its own buffers.
fn check_supported(description: &Description, fields: &PerSide<CheckedField>) -> Result<()> {
    let refuse = |message: &str| Err(Error::new(ErrorKind::Unsupported, message));

    // rocFFT may make a separate pass over each axis, and hands the factor to every pass.
    if description.scale != 1.0 {
        return refuse("`scale` cannot be set, since rocFFT may apply it more than once");
    }

    // rocFFT takes several bricks on one GPU for the bricks of separate processes.
    let inputs = &fields.input.bricks;
    if inputs.len() > 1 && inputs.iter().all(|brick| brick.gpu() == inputs[0].gpu()) {
        return refuse("`input` has several bricks, all on one GPU; join them, or use a second GPU");
    }

    // rocFFT copies some bricks and repacks others, depending on their cut, and cannot do both in one field.
    for side in Side::BOTH {
        let bricks = &fields[side].bricks;
        if bricks.iter().any(|brick| brick.cut_axes != bricks[0].cut_axes) {
            return refuse(&format!("the bricks of `{side}` must all be cut along the same axes"));
        }
    }

    // A slab is a brick that is cut along one axis only. Unless a real output is cut into slabs along its slowest axis,
    // rocFFT repacks it in a buffer that it sizes by the shape of the spectrum.
    if description.kind == Kind::RealInverse {
        let spectrum = description.shape_of(Side::Input);
        // The spectrum is the input. Its slowest axis is the outermost with more than one element; 0 is the batch.
        let slowest = spectrum.iter().position(|&length| length > 1).unwrap_or_default();
        let is_slab =
            |brick: &CheckedBrick| brick.cut_axes == [slowest] && brick.layout.shape[slowest] < spectrum[slowest];
        if !fields.output.bricks.iter().all(is_slab) {
            return refuse(&format!(
                "the bricks of a real `output` must be cut along axis {slowest} alone, each shorter there than {}",
                spectrum[slowest]
            ));
        }
    }
    Ok(())
}

/// A [`Field`] whose bricks are known to tile the shape.
#[derive(Debug)]
struct CheckedField {
    side: Side,
    /// The number of bricks in the caller's field, with the empty ones. An execution takes as many buffers.
    brick_count: usize,
    /// The bricks that are not empty, in the order of their first elements.
    bricks: Vec<CheckedBrick>,
}

/// A brick of a [`CheckedField`], which is not empty.
#[derive(Debug)]
struct CheckedBrick {
    /// The brick's place in the caller's field, and so among the buffers of an execution.
    index: usize,
    /// The index of the brick's first element along each axis of the field.
    corner: Vec<usize>,
    /// The axes along which the brick is shorter than the field.
    cut_axes: Vec<usize>,
    layout: DataLayout,
    /// A stream on the brick's GPU, through which an execution waits for the buffer's earlier work.
    stream: Arc<HipStream>,
}

impl CheckedBrick {
    fn gpu(&self) -> usize {
        self.stream.context().ordinal()
    }

    fn wait_for_gpu(&self) -> Result<()> {
        self.stream.context().bind_to_thread()?;
        // SAFETY: this call has no arguments.
        unsafe { call!(hip::hipDeviceSynchronize()) }
    }
}

impl CheckedField {
    /// Checks `field` against `whole`, the packed layout of all the data on its side.
    fn new(side: Side, field: &Field, whole: &DataLayout) -> Result<Self> {
        field.check(side, &whole.shape, whole.len)?;

        let mut bricks = Vec::new();
        for (index, brick) in field.bricks().iter().enumerate().filter(|(_, brick)| !brick.is_empty()) {
            let shape: Vec<_> = brick.ranges().iter().map(|range| range.len()).collect();
            bricks.push(CheckedBrick {
                index,
                corner: brick.ranges().iter().map(|range| range.start).collect(),
                cut_axes: (0..shape.len()).filter(|&axis| shape[axis] < whole.shape[axis]).collect(),
                layout: DataLayout::packed(&shape),
                stream: brick.context().new_stream()?,
            });
        }

        // When rocFFT gathers contiguous bricks, it puts them one after another in the order given, and ignores their
        // coordinates. So they must be given in the order of the data.
        bricks.sort_by(|a, b| a.corner.cmp(&b.corner));
        Ok(Self { side, brick_count: field.bricks().len(), bricks })
    }

    /// Builds rocFFT's own object for the field.
    fn to_rocfft(&self, description: &Description) -> Result<FftHandle<rocfft::rocfft_field_t>> {
        // `create!` calls the C constructor, and pairs the new object with the destructor to run on drop.
        // SAFETY: the call writes only the new handle, which nothing else owns.
        let field = unsafe { create!(rocfft::rocfft_field_create(), rocfft_field_destroy) }?;
        for brick in &self.bricks {
            let CheckedBrick { corner, layout, .. } = brick;
            let end: Vec<_> = corner.iter().zip(&layout.shape).map(|(start, length)| start + length).collect();
            // `to_rocfft_axes` puts the fastest axis first and the batch last, and drops needless axes of length 1.
            let lower = description.to_rocfft_axes(corner);
            let upper = description.to_rocfft_axes(&end);
            let strides = description.to_rocfft_axes(&layout.strides);
            let gpu = brick.gpu() as i32;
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

    /// Checks the buffers, waits for their earlier work, and returns their addresses in the order of `self.bricks`.
    fn idle_addresses<T: Pod>(&self, buffers: &mut [impl DevicePtrMut<T>]) -> Result<Vec<*mut c_void>> {
        let Self { side, brick_count, bricks } = self;
        if buffers.len() != *brick_count {
            return Err(Error::invalid(format!(
                "`{side}` has {} buffers, but its field has {brick_count} bricks",
                buffers.len()
            )));
        }

        let mut addresses = Vec::with_capacity(bricks.len());
        for CheckedBrick { index, layout, stream, .. } in bricks {
            let view = buffers[*index].as_view();
            layout.check_buffer(format_args!("{side}[{index}]"), view.len())?;

            // This empty call checks that the GPU reaches the buffer, and orders the stream after the buffer's work.
            let claimed = stream.submit_without_owner(&[view.span()], || Ok(()));
            claimed.map_err(|error| error.prefixed(format_args!("`{side}[{index}]`")))?;
            stream.synchronize()?;
            addresses.push(view.raw());
        }
        Ok(addresses)
    }
}
