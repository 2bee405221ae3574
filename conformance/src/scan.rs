//! Decodes every instruction that the maths libraries ship for the emulated GPUs.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};
use redroc_isa::Isa;
use redroc_tests::Decoders;

use crate::container::{self, Flaw};

const LIBRARIES: [&str; 7] = ["rocblas", "hipblaslt", "rocfft", "rocrand", "rocsolver", "rocsparse", "MIOpen"];
/// In the ELF flags, in the order of [`Isa::ALL`].
const MACHINES: [u32; 3] = [0x41, 0x3f, 0x4c];
/// So many instructions of each opcode in each file are also compared with LLVM's disassembler.
const COMPARED: u32 = 8;

/// What has been seen for one instruction set.
#[derive(Default)]
struct Tally {
    objects: u64,
    instructions: u64,
    opcodes: BTreeMap<&'static str, u32>,
    /// An example of each kind.
    problems: BTreeMap<String, String>,
}

struct Scanner {
    decoders: [Decoders; 3],
    tallies: [Tally; 3],
    /// Instructions that are known to be executable, in each instruction set.
    known: HashSet<(usize, u32, u32)>,
}

pub fn run() -> Result<()> {
    let folder =
        crate::fetch("rocblas hipblaslt rocfft rocrand rocsolver rocsparse miopen")?.join("lib/x86_64-linux-gnu");
    let mut files: Vec<PathBuf> = LIBRARIES.iter().map(|name| folder.join(format!("lib{name}.so"))).collect();
    for inside in ["rocblas", "hipblaslt"] {
        kernel_files(&folder.join(inside), &mut files)?;
    }
    let scanned = crate::on_all_cores(&files, |path| scan_file(path).with_context(|| path.display().to_string()))?;

    let mut problems = 0;
    for (index, (_, processor)) in Isa::ALL.into_iter().enumerate() {
        let mut total = Tally::default();
        for (tally, path) in scanned.iter().map(|tallies| &tallies[index]).zip(&files) {
            (total.objects, total.instructions) =
                (total.objects + tally.objects, total.instructions + tally.instructions);
            total.opcodes.extend(&tally.opcodes);
            let file = path.file_name().unwrap_or_default().display();
            total.problems.extend(tally.problems.iter().map(|(kind, text)| (kind.clone(), format!("{file}: {text}"))));
        }
        let Tally { objects, instructions, opcodes, .. } = &total;
        println!("{processor}: {objects} code objects, {instructions} instructions, {} opcodes", opcodes.len());
        ensure!(*instructions > 0, "no code for {processor} was found");
        total.problems.values().for_each(|problem| println!("  {problem}"));
        problems += total.problems.len();
    }
    ensure!(problems == 0, "{problems} kinds of instruction cannot be executed, or decode differently in LLVM");
    Ok(())
}

fn kernel_files(folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    for entry in std::fs::read_dir(folder)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if path.is_dir() {
            kernel_files(&path, files)?;
        } else if !name.ends_with(".dat") && Isa::ALL.iter().any(|(_, processor)| name.contains(processor)) {
            files.push(path);
        }
    }
    Ok(())
}

fn scan_file(path: &Path) -> Result<[Tally; 3]> {
    let decoders = Isa::ALL.map(|(isa, processor)| Decoders::new(processor, if isa.is_cdna() { 64 } else { 32 }));
    let mut scanner = Scanner { decoders, tallies: Default::default(), known: HashSet::new() };
    scanner.container(&std::fs::read(path)?)?;
    Ok(scanner.tallies)
}

impl Scanner {
    /// A code object, a host library, or bundles one after another.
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
                container::entries(&mut bytes)
                    .map_err(unreadable)?
                    .iter()
                    .try_for_each(|(_, file)| self.container(file))?;
            } else {
                return self.elf(bytes);
            }
        }
        Ok(())
    }

    fn elf(&mut self, bytes: &[u8]) -> Result<()> {
        let file = ElfFile64::<LittleEndian>::parse(bytes)?;
        if let Some(bundles) = file.section_by_name(".hip_fatbin") {
            return self.container(bundles.data()?);
        }
        let machine = file.elf_header().e_flags.get(LittleEndian).0 & 0xff;
        let (Some(index), Some(text)) =
            (MACHINES.iter().position(|&known| known == machine), file.section_by_name(".text"))
        else {
            return Ok(());
        };
        // Assembly kernels keep their descriptors among the code.
        let data = file.symbols().filter(|symbol| symbol.kind() == object::SymbolKind::Data);
        let data: BTreeMap<u64, u64> = data.map(|symbol| (symbol.address(), symbol.size())).collect();
        let words: Vec<u32> = bytemuck::pod_collect_to_vec(text.data()?);
        let mut at: usize = 0;
        self.tallies[index].objects += 1;
        while at < words.len() {
            at += match data.get(&(text.address() + 4 * at as u64)) {
                Some(&size @ 1..) => size.div_ceil(4) as usize,
                // Padding.
                _ if words[at] == 0 => 1,
                _ => self.instruction(index, &words[at..]),
            };
        }
        Ok(())
    }

    /// Returns its length in words.
    fn instruction(&mut self, index: usize, words: &[u32]) -> usize {
        let tally = &mut self.tallies[index];
        tally.instructions += 1;
        let decoded = match redroc_isa::decode(Isa::ALL[index].0, words) {
            Ok(decoded) => decoded,
            Err(error) => {
                let theirs = self.decoders[index].compare(words).and_then(Result::err);
                tally.problems.insert(format!("{:x}", words[0] >> 16), theirs.unwrap_or(error.to_string()));
                return 1;
            }
        };
        // Register numbers have no bearing on whether an instruction can be executed.
        let long = decoded.words() > 1;
        if self.known.insert((
            index,
            words[0] & if long { !0xff } else { !0x1ff },
            if long { words[1] >> 27 } else { 0 },
        )) {
            let name = decoded.names().next().unwrap_or_default();
            let seen = *tally.opcodes.entry(name).and_modify(|seen| *seen += 1).or_default();
            decoded.names().for_each(|name| _ = tally.opcodes.entry(name).or_default());
            if !decoded.is_executable() {
                tally.problems.insert(name.into(), format!("not executable: {decoded}"));
            } else if seen < COMPARED
                && let Some(Err(texts)) = self.decoders[index].compare(words)
            {
                tally.problems.insert(name.into(), texts);
            }
        }
        decoded.words()
    }
}
