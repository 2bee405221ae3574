//! Decodes every instruction that AMD's maths libraries ship for the emulated GPUs, to find any that the emulator
//! lacks.
//!
//! The code is nested: a host library holds offload bundles, which may be compressed, and a bundle holds a code object
//! for each GPU. A [`FileScan`] unpacks one file, and passes each code object to the [`TargetScan`] for its
//! processor. An instruction is a problem if it does not decode, cannot be executed, or prints differently than in LLVM.
//!
//! A *form* is an instruction's bits without most of its register numbers. Each form is checked only once in a file.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};
use redroc_targets::{Isa, TARGETS, Target};
use redroc_tests::Decoders;

use crate::container::{self, Flaw};

const LIBRARIES: [&str; 7] = ["rocblas", "hipblaslt", "rocfft", "rocrand", "rocsolver", "rocsparse", "MIOpen"];
/// This many forms of each opcode in each file are also compared with LLVM's disassembler.
/// The number only trades time for coverage.
const COMPARED_PER_OPCODE: u32 = 8;

/// What has been seen for one processor.
#[derive(Default)]
struct Tally {
    objects: u64,
    instructions: u64,
    /// Each mnemonic, and how many more forms of it have been checked after the first.
    opcodes: BTreeMap<&'static str, u32>,
    /// An example of each kind of problem, by its mnemonic or the top half of its first word.
    problems: BTreeMap<String, String>,
}

impl Tally {
    fn add_file(&mut self, path: &Path, tally: &Self) {
        self.objects += tally.objects;
        self.instructions += tally.instructions;
        self.opcodes.extend(&tally.opcodes);

        let file = path.file_name().unwrap_or_default().display();
        for (kind, text) in &tally.problems {
            self.problems.insert(kind.clone(), format!("{file}: {text}"));
        }
    }
}

/// The scan of one file.
struct FileScan<'a> {
    /// The processors whose code is wanted.
    processors: &'a [&'a str],
    /// For each of them whose code has turned up.
    target_scans: BTreeMap<&'static str, TargetScan>,
}

/// The scan of one file's code for one processor.
struct TargetScan {
    target: &'static Target,
    /// The emulator's decoder and LLVM's, whose `compare` gives an error if they disagree about an instruction.
    decoders: Decoders,
    tally: Tally,
    /// The [forms](instruction_form) that have been checked already.
    checked_forms: HashSet<(u32, u32)>,
}

#[derive(clap::Args)]
pub struct Options {
    /// Scan only the code for these processors [default: all that can be emulated].
    #[arg(value_name = "GFX")]
    processors: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let is_wanted =
        |processor: &&str| options.processors.is_empty() || options.processors.iter().any(|p| p == processor);
    let processors: Vec<&str> = TARGETS.iter().map(|target| target.processor).filter(is_wanted).collect();
    ensure!(processors.len() >= options.processors.len(), "the emulator lacks one of {:?}", options.processors);

    let folder =
        crate::fetch("rocblas hipblaslt rocfft rocrand rocsolver rocsparse miopen")?.join("lib/x86_64-linux-gnu");
    let mut files: Vec<PathBuf> = LIBRARIES.iter().map(|name| folder.join(format!("lib{name}.so"))).collect();
    for inside in ["rocblas", "hipblaslt"] {
        kernel_files(&folder.join(inside), &processors, &mut files)?;
    }
    let scanned =
        crate::parallel_map(&files, |path| scan_file(path, &processors).with_context(|| path.display().to_string()))?;

    let mut problems = 0;
    for &processor in &processors {
        let mut total = Tally::default();
        for (tallies, path) in scanned.iter().zip(&files) {
            if let Some(tally) = tallies.get(processor) {
                total.add_file(path, tally);
            }
        }
        let Tally { objects, instructions, opcodes, .. } = &total;
        if *instructions == 0 {
            // Debian builds for only some processors, but for one of each instruction set.
            ensure!(Isa::ALL.iter().all(|&(_, served)| served != processor), "no code for {processor} was found");
            continue;
        }
        println!("{processor}: {objects} code objects, {instructions} instructions, {} opcodes", opcodes.len());
        for problem in total.problems.values() {
            println!("  {problem}");
        }
        problems += total.problems.len();
    }
    ensure!(problems == 0, "{problems} kinds of instruction cannot be executed, or decode differently in LLVM");
    Ok(())
}

/// Adds the files of kernels that a library keeps in a folder, for the scanned processors. `.dat` files are indexes.
fn kernel_files(folder: &Path, processors: &[&str], files: &mut Vec<PathBuf>) -> Result<()> {
    for entry in std::fs::read_dir(folder)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if path.is_dir() {
            kernel_files(&path, processors, files)?;
        } else if !name.ends_with(".dat") && processors.iter().any(|processor| name.contains(processor)) {
            files.push(path);
        }
    }
    Ok(())
}

/// Returns a tally for each of these processors that the file has code for.
fn scan_file(path: &Path, processors: &[&str]) -> Result<BTreeMap<&'static str, Tally>> {
    let mut scan = FileScan { target_scans: BTreeMap::new(), processors };
    scan.container(&std::fs::read(path)?)?;
    Ok(scan.target_scans.into_iter().map(|(processor, target_scan)| (processor, target_scan.tally)).collect())
}

impl FileScan<'_> {
    /// Scans a code object, a host library, or bundles that follow each other with zeros between them.
    fn container(&mut self, mut bytes: &[u8]) -> Result<()> {
        while let Some(start) = bytes.iter().position(|&byte| byte != 0) {
            bytes = &bytes[start..];
            let unreadable = |flaw| match flaw {
                Flaw::Damaged(reason) => anyhow!(reason),
                Flaw::Unsupported(reason) => anyhow!(reason),
            };
            if bytes.starts_with(container::COMPRESSED) {
                self.container(&container::decompress(&mut bytes).map_err(unreadable)?)?;
            } else if bytes.starts_with(container::PLAIN) {
                // `entries`, like `decompress`, advances `bytes` past the bundle that it reads.
                for (_, entry) in container::entries(&mut bytes).map_err(unreadable)?.iter() {
                    self.container(entry)?;
                }
            } else {
                return self.elf(bytes);
            }
        }
        Ok(())
    }

    /// Scans a host library's bundles, or a code object's instructions. Code for other processors is skipped.
    fn elf(&mut self, bytes: &[u8]) -> Result<()> {
        let file = ElfFile64::<LittleEndian>::parse(bytes)?;
        if let Some(bundles) = file.section_by_name(".hip_fatbin") {
            return self.container(bundles.data()?);
        }
        let machine = redroc_targets::elf_machine(file.elf_header().e_flags.get(LittleEndian).0);
        let found = TARGETS.iter().find(|target| target.elf_machine == machine);
        let Some(target) = found.filter(|target| self.processors.contains(&target.processor)) else { return Ok(()) };
        self.target_scans.entry(target.processor).or_insert_with(|| TargetScan::new(target)).code_object(&file)
    }
}

impl TargetScan {
    fn new(target: &'static Target) -> Self {
        let decoders = Decoders::new(target.processor, target.wave_size());
        Self { target, decoders, tally: Tally::default(), checked_forms: HashSet::new() }
    }

    fn code_object(&mut self, file: &ElfFile64<LittleEndian>) -> Result<()> {
        let Some(text) = file.section_by_name(".text") else { return Ok(()) };
        let words: Vec<u32> = bytemuck::pod_collect_to_vec(text.data()?);
        self.tally.objects += 1;

        // Kernels written in assembly keep their descriptors, which are data, among the code. Those are skipped.
        let data_symbols = file.symbols().filter(|symbol| symbol.kind() == object::SymbolKind::Data);
        let data_sizes: BTreeMap<u64, u64> = data_symbols.map(|symbol| (symbol.address(), symbol.size())).collect();

        let mut index: usize = 0;
        while index < words.len() {
            let address = text.address() + 4 * index as u64;
            index += match data_sizes.get(&address) {
                Some(&size) if size > 0 => size.div_ceil(4) as usize,
                // Padding.
                _ if words[index] == 0 => 1,
                _ => self.instruction(&words[index..]),
            };
        }
        Ok(())
    }

    /// Counts and checks the instruction at the start of the words, and returns its length in words.
    fn instruction(&mut self, words: &[u32]) -> usize {
        let tally = &mut self.tally;
        tally.instructions += 1;
        let decoded = match redroc_isa::decode(self.target.isa, words) {
            Ok(decoded) => decoded,
            Err(error) => {
                // `compare` gives `None` if LLVM rejects the words too, and otherwise an error with both decoders'
                // texts.
                let llvm_difference = self.decoders.compare(words).and_then(Result::err);
                tally.problems.insert(format!("{:x}", words[0] >> 16), llvm_difference.unwrap_or(error.to_string()));
                return 1;
            }
        };
        if !self.checked_forms.insert(instruction_form(&words[..decoded.words()])) {
            return decoded.words();
        }

        let mnemonic = decoded.names().next().unwrap_or_default();
        // 0 for the first form of this mnemonic, and one more for each later form.
        let earlier_forms = *tally.opcodes.entry(mnemonic).and_modify(|count| *count += 1).or_default();
        // A dual-issue pair has a second mnemonic.
        for name in decoded.names() {
            tally.opcodes.entry(name).or_default();
        }

        if !decoded.is_executable() {
            tally.problems.insert(mnemonic.into(), format!("not executable: {decoded}"));
        } else if earlier_forms < COMPARED_PER_OPCODE
            && let Some(Err(difference)) = self.decoders.compare(words)
        {
            tally.problems.insert(mnemonic.into(), difference);
        }
        decoded.words()
    }
}

/// An instruction's bits without most register numbers, which have no bearing on whether it can be executed.
fn instruction_form(words: &[u32]) -> (u32, u32) {
    match words {
        // The low 9 bits of a one-word vector instruction are its first source.
        [only] => (only & !0x1ff, 0),
        // In the two-word vector encoding (VOP3), the first word's low byte is the destination, and the second word has
        // three 9-bit sources below its 5 bits of modifiers. Other encodings are cut in the same places.
        _ => (words[0] & !0xff, words[1] >> 27),
    }
}
