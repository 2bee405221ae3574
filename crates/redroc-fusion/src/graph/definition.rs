//! What a pending value is: an operation on other values.

use redroc_ops::DType;
use smallvec::{SmallVec, smallvec};

use super::ValueId;
use crate::Kind;
use crate::strided::{PerAxis, Strided};

/// Some elements of a value, in an order. The positions count elements of `dtype`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct View {
    pub value: ValueId,
    pub dtype: DType,
    pub strided: Strided,
}

/// An operation's operand.
#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub view: View,
    pub shape: PerAxis,
}

impl Input {
    pub fn strides(&self) -> PerAxis {
        self.view.strided.strides_over(&self.shape).expect("the view was made from this shape")
    }
}

/// An operation whose contiguous result fills the whole value.
#[derive(Debug)]
pub(crate) struct Computed {
    pub kind: Kind,
    pub inputs: SmallVec<[Input; 2]>,
    pub dtype: DType,
    pub shape: PerAxis,
}

/// A matrix whose columns are copied from several parts, from left to right. Each part has a share of every row.
#[derive(Debug)]
pub(crate) struct Concatenation {
    pub rows: usize,
    pub row_len: usize,
    /// The columns that the parts cover so far.
    pub filled: usize,
    pub parts: SmallVec<[View; 2]>,
}

impl Concatenation {
    pub fn is_complete(&self) -> bool {
        self.filled == self.row_len
    }
}

/// An earlier value with some elements replaced.
#[derive(Debug)]
pub(crate) struct Update {
    pub base: ValueId,
    pub target: Strided,
    pub source: View,
}

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "most values are computed, and a box would cost each an allocation")]
pub(crate) enum Definition {
    /// Memory that nothing has written.
    Uninitialised,
    Computed(Computed),
    /// A contiguous copy of a view. A reader can mostly load from that view instead.
    Copy(View),
    /// Like a copy, but the view is of a [`Room`](super::Room), where the elements are meant to stay. They are copied
    /// only for a reader that needs them contiguous.
    InRoom(View),
    Concatenation(Concatenation),
    Update(Update),
}

impl Definition {
    /// The values that it reads, once for each time that it does.
    pub fn sources(&self) -> SmallVec<[ValueId; 4]> {
        match self {
            Self::Uninitialised => SmallVec::new(),
            Self::Computed(computed) => computed.inputs.iter().map(|input| input.view.value).collect(),
            Self::Copy(view) | Self::InRoom(view) => smallvec![view.value],
            Self::Concatenation(concatenation) => concatenation.parts.iter().map(|part| part.value).collect(),
            Self::Update(update) => smallvec![update.base, update.source.value],
        }
    }

    /// Whether it is work that the caller has asked for, and that is still to do.
    pub fn is_work(&self) -> bool {
        !matches!(self, Self::Uninitialised | Self::InRoom(_))
    }

    /// Its name, for error messages and traces.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Uninitialised => "allocation",
            Self::Computed(computed) => computed.kind.name(),
            Self::Copy(_) | Self::InRoom(_) => "copy",
            Self::Concatenation(_) => "concatenation",
            Self::Update(_) => "update",
        }
    }
}
