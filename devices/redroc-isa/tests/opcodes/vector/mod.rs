//! Tests the emulator's vector ALU instructions, other than the matrix ones, against AMD's manuals.
//!
//! Most compute each lane's result from that lane's sources. Such an [`operation`] is a row in one of the tables of
//! [`integer`], [`float`], [`convert`], [`compare`] and [`dot`]. [`lanewise`] tests it in each of its encodings, as an
//! [`instance`] with particular registers and modifiers. The remaining modules test instructions of other kinds.

pub mod compare;
pub mod convert;
pub mod cross_lane;
pub mod divide;
pub mod dot;
mod dpp;
pub mod dual;
pub mod eight_bit;
pub mod float;
mod instance;
pub mod integer;
mod lanewise;
pub mod moves;
pub mod operation;
pub mod packed;

pub use lanewise::draw_sources;
