//! Keeps the *images*: code objects (ELF files of GPU code) that have been loaded into the emulated GPU's memory.
//!
//! An [`Image`] owns the allocation that holds its segments, beside what the emulator needs to run and to name its
//! kernels. All loaded images are in one table, in which [`image_at`] finds the image that a launch's address is in.
//! A queue holds the image's `Arc` while a kernel runs, so unloading never takes code away from a running kernel.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::RwLock;
use redroc_isa::{Code, Isa};

use super::elf::{CodeObject, KERNEL_SUFFIX, Symbol};
use super::source;
use crate::agent::{Agent, gpu_memory_bytes};
use crate::demangle::demangle;
use crate::ffi::{Result, Status};
use crate::memory::{self, Allocation, Origin};

/// The loaded images, by their first address.
static IMAGES: RwLock<BTreeMap<u64, Arc<Image>>> = RwLock::new(BTreeMap::new());

/// A loaded code object.
pub struct Image {
    /// Tells this image from every other. Unlike its address, the number is never used again.
    pub id: u64,
    pub isa: Isa,
    /// The executable segment, for the interpreter.
    pub code: Code,
    /// The kernels and variables, in order of name.
    pub(super) symbols: Vec<Symbol>,
    memory: Arc<Allocation>,
    /// The whole file if it has debug information, and otherwise empty.
    debug_file: Vec<u8>,
}

impl Image {
    /// Loads a code object for a GPU, taking the variables that it does not define from `external_variables`.
    pub(super) fn load(bytes: &[u8], agent: Agent, external_variables: &HashMap<String, u64>) -> Result<Arc<Self>> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);

        let file = CodeObject::parse(bytes)?;
        let target = agent.gpu()?.target;
        // All of RDNA 2 runs gfx1030's code. Debian's HSA runtime 5.7 loads it there, and its HIP and rocBLAS rely on
        // that. An unpatched HIP makes a check of its own.
        let gfx1030 = redroc_targets::Target::named("gfx1030").filter(|gfx1030| gfx1030.isa == target.isa);
        if !target.runs(file.flags()) && !gfx1030.is_some_and(|gfx1030| gfx1030.runs(file.flags())) {
            return Err(Status::INCOMPATIBLE);
        }
        let len = file.loaded_size()?;
        if len > gpu_memory_bytes() {
            return Err(Status::OUT_OF_RESOURCES);
        }

        let allocation = memory::allocate(len as usize, agent, Origin::Code)?;
        let base = allocation.range.start;
        // SAFETY: the allocation is this long, and nobody else knows of it yet.
        let contents = unsafe { std::slice::from_raw_parts_mut(allocation.pointer(), len as usize) };
        let executable = match file.place(contents, base, external_variables) {
            Ok(executable) => executable,
            Err(status) => {
                memory::free(base)?;
                return Err(status);
            }
        };

        let image = Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            isa: target.isa,
            code: Code::new(target.isa, base + executable.offset, executable.bytes),
            symbols: file.symbols(base, agent),
            memory: allocation,
            debug_file: if file.has_line_table() { bytes.to_vec() } else { Vec::new() },
        });
        IMAGES.write().insert(base, image.clone());
        Ok(image)
    }

    /// Takes the image and its memory out of the reach of later launches.
    pub(super) fn unload(&self) -> Result {
        IMAGES.write().remove(&self.base());
        memory::free(self.base()).map(drop)
    }

    /// The address that the file's own addresses are offsets from.
    pub fn base(&self) -> u64 {
        self.memory.range.start
    }

    pub(super) fn symbol(&self, name: &str) -> Option<&Symbol> {
        let index = self.symbols.binary_search_by(|symbol| symbol.name.as_str().cmp(name)).ok()?;
        Some(&self.symbols[index])
    }

    /// The mangled name of the kernel whose descriptor is at this address, or `?`.
    pub fn kernel_symbol(&self, descriptor: u64) -> &str {
        let symbol = self.symbols.iter().find(|symbol| symbol.address == descriptor && symbol.is_kernel());
        symbol.map_or("?", |symbol| symbol.name.trim_end_matches(KERNEL_SUFFIX))
    }

    /// The name in the source of the kernel whose descriptor is at this address.
    pub fn kernel_name(&self, descriptor: u64) -> String {
        demangle(self.kernel_symbol(descriptor))
    }

    /// The [source lines](source::lines) of the instruction at an offset; none without debug information.
    pub fn source_lines(&self, offset: u64) -> Vec<String> {
        source::lines(&self.debug_file, offset).unwrap_or_default()
    }
}

/// The loaded image that holds an address.
pub fn image_at(address: u64) -> Option<Arc<Image>> {
    let images = IMAGES.read();
    let (_, image) = images.range(..=address).next_back()?;
    image.memory.range.contains(&address).then(|| image.clone())
}

#[cfg(test)]
mod tests {
    use object::LittleEndian;
    use object::read::elf::ElfFile64;

    use super::*;

    /// Returns whether the bytes load. If they do, the image must fit the GPU, and be found until it is unloaded.
    fn loads(bytes: &[u8]) -> bool {
        let Ok(image) = Image::load(bytes, Agent::FIRST_GPU, &HashMap::new()) else { return false };
        assert!(image.memory.size() <= gpu_memory_bytes());
        for symbol in &image.symbols {
            // The name is discarded: demangling a damaged symbol must only not panic.
            image.kernel_name(symbol.address);
        }

        assert_eq!(image_at(image.base()).is_some(), image.memory.size() > 0);
        assert!(image.unload().is_ok());
        assert!(image_at(image.base()).is_none());
        true
    }

    #[test]
    fn a_damaged_code_object_is_an_error_or_fits_the_gpu() {
        // The bundle has a code object for each of several GPUs. Cut out the one for the default GPU.
        let bundle = include_bytes!("../../../../crates/redroc/tests/hip/fixtures/plain.hipfb");
        let mut tails = (0..bundle.len()).map(|start| &bundle[start..]);
        let tail = tails.find(|tail| tail.starts_with(&object::elf::ELFMAG) && loads(tail));
        let tail = tail.expect("the bundle must have code for this GPU");
        // The code object's length is that of the shortest prefix that parses.
        let len = (0..=tail.len()).find(|&len| ElfFile64::<LittleEndian>::parse(&tail[..len]).is_ok()).unwrap();

        // The whole file must load. Of 5000 randomly damaged copies (an arbitrary number), some must be refused, and
        // none may cause a panic or allocate more than a few megabytes.
        redroc_tests::survives_damage(&tail[..len], 5000, loads);
    }
}
