//! Lists the libraries of a fetched Debian package, so that one that is later deleted or truncated is noticed.
//!
//! The list has each file under [`LIBRARY_FOLDER`], with its size. Comparing sizes costs one `lstat` a file, so it can
//! be done whenever a program starts. Reading gigabytes for their checksums could not.
//!
//! The list is compared with two trees: the unpacked package itself, and the *root*, into which all fetched packages
//! are merged and from which programs run.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Where the libraries are, with the kernels and the tables that they load.
pub const LIBRARY_FOLDER: &str = "usr/lib/x86_64-linux-gnu";
/// Stands for the size of a symbolic link, which is not compared: a root has relative links in place of a package's
/// absolute ones.
const LINK: &str = "link";
const ELF_HEADER_BYTES: usize = 64;

/// A line for each file: its size, a tab, and its path from [`LIBRARY_FOLDER`].
#[derive(Default)]
pub struct Contents(pub String);

impl Contents {
    /// Lists an unpacked package.
    pub fn of(package: &Path) -> io::Result<Self> {
        let mut contents = Self::default();
        let folder = package.canonicalize()?.join(LIBRARY_FOLDER);
        // A link on the way is not followed, since an absolute one would lead to the host's libraries.
        if folder.is_dir() && folder.canonicalize()? == folder {
            contents.add_folder(&folder, "")?;
        }
        Ok(contents)
    }

    fn add_folder(&mut self, folder: &Path, prefix: &str) -> io::Result<()> {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
            let metadata = entry.metadata()?;
            if metadata.is_dir() {
                self.add_folder(&entry.path(), &format!("{name}/"))?;
            } else if metadata.is_symlink() {
                self.0 += &format!("{LINK}\t{name}\n");
            } else {
                self.0 += &format!("{}\t{name}\n", metadata.len());
            }
        }
        Ok(())
    }

    /// Each file's name, and its size unless it is a link.
    fn files(&self) -> impl Iterator<Item = (&str, Option<u64>)> {
        self.0.lines().filter_map(|line| line.split_once('\t')).map(|(size, name)| (name, size.parse().ok()))
    }

    pub fn has(&self, name: &str) -> bool {
        self.files().any(|(listed, _)| listed == name)
    }

    /// The files that a package or a root lacks, or has with another size.
    pub fn changed_in(&self, tree: &Path) -> impl Iterator<Item = &str> {
        let folder = tree.join(LIBRARY_FOLDER);
        let has_changed = move |name: &str, size: Option<u64>| match folder.join(name).symlink_metadata() {
            Ok(found) => size.is_some_and(|size| size != found.len()),
            Err(_) => true,
        };
        self.files().filter(move |&(name, size)| has_changed(name, size)).map(|(name, _)| name)
    }

    /// Finds a file whose damage shows without a recorded size: a truncated ELF file, or a link to a lost library. This
    /// serves packages that were unpacked before the cache kept lists.
    pub fn evident_damage(&self, package: &Path) -> Option<&str> {
        let is_damaged = |name: &str, size: Option<u64>| {
            let path = package.join(LIBRARY_FOLDER).join(name);
            size.map_or_else(|| is_soname_of_missing_library(&path), |size| is_truncated(&path, size))
        };
        self.files().find(|&(name, size)| is_damaged(name, size)).map(|(name, _)| name)
    }
}

/// Whether a link such as `libz.so.1` has lost its `libz.so.1.3`, which always comes in the same package. Other
/// dangling links are no damage, since they may lead to other packages.
fn is_soname_of_missing_library(link: &Path) -> bool {
    let name = link.file_name().unwrap_or_default().to_string_lossy();
    let leads_to_longer_name = fs::read_link(link).is_ok_and(|target| target.to_string_lossy().starts_with(&*name));
    name.contains(".so.") && leads_to_longer_name && !link.exists()
}

/// Whether a 64-bit ELF file ends before the table of sections that its header places last.
fn is_truncated(path: &Path, size: u64) -> bool {
    let mut header = [0; ELF_HEADER_BYTES];
    // A file too short for a header is damaged if its name is that of a library or of GPU code.
    if File::open(path).and_then(|file| file.read_exact_at(&mut header, 0)).is_err() {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        return name.contains(".so.") || name.ends_with(".hsaco") || name.ends_with(".co");
    }
    let Ok((elf, _)) = object::pod::from_bytes::<object::elf::FileHeader64<object::LittleEndian>>(&header) else {
        return false;
    };
    let sections = u64::from(elf.e_shnum.get(object::LittleEndian));
    let table_bytes = sections * u64::from(elf.e_shentsize.get(object::LittleEndian));
    // The magic number and the class byte 2 mark a 64-bit ELF file. Other files cannot be judged.
    header.starts_with(b"\x7fELF\x02") && elf.e_shoff.get(object::LittleEndian).saturating_add(table_bytes) > size
}
