//! Plans a launch of `jobs.hip`, which runs a few independent programs side by side.

use super::launch::Encoder;
use super::{Launch, Program};
use crate::dtype::PACK_BYTES;
use crate::kernel::{BLOCK, Source, grid, source_file};

static SOURCE: Source = Source::new(source_file!("jobs.hip"), &[]);

/// The most programs in one launch.
pub const MAX_JOBS: usize = 4;
/// The threads that share a short row. A longer row gets a whole workgroup.
const WARP: usize = 32;
/// The longest short row. A thread of its warp has eight elements.
const MAX_SHORT_ROW: usize = 8 * WARP;

/// Describes one launch that runs from one to [`MAX_JOBS`] programs. None may read or write what another writes.
pub fn jobs(programs: &[Program]) -> Launch {
    let mut encoder = Encoder::new("jobs");
    let mut workgroups = 0;
    for program in programs {
        workgroups = workgroups.max(encode_job(program, &mut encoder));
    }
    encoder.finish(&SOURCE, grid(workgroups, programs.len(), BLOCK), 0)
}

/// Adds one job to the launch, and gives the workgroups that it needs.
fn encode_job(program: &Program, encoder: &mut Encoder) -> usize {
    let rows: usize = program.outer_shape().iter().product();
    let row_len = program.row_len();

    let workgroups = if program.measures_rows() {
        let group_size = if row_len <= MAX_SHORT_ROW { WARP } else { BLOCK };
        // Other programs with rows are small, and finish soonest with the most threads.
        let width = if program.only_reduces() && row_len > MAX_SHORT_ROW { vector_width(program) } else { 1 };
        encoder.name.open("EachRow").dtype(program.index_type()).number(group_size);
        encoder.name.number(width).flag(program.only_reduces());
        encoder.name_next_word();
        encoder.word(rows);
        encoder.divisor(row_len);
        rows.div_ceil(BLOCK / group_size)
    } else {
        let width = vector_width(program);
        let items = rows * (row_len / width);
        encoder.name.open("EachElement").dtype(program.index_type()).number(width);
        encoder.name_next_word();
        encoder.word(items);
        encoder.divisor(row_len / width);
        items.div_ceil(BLOCK)
    };

    for &len in program.outer_shape().iter().skip(1).rev() {
        encoder.divisor(len);
    }
    program.encode(encoder);
    encoder.name.close();
    workgroups
}

/// The elements for each thread: a full pack of the largest type if every tensor allows that, and otherwise 1.
fn vector_width(program: &Program) -> usize {
    let width = program.streamed_tensors().map(|(_, dtype)| dtype.max_vector_width()).fold(PACK_BYTES, usize::min);
    if program.allows_width(width) { width } else { 1 }
}
