//! Tests what takes several waves to show: the registers that tell each wave where it is, and barriers.
//!
//! Each test assembles a whole kernel, and compares what its threads store.

use crate::harness::encode::{inline_integer, vgpr};
use crate::harness::{Cases, FlatFields, Launch, Target};

const STORE_WORD: &str = "global_store_b32 global_store_dword";

/// A store or an atomic in the kernel's output, at the offset that `address` holds.
fn output_access(address: usize, data: usize) -> FlatFields {
    FlatFields { data, vector_address: Some(address), scalar_address: Some(0), ..FlatFields::default() }
}

// The launch that shows how waves start. Its workgroups have several waves, of which the last is not full.
const WORKGROUPS: [u32; 3] = [2, 3, 2];
const WORKGROUP: [u32; 3] = [5, 7, 3];

/// The operand code of the first of the trap handler's registers.
const TTMP0: u32 = 108;
/// The scalar register after the output's address, which is the first that describes the workgroup.
const FIRST_SYSTEM_REGISTER: u32 = 2;

/// One thread's place in the grid.
struct Thread {
    workgroup: [u32; 3],
    coordinates: [u32; 3],
    wave: u32,
}

/// The operand code of a register, the bits of it that are defined at the start, and their value in a thread.
type StartValue = (u32, u32, fn(&Thread) -> u32);

fn start_values(target: Target) -> Vec<StartValue> {
    let mut values: Vec<StartValue> = match target.generation.packs_thread_coordinates {
        true => vec![(vgpr(0), !0, |thread| {
            let [x, y, z] = thread.coordinates;
            x | (y << 10) | (z << 20)
        })],
        false => vec![
            (vgpr(0), !0, |thread| thread.coordinates[0]),
            (vgpr(1), !0, |thread| thread.coordinates[1]),
            (vgpr(2), !0, |thread| thread.coordinates[2]),
        ],
    };
    if target.generation.starts_with_trap_registers {
        values.push((TTMP0 + 9, !0, |thread| thread.workgroup[0]));
        values.push((TTMP0 + 7, !0, |thread| thread.workgroup[1] | (thread.workgroup[2] << 16)));
        values.push((TTMP0 + 8, 31 << 25, |thread| thread.wave << 25));
        return values;
    }

    let workgroup_info = FIRST_SYSTEM_REGISTER + 3;
    values.push((FIRST_SYSTEM_REGISTER, !0, |thread| thread.workgroup[0]));
    values.push((FIRST_SYSTEM_REGISTER + 1, !0, |thread| thread.workgroup[1]));
    values.push((FIRST_SYSTEM_REGISTER + 2, !0, |thread| thread.workgroup[2]));
    values.push((workgroup_info, 1 << 31, |thread| u32::from(thread.wave == 0) << 31));
    if target.generation.workgroup_info_has_wave_index {
        values.push((workgroup_info, 31 << 20, |thread| thread.wave << 20));
    }
    values
}

/// A kernel in which each thread stores a *record*: its lane's number, and then the registers of `values`. The first
/// word of the output counts the bytes of records so far, so a thread finds its place without the registers under test.
fn recording_kernel(target: Target, values: &[StartValue]) -> Vec<u32> {
    // Vector registers, above those that a wave starts with.
    const ZERO: usize = 3;
    const PLACE: usize = 4;
    const VALUE: usize = 5;
    let record_bytes = 4 * (1 + values.len() as i32);
    let store = |word: usize| {
        target.flat(STORE_WORD, FlatFields { offset: 4 * (1 + word as i32), ..output_access(PLACE, VALUE) })
    };

    let take_place = FlatFields { destination: PLACE, returns: true, ..output_access(ZERO, VALUE) };
    let mut steps = vec![
        target.short("v_mov_b32", ZERO, inline_integer(0), 0),
        target.short("v_mov_b32", VALUE, inline_integer(record_bytes), 0),
        target.flat("global_atomic_add_u32 global_atomic_add", take_place),
        target.plain_long("v_mbcnt_lo_u32_b32", VALUE, [inline_integer(-1), inline_integer(0), 0]),
        target.plain_long("v_mbcnt_hi_u32_b32", VALUE, [inline_integer(-1), vgpr(VALUE), 0]),
        store(0),
    ];
    for (index, &(register, _, _)) in values.iter().enumerate() {
        steps.extend([target.short("v_mov_b32", VALUE, register, 0), store(1 + index)]);
    }
    steps.push(target.sopp("s_endpgm", 0));
    steps.concat()
}

/// The cells of a box, counting along x first.
fn cells([width, height, depth]: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    (0..depth).flat_map(move |z| (0..height).flat_map(move |y| (0..width).map(move |x| [x, y, z])))
}

#[test]
fn each_thread_starts_with_its_place_in_the_grid() {
    // The fields of `COMPUTE_PGM_RSRC2`: how many registers come before the system registers, a bit for each of the
    // workgroup's three coordinates and for its description, and the last of the thread's coordinates.
    const WANTED_REGISTERS: u32 = (FIRST_SYSTEM_REGISTER << 1) | (0b1111 << 7) | (2 << 11);

    for target in Target::all() {
        let values = start_values(target);
        let mut expected = Vec::new();
        for workgroup in cells(WORKGROUPS) {
            for (index, coordinates) in cells(WORKGROUP).enumerate() {
                let thread = Thread { workgroup, coordinates, wave: (index / target.lanes) as u32 };
                let mut record = vec![(index % target.lanes) as u32];
                record.extend(values.iter().map(|(_, _, value)| value(&thread)));
                expected.push(record);
            }
        }

        let record_words = 1 + values.len();
        let launch = Launch {
            code: recording_kernel(target, &values),
            wanted_registers: WANTED_REGISTERS,
            workgroups: WORKGROUPS,
            workgroup: WORKGROUP,
            output_words: 1 + expected.len() * record_words,
        };
        let output = launch.run(target).unwrap_or_else(|fault| panic!("{target}: {fault}"));
        assert_eq!(output[0] as usize, 4 * record_words * expected.len(), "{target}: the bytes of all records");

        let mut records: Vec<Vec<u32>> = output[1..].chunks(record_words).map(<[u32]>::to_vec).collect();
        for record in &mut records {
            for (word, (_, defined_bits, _)) in record[1..].iter_mut().zip(&values) {
                *word &= defined_bits;
            }
        }
        // Threads take their places in no particular order.
        records.sort();
        expected.sort();
        assert_eq!(records.iter().zip(&expected).find(|(actual, expected)| actual != expected), None, "{target}");
    }
}

/// How many waves meet at the barrier.
const WAVES: usize = 3;

pub fn barrier_cases(cases: &mut Cases) {
    cases.add("s_barrier", |rig| {
        let (launch, expected) = wait_for_last_wave(rig.target, rig.target.bare(rig.opcode));
        rig.check_launch(launch, expected);
    });
    // RDNA 4 splits the barrier in two. Both parts name the workgroup's barrier by the number -1.
    cases.add("s_barrier_signal s_barrier_wait", |rig| {
        let signal = rig.target.scalar("s_barrier_signal", 0, [inline_integer(-1), 0]);
        let wait = rig.target.sopp("s_barrier_wait", -1i16 as u16);
        let (launch, expected) = wait_for_last_wave(rig.target, [signal, wait].concat());
        rig.check_launch(launch, expected);
    });
}

/// A launch in which later waves take longer to reach `barrier`, and the output that it has if all wait there.
///
/// Each wave counts up to just past its first thread's number, and stores every count in LDS. After the barrier, each
/// thread copies the last thread's count to the output.
fn wait_for_last_wave(target: Target, barrier: Vec<u32>) -> (Launch, Vec<u32>) {
    // Scalar registers.
    const FIRST_THREAD: u32 = 2;
    const COUNT: u32 = 3;
    // Vector registers.
    const OWN_ADDRESS: usize = 1;
    const ZERO: usize = 2;
    const VALUE: usize = 3;
    let threads = WAVES * target.lanes;

    let count_once = [
        target.scalar("s_add_co_u32 s_add_u32", COUNT, [COUNT, inline_integer(1)]),
        target.short("v_mov_b32", VALUE, COUNT, 0),
        target.ds("ds_store_b32 ds_write_b32", 0, OWN_ADDRESS, [VALUE, 0], 0),
        target.scalar("s_cmp_le_u32", 0, [COUNT, FIRST_THREAD]),
    ]
    .concat();
    // A branch counts words from the instruction after it.
    let repeat = target.sopp("s_cbranch_scc1", -(count_once.len() as i16 + 1) as u16);
    let steps = [
        target.short("v_readfirstlane_b32", FIRST_THREAD as usize, vgpr(0), 0),
        target.short("v_mul_u32_u24", OWN_ADDRESS, inline_integer(4), 0),
        target.short("v_mov_b32", ZERO, inline_integer(0), 0),
        target.scalar_move(COUNT, inline_integer(0)),
        count_once,
        repeat,
        barrier,
        target.ds("ds_load_b32 ds_read_b32", VALUE, ZERO, [0, 0], 4 * (threads as u16 - 1)),
        target.flat(STORE_WORD, output_access(OWN_ADDRESS, VALUE)),
        target.sopp("s_endpgm", 0),
    ];

    let launch = Launch {
        code: steps.concat(),
        wanted_registers: 0,
        workgroups: [1; 3],
        workgroup: [threads as u32, 1, 1],
        output_words: threads,
    };
    (launch, vec![(threads - target.lanes + 1) as u32; threads])
}

#[test]
fn the_barriers_kernel_goes_wrong_without_a_barrier() {
    for target in Target::all() {
        let (launch, expected) = wait_for_last_wave(target, Vec::new());
        assert_ne!(launch.run(target).unwrap(), expected, "{target}");
    }
}
