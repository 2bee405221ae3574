//! Stops a build whose `Cargo.lock` holds a candle that would not run on redroc, and says why.
//!
//! Such a build has real CUDA crates in it. Their build scripts would fail for want of `nvcc`, which names no cause, or
//! succeed and make a program for NVIDIA's GPUs. This script is below all the stand-ins, and needs nothing, so cargo
//! starts it before those.
//!
//! Cargo does not tell a script where the lock file is. This one takes the nearest above the target folder, so it
//! checks nothing if that folder is outside the project. The builders' stand-ins check the release again.

#[path = "src/lock_file.rs"]
mod lock_file;
#[path = "src/support.rs"]
mod support;

use std::path::PathBuf;
use std::{env, fs};

fn main() {
    // Not the lock file: each change to that would then compile all of candle again.
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("REDROC_SKIP_CHECKS").is_some_and(|value| value == "1") {
        return;
    }
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    let Some(path) = out_dir.ancestors().map(|folder| folder.join("Cargo.lock")).find(|path| path.is_file()) else {
        return;
    };
    if let Err(message) = lock_file::check(&fs::read_to_string(&path).unwrap_or_default()) {
        println!("cargo::error={message} This is from {}; REDROC_SKIP_CHECKS=1 skips the check.", path.display());
    }
}
