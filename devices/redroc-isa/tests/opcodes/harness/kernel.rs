//! Assembles the kernel of the opcode tests, which loads a wave's [`State`], calls the instructions under test (the
//! *body*), and saves the state.
//!
//! The state travels in an *image* in global memory, whose address is the kernel's argument pointer:
//!
//! ```text
//! | global memory | header | vector registers | accumulation registers | LDS | scratch memory |
//! ```
//!
//! The header holds the scalar registers, EXEC (the mask of active lanes), VCC (the mask for carries and comparisons),
//! M0 (an index register), SCC (the scalar condition code) and the body's address. LDS is the workgroup's shared
//! memory. The four sections after the header move in *rows* of 16 bytes a lane. The kernel keeps its own values in
//! registers above those of any case.
//!
//! The methods of `Target` each assemble one instruction: `scalar(opcode, destination, sources)`, for one. An opcode
//! with two spellings has RDNA 3's and then the older one.

use super::encode::{EXEC, LITERAL, VCC, inline_integer, vgpr};
use super::state::SCALARS;
use super::{FlatFields, MEMORY_BYTES, SCRATCH_BYTES, ScalarMemoryFields, State, Target};

/// The header's words are loaded into the scalar registers of the same numbers.
const HEADER_WORDS: usize = 32;
const HEADER_EXEC: u32 = SCALARS as u32;
const HEADER_VCC: u32 = HEADER_EXEC + 2;
const HEADER_M0: u32 = HEADER_VCC + 2;
const HEADER_SCC: u32 = HEADER_M0 + 1;
const HEADER_BODY_ADDRESS: u32 = HEADER_SCC + 1;
const HEADER_START: usize = MEMORY_BYTES / 4;

// Pairs of scalar registers. These numbers and the next are arbitrary, but above the registers of any case.
const IMAGE_POINTER: u32 = 90;
const RETURN_ADDRESS: u32 = 92;
// Vector registers.
const LANE_NUMBER: usize = 100;
const ADDRESS: usize = 101;
/// Four registers, for a row on its way to or from LDS or scratch memory.
const STAGING: usize = 104;

const ROW_BYTES_PER_LANE: usize = 16;

/// How many rows each section of an image has. States of the same shape can share a kernel.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape([usize; 4]);

#[derive(Clone, Copy)]
enum Section {
    Vectors,
    Accumulators,
    Lds,
    Scratch,
}

const SECTIONS: [Section; 4] = [Section::Vectors, Section::Accumulators, Section::Lds, Section::Scratch];

impl State {
    /// The words of each of the [`SECTIONS`].
    fn sections(&self) -> [&[u32]; 4] {
        [&self.vectors.words, &self.accumulators.words, &self.lds.words, &self.scratch.words]
    }

    pub(super) fn shape(&self) -> Shape {
        Shape(self.sections().map(|words| size_of_val(words) / (ROW_BYTES_PER_LANE * self.lanes)))
    }

    pub(super) fn to_image(&self, body_address: u64) -> Vec<u32> {
        let mut image = vec![0; HEADER_START + HEADER_WORDS];
        image[..self.global.words.len()].copy_from_slice(&self.global.words);

        let header = &mut image[HEADER_START..];
        header[..SCALARS].copy_from_slice(&self.scalars);
        for (position, pair) in [(HEADER_EXEC, self.exec), (HEADER_VCC, self.vcc), (HEADER_BODY_ADDRESS, body_address)]
        {
            header[position as usize] = pair as u32;
            header[position as usize + 1] = (pair >> 32) as u32;
        }
        header[HEADER_M0 as usize] = self.m0;
        header[HEADER_SCC as usize] = self.scc.into();

        for words in self.sections() {
            image.extend_from_slice(words);
        }
        image
    }

    /// Takes the contents of an image of the same shape.
    pub(super) fn read_image(&mut self, image: &[u32]) {
        let global_words = self.global.words.len();
        self.global.words.copy_from_slice(&image[..global_words]);

        let (header, mut rest) = image[HEADER_START..].split_at(HEADER_WORDS);
        let pair =
            |position: u32| u64::from(header[position as usize]) | (u64::from(header[position as usize + 1]) << 32);
        self.scalars.copy_from_slice(&header[..SCALARS]);
        self.exec = pair(HEADER_EXEC);
        self.vcc = pair(HEADER_VCC);
        self.m0 = header[HEADER_M0 as usize];
        self.scc = header[HEADER_SCC as usize] != 0;

        let sections =
            [&mut self.vectors.words, &mut self.accumulators.words, &mut self.lds.words, &mut self.scratch.words];
        for words in sections {
            let (section, later) = rest.split_at(words.len());
            words.copy_from_slice(section);
            rest = later;
        }
    }
}

/// The kernel for states of a shape.
pub fn assemble(target: Target, shape: Shape) -> Vec<u32> {
    let call = target.scalar("s_swappc_b64", RETURN_ADDRESS, [HEADER_BODY_ADDRESS, 0]);
    [prologue(target, shape), call, epilogue(target, shape)].concat()
}

/// The instruction that ends a body.
pub fn return_from_body(target: Target) -> Vec<u32> {
    target.scalar("s_setpc_b64", 0, [RETURN_ADDRESS, 0])
}

/// The kernel starts with the image's address in `s[0:1]`, the lane's number in `v0`, and all lanes on.
fn prologue(target: Target, shape: Shape) -> Vec<u32> {
    // Both inputs move to high registers, since the state is about to overwrite `s0`, `s1` and `v0`.
    let mut code = target.scalar("s_mov_b64", IMAGE_POINTER, [0, 0]);
    code.extend(target.short("v_mov_b32", LANE_NUMBER, vgpr(0), 0));
    code.extend(move_rows(target, shape, Direction::Load));

    // The widest scalar load has 16 words, so the header takes two.
    for first in [0, 16] {
        let offset = 4 * (HEADER_START as u32 + first) as i32;
        let fields = ScalarMemoryFields { data: first, base: IMAGE_POINTER, offset, ..Default::default() };
        code.extend(target.scalar_memory("s_load_b512 s_load_dwordx16", fields));
    }
    code.extend(target.scalar(mask_move(target), EXEC, [HEADER_EXEC, 0]));
    code.extend(target.scalar("s_mov_b64", VCC, [HEADER_VCC, 0]));
    code.extend(target.scalar_move(target.m0(), HEADER_M0));
    // SCC cannot be moved to, so a comparison with zero sets it.
    code.extend(target.scalar("s_cmp_lg_u32", 0, [HEADER_SCC, inline_integer(0)]));
    code
}

fn epilogue(target: Target, shape: Shape) -> Vec<u32> {
    // Saves SCC as 1 or 0, before anything can change it.
    let mut code = target.scalar("s_cselect_b32", HEADER_SCC, [inline_integer(1), inline_integer(0)]);
    code.extend(target.scalar(mask_move(target), HEADER_EXEC, [EXEC, 0]));
    code.extend(target.scalar("s_mov_b64", HEADER_VCC, [VCC, 0]));
    code.extend(target.scalar_move(HEADER_M0, target.m0()));

    // RDNA has no scalar stores, so the header leaves through the first 32 lanes of a vector register. EXEC is cleared
    // and its low word set, which turns on just those lanes. Lane `n` then gets scalar register `n`.
    code.extend(target.scalar(mask_move(target), EXEC, [inline_integer(0), 0]));
    code.extend(target.scalar_move(EXEC, inline_integer(-1)));
    for word in 0..=HEADER_SCC {
        code.extend(target.plain_long("v_writelane_b32", STAGING, [word, inline_integer(word as i32), 0]));
    }
    code.extend(set_address(target, 4, 4 * HEADER_START));
    code.extend(target.flat("global_store_b32 global_store_dword", image_access(STAGING)));

    // All lanes are on again for the rows.
    code.extend(target.scalar(mask_move(target), EXEC, [inline_integer(-1), 0]));
    code.extend(move_rows(target, shape, Direction::Save));
    code.extend(target.sopp("s_endpgm", 0));
    code
}

/// The opcode that moves a lane mask.
fn mask_move(target: Target) -> &'static str {
    if target.lanes == 32 { "s_mov_b32" } else { "s_mov_b64" }
}

/// Sets [`ADDRESS`] to `start + stride × lane`.
fn set_address(target: Target, stride: usize, start: usize) -> Vec<u32> {
    let product = target.short("v_mul_u32_u24", ADDRESS, inline_integer(stride as i32), LANE_NUMBER);
    let sum = target.short("v_add_nc_u32 v_add_u32", ADDRESS, LITERAL, ADDRESS);
    [product, sum, vec![start as u32]].concat()
}

/// A load or store of `register`, at [`ADDRESS`] within the image.
fn image_access(register: usize) -> FlatFields {
    FlatFields {
        destination: register,
        data: register,
        vector_address: Some(ADDRESS),
        scalar_address: Some(IMAGE_POINTER),
        ..FlatFields::default()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Load,
    Save,
}

/// Moves every row between the image and its place in the wave's registers or memory.
fn move_rows(target: Target, Shape(row_counts): Shape, direction: Direction) -> Vec<u32> {
    let row_bytes = ROW_BYTES_PER_LANE * target.lanes;
    let image_opcode = match direction {
        Direction::Load => "global_load_b128 global_load_dwordx4",
        Direction::Save => "global_store_b128 global_store_dwordx4",
    };

    let mut code = Vec::new();
    let mut section_start = 4 * (HEADER_START + HEADER_WORDS);
    for (section, rows) in SECTIONS.into_iter().zip(row_counts) {
        for row in 0..rows {
            let fields = match section {
                // A row is four registers.
                Section::Vectors => image_access(4 * row),
                Section::Accumulators => FlatFields { accumulators: true, ..image_access(4 * row) },
                Section::Lds | Section::Scratch => image_access(STAGING),
            };
            let address = match section {
                // The image has scratch memory lane after lane, and the other sections row after row.
                Section::Scratch => set_address(target, SCRATCH_BYTES, section_start + row * ROW_BYTES_PER_LANE),
                _ => set_address(target, ROW_BYTES_PER_LANE, section_start + row * row_bytes),
            };
            let image_step = [address, target.flat(image_opcode, fields)].concat();
            let staging_step = move_staged_row(target, section, row, direction);
            code.extend(match direction {
                Direction::Load => [image_step, staging_step].concat(),
                Direction::Save => [staging_step, image_step].concat(),
            });
        }
        section_start += rows * row_bytes;
    }
    code
}

/// Moves a row between [`STAGING`] and LDS or scratch memory. Rows of registers need no such step.
fn move_staged_row(target: Target, section: Section, row: usize, direction: Direction) -> Vec<u32> {
    let loading = direction == Direction::Load;
    match section {
        Section::Vectors | Section::Accumulators => Vec::new(),
        Section::Lds => {
            let opcode = if loading { "ds_store_b128 ds_write_b128" } else { "ds_load_b128 ds_read_b128" };
            let address = set_address(target, ROW_BYTES_PER_LANE, row * ROW_BYTES_PER_LANE * target.lanes);
            [address, target.ds(opcode, STAGING, ADDRESS, [STAGING, 0], 0)].concat()
        }
        Section::Scratch => {
            let store = "scratch_store_b128 scratch_store_dwordx4";
            let opcode = if loading { store } else { "scratch_load_b128 scratch_load_dwordx4" };
            let fields = FlatFields { scalar_address: None, ..image_access(STAGING) };
            // Each lane has its own scratch memory, so all use the same address.
            [set_address(target, 0, row * ROW_BYTES_PER_LANE), target.flat(opcode, fields)].concat()
        }
    }
}

/// The kernel descriptor for a kernel whose code starts at the descriptor's own address.
pub fn descriptor(target: Target, mode: u32) -> [u8; 64] {
    // The largest value of the 6-bit field that counts vector registers in granules.
    const MOST_VECTOR_REGISTERS: u32 = 63;
    const WANTS_ARGUMENT_POINTER: u16 = 1 << 3;
    const WAVE_OF_32: u16 = 1 << 10;

    let rounding_and_subnormals = mode & 0xff;
    let clamps_nan = (mode >> 8) & 1;
    let ieee = (mode >> 9) & 1;
    let saturates = (mode >> 23) & 1;
    let float_mode = (rounding_and_subnormals << 12) | (clamps_nan << 21) | (ieee << 23) | (saturates << 26);
    let resources = MOST_VECTOR_REGISTERS | float_mode;
    let properties = WANTS_ARGUMENT_POINTER | if target.lanes == 32 { WAVE_OF_32 } else { 0 };

    let mut bytes = [0; 64];
    // The descriptor's `COMPUTE_PGM_RSRC1`, and its code properties.
    bytes[48..52].copy_from_slice(&resources.to_le_bytes());
    bytes[56..58].copy_from_slice(&properties.to_le_bytes());
    bytes
}
