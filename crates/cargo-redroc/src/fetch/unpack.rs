//! Unpacks a `.deb` file, and merges unpacked packages into one tree, so that nothing in it leads outside.
//!
//! A `.deb` is an `ar` archive whose member `data.tar.xz` has the files. Three rules keep them inside:
//!
//! - A path has no `..`, and unpacking never passes through a symbolic link.
//! - A hard link names a regular file of the same package.
//! - A symbolic link has `..` only at its start, and no more often than its folder is deep. An absolute one counts
//!   from the top of the tree.
//!
//! So each link climbs real folders of the tree and then only descends, and no chain of such links can leave it.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, bail, ensure};
use liblzma::stream::MtStreamBuilder;
use tar::EntryType;

const BUFFER_BYTES: usize = 256 << 10;
/// The xz decoder uses fewer threads to stay below the first amount of memory, and fails above the second.
const XZ_THREADED_BYTES: u64 = 512 << 20;
const XZ_MAX_BYTES: u64 = 1 << 30;

pub fn core_count() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Expands data in the format that its file's name tells.
pub fn decompress<'a>(name: &str, data: impl BufRead + 'a) -> Result<Box<dyn Read + 'a>> {
    Ok(match name.rsplit_once('.').map(|(_, extension)| extension) {
        Some("xz") => {
            let mut builder = MtStreamBuilder::new();
            builder.threads(core_count() as u32).memlimit_threading(XZ_THREADED_BYTES).memlimit_stop(XZ_MAX_BYTES);
            Box::new(liblzma::bufread::XzDecoder::new_stream(data, builder.decoder()?))
        }
        Some("gz") => Box::new(flate2::bufread::MultiGzDecoder::new(data)),
        Some("zst") => Box::new(ruzstd::decoding::StreamingDecoder::new(data)?),
        Some("tar") | None => Box::new(data),
        Some(_) => bail!("{name} has an unknown compression"),
    })
}

/// Unpacks a package's files into an empty folder.
pub fn unpack(deb: &Path, folder: &Path) -> Result<()> {
    let mut members = ar::Archive::new(File::open(deb)?);
    while let Some(member) = members.next_entry() {
        let member = member.context("it is no Debian package")?;
        let name = String::from_utf8_lossy(member.header().identifier()).into_owned();
        if name.starts_with("data.tar") {
            let mut files = tar::Archive::new(decompress(&name, BufReader::with_capacity(BUFFER_BYTES, member))?);
            for entry in files.entries()? {
                let mut entry = entry?;
                let path = entry.path()?.into_owned();
                unpack_entry(&mut entry, &path, folder).with_context(|| path.display().to_string())?;
            }
            return Ok(());
        }
    }
    bail!("it is no Debian package, since it has no data.tar")
}

fn unpack_entry(entry: &mut tar::Entry<impl Read>, path: &Path, top: &Path) -> Result<()> {
    let inside = plain_path(path).context("the path points outside the package")?;
    let kind = entry.header().entry_type();
    if kind.is_dir() {
        return make_real_folders(top, &inside);
    }
    let folder = inside.parent().context("the file has no name")?;
    make_real_folders(top, folder)?;

    // Each call below fails if the name is taken, so none follows a link that is there already.
    let place = top.join(&inside);
    let destination = entry.link_name()?.unwrap_or_default().into_owned();
    match kind {
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
            // The owner may always read and write, and set-user-ID bits are dropped.
            let mode = (entry.header().mode()? & 0o755) | 0o600;
            let file = File::options().write(true).create_new(true).mode(mode).open(place)?;
            let mut writer = BufWriter::with_capacity(BUFFER_BYTES, file);
            ensure!(io::copy(entry, &mut writer)? == entry.size(), "the package ends within this file");
            writer.flush()?;
            if let Some(time) = UNIX_EPOCH.checked_add(Duration::from_secs(entry.header().mtime()?)) {
                writer.get_ref().set_modified(time)?;
            }
        }
        EntryType::Symlink => {
            confined_link(&destination, folder.components().count())?;
            symlink(destination, place)?;
        }
        EntryType::Link => {
            let outside = || format!("the hard link to {} points outside the package", destination.display());
            let original = plain_path(&destination).with_context(outside)?;
            make_real_folders(top, original.parent().with_context(outside)?).with_context(outside)?;
            ensure!(top.join(&original).symlink_metadata().is_ok_and(|found| found.is_file()), outside());
            fs::hard_link(top.join(original), place)?;
        }
        EntryType::XGlobalHeader => {}
        _ => bail!("it is neither a file, a folder nor a link"),
    }
    Ok(())
}

/// A path without its `.` parts, or `None` if it is absolute or has `..`.
fn plain_path(path: &Path) -> Option<PathBuf> {
    let parts = path.components().filter(|&part| part != Component::CurDir);
    parts.map(|part| matches!(part, Component::Normal(_)).then_some(part)).collect()
}

/// Makes the folders on a path. Fails if one of them is a link.
fn make_real_folders(top: &Path, path: &Path) -> Result<()> {
    let mut folder = top.to_owned();
    for name in path {
        folder.push(name);
        match folder.symlink_metadata() {
            Ok(found) => {
                ensure!(found.is_dir(), "the path leads through `{}`, which is a link or a file", name.display())
            }
            Err(_) => fs::create_dir(&folder)?,
        }
    }
    Ok(())
}

/// The relative form of a symbolic link that lies `depth` folders below the top of a tree. Fails if it could leave it.
fn confined_link(destination: &Path, depth: usize) -> Result<PathBuf> {
    // An absolute link would lead into the host's files, so it is made relative to the tree.
    let relative = match destination.strip_prefix("/") {
        Ok(from_top) => Path::new(&format!("./{}", "../".repeat(depth))).join(from_top),
        Err(_) => destination.to_owned(),
    };
    let parts = || relative.components().filter(|&part| part != Component::CurDir);
    let climbs = parts().take_while(|&part| part == Component::ParentDir).count();
    let only_descends = parts().skip(climbs).all(|part| part != Component::ParentDir);
    ensure!(climbs <= depth && only_descends, "the link to {} may point outside the root", destination.display());
    Ok(relative)
}

/// Adds an unpacked package's files to a root, as hard links.
pub fn merge(package: &Path, root: &Path) -> Result<()> {
    let root = root.canonicalize()?;
    merge_folder(package, &root, &root)
}

/// `to` and `root` are canonical paths, so the number of names between them is the true depth of `to`.
fn merge_folder(from: &Path, to: &Path, root: &Path) -> Result<()> {
    let inside = to.strip_prefix(root).context("a link points outside the root")?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let source = entry.path();
        let target = to.join(entry.file_name());
        let kind = entry.file_type()?;
        let is_taken = target.symlink_metadata().is_ok();
        if kind.is_dir() && !is_taken {
            fs::create_dir(&target)?;
            merge_folder(&source, &target, root)?;
        } else if kind.is_dir() && target.is_dir() {
            // The target may be another package's link to a folder, as `lib` is to `usr/lib`.
            merge_folder(&source, &target.canonicalize()?, root)?;
        } else if is_taken {
            // Two packages may both hold a file; the first one stays.
        } else if kind.is_symlink() {
            let destination = confined_link(&fs::read_link(&source)?, inside.components().count());
            symlink(destination.with_context(|| inside.join(entry.file_name()).display().to_string())?, target)?;
        } else if fs::hard_link(&source, &target).is_err() {
            fs::copy(&source, &target)?;
        }
    }
    Ok(())
}
