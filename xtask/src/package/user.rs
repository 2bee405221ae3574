//! Simulates the ordinary user who installs the packaged crates in `cargo xtask package`: one who has Rust and an empty
//! home folder, and none of the developer's settings.
//!
//! A [`Machine`] holds the toolchain, the registry and the target folder, and makes each [`User`]. If this process is
//! root, a user's commands run as `nobody`, so that they cannot rely on root's rights.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::Result;

use crate::rust_src::rustc;
use crate::shell::run;

/// The user and group `nobody`.
const NOBODY: u32 = 65534;
/// A user does not inherit variables with these prefixes, which could lead to the developer's settings, caches or
/// builds.
const HIDDEN_PREFIXES: [&str; 5] = ["CARGO", "RUST", "REDROC_", "XDG_", "LD_LIBRARY_PATH"];

/// What the users share.
pub struct Machine<'a> {
    /// The temporary folder that holds the homes and the target folder.
    folder: &'a Path,
    /// The directory source that replaces crates.io.
    registry: &'a Path,
    /// A Rust sysroot that the users can read.
    toolchain: PathBuf,
    /// Whether this process runs as root.
    is_root: bool,
}

/// A user with a home folder, and so a `.cargo`, of their own.
pub struct User<'a> {
    machine: &'a Machine<'a>,
    home: PathBuf,
}

impl<'a> Machine<'a> {
    /// `folder` is one that this process made, and `registry` a directory source inside it.
    pub fn new(folder: &'a Path, registry: &'a Path) -> Result<Self> {
        let is_root = folder.metadata()?.uid() == 0;
        let mut toolchain = PathBuf::from(rustc(&["--print", "sysroot"])?);
        if is_root {
            // Root's toolchain is usually out of other users' reach.
            let copy = folder.join("toolchain");
            fs::create_dir(&copy)?;
            run(Command::new("cp").args(["-R", "--reflink=auto", "bin", "lib"]).arg(&copy).current_dir(toolchain))?;
            toolchain = copy;
        }
        Ok(Self { folder, registry, toolchain, is_root })
    }

    /// Makes a user whose cargo takes crates from the machine's registry.
    pub fn user(&self, name: &str) -> Result<User<'_>> {
        let user = User { machine: self, home: self.folder.join(name) };
        let settings = format!("[source]\ncrates-io.replace-with = \"local\"\nlocal.directory = {:?}\n", self.registry);
        fs::create_dir_all(user.home.join(".cargo"))?;
        fs::write(user.home.join(".cargo/config.toml"), settings)?;

        // The build script of `cargo-redroc` builds the emulator and the NVIDIA layer into this folder. An earlier
        // user's copies are removed, so that they cannot hide a failure to build them from this user's source.
        let devices = self.target().join("devices");
        if devices.exists() {
            fs::remove_dir_all(devices)?;
        }

        fs::create_dir_all(self.target())?;
        user.take_ownership(&self.target())?;
        if self.is_root {
            run(Command::new("chmod").args(["-R", "a+rX"]).arg(self.folder))?;
        }
        Ok(user)
    }

    /// The target folder of all users. They share only the builds of other projects' crates, since cargo tells ours
    /// apart by their source.
    fn target(&self) -> PathBuf {
        self.folder.join("target")
    }
}

impl User<'_> {
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// Hands a folder over to this user.
    pub fn take_ownership(&self, folder: &Path) -> Result<()> {
        if !self.machine.is_root {
            return Ok(());
        }
        run(Command::new("chown").arg("-R").arg(format!("{NOBODY}:{NOBODY}")).arg(folder))
    }

    /// A cargo command that runs as this user, in their home.
    pub fn cargo(&self) -> Result<Command> {
        let tools = self.machine.toolchain.join("bin");
        let mut command = Command::new(tools.join("cargo"));
        for (name, _) in env::vars_os() {
            let is_hidden = HIDDEN_PREFIXES.iter().any(|prefix| name.to_string_lossy().starts_with(prefix));
            // The user needs the same mirror to fetch ROCm.
            if is_hidden && name != "REDROC_MIRROR" {
                command.env_remove(name);
            }
        }

        let inherited = env::var_os("PATH").unwrap_or_default();
        let own_folders = [self.home.join(".cargo/bin"), tools];
        let path = env::join_paths(own_folders.into_iter().chain(env::split_paths(&inherited)))?;
        command.current_dir(&self.home).env("HOME", &self.home).env("PATH", path);
        command.env("CARGO_TARGET_DIR", self.machine.target());
        if self.machine.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        Ok(command)
    }
}
