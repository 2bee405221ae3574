//! Sorts the rows of a mixture of experts into groups that share an expert, with the kernel in `groups.hip`.
//!
//! The routes are on the GPU, so the host never learns how many rows an expert has. It launches a block of the product
//! for as many groups as there could be, and those that are empty end at once.

use std::sync::Arc;

use redroc::Result;
use redroc::hip::HipStream;

use crate::kernel::{BLOCK, Source, SourceFile, grid, source_file};
use crate::matvec::routes::{self, CheckedRoutes};
use crate::workspace::Workspace;

pub(super) const HEADER: SourceFile = source_file!("groups.h");
static SOURCE: Source = Source::new(source_file!("groups.hip"), &[HEADER, routes::HEADER]);

/// The sizes of a `Group` and of a `Slot` in `groups.h`.
const GROUP_BYTES: usize = 12;
const SLOT_BYTES: usize = 8;

pub(super) struct Groups {
    pub count: usize,
    pub list: Workspace,
    pub slots: Workspace,
}

/// The rows to plan an expert's blocks for. About half of the experts have more than the average, and should not need
/// another large block for a few. With random routes, the standard deviation is the root of the average.
pub(super) fn likely_rows(rows: usize, experts: usize) -> usize {
    let average = rows.div_ceil(experts);
    average + 3 * average.isqrt() / 2
}

impl Groups {
    /// Each group has up to `group_len` rows.
    pub fn new(stream: &Arc<HipStream>, routes: &CheckedRoutes, group_len: usize) -> Result<Self> {
        let CheckedRoutes { counts, chosen, order, scales } = routes;
        let rows = counts.out_rows as usize;
        let experts = counts.experts as usize;
        let count = rows / group_len + experts;
        let list = Workspace::new(stream, count, GROUP_BYTES)?;
        let slots = Workspace::new(stream, rows, SLOT_BYTES)?;

        let kernel = SOURCE.kernel(stream, format_args!("list_groups"))?;
        let group_len = group_len as u32;
        // SAFETY: each list has an entry for each row, the kernel checks each index, and the workspaces have room.
        unsafe {
            kernel.launch_reporting(
                stream,
                grid(experts, 1, BLOCK),
                &[counts, &group_len, chosen, order, scales, &list.pointer(), &slots.pointer()],
                &routes::OUT_OF_RANGE,
            )
        }?;
        Ok(Self { count, list, slots })
    }
}
