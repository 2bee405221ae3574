//! Makes a copy of a program that names the fetched dynamic linker, and keeps the last few copies in the cache.
//!
//! Linux starts the copy as it does any program, so a debugger finds its symbols and libraries. Only the linker's path
//! differs from the original: no code or data moves.
//!
//! ```text
//! programs/HASH/bin/NAME             the copy
//! programs/HASH/redroc-libraries     a link to the root's library folder
//! programs/HASH/symbols/             links to glibc's symbols, laid out as valgrind looks for them
//! ```
//!
//! The library path leads to that link through `$ORIGIN`, the folder of the running executable. So the debugger and
//! every other process inherit the same `LD_LIBRARY_PATH`, but only the copy finds the fetched glibc there.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use object::read::elf::{Dyn, ElfFile64, ProgramHeader};
use object::{LittleEndian as LE, Object, ReadCache, elf, pod};

use super::fetched::{LIBRARY_SUBFOLDERS, LINKER};
use super::join_lists;
use crate::fetch::LIBRARY_FOLDER;

/// How many copies the cache keeps.
const MAX_COPIES: usize = 8;
const LIBRARIES_LINK: &str = "redroc-libraries";
const SYMBOLS_FOLDER: &str = "symbols";
const PAGE_BYTES: u64 = 4096;

type Elf<'a> = ElfFile64<'a, LE, &'a ReadCache<File>>;

pub struct ProgramCopy {
    original: PathBuf,
    folder: PathBuf,
}

impl ProgramCopy {
    /// The copy of `original` for a fetched root, which is made unless the cache has it.
    pub fn get(original: &Path, root: &Path) -> Result<Self> {
        let copies = redroc::cache_dir()?.join("programs");
        let file = original.metadata()?;
        let identity = (original, root, file.len(), file.ino(), file.ctime(), file.ctime_nsec());
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(identity);
        let copy = Self { original: original.into(), folder: copies.join(format!("{hash:016x}")) };

        if !copy.file().is_file() {
            fs::create_dir_all(&copies).with_context(|| crate::cache_is_unwritable(&copies))?;
            copy.write(&copies, root).with_context(|| {
                format!("cannot copy {} to {} for the debugger", original.display(), copies.display())
            })?;
        }
        // The folder's time is that of its last use. A cache that is read-only has nothing to remove.
        if File::open(&copy.folder).and_then(|folder| folder.set_modified(SystemTime::now())).is_ok() {
            remove_oldest(&copies);
        }
        Ok(copy)
    }

    pub fn file(&self) -> PathBuf {
        self.folder.join("bin").join(self.original.file_name().unwrap_or_default())
    }

    /// The value for valgrind's `--extra-debuginfo-path`.
    pub fn symbols_folder(&self) -> PathBuf {
        self.folder.join(SYMBOLS_FOLDER)
    }

    /// The folders that the copy needs in `LD_LIBRARY_PATH`: the root's, and those that the original finds beside
    /// itself.
    pub fn library_path(&self) -> Result<OsString> {
        let mut list = OsString::new();
        for subfolder in LIBRARY_SUBFOLDERS {
            list = join_lists(&list, format!("$ORIGIN/../{LIBRARIES_LINK}/{subfolder}").as_ref());
        }
        for suffix in run_paths_from_origin(&self.original)? {
            let mut folder = self.original.parent().unwrap_or(&self.original).as_os_str().to_owned();
            folder.push(suffix);
            list = join_lists(&list, &folder);
        }
        Ok(list)
    }

    /// Other processes may be making the same copy, so it appears by a rename.
    fn write(&self, copies: &Path, root: &Path) -> Result<()> {
        let staging = tempfile::tempdir_in(copies)?;
        let staged = Self { original: self.original.clone(), folder: staging.path().into() };
        let libraries = root.join(LIBRARY_FOLDER);

        fs::create_dir(staged.folder.join("bin"))?;
        fs::copy(&self.original, staged.file())?;
        fs::set_permissions(staged.file(), fs::Permissions::from_mode(0o700))?;
        set_linker(&staged.file(), &libraries.join(LINKER))?;
        symlink(&libraries, staged.folder.join(LIBRARIES_LINK))?;
        link_glibc_symbols(root, &staged.symbols_folder())?;

        if self.folder.exists() && !self.file().is_file() {
            fs::remove_dir_all(&self.folder)?;
        }
        match fs::rename(&staged.folder, &self.folder) {
            Err(error) if !self.file().is_file() => Err(error.into()),
            _ => Ok(()),
        }
    }
}

/// Leaves the entries that were used last. What cannot be removed now is tried again the next time.
fn remove_oldest(copies: &Path) {
    let mut entries = Vec::from_iter(fs::read_dir(copies).into_iter().flatten().flatten());
    entries.sort_by_cached_key(|entry| entry.metadata().and_then(|folder| folder.modified()).ok());
    for entry in entries.iter().rev().skip(MAX_COPIES) {
        let _ = fs::remove_dir_all(entry.path());
    }
}

/// Makes an executable name another dynamic linker.
///
/// The new path is longer than the old, so it is appended to the file. The linker reads it from memory, and so it needs
/// a segment. That takes the header of a segment of notes, which the program runs without.
fn set_linker(program: &Path, linker: &Path) -> Result<()> {
    let contents = ReadCache::new(File::open(program)?);
    let parsed = Elf::parse(&contents)?;
    let file = File::options().write(true).open(program)?;
    let mut segments = parsed.elf_program_headers().to_vec();

    let text = [linker.as_os_str().as_bytes(), b"\0"].concat();
    let size = text.len() as u64;
    let offset = file.metadata()?.len().next_multiple_of(PAGE_BYTES);
    let ends = segments.iter().map(|segment| segment.p_vaddr(LE).saturating_add(segment.p_memsz(LE)));
    let address = ends.max().and_then(|end| end.checked_next_multiple_of(PAGE_BYTES));
    let address = address.context("its segments are damaged")?;
    file.write_all_at(&text, offset)?;

    let interpreter = segments.iter_mut().find(|segment| segment.p_type(LE) == elf::PT_INTERP);
    let interpreter = interpreter.context("it names no dynamic linker")?;
    interpreter.p_offset.set(LE, offset);
    interpreter.p_vaddr.set(LE, address);
    interpreter.p_paddr.set(LE, address);
    interpreter.p_filesz.set(LE, size);
    interpreter.p_memsz.set(LE, size);
    let mut load = *interpreter;
    load.p_type.set(LE, elf::PT_LOAD);
    load.p_align.set(LE, PAGE_BYTES);

    let note = segments.iter().rposition(|segment| segment.p_type(LE) == elf::PT_NOTE);
    segments.remove(note.context("it has no segment of notes; link it with `--build-id`")?);
    // Segments to load must be in order of address, and the new one's is the highest.
    segments.push(load);
    file.write_all_at(pod::bytes_of_slice(&segments), parsed.elf_header().e_phoff.get(LE))?;

    // gdb reads the linker's path from the section, and not from the segment.
    if let Some((index, section)) = parsed.elf_section_table().section_by_name(LE, b".interp") {
        let mut section = *section;
        section.sh_offset.set(LE, offset);
        section.sh_addr.set(LE, address);
        section.sh_size.set(LE, size);
        let position = parsed.elf_header().e_shoff.get(LE) + (index.0 * size_of_val(&section)) as u64;
        file.write_all_at(pod::bytes_of(&section), position)?;
    }
    Ok(())
}

/// What follows `$ORIGIN` in each folder of a program's run path that starts with it.
fn run_paths_from_origin(program: &Path) -> Result<Vec<OsString>> {
    let contents = ReadCache::new(File::open(program)?);
    let parsed = Elf::parse(&contents)?;
    let sections = parsed.elf_section_table();
    let Some((entries, strings)) = sections.dynamic(LE, &contents)? else { return Ok(Vec::new()) };
    let strings = sections.strings(LE, &contents, strings)?;

    let mut suffixes = Vec::new();
    for entry in entries.iter().filter(|entry| [elf::DT_RPATH, elf::DT_RUNPATH].contains(&entry.d_tag(LE))) {
        for folder in entry.string(LE, strings)?.split(|&byte| byte == b':') {
            let suffix = folder.strip_prefix(b"$ORIGIN").or_else(|| folder.strip_prefix(b"${ORIGIN}"));
            suffixes.extend(suffix.map(|suffix| OsStr::from_bytes(suffix).to_owned()));
        }
    }
    Ok(suffixes)
}

/// Links the symbols of the linker and the C library, if the root has them. Debian files them by build ID, and valgrind
/// looks for them under the library's own folder.
fn link_glibc_symbols(root: &Path, symbols: &Path) -> Result<()> {
    let libraries = root.join(LIBRARY_FOLDER);
    let folder = symbols.join(libraries.strip_prefix("/")?);
    for library in [LINKER, "libc.so.6"] {
        let contents = ReadCache::new(File::open(libraries.join(library))?);
        let parsed = Elf::parse(&contents)?;
        let Some([first_byte, ..]) = parsed.build_id()? else { continue };
        let Some((name, _)) = parsed.gnu_debuglink()? else { continue };
        let name = OsStr::from_bytes(name);
        let target = root.join(format!("usr/lib/debug/.build-id/{first_byte:02x}")).join(name);
        if target.is_file() {
            fs::create_dir_all(&folder)?;
            symlink(target, folder.join(name))?;
        }
    }
    Ok(())
}
