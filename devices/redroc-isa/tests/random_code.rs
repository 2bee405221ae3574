//! Runs the AMD GPU interpreter on random machine code for each of its instruction sets. Whatever the code, it neither
//! panics nor touches memory outside its *regions*, the ranges that its `Host` lets a kernel use.
//!
//! The cases are seeded, and a failure shrinks to simpler words. The number of cases in each test is arbitrary. Each
//! test also counts what its cases have reached, so that a change to the generators cannot quietly leave it testing
//! nothing.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestCaseResult, TestRunner};
use redroc_isa::{Code, Dispatch, Fault, Host, Isa, KernelDescriptor, Region, Runner, decode};
use redroc_targets::{Encodings, TARGETS};

/// Tests a property on `cases` seeded values, and panics with the simplest value that fails.
#[track_caller]
fn check_property<S: Strategy>(isa: Isa, cases: u32, values: S, property: impl Fn(S::Value) -> TestCaseResult) {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        // Most random words are no instruction, and are drawn again.
        max_local_rejects: u32::MAX,
        ..Config::default()
    };
    if let Err(failure) = TestRunner::new(config).run(&values, property) {
        panic!("{isa:?}: {failure}");
    }
}

#[test]
fn any_words_decode_from_their_own_length_or_are_an_error() {
    for (isa, _) in Isa::ALL {
        let decoded_cases = Cell::new(0);
        check_property(isa, 30_000, vec(any::<u32>(), 0..=4), |words| {
            let Ok(decoded) = decode(isa, &words) else { return Ok(()) };
            prop_assert!(decoded.words() <= words.len());

            let again = decode(isa, &words[..decoded.words()])?;
            prop_assert_eq!(again.to_string(), decoded.to_string());
            prop_assert_eq!(again.is_executable(), decoded.is_executable());
            decoded_cases.update(|count| count + 1);
            Ok(())
        });
        // Loose bounds: from a tenth to four fifths of the cases decode, so both outcomes are well covered.
        assert!((3000..24_000).contains(&decoded_cases.get()), "{isa:?}: {} decoded", decoded_cases.get());
    }
}

#[test]
fn random_instructions_run_or_fault_cleanly() {
    for (isa, _) in Isa::ALL {
        let host = GuardedHost::new();
        // One runner takes all cases, so that each starts from the registers that earlier ones have left.
        let runner = RefCell::new(Runner::default());
        let opcodes = RefCell::new(HashSet::new());
        let ended = Cell::new(0);
        let faulted = Cell::new(0);

        check_property(isa, 4000, any_launch(isa), |launch| {
            for words in &launch.instructions {
                prop_assert!(decode(isa, &words[..words.len() - 1]).is_err(), "it decodes without its last word");
                opcodes.borrow_mut().extend(decode(isa, words)?.names().next());
            }

            let outcome = launch.run(isa, &mut runner.borrow_mut(), &host);
            prop_assert!(!host.repair_guards(), "the kernel wrote outside its region");
            let count = if outcome.is_ok() { &ended } else { &faulted };
            count.update(|count| count + 1);
            Ok(())
        });

        let opcodes = opcodes.borrow().len();
        // Loose lower bounds, which only show that both outcomes and many opcodes were reached.
        assert!(ended.get() > 500, "{isa:?}: {} ended", ended.get());
        assert!(faulted.get() > 500, "{isa:?}: {} faulted", faulted.get());
        assert!(opcodes > 500, "{isa:?}: {opcodes} opcodes");
    }
}

/// A short kernel, and how it is started.
#[derive(Debug)]
struct Launch {
    /// The 32-bit words of each instruction. `s_endpgm` follows the last.
    instructions: Vec<Vec<u32>>,
    /// The descriptor's `COMPUTE_PGM_RSRC1`, which has the floating-point mode and the number of registers.
    resources: u32,
    is_wave32: bool,
    /// How far the arguments' address is from the end of the kernel's region.
    argument_bytes: u64,
    /// Whether the interpreter also looks for races and uninitialised data, which takes other paths through it.
    check: bool,
}

fn any_launch(isa: Isa) -> impl Strategy<Value = Launch> {
    (vec(any_instruction(isa), 1..=4), any::<u32>(), any::<bool>(), 0..100u64, any::<bool>()).prop_map(
        |(instructions, resources, is_wave32, argument_bytes, check)| Launch {
            instructions,
            resources,
            is_wave32,
            argument_bytes,
            check,
        },
    )
}

impl Launch {
    /// Runs one workgroup of 40 threads, with pointers into the host's region in `s[0:1]` and `s[2:3]`.
    fn run(&self, isa: Isa, runner: &mut Runner, host: &GuardedHost) -> Result<(), Box<Fault>> {
        const CODE_ADDRESS: u64 = 0x1000;
        // Bit 1 asks for the dispatch packet's address in `s[0:1]`, and bit 3 for the arguments' in `s[2:3]`.
        const WANTS_PACKET_AND_ARGUMENTS: u16 = 0b1010;

        // `s_endpgm`.
        let end_program: u32 = match isa.encodings() {
            Encodings::Cdna | Encodings::Rdna1 => 0xbf81_0000,
            Encodings::Rdna3 | Encodings::Rdna4 => 0xbfb0_0000,
        };
        let words = self.instructions.iter().flatten().chain([&end_program]);
        let code: Vec<u8> = words.flat_map(|word| word.to_le_bytes()).collect();

        // Bit 10 asks for 32-lane waves. 40 threads then leave a partial wave at either size.
        let properties = WANTS_PACKET_AND_ARGUMENTS | (u16::from(self.is_wave32) << 10);
        // AMD's kernel descriptor has `COMPUTE_PGM_RSRC1` at byte 48, and the code's properties at byte 56.
        let mut descriptor = [0u8; 64];
        descriptor[48..52].copy_from_slice(&self.resources.to_le_bytes());
        descriptor[56..58].copy_from_slice(&properties.to_le_bytes());

        let dispatch = Dispatch {
            code: &Code::new(isa, CODE_ADDRESS, &code),
            kernel: KernelDescriptor::new(CODE_ADDRESS, &descriptor),
            grid: [40, 1, 1],
            workgroup: [40, 1, 1],
            // Arbitrary small sizes, which random addresses often overrun.
            shared_bytes: 100,
            scratch_bytes: 20,
            // Near the region's end, so that accesses through this pointer fall on both sides of that end.
            arguments: host.address_of(REGION) + PART_BYTES - self.argument_bytes,
            packet: host.address_of(REGION),
            queue: 0,
            id: 0,
            check: self.check,
            // Random addresses and modes must not upset the statistics either.
            measure: TARGETS.iter().find(|target| target.isa == isa).map(|target| &target.compute_unit),
            scatter_seed: None,
        };
        host.polls.store(0, Relaxed);
        // `0..1` is the range of workgroups to run. An error is a fault, such as a refused access, and is no failure.
        runner.run(&dispatch, host, 0..1).map(|_| ())
    }
}

/// The words of one valid instruction.
fn any_instruction(isa: Isa) -> impl Strategy<Value = Vec<u32>> {
    // The top six bits of each encoding. Those with many opcodes are listed more than once.
    let top_bits: &'static [u32] = match isa.encodings() {
        Encodings::Cdna => &[0x00, 0x08, 0x1f, 0x1f, 0x20, 0x2c, 0x2f, 0x30, 0x34, 0x34, 0x34, 0x36, 0x37, 0x37, 0x38],
        Encodings::Rdna1 => &[0x00, 0x1f, 0x1f, 0x20, 0x2c, 0x2f, 0x33, 0x35, 0x35, 0x35, 0x36, 0x37, 0x37, 0x38, 0x3d],
        Encodings::Rdna3 => &[0x00, 0x1f, 0x20, 0x2c, 0x2f, 0x32, 0x33, 0x35, 0x35, 0x35, 0x36, 0x37, 0x37, 0x38, 0x3d],
        Encodings::Rdna4 => &[0x00, 0x1f, 0x20, 0x2c, 0x2f, 0x31, 0x32, 0x33, 0x35, 0x35, 0x35, 0x36, 0x3b, 0x3b, 0x3d],
    };
    // The shift favours low opcodes, where most of the valid ones are.
    let of_any_encoding = (any_fields(), select(top_bits), 0..3u32)
        .prop_map(|([first, second, third], top, shift)| [(top << 26) | (first >> shift) & 0x03ff_ffff, second, third]);
    // A one-word vector instruction whose first source announces a further word. Code 249 is SDWA, which selects parts
    // of the operands' words, and 250 is DPP, which reads an operand from another lane.
    let with_extra_word = (any_fields(), 249..=250u32)
        // The mask clears the top bit, which makes the word a one-word vector instruction, and the first source's nine
        // bits.
        .prop_map(|([first, second, third], source)| [first & 0x7fff_fe00 | source, second, third]);

    prop_oneof![9 => of_any_encoding, 1 => with_extra_word].prop_filter_map("no instruction", move |words| {
        let decoded = decode(isa, &words).ok()?;
        Some(words[..decoded.words()].to_vec())
    })
}

/// Three words, more often than not with low register numbers, since the low registers hold the pointers.
fn any_fields() -> impl Strategy<Value = [u32; 3]> + use<> {
    (any::<[u32; 3]>(), proptest::bool::weighted(0.6)).prop_map(|([first, second, third], has_low_registers)| {
        // The masks clear the high bits of the fields that name registers in most encodings.
        if has_low_registers { [first & 0xffff_001f, second & 0x0303_0303, third] } else { [first, second, third] }
    })
}

// A `GuardedHost`'s memory has five equal parts: a guard, the kernel's region, a guard, the region's shadow, and a
// guard. In the shadow, the interpreter's checks record which bits of the region are initialised. `PART_WORDS` counts
// 64-bit words.
const PARTS: usize = 5;
const REGION: usize = 1;
const SHADOW: usize = 3;
const PART_WORDS: usize = 1024;
const PART_BYTES: u64 = 8 * PART_WORDS as u64;

/// What fills the guards.
const CANARY: u64 = 0x5afe_5afe_5afe_5afe;

/// A host with one region, which notices writes on either side of it, and cancels kernels that loop.
struct GuardedHost {
    memory: Arc<Vec<AtomicU64>>,
    /// How often the running kernel has asked whether it is cancelled.
    polls: AtomicU32,
}

impl GuardedHost {
    fn new() -> Self {
        let memory = (0..PARTS * PART_WORDS).map(|_| AtomicU64::new(CANARY)).collect();
        Self { memory: Arc::new(memory), polls: AtomicU32::new(0) }
    }

    fn address_of(&self, part: usize) -> u64 {
        self.memory[part * PART_WORDS].as_ptr() as u64
    }

    /// Returns whether any guard had been overwritten. They are refilled, so that shrinking starts from whole guards.
    fn repair_guards(&self) -> bool {
        let mut was_damaged = false;
        // The guards are parts 0, 2 and 4.
        for word in self.memory.chunks(PART_WORDS).step_by(2).flatten() {
            was_damaged |= word.swap(CANARY, Relaxed) != CANARY;
        }
        was_damaged
    }
}

// SAFETY: the region and its shadow lie inside the vector that owns them, which holds atomics.
unsafe impl Host for GuardedHost {
    fn region(&self, address: u64) -> Option<Region> {
        let start = self.address_of(REGION);
        let range = start..start + PART_BYTES;
        let shadow = Some(self.address_of(SHADOW));
        range.contains(&address).then(|| Region { range, shadow, owner: self.memory.clone() })
    }

    fn interrupt(&self) {}

    fn clock(&self) -> u64 {
        0
    }

    fn cancelled(&self) -> bool {
        // Random branches may loop for ever. The interpreter asks now and then, and abandons the kernel on a yes. The
        // sixth question gets that yes; any small count would do.
        self.polls.fetch_add(1, Relaxed) > 4
    }

    fn overdue(&self) -> bool {
        false
    }

    fn finding(&self, _: Fault) {}
}
