//! Gives each GPU operation its meaning in the emulator.
//!
//! `code` gives each decoded instruction to a [`Lowering`], which turns it into one or more [`Op`]s. An op holds a
//! pointer to its *handler*, a function that carries it out for a whole wave, so running an op is one indirect call.
//!
//! A handler is found by the operation's name, once, while lowering. All encodings and generations therefore share
//! it. The names are RDNA 3's, and `names` puts CDNA's in those words.
//!
//! | Module | Has |
//! | --- | --- |
//! | `lower`, `bind` | The way from an instruction to its ops |
//! | `scalar`, `vector`, `load_store` | The handlers, in `match`es on names |
//! | `op`, `context` | What a handler is given and returns |
//! | `value`, `bits` | Arithmetic that handlers share |
//! | `coverage` | The public questions about what is implemented |

mod bind;
mod bits;
mod context;
mod coverage;
mod load_store;
mod lower;
mod names;
mod op;
#[cfg(test)]
mod overlap;
mod scalar;
mod value;
mod vector;

pub(crate) use context::Context;
pub use coverage::implemented;
pub(crate) use load_store::{SCRATCH_DESCRIPTOR, measure_access};
pub(crate) use lower::Lowering;
pub(crate) use op::{Handler, Op, OpClass, OpResult, Stop};
