//! The two *sides* of a Fourier transform, its input and its output, and a pair with a value for each.
//!
//! Shapes, strides and fields are checked by the same code on both sides, which takes a [`Side`] to know which value to
//! read and which argument to name in an error.

use std::fmt;
use std::ops::Index;

/// The input or the output. It is displayed as the public API names it: `input` or `output`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Input,
    Output,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Input, Self::Output];

    pub fn other(self) -> Self {
        match self {
            Self::Input => Self::Output,
            Self::Output => Self::Input,
        }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Input => "input",
            Self::Output => "output",
        })
    }
}

/// A value for the input, and a value for the output.
#[derive(Clone, Debug, Default)]
pub(super) struct PerSide<T> {
    pub input: T,
    pub output: T,
}

impl<T> Index<Side> for PerSide<T> {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        match side {
            Side::Input => &self.input,
            Side::Output => &self.output,
        }
    }
}
