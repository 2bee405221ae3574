//! The rule for everything that is not a product: a value is *written* by a few programs and copies.
//!
//! An elementwise result is one program. A concatenation has a program or a copy for each part, so a part that is
//! computed goes straight to its place. Small writes that are needed together share a launch.
//!
//! A model extends its cache of keys by concatenating it with the new ones, at every token. So a value that has grown
//! that way before is given a [`Room`](crate::graph::Room), and from then on only the new columns are written:
//!
//! ```text
//! | earlier value | new | spare        |      a row of the room; the earlier value still has its own columns
//! ```

use redroc_ops::__fused::{MAX_JOBS, Step};
use redroc_ops::DType;
use smallvec::{SmallVec, smallvec};

use super::chain::{Chain, Place, Role, SMALL, spread_over_rows};
use super::{Choice, Launch, Values, convolution, pending, single, views};
use crate::Kind;
use crate::graph::{Computed, Concatenation, Definition, Graph, Room, Update, ValueId, View};
use crate::operation::is_common_float;
use crate::strided::{Cuts, Strided};

/// A new room has this share of spare columns: one in so many.
const SPARE_SHARE: usize = 8;
/// It also has room for this many more parts like the last, unless that would more than double it.
const SPARE_PARTS: usize = 64;

/// A large reduction computes its own input if it has this many rows, and this long ones. A workgroup takes each row,
/// so other shapes are faster on the kernel that only reduces.
const MIN_LONG_ROWS: usize = 32;
const MIN_LONG_ROW_LEN: usize = 1024;

/// The memory that a write goes to.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Memory {
    /// New and contiguous.
    New,
    /// That of an update's base, which nothing else can see any more.
    TakenFrom(ValueId),
    /// A room, which will then be as described. It is new if no value is given.
    Room(Option<ValueId>, Room, DType),
}

/// A copy from a stored value to the write's memory, by a kernel that only copies. Both sides fit one shape.
pub(crate) struct Move {
    pub source: View,
    pub target: Strided,
}

/// How one value is written. The moves come before the programs.
pub(crate) struct Write<'g> {
    pub value: ValueId,
    pub memory: Memory,
    pub moves: Vec<Move>,
    pub jobs: Vec<Chain<'g>>,
    /// The value's [`growth`](crate::graph::Value::growth).
    pub growth: i32,
}

impl<'g> Write<'g> {
    fn new(value: ValueId, memory: Memory) -> Self {
        Self { value, memory, moves: Vec::new(), jobs: Vec::new(), growth: 0 }
    }

    /// Adds a program that writes a view to its place, if `may_fuse`, and otherwise a move.
    fn add(&mut self, graph: &'g Graph, source: &View, target: Strided, may_fuse: bool) {
        let job = || {
            let mut chain = Chain::new(graph, target.len());
            let step = chain.add(source, &Role::Job)?;
            chain.store(step, source.dtype, Place::Target, target.clone())?;
            chain.store_what_is_wanted(self.value);
            // The kernel that only copies is the better one at transposing.
            let is_long_copy = target.len() > SMALL && computing_steps(&chain) == 0;
            let stores_twice =
                self.jobs.iter().any(|other| other.new_values().any(|id| chain.new_values().any(|own| own == id)));
            (!is_long_copy && !stores_twice).then_some(chain)
        };
        if may_fuse && let Some(chain) = job() {
            return self.jobs.push(chain);
        }

        let fits = |view: &View| {
            let mut cuts = Cuts::new(target.len());
            cuts.add_those_of(&target).and_then(|()| cuts.add_those_of(&view.strided)).is_some()
        };
        let folded = views::deepest(source, |view| views::behind_copy(graph, view), fits);
        self.moves.push(Move { source: folded.expect("a copy's two sides have one shape"), target });
    }

    fn sources(&self) -> impl Iterator<Item = ValueId> {
        self.moves.iter().map(|copy| copy.source.value).chain(self.jobs.iter().flat_map(Chain::sources))
    }

    /// The values and rooms that it changes.
    fn claims(&self) -> impl Iterator<Item = ValueId> {
        let room = if let Memory::Room(room, ..) = self.memory { room } else { None };
        self.jobs.iter().flat_map(Chain::new_values).chain([self.value]).chain(room)
    }
}

fn computing_steps(chain: &Chain) -> usize {
    chain.steps().iter().filter(|step| !matches!(step, Step::Load { .. } | Step::Store { .. })).count()
}

/// Gives `None` for an operation that no program can do.
pub(super) fn choose(graph: &Graph, id: ValueId) -> Option<Choice<'_>> {
    let write = match graph.definition(id)? {
        Definition::Uninitialised => Ok(Write::new(id, Memory::New)),
        Definition::Computed(computed) => Ok(operation(graph, id, computed)?),
        Definition::Copy(source) => Ok(contiguous_copy(graph, id, source, 0)),
        // A room only costs an extra copy while its readers need the value contiguous.
        Definition::InRoom(source) => Ok(contiguous_copy(graph, id, source, -(SPARE_PARTS as i32))),
        Definition::Concatenation(concatenation) => concatenate(graph, id, concatenation),
        Definition::Update(update) => update_base(graph, id, update),
    };
    Some(match write {
        Ok(write) => {
            let sources: Values = write.sources().collect();
            Choice::once_stored(graph, sources, || Launch::Writes(vec![write]))
        }
        Err(needed) => Choice::Needs(needed),
    })
}

fn operation<'g>(graph: &'g Graph, id: ValueId, computed: &Computed) -> Option<Write<'g>> {
    let len = computed.shape.iter().product();
    // A reduction goes over its input's elements.
    let strided = match computed.kind {
        Kind::Reduce(_) => spread_over_rows(len, computed.inputs[0].view.strided.len() / len),
        _ => Strided::dense(len),
    };
    let is_long_reduction = matches!(computed.kind, Kind::Reduce(_))
        && is_common_float(computed.inputs[0].view.dtype)
        && strided.len() > SMALL
        && len >= MIN_LONG_ROWS
        && strided.len() / len >= MIN_LONG_ROW_LEN;
    let role = if is_long_reduction { Role::LongReduction } else { Role::Job };

    let mut chain = Chain::new(graph, strided.len());
    let step = chain.add(&View { value: id, dtype: computed.dtype, strided: strided.clone() }, &role)?;
    if !chain.absorbs(id) {
        return None;
    }
    chain.store(step, computed.dtype, Place::Target, strided)?;
    if !is_long_reduction {
        chain.store_what_is_wanted(id);
    } else if chain.streamed_loads() != 1 || !chain.reads_rows_in_order() {
        // Others may want what the reduction computes on the way, as in a norm that is written out. They compute it
        // again, which beats storing it only if it comes from one tensor.
        return None;
    }
    Some(Write { jobs: vec![chain], ..Write::new(id, Memory::New) })
}

fn contiguous_copy<'g>(graph: &'g Graph, id: ValueId, source: &View, growth: i32) -> Write<'g> {
    let mut write = Write { growth, ..Write::new(id, Memory::New) };
    write.add(graph, source, Strided::dense(source.strided.len()), true);
    write
}

/// Fails with the values that must take a step before the memory can be chosen.
fn concatenate<'g>(graph: &'g Graph, id: ValueId, concatenation: &Concatenation) -> Result<Write<'g>, Values> {
    let &Concatenation { rows, row_len, ref parts, .. } = concatenation;
    let head = &parts[0];
    let head_len = head.strided.len() / rows;
    let extends_head =
        concatenation.is_complete() && parts.len() == 2 && graph.is_whole(head) && 2 * head_len >= row_len;
    if extends_head && matches!(graph.definition(head.value), Some(Definition::Concatenation(_))) {
        return Err(smallvec![head.value]);
    }

    let head_growth = if extends_head { graph[head.value].growth } else { 0 };
    let memory = if head_growth > 0 { room_for(graph, concatenation) } else { Memory::New };
    let mut write = Write { growth: head_growth.saturating_add(1), ..Write::new(id, memory) };
    let pitch = if let Memory::Room(_, room, dtype) = memory { room.pitch_bytes / dtype.size() } else { row_len };

    let mut start = 0;
    for part in parts {
        let columns = part.strided.len() / rows;
        let target = Strided::rows(start, rows, columns, pitch);
        match memory {
            Memory::Room(Some(_), ..) if start == 0 => {}
            // A head that moves to a larger room takes the same kernel at any length.
            Memory::Room(None, ..) if start == 0 => write.add(graph, part, target, false),
            _ => write.add(graph, part, target, parts.len() <= MAX_JOBS),
        }
        start += columns;
    }
    Ok(write)
}

/// The head's room, if the other part can follow it there, or else a new one.
fn room_for(graph: &Graph, concatenation: &Concatenation) -> Memory {
    let &Concatenation { rows, row_len, ref parts, .. } = concatenation;
    let dtype = parts[0].dtype;
    let filled_bytes = row_len * dtype.size();
    let head_bytes = graph[parts[0].value].bytes / rows;

    if let Some(Definition::InRoom(view)) = graph.definition(parts[0].value)
        && let Some(room) = graph[view.value].room
        && (room.rows, room.filled_bytes) == (rows, head_bytes)
        && room.pitch_bytes >= filled_bytes
    {
        return Memory::Room(Some(view.value), Room { filled_bytes, ..room }, dtype);
    }

    // Whole parts keep every row as well aligned as it is without a room.
    let part_bytes = filled_bytes - head_bytes;
    let spare_bytes = (filled_bytes / SPARE_SHARE).max(filled_bytes.min(SPARE_PARTS * part_bytes));
    let pitch_bytes = filled_bytes + spare_bytes.next_multiple_of(part_bytes);
    Memory::Room(None, Room { rows, pitch_bytes: pitch_bytes.next_multiple_of(16), filled_bytes }, dtype)
}

/// Fails with the values that must take a step before the memory can be chosen.
fn update_base<'g>(graph: &'g Graph, id: ValueId, update: &Update) -> Result<Write<'g>, Values> {
    let base = &graph[update.base];
    let mut write = Write::new(id, Memory::New);
    if !matches!(base.definition(), Some(Definition::Uninitialised)) {
        // Once its earlier readers have run, the base can mostly be changed in place.
        let earlier_readers = base.readers.iter().copied().filter(|&reader| graph[reader].birth < graph[id].birth);
        let needed = pending(graph, earlier_readers.chain([update.base]));
        if !needed.is_empty() {
            return Err(needed);
        }
        if base.holders == 0 && base.readers.len() == 1 && !base.is_pinned {
            write.memory = Memory::TakenFrom(update.base);
        } else {
            let all = Strided::dense(base.bytes);
            write.moves.push(Move {
                source: View { value: update.base, dtype: DType::U8, strided: all.clone() },
                target: all,
            });
        }
    }
    write.add(graph, &update.source, update.target.clone(), true);
    Ok(write)
}

/// The launch for a write, joined by the small writes among `waiting` that are ready too. The last of those is tried
/// first. An operation that has nothing fused into it, and no companion, runs on its own kernel.
pub(crate) fn with_companions<'g>(graph: &'g Graph, mut writes: Vec<Write<'g>>, waiting: &[ValueId]) -> Launch<'g> {
    let is_small = |write: &Write| !write.jobs.is_empty() && write.jobs.iter().all(|chain| chain.len() <= SMALL);
    let candidates = waiting.iter().rev().take(if is_small(&writes[0]) { MAX_JOBS } else { 0 });
    for &candidate in candidates {
        if super::product_rows(graph, candidate).is_some() || convolution::is_result(graph, candidate) {
            continue;
        }
        let Some(Choice::Launch(Launch::Writes(ready))) = choose(graph, candidate) else { continue };
        let claims: SmallVec<[ValueId; 8]> = writes.iter().flat_map(Write::claims).collect();
        let jobs: usize = writes.iter().chain(&ready).map(|write| write.jobs.len()).sum();
        if is_small(&ready[0]) && jobs <= MAX_JOBS && ready[0].claims().all(|id| !claims.contains(&id)) {
            writes.extend(ready);
        }
    }

    if let [write] = &writes[..]
        && graph.computed(write.value).is_some()
        && write.jobs[0].absorbed().count() == 1
        && let Choice::Launch(launch) = single::choose(graph, write.value)
    {
        return launch;
    }
    Launch::Writes(writes)
}
