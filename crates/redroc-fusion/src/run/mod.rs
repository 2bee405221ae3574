//! Makes the launches that the rules have chosen, and allocates the memory that they write.
//!
//! A launch only reads the graph. It gives an [`Outcome`] for each value that it has written, and the engine applies
//! those afterwards. So a launch that fails leaves the graph as it was.

mod eager;
mod matrix;
mod plans;
mod quantized;
mod staging;
#[cfg(feature = "tracing")]
mod trace;
mod writes;

use std::sync::Arc;

pub use quantized::multiply_by_dequantized;
use redroc::Result;
use redroc::hip::{DeviceAddress, DevicePtr, HipStream};
use redroc_ops::__fused::{self, Part, Product};
use redroc_ops::{Layout, Multiplier};
use smallvec::{SmallVec, smallvec};

use self::plans::Plans;
pub(crate) use self::staging::Staging;
use crate::graph::{Definition, Graph, Room, State, ValueId, View};
use crate::launcher::{Allocation, Launcher};
use crate::rules::Launch;
use crate::rules::attention::few_queries::Attention;
use crate::rules::chain::{Chain, Place};
use crate::rules::product::Products;
use crate::rules::single::Single;
use crate::strided::Strided;
use crate::{Operand, Operation};

/// Where a launch has put a value's elements.
enum Written {
    New(Allocation),
    /// Into the memory of a value that is no longer needed.
    Over(ValueId),
    /// Into a room, which is now as described.
    InRoom {
        memory: RoomMemory,
        room: Room,
        dtype: redroc_ops::DType,
    },
}

enum RoomMemory {
    New(Allocation),
    Existing(ValueId),
}

/// What a launch has done for one value.
pub(crate) struct Outcome {
    pub value: ValueId,
    written: Written,
    growth: i32,
}

pub(crate) type Outcomes = SmallVec<[Outcome; 4]>;

impl Outcome {
    /// The start of the memory.
    fn address(&self, graph: &Graph) -> DeviceAddress {
        match &self.written {
            Written::New(memory) | Written::InRoom { memory: RoomMemory::New(memory), .. } => {
                memory.as_view().address()
            }
            Written::Over(id) | Written::InRoom { memory: RoomMemory::Existing(id), .. } => graph.address(*id),
        }
    }

    pub fn apply(self, graph: &mut Graph) {
        // An earlier outcome of the same launch may have been this value's last reader.
        let Some(value) = graph.values.get_mut(self.value) else { return };
        value.growth = self.growth;
        let state = match self.written {
            Written::New(memory) => State::Stored(memory),
            Written::Over(base) => graph.take_memory(base),
            Written::InRoom { memory, room, dtype } => {
                let id = match memory {
                    RoomMemory::New(memory) => graph.insert(memory.len(), State::Stored(memory)),
                    RoomMemory::Existing(id) => id,
                };
                graph.values[id].room = Some(room);
                let size = dtype.size();
                let strided = Strided::rows(0, room.rows, room.filled_bytes / size, room.pitch_bytes / size);
                State::Pending(Definition::InRoom(View { value: id, dtype, strided }))
            }
        };
        graph.set_state(self.value, state);
    }
}

/// A stream, with what it takes to launch on it.
pub(crate) struct Runner {
    stream: Arc<HipStream>,
    pub launcher: Launcher,
    plans: Plans,
    multiplier: Multiplier,
}

impl Runner {
    pub fn new(stream: Arc<HipStream>) -> Self {
        Self {
            launcher: Launcher::new(stream.clone()),
            multiplier: Multiplier::new(stream.clone()),
            stream,
            plans: Plans::default(),
        }
    }

    pub fn stream(&self) -> &Arc<HipStream> {
        &self.stream
    }

    fn spare_or_new(&self, graph: &Graph, bytes: usize) -> Result<Allocation> {
        graph.spares.take(bytes).map_or_else(|| self.launcher.alloc(bytes), Ok)
    }

    /// # Safety
    ///
    /// As for [`Launcher::launch`], whose function this finds.
    unsafe fn launch(&mut self, launch: __fused::Launch) -> Result<()> {
        let function = self.plans.prepare(&self.stream, &launch)?;
        // SAFETY: the caller's promise.
        unsafe { self.launcher.launch(launch, function) }
    }

    /// New memory for a value.
    fn new_outcome(&self, graph: &Graph, value: ValueId) -> Result<Outcome> {
        Ok(Outcome { value, written: Written::New(self.spare_or_new(graph, graph[value].bytes)?), growth: 0 })
    }

    fn add_new_values(&self, graph: &Graph, chain: &Chain, outcomes: &mut Outcomes) -> Result<()> {
        for value in chain.new_values() {
            outcomes.push(self.new_outcome(graph, value)?);
        }
        Ok(())
    }

    pub fn run(&mut self, graph: &Graph, launch: Launch) -> Result<Outcomes> {
        #[cfg(feature = "tracing")]
        let _span = trace::span(graph, &launch).entered();
        match launch {
            Launch::Attention(attention) => self.run_attention(graph, &attention),
            Launch::Flash(attention) => self.run_flash(graph, &attention),
            Launch::Convolution(convolution) => self.run_convolution(graph, &convolution),
            Launch::Products(products) => self.run_products(graph, &products),
            Launch::Writes(writes) => self.run_writes(graph, &writes),
            Launch::Single(single) => self.run_single(graph, &single),
        }
    }

    fn run_attention(&mut self, graph: &Graph, attention: &Attention) -> Result<Outcomes> {
        let outcome = self.new_outcome(graph, attention.value)?;
        let workspace = self.spare_or_new(graph, attention.kernel.workspace_bytes(&self.stream))?;
        let [attend, merge] =
            attention.kernel.launches(&self.stream, outcome.address(graph), workspace.as_view().address());
        // SAFETY: the rule described the kernel from views of stored values, and the output and the workspace are new.
        unsafe { self.launch(attend) }?;
        if workspace.is_empty() {
            // More keys will need this kernel, and should not have to wait for the compiler then.
            self.plans.prepare(&self.stream, &merge)?;
        } else {
            // SAFETY: as above.
            unsafe { self.launch(merge) }?;
        }
        graph.spares.keep(workspace);
        Ok(smallvec![outcome])
    }

    fn run_products(&mut self, graph: &Graph, products: &Products) -> Result<Outcomes> {
        let mut outcomes = Outcomes::new();
        for part in &products.parts {
            self.add_new_values(graph, &part.chain, &mut outcomes)?;
        }

        let common = &products.common;
        let written = |place| address_of(place, graph, &outcomes, DeviceAddress::NULL);
        let parts = products.parts.iter().map(|part| Part {
            matrices: part.weights.iter().map(|view| graph.address_of(view)).collect(),
            program: part.chain.program_over(smallvec![common.m, part.n], written),
        });
        let product = Product {
            kind: common.kind,
            row_bytes: common.row_bytes,
            input: products.input.program_over(smallvec![common.m, common.k], written),
            input_dtype: common.x.dtype,
            parts: parts.collect(),
        };
        // SAFETY: the programs read views of stored values, and write new memory of their values' sizes.
        unsafe { self.launch(product.launch(&self.stream)) }?;
        Ok(outcomes)
    }

    fn run_single(&mut self, graph: &Graph, single: &Single) -> Result<Outcomes> {
        let outcome = self.new_outcome(graph, single.value)?;
        let mut inputs = SmallVec::new();
        for input in &single.inputs {
            let layout = layout_of(&input.shape, &input.strides())?;
            inputs.push(Operand { address: graph.address_of(&input.view), dtype: input.view.dtype, layout });
        }
        let computed = single.computed;
        let output = Operand {
            address: outcome.address(graph),
            dtype: computed.dtype,
            layout: Layout::contiguous(&computed.shape)?,
        };
        // SAFETY: the inputs are views of stored values, and the output is new memory of the result's size.
        unsafe { self.run_now(&Operation { kind: computed.kind.clone(), inputs, output }) }?;
        Ok(smallvec![outcome])
    }
}

/// The start of a place that a program writes. `target` is that of the launch's own result.
fn address_of(place: Place, graph: &Graph, outcomes: &[Outcome], target: DeviceAddress) -> DeviceAddress {
    let Place::New(value) = place else { return target };
    outcomes.iter().find(|outcome| outcome.value == value).expect("each new value has memory").address(graph)
}

fn layout_of(shape: &[usize], strides: &[usize]) -> Result<Layout> {
    let strides: SmallVec<[isize; 5]> = strides.iter().map(|&stride| stride as isize).collect();
    Layout::new(shape, &strides, 0)
}
