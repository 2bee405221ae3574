//! What the kernels on matrix cores share: products of many rows, convolutions and attention.
//!
//! `tile.h` hides each GPU's matrix instructions, `panel.h` brings factors into LDS (shared memory), and `tiling.h` is
//! one workgroup's loop over a product. On the host, [`cores`] knows each GPU, [`tiling`] chooses the sizes of that
//! loop, and [`packed`] gives operands the one layout that the kernels read.
//!
//! Here a *tile* is 16×16 sums that one wave holds, and a *block* is all the sums of a workgroup.

pub(crate) mod cores;
pub(crate) mod packed;
pub(crate) mod tiling;

/// The rows and the columns of a tile.
pub(crate) const TILE: usize = 16;
/// The kernels count along an axis in 32 bits, with room to step past its end and to add two lengths.
pub(crate) const MAX_LEN: usize = 1 << 29;
