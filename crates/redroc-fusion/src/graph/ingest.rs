//! Adds a recorded operation to the graph, as a new value for the buffer that it writes.
//!
//! A framework builds larger operations out of copies, and those are recognised here:
//!
//! | Copies | Become |
//! | --- | --- |
//! | A whole buffer into another | Nothing: the two share the value |
//! | Any view into a whole buffer | [`Definition::Copy`] |
//! | Adjacent columns of a new buffer, from the left | [`Definition::Concatenation`] |
//! | The same, all from one view | A copy of that view, repeated |
//! | Any other part of a buffer | [`Definition::Update`] |

use smallvec::{SmallVec, smallvec};

use super::{Computed, Concatenation, Definition, Graph, Input, State, Update, ValueId, View};
use crate::handle::Handle;
use crate::strided::{Axis, PerAxis, Strided};
use crate::{Kind, Operand};

fn handle_of(operand: &Operand) -> Handle {
    Handle::decode(operand.address).expect("a recorded operand has a handle")
}

fn strided_of(operand: &Operand) -> Strided {
    Strided::of_layout(&operand.layout, handle_of(operand).offset / operand.dtype.size())
}

impl Graph {
    /// Gives the new value, if there is one. The operation is regular, and all but a copy fill their buffer.
    pub fn ingest(&mut self, kind: Kind, inputs: &[Operand], output: &Operand) -> Option<ValueId> {
        let buffer = handle_of(output).buffer;
        if !matches!(kind, Kind::Zeros) {
            self.buffers[buffer].is_blank = false;
        }
        if matches!(kind, Kind::Copy) {
            let source = self.view_of(&inputs[0]);
            return self.ingest_copy(source, buffer, strided_of(output));
        }

        let shape = PerAxis::from_slice(output.layout.shape());
        let mut computed = Computed { kind, inputs: SmallVec::new(), dtype: output.dtype, shape };
        for input in inputs {
            computed.inputs.push(Input { view: self.view_of(input), shape: PerAxis::from_slice(input.layout.shape()) });
        }
        Some(self.define(buffer, Definition::Computed(computed)))
    }

    fn view_of(&mut self, operand: &Operand) -> View {
        View { value: self.value_of(handle_of(operand).buffer), dtype: operand.dtype, strided: strided_of(operand) }
    }

    #[inline(always)]
    fn define(&mut self, buffer: usize, definition: Definition) -> ValueId {
        let id = self.insert(self.buffers[buffer].bytes, State::Pending(definition));
        self.bind(buffer, id);
        id
    }

    fn ingest_copy(&mut self, source: View, buffer: usize, target: Strided) -> Option<ValueId> {
        let size = source.dtype.size();
        let bytes = self.buffers[buffer].bytes;
        if target.is_contiguous() && target.len() * size == bytes {
            if self.is_whole(&source) && !self[source.value].is_pinned {
                self.bind(buffer, source.value);
                return None;
            }
            return Some(self.define(buffer, Definition::Copy(source)));
        }

        match self.buffers[buffer].value {
            None if bytes.is_multiple_of(size)
                && let Some(begun) = begin_concatenation(&source, &target, bytes / size) =>
            {
                return Some(self.define(buffer, Definition::Concatenation(begun)));
            }
            Some(id) if self.continues_concatenation(id, &source, &target) => {
                self.add_part(id, source);
                return None;
            }
            _ => {}
        }
        let base = self.value_of(buffer);
        Some(self.define(buffer, Definition::Update(Update { base, target, source })))
    }

    fn continues_concatenation(&self, id: ValueId, source: &View, target: &Strided) -> bool {
        let value = &self[id];
        let Some(Definition::Concatenation(so_far)) = value.definition() else { return false };
        let is_unseen = value.holders == 1 && !value.was_read && source.value != id;
        let columns = target.len() / so_far.rows;
        is_unseen
            && source.dtype.size() == so_far.parts[0].dtype.size()
            && columns > 0
            && so_far.filled + columns <= so_far.row_len
            && *target == Strided::rows(so_far.filled, so_far.rows, columns, so_far.row_len)
    }

    fn add_part(&mut self, id: ValueId, part: View) {
        self.add_reader(part.value, id);
        // The part may be younger than the concatenation was.
        self.values[id].birth = self.next_birth();
        let State::Pending(Definition::Concatenation(concatenation)) = &mut self.values[id].state else { return };
        let columns = part.strided.len() / concatenation.rows;
        concatenation.filled += columns;
        concatenation.parts.push(part);

        let first = &concatenation.parts[0];
        if concatenation.is_complete()
            && concatenation.parts.iter().all(|part| part == first)
            && let Some(strided) = first.strided.repeat_rows(columns, concatenation.parts.len())
        {
            let repeated = View { strided, ..*first };
            self.set_state(id, State::Pending(Definition::Copy(repeated)));
        }
    }
}

/// The start of a concatenation, if `target` is the first columns of a matrix of `len` elements.
fn begin_concatenation(source: &View, target: &Strided, len: usize) -> Option<Concatenation> {
    let (rows, filled, row_len) = match *target.axes() {
        [] => (1, 1, len),
        [Axis { len: columns, stride: 1 }] => (1, columns, len),
        [rows] => (rows.len, 1, rows.stride),
        [rows, Axis { len: columns, stride: 1 }] => (rows.len, columns, rows.stride),
        _ => return None,
    };
    let is_first = target.offset == 0 && rows * row_len == len;
    is_first.then(|| Concatenation { rows, row_len, filled, parts: smallvec![source.clone()] })
}
