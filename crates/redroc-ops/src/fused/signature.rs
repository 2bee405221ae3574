//! The name of a fused kernel's C++ instantiation, in a form that is quick to build and to compare.
//!
//! Such a name has hundreds of characters, and is needed only to compile. Every launch needs a key to look the kernel
//! up by, so a [`Signature`] keeps the name as a list of tokens, and prints it on request.

use std::fmt;
use std::hash::{Hash, Hasher};

use crate::DType;

/// A part of a name: a fixed text, a number, or a bracket.
///
/// All kinds have the same two fields, so that hashing and comparing a name takes no branch for each token. A text is
/// compared by its address. Equal texts at two addresses only make two keys for one kernel.
#[derive(Clone, Copy, Debug)]
struct Token {
    text: &'static str,
    /// A number from -1 up, or one of the three constants below.
    code: isize,
}

/// The text, and the bracket that opens a template's arguments.
const OPEN: isize = -2;
const CLOSE: isize = -3;
/// The text alone.
const NAME: isize = -4;

impl PartialEq for Token {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.text, other.text) & (self.code == other.code)
    }
}

impl Eq for Token {}

impl Hash for Token {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_usize(self.text.as_ptr().addr().wrapping_add_signed(self.code));
    }
}

/// Names one instantiation of a fused kernel. It prints as the C++ name, such as `jobs<32, EachElement<…>>`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Signature(Vec<Token>);

impl Signature {
    /// Begins a kernel's name. Its first argument, the number of words, is [set](Self::set_word_count) last.
    pub(super) fn new(kernel: &'static str) -> Self {
        // Most names have fewer tokens than this.
        let mut signature = Self(Vec::with_capacity(160));
        signature.open(kernel).number(0);
        signature
    }

    pub(super) fn set_word_count(&mut self, count: usize) {
        self.0[1].code = count as isize;
    }

    #[inline]
    fn push(&mut self, text: &'static str, code: isize) -> &mut Self {
        self.0.push(Token { text, code });
        self
    }

    /// Begins an argument that is itself a template.
    pub(crate) fn open(&mut self, template: &'static str) -> &mut Self {
        self.push(template, OPEN)
    }

    pub(crate) fn close(&mut self) -> &mut Self {
        self.push("", CLOSE)
    }

    pub(crate) fn name(&mut self, name: &'static str) -> &mut Self {
        self.push(name, NAME)
    }

    pub(crate) fn dtype(&mut self, dtype: DType) -> &mut Self {
        self.name(dtype.name())
    }

    pub(crate) fn number(&mut self, number: usize) -> &mut Self {
        self.push("", number as isize)
    }

    /// A number, or -1 for none.
    pub(super) fn optional_number(&mut self, number: Option<usize>) -> &mut Self {
        self.push("", number.map_or(-1, |number| number as isize))
    }

    pub(super) fn flag(&mut self, flag: bool) -> &mut Self {
        self.name(if flag { "true" } else { "false" })
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut is_first_argument = true;
        for &Token { text, code } in &self.0 {
            if !is_first_argument && code != CLOSE {
                f.write_str(", ")?;
            }
            is_first_argument = code == OPEN;
            match code {
                OPEN => write!(f, "{text}<"),
                CLOSE => f.write_str(">"),
                NAME => f.write_str(text),
                number => number.fmt(f),
            }?;
        }
        Ok(())
    }
}
