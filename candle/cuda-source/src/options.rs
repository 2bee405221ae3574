//! Takes out of nvcc's options those that name files, since the files will be gone when the program runs.

use std::io;
use std::path::PathBuf;

/// Options whose value is an option for another tool, and may look like one of those below.
const FOR_OTHER_TOOLS: [&str; 5] = ["-Xcompiler", "--compiler-options", "-Xptxas", "--ptxas-options", "-Xlinker"];
const FOLDER_OPTIONS: [&str; 4] = ["-I", "--include-path", "-isystem", "--system-include"];
const HEADER_OPTIONS: [&str; 2] = ["-include", "--pre-include"];

#[derive(Default)]
pub(crate) struct Options {
    /// Where to look for headers.
    pub folders: Vec<PathBuf>,
    /// The headers that come before the source.
    pub first_headers: Vec<String>,
    /// All other options.
    pub for_compiler: Vec<String>,
}

impl Options {
    pub fn parse(words: &[String]) -> io::Result<Self> {
        if let Some(word) = words.iter().find(|word| word.contains(['\n', '\r'])) {
            return Err(io::Error::other(format!("the option {word:?} has a line break")));
        }

        let mut options = Self::default();
        let mut rest = words.iter().filter(|word| !word.is_empty());
        while let Some(word) = rest.next() {
            let (flag, attached) = split(word);
            let mut value = || {
                let value = attached.or_else(|| rest.next().map(String::as_str));
                value.ok_or_else(|| io::Error::other(format!("the option {flag} needs a value")))
            };
            if FOLDER_OPTIONS.contains(&flag) {
                options.folders.push(value()?.into());
            } else if HEADER_OPTIONS.contains(&flag) {
                options.first_headers.push(value()?.into());
            } else if FOR_OTHER_TOOLS.contains(&flag) {
                options.for_compiler.push(format!("{flag}={}", value()?));
            } else {
                options.for_compiler.push(word.clone());
            }
        }

        // The headers of an installed CUDA toolkit work only with NVIDIA's compiler.
        options.folders.retain(|folder| !folder.join("cuda_runtime_api.h").exists());
        Ok(options)
    }
}

/// An option's flag, and its value if that is in the same word.
fn split(word: &str) -> (&str, Option<&str>) {
    if let Some(folder) = word.strip_prefix("-I").filter(|folder| !folder.is_empty()) {
        return ("-I", Some(folder.strip_prefix('=').unwrap_or(folder)));
    }
    word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)))
}
