//! Whatever the machine code, the interpreter neither panics nor touches memory outside its regions.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use rand::{Rng, SeedableRng, rngs::SmallRng};
use redroc_isa::{Code, Dispatch, Fault, Host, Isa, KernelDescriptor, Region, Runner, decode};

const WORDS: usize = 1024;
const CANARY: u64 = 0x5afe_5afe_5afe_5afe;

/// Memory whose second fifth the kernel may use, and whose fourth is its shadow.
struct Guarded {
    words: Arc<Vec<AtomicU64>>,
    looks: AtomicU32,
}

impl Guarded {
    fn start(&self) -> u64 {
        self.words[WORDS].as_ptr() as u64
    }
}

// SAFETY: the region lies inside the vector that owns it, which holds atomics.
unsafe impl Host for Guarded {
    fn region(&self, address: u64) -> Option<Region> {
        let range = self.start()..self.start() + 8 * WORDS as u64;
        range.contains(&address).then(|| Region {
            range,
            shadow: Some(self.words[3 * WORDS].as_ptr() as u64),
            owner: self.words.clone(),
        })
    }

    fn interrupt(&self) {}

    fn clock(&self) -> u64 {
        0
    }

    fn cancelled(&self) -> bool {
        self.looks.fetch_add(1, Relaxed) > 4
    }

    fn overdue(&self) -> bool {
        false
    }

    fn finding(&self, _: Fault) {}
}

/// Words of some encoding, with low register numbers more often than not.
fn instruction(rng: &mut SmallRng, isa: Isa) -> [u32; 3] {
    let tops = match isa.is_cdna() {
        true => [0x00, 0x08, 0x1f, 0x1f, 0x20, 0x2c, 0x2f, 0x30, 0x34, 0x34, 0x34, 0x36, 0x37, 0x37, 0x38],
        false => [0x00, 0x1f, 0x20, 0x2c, 0x2f, 0x32, 0x33, 0x35, 0x35, 0x35, 0x36, 0x37, 0x37, 0x38, 0x3d],
    };
    let mut words: [u32; 3] = rng.random();
    if rng.random_bool(0.6) {
        words = [words[0] & 0xffff_001f, words[1] & 0x0303_0303, words[2]];
    }
    if rng.random_bool(0.1) {
        // Byte selectors, or a lane pattern.
        words[0] = words[0] & !0x1ff | rng.random_range(249..=250);
        words[0] &= 0x7fff_ffff;
        return words;
    }
    words[0] = words[0] >> rng.random_range(0..3) & 0x03ff_ffff | tops[rng.random_range(0..tops.len())] << 26;
    words
}

#[test]
fn any_words_decode_from_their_own_length_or_are_an_error() {
    let mut rng = SmallRng::seed_from_u64(11);
    for (isa, _) in Isa::ALL {
        let mut decoded = 0;
        for _ in 0..30_000 {
            let words = &rng.random::<[u32; 4]>()[rng.random_range(0..=4)..];
            let Ok(instruction) = decode(isa, words) else { continue };
            assert!(instruction.words() <= 4);
            let again = decode(isa, &words[..instruction.words()]).unwrap();
            assert_eq!(
                (again.to_string(), again.is_executable()),
                (instruction.to_string(), instruction.is_executable())
            );
            decoded += 1;
        }
        assert!((3000..24_000).contains(&decoded), "{isa:?}: {decoded} decoded");
    }
}

#[test]
fn random_instructions_run_or_fault_cleanly() {
    Isa::ALL.into_iter().for_each(|(isa, _)| run_random(isa));
}

fn run_random(isa: Isa) {
    let end: u32 = if isa.is_cdna() { 0xbf81_0000 } else { 0xbfb0_0000 };
    let mut rng = SmallRng::seed_from_u64(7);
    let mut runner = Runner::default();
    let host =
        Guarded { words: Arc::new((0..5 * WORDS).map(|_| AtomicU64::new(CANARY)).collect()), looks: AtomicU32::new(0) };
    let mut ended = 0;
    let mut faulted = 0;
    let mut opcodes = std::collections::HashSet::new();
    for _ in 0..4000 {
        let mut words = Vec::new();
        while words.len() < 4 {
            let candidate = instruction(&mut rng, isa);
            let Ok(decoded) = decode(isa, &candidate) else { continue };
            assert!(decode(isa, &candidate[..decoded.words() - 1]).is_err());
            opcodes.insert(decoded.to_string().split(' ').next().unwrap().to_owned());
            words.extend(&candidate[..decoded.words()]);
        }
        let bytes: Vec<u8> = words.into_iter().chain([end]).flat_map(u32::to_le_bytes).collect();

        // Any floating-point mode and either wave size, with a pointer in s[0:1] and s[2:3].
        let mut descriptor = [0u8; 64];
        descriptor[48..52].copy_from_slice(&rng.random::<u32>().to_le_bytes());
        descriptor[56..58].copy_from_slice(&(0b1010 | rng.random_range(0..2u16) << 10).to_le_bytes());
        let near_the_end = host.start() + 8 * WORDS as u64 - rng.random_range(0..100);
        let dispatch = Dispatch {
            code: &Code::new(isa, 0x1000, &bytes),
            kernel: KernelDescriptor::new(0x1000, &descriptor),
            grid: [40, 1, 1],
            workgroup: [40, 1, 1],
            shared_bytes: 100,
            scratch_bytes: 20,
            arguments: near_the_end,
            packet: host.start(),
            queue: 0,
            id: 0,
            check: rng.random(),
        };
        host.looks.store(0, Relaxed);
        *if runner.run(&dispatch, &host, 0..1).is_ok() { &mut ended } else { &mut faulted } += 1;
    }
    assert!(host.words.chunks(WORDS).step_by(2).flatten().all(|word| word.load(Relaxed) == CANARY));
    assert!(
        ended > 500 && faulted > 500 && opcodes.len() > 500,
        "{isa:?}: {ended} ended, {faulted} faulted, {} opcodes",
        opcodes.len()
    );
}
