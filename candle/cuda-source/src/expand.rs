//! Puts the text of a crate's own headers in place of the lines that include them.
//!
//! Macros and conditions are left to the compiler, so nothing here knows which `#include` will count. A header is
//! therefore expanded wherever it is named, and its include guard does the rest. `#pragma once` becomes such a guard.
//! A header that is not found, such as `cuda_fp16.h`, keeps its `#include`. `#line` keeps the compiler's messages
//! pointing at the original files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::about;
use crate::scan::{self, Directive, Line};

/// Headers that include each other in many ways could otherwise fill the memory.
const MAX_BYTES: usize = 64 << 20;

/// CUTLASS keeps its `#include` lines, for which the compiler has a clear error.
const NEVER_EXPANDED: [&str; 2] = ["cutlass/", "cute/"];

pub(crate) struct Expander<'a> {
    folders: &'a [PathBuf],
    files_read: &'a mut BTreeSet<PathBuf>,
    /// The canonical paths of the files that are being expanded, from the outermost.
    open_files: Vec<PathBuf>,
    /// The canonical paths of the files with `#pragma once`. A file's guard is named after its place here.
    guarded_files: Vec<PathBuf>,
    output: String,
}

impl<'a> Expander<'a> {
    /// Headers are looked for in `folders`. Each file that is read is added to `files_read`.
    pub fn new(folders: &'a [PathBuf], files_read: &'a mut BTreeSet<PathBuf>) -> Self {
        Self { folders, files_read, open_files: Vec::new(), guarded_files: Vec::new(), output: String::new() }
    }

    pub fn finish(self) -> String {
        self.output
    }

    /// Appends a header that an option names.
    pub fn include_first(&mut self, name: &str) -> io::Result<()> {
        match self.find(name, Some(Path::new(""))) {
            Some(path) => self.expand(&path)?,
            None => self.output += &format!("#include \"{name}\"\n"),
        }
        Ok(())
    }

    /// Appends a file, with the headers that it includes.
    pub fn expand(&mut self, path: &Path) -> io::Result<()> {
        let identity = path.canonicalize().map_err(|error| about(path, error))?;
        // A file that includes itself, directly or not, would be stopped by its guard.
        if self.open_files.contains(&identity) {
            return Ok(());
        }
        if self.output.len() > MAX_BYTES {
            let message = format!("the source passes {} MiB with its headers expanded", MAX_BYTES >> 20);
            return Err(about(path, io::Error::other(message)));
        }

        let source = read(path)?;
        self.files_read.insert(path.to_owned());
        let lines = Vec::from_iter(scan::lines(&source));
        let needs_guard = lines.iter().any(|line| matches!(line.directive(), Some(Directive::PragmaOnce)));
        if needs_guard {
            self.open_guard(&identity);
        }
        self.open_files.push(identity);
        self.append_lines(path, &lines)?;
        self.open_files.pop();
        if needs_guard {
            self.output += "#endif\n";
        }
        Ok(())
    }

    fn open_guard(&mut self, identity: &PathBuf) {
        let number = self.guarded_files.iter().position(|known| known == identity).unwrap_or_else(|| {
            self.guarded_files.push(identity.clone());
            self.guarded_files.len() - 1
        });
        self.output += &format!("#ifndef REDROC_ONCE_{number}\n#define REDROC_ONCE_{number}\n");
    }

    fn append_lines(&mut self, path: &Path, lines: &[Line]) -> io::Result<()> {
        let mut next_number = 1;
        self.mark_position(path, next_number);
        for line in lines {
            next_number += line.text.matches('\n').count();
            match line.directive() {
                Some(Directive::Include { name, is_quoted }) => {
                    match self.find(name, path.parent().filter(|_| is_quoted)) {
                        Some(header) => self.expand(&header)?,
                        None => self.output += line.text,
                    }
                }
                Some(Directive::PragmaOnce) => {}
                // The compiler does not see a `#line` in a branch that it skips, so another follows the branch.
                Some(Directive::EndOfBranch) => self.output += line.text,
                None => {
                    self.output += line.text;
                    continue;
                }
            }
            self.mark_position(path, next_number);
        }
        Ok(())
    }

    fn mark_position(&mut self, path: &Path, line_number: usize) {
        let name = path.to_string_lossy().replace('\\', "/").replace(['"', '\n'], "_");
        self.output += &format!("#line {line_number} \"{name}\"\n");
    }

    /// Looks for a header in `first_folder`, and then in the folders of the options.
    fn find(&self, name: &str, first_folder: Option<&Path>) -> Option<PathBuf> {
        if NEVER_EXPANDED.iter().any(|start| name.starts_with(start)) {
            return None;
        }
        let folders = first_folder.into_iter().chain(self.folders.iter().map(PathBuf::as_path));
        folders.map(|folder| folder.join(name)).find(|path| path.is_file())
    }
}

/// A file's text, without a byte-order mark, and with `\n` for every line break. It ends in an empty line, since its
/// last line may end in a backslash.
fn read(path: &Path) -> io::Result<String> {
    let bytes = fs::read(path).map_err(|error| about(path, error))?;
    let text = String::from_utf8_lossy(&bytes);
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n") + "\n\n")
}
