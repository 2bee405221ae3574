//! The values that the buffers hold, and which pending values read which.
//!
//! A value never changes while anything can see it, so pending work can run in any order that has its sources first.
//! A value lasts while a buffer holds it or a pending value reads it. One that loses its buffer while it is pending is
//! a *temporary*: if its readers compute it for themselves, it never gets memory.
//!
//! [`ingest`] adds the recorded operations to the graph.

mod definition;
mod ingest;
mod spares;

pub(crate) use definition::{Computed, Concatenation, Definition, Input, Update, View};
use redroc::hip::{DeviceAddress, DevicePtr};
use redroc_ops::__fused::MatvecLimit;
use slotmap::SlotMap;
use smallvec::{SmallVec, smallvec};

use self::spares::Spares;
use crate::checks::Taint;
use crate::launcher::Allocation;

/// Smaller values are not worth tracking when only pending readers keep their memory.
const MIN_ORPHAN_BYTES: usize = 1 << 20;

slotmap::new_key_type! {
    pub(crate) struct ValueId;
}

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "every value starts with a definition")]
pub(crate) enum State {
    Pending(Definition),
    Stored(Allocation),
}

/// Memory for a matrix that grows by concatenation, with spare columns after each row. Appending there changes no
/// element that an earlier, narrower value has, so all of them share it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Room {
    pub rows: usize,
    pub pitch_bytes: usize,
    /// The part of each row that some value has.
    pub filled_bytes: usize,
}

#[derive(Debug)]
pub(crate) struct Value {
    pub bytes: usize,
    pub state: State,
    /// How many buffers hold it. A session that uses it counts as one.
    pub holders: u32,
    /// The pending values that read it, oldest first, once for each time that they do.
    pub readers: SmallVec<[ValueId; 4]>,
    /// Its place in the order of recording. A definition reads only older values.
    pub birth: u64,
    pub taint: Taint,
    /// Whether other code has its address. It is then changed in place, and never shared by two buffers.
    pub is_pinned: bool,
    /// Whether any operation has read it. Until one has, its work is done even if it is dropped, as it would be without
    /// deferral. A benchmark that drops its results would otherwise measure nothing.
    pub was_read: bool,
    /// Whether computing it has failed. It is tried again only when it is asked for.
    pub is_stalled: bool,
    /// How many concatenations in a row have made it. It is negative for a while after a room has been of no use.
    pub growth: i32,
    pub room: Option<Room>,
}

impl Value {
    pub fn definition(&self) -> Option<&Definition> {
        match &self.state {
            State::Pending(definition) => Some(definition),
            State::Stored(_) => None,
        }
    }

    pub fn has_work(&self) -> bool {
        self.definition().is_some_and(Definition::is_work)
    }

    fn is_in_use(&self) -> bool {
        let must_still_run = !self.was_read && !self.is_stalled && self.has_work() && !self.is_pending_zeros();
        self.holders > 0 || !self.readers.is_empty() || must_still_run
    }

    /// Some frameworks clear each buffer before they overwrite it. Nothing reads those zeros, and nobody times them.
    fn is_pending_zeros(&self) -> bool {
        matches!(self.definition(), Some(Definition::Computed(Computed { kind: crate::Kind::Zeros, .. })))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Buffer {
    pub bytes: usize,
    /// None until it is first used.
    pub value: Option<ValueId>,
    /// Whether nothing has used it, other than to fill it with zeros. Code that takes its address then means to write
    /// it.
    pub is_blank: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Graph {
    pub values: SlotMap<ValueId, Value>,
    /// By the number in their handles.
    pub buffers: Vec<Buffer>,
    /// Large stored values that have lost their buffers, and that pending readers may still keep.
    pub orphans: Vec<ValueId>,
    pub spares: Spares,
    /// Which quantized products the fused kernel takes on this GPU.
    pub matvec_limit: MatvecLimit,
    births: u64,
}

impl std::ops::Index<ValueId> for Graph {
    type Output = Value;

    fn index(&self, id: ValueId) -> &Value {
        &self.values[id]
    }
}

impl Graph {
    pub fn new(matvec_limit: MatvecLimit) -> Self {
        Self { matvec_limit, ..Self::default() }
    }

    /// A pending value's definition. A value that is stored, or gone, has none.
    pub fn definition(&self, id: ValueId) -> Option<&Definition> {
        self.values.get(id)?.definition()
    }

    pub fn computed(&self, id: ValueId) -> Option<&Computed> {
        match self.definition(id)? {
            Definition::Computed(computed) => Some(computed),
            _ => None,
        }
    }

    pub fn is_pending(&self, id: ValueId) -> bool {
        self.definition(id).is_some()
    }

    pub fn has_work(&self, id: ValueId) -> bool {
        self.values.get(id).is_some_and(Value::has_work)
    }

    /// The start of a value that is stored.
    pub fn address(&self, id: ValueId) -> DeviceAddress {
        match &self[id].state {
            State::Stored(memory) => memory.as_view().address(),
            State::Pending(_) => unreachable!("a launch is planned only once its sources are stored"),
        }
    }

    /// The first element of a view of a value that is stored.
    pub fn address_of(&self, view: &View) -> DeviceAddress {
        DeviceAddress(self.address(view.value).0 + view.strided.offset * view.dtype.size())
    }

    /// Whether a view has every element of its value, in order.
    pub fn is_whole(&self, view: &View) -> bool {
        view.strided.is_contiguous() && view.strided.len() * view.dtype.size() == self[view.value].bytes
    }

    fn next_birth(&mut self) -> u64 {
        self.births += 1;
        self.births
    }

    /// Adds a value that nothing holds yet.
    #[inline(always)]
    pub fn insert(&mut self, bytes: usize, state: State) -> ValueId {
        let sources = sources_of(&state);
        let birth = self.next_birth();
        let id = self.values.insert(Value {
            bytes,
            state,
            holders: 0,
            readers: SmallVec::new(),
            birth,
            taint: Taint::default(),
            is_pinned: false,
            was_read: false,
            is_stalled: false,
            growth: 0,
            room: None,
        });
        for source in sources {
            self.add_reader(source, id);
        }
        id
    }

    fn add_reader(&mut self, source: ValueId, reader: ValueId) {
        let [source, reading] = self.values.get_disjoint_mut([source, reader]).expect("a value does not read itself");
        source.readers.push(reader);
        source.was_read = true;
        reading.taint.join(&source.taint);
    }

    /// Gives a value another state with the same elements, and lets go of what it no longer needs.
    pub fn set_state(&mut self, id: ValueId, state: State) {
        for source in sources_of(&state) {
            self.add_reader(source, id);
        }
        let value = &mut self.values[id];
        let old_sources = sources_of(&value.state);
        value.state = state;
        value.is_stalled = false;

        let mut unused = smallvec![id];
        self.remove_reader(id, old_sources, &mut unused);
        self.remove_unused(unused);
    }

    /// Takes the memory of a stored value that nothing will read again.
    pub fn take_memory(&mut self, id: ValueId) -> State {
        std::mem::replace(&mut self.values[id].state, State::Pending(Definition::Uninitialised))
    }

    fn remove_reader(
        &mut self,
        reader: ValueId,
        sources: SmallVec<[ValueId; 4]>,
        touched: &mut SmallVec<[ValueId; 8]>,
    ) {
        for source in sources {
            let readers = &mut self.values[source].readers;
            let place = readers.iter().position(|&other| other == reader).expect("it was added as a reader");
            readers.remove(place);
            touched.push(source);
        }
    }

    /// Removes those of the candidates that are not in use, and then what only they were reading.
    fn remove_unused(&mut self, mut candidates: SmallVec<[ValueId; 8]>) {
        while let Some(id) = candidates.pop() {
            let Some(value) = self.values.get(id).filter(|value| !value.is_in_use()) else { continue };
            // Only a launch's sources are worth keeping. Without deferral, nothing would ever take a spare.
            let is_worth_keeping = value.was_read && !value.is_pinned;
            self.remove_reader(id, sources_of(&value.state), &mut candidates);
            if let Some(Value { state: State::Stored(memory), .. }) = self.values.remove(id)
                && is_worth_keeping
            {
                self.spares.keep(memory);
            }
        }
    }

    /// Marks a value whose computation has failed. If nothing holds it, it is given up.
    pub fn stall(&mut self, id: ValueId) {
        if let Some(value) = self.values.get_mut(id).filter(|value| value.definition().is_some()) {
            value.is_stalled = true;
            self.remove_unused(smallvec![id]);
        }
    }

    pub fn hold(&mut self, id: ValueId) {
        self.values[id].holders += 1;
    }

    pub fn release(&mut self, id: ValueId) {
        let value = &mut self.values[id];
        value.holders -= 1;
        let is_orphan = value.holders == 0 && !value.readers.is_empty() && value.definition().is_none();
        if is_orphan && value.bytes >= MIN_ORPHAN_BYTES {
            self.orphans.retain(|&orphan| self.values.contains_key(orphan));
            self.orphans.push(id);
        }
        if !self[id].is_in_use() {
            self.remove_unused(smallvec![id]);
        }
    }

    /// Makes a buffer hold a value, in place of any other.
    pub fn bind(&mut self, buffer: usize, id: ValueId) {
        self.hold(id);
        if let Some(old) = self.buffers[buffer].value.replace(id) {
            self.release(old);
        }
    }

    /// The value that a buffer holds, for an operation that uses it.
    pub fn value_of(&mut self, buffer: usize) -> ValueId {
        self.buffers[buffer].is_blank = false;
        self.buffers[buffer].value.unwrap_or_else(|| {
            let id = self.insert(self.buffers[buffer].bytes, State::Pending(Definition::Uninitialised));
            self.bind(buffer, id);
            id
        })
    }

    pub fn add_buffer(&mut self, buffer: usize, bytes: usize) {
        if buffer >= self.buffers.len() {
            self.buffers.resize(buffer + 1, Buffer::default());
        }
        self.buffers[buffer] = Buffer { bytes, value: None, is_blank: true };
    }

    pub fn remove_buffer(&mut self, buffer: usize) {
        if let Some(id) = std::mem::take(&mut self.buffers[buffer]).value {
            self.release(id);
        }
    }
}

fn sources_of(state: &State) -> SmallVec<[ValueId; 4]> {
    match state {
        State::Pending(definition) => definition.sources(),
        State::Stored(_) => SmallVec::new(),
    }
}
