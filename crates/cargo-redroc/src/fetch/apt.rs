//! Finds and downloads Debian's ROCm packages, by driving `apt-get` with a state of its own, as if on an empty system.
//!
//! Since apt then believes that nothing is installed, it lists a package's every dependency, down to glibc. It only
//! resolves, downloads and checks signatures. It installs nothing, so it needs no root.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// Laid over the system's settings, which stay in force for proxies and credentials. `#clear` is no comment: it drops
/// the system's value, such as its hooks. The rest keeps apt to required packages and the indexes for them.
const SETTINGS: &str = r#"
#clear APT::Update;
#clear APT::Architectures;
#clear APT::Default-Release;
#clear DPkg;
APT::Architecture "amd64";
APT::Install-Recommends "false";
APT::Install-Suggests "false";
APT::Update::Error-Mode "any";
Acquire::Languages "none";
Acquire::Retries "2";
Acquire::IndexTargets::deb::DEP-11::DefaultEnabled "false";
Acquire::IndexTargets::deb::CNF::DefaultEnabled "false";
Acquire::IndexTargets::deb::Contents-deb::DefaultEnabled "false";
Dir::Cache::pkgcache "pkgcache.bin";
"#;

/// One `.deb` file in the archive.
#[derive(Serialize, Deserialize, Hash)]
pub struct Package {
    pub name: String,
    pub version: String,
    pub file: String,
    pub size: u64,
}

impl Package {
    /// Parses a line of `--print-uris`: `'URL' NAME_VERSION_ARCH.deb SIZE HASH`.
    fn parse(line: &str) -> Option<Self> {
        let mut words = line.split_whitespace().skip(1);
        let file = words.next()?;
        let size = words.next()?.parse().ok()?;

        let mut parts = file.split('_');
        let name = parts.next()?.into();
        // The file's name escapes the colon after a version's epoch.
        let version = parts.next()?.replace("%3a", ":");
        Some(Self { name, version, file: file.into(), size })
    }
}

/// Where Debian's archive is.
pub struct Mirror {
    pub url: String,
    /// The user's choice may be a snapshot, whose index is signed but past its date.
    is_users_choice: bool,
}

/// Checks that this machine can fetch, and takes the chosen mirror or else the machine's own.
pub fn mirror(chosen: Option<&str>) -> Result<Mirror> {
    let targets =
        run_tool(Command::new("apt-get").args(["indextargets", "--no-release-info", "--format", "$(REPO_URI)"]))?;
    ensure!(
        Path::new(KEYRING).exists(),
        "the package debian-archive-keyring, which checks downloads, is not installed"
    );
    if let Some(url) = chosen.filter(|url| !url.is_empty()) {
        ensure!(url.contains(':') && !url.contains(char::is_whitespace), "the mirror `{url}` is not a URL");
        return Ok(Mirror { url: url.to_owned(), is_users_choice: true });
    }
    let is_debian = |url: &&str| ["/debian", "/debian.list"].iter().any(|end| url.trim_end_matches('/').ends_with(end));
    // Other publishers call their folder `debian` too; the system's own has the most indexes.
    let url = targets.lines().filter(is_debian).max_by_key(|url| targets.lines().filter(|other| other == url).count());
    Ok(Mirror {
        url: url.context("apt has no Debian mirror; name one with --mirror")?.to_owned(),
        is_users_choice: false,
    })
}

/// apt, looking at one *suite*: a branch of Debian, such as `unstable`.
pub struct Apt {
    /// Holds apt's settings, indexes and caches, in place of `/etc/apt` and `/var`.
    folder: PathBuf,
    pub suite: &'static str,
}

impl Apt {
    pub fn new(folder: PathBuf, mirror: &Mirror, suite: &'static str) -> Result<Self> {
        // apt needs the first two to exist. `none` stays empty, and replaces the system's extra sources and
        // preferences.
        for inside in ["lists/partial", "archives/partial", "none"] {
            fs::create_dir_all(folder.join(inside))?;
        }
        let dates = if mirror.is_users_choice { " check-valid-until=no" } else { "" };
        let source = |suite: &str| format!("deb [signed-by={KEYRING}{dates}] {} {suite} main\n", mirror.url);
        // experimental is no whole distribution, only an overlay.
        let base = if suite == "experimental" { source("unstable") } else { String::new() };
        fs::write(folder.join("sources.list"), base + &source(suite))?;
        fs::write(folder.join("apt.conf"), SETTINGS)?;
        fs::write(folder.join("status"), "")?;
        Ok(Self { folder, suite })
    }

    fn command(&self) -> Command {
        let mut command = Command::new("apt-get");
        command.arg("-c").arg(self.folder.join("apt.conf"));
        for (setting, inside) in [
            ("State", ""),
            ("State::status", "status"),
            ("Cache", ""),
            ("Etc::sourcelist", "sources.list"),
            ("Etc::sourceparts", "none"),
            ("Etc::preferences", "none/preferences"),
            ("Etc::preferencesparts", "none"),
        ] {
            command.arg("-o").arg(format!("Dir::{setting}={}", self.folder.join(inside).display()));
        }
        command
    }

    /// Downloads the suite's index, and checks its signature.
    pub fn update(&self) -> Result<()> {
        run_tool(self.command().arg("update")).map(drop)
    }

    /// The named packages and all that they depend on.
    pub fn resolve<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result<Vec<Package>> {
        // `--print-uris` only lists what would be downloaded, and `-t` prefers this suite's versions.
        let listing = run_tool(self.command().args(["install", "-qq", "--print-uris", "-t", self.suite]).args(names))?;
        let lines = listing.lines().filter(|line| line.starts_with('\''));
        lines.map(|line| Package::parse(line).with_context(|| format!("cannot read apt's line `{line}`"))).collect()
    }

    /// Downloads packages into a folder, and checks them against the index.
    pub fn download(&self, packages: &[&Package], folder: &Path) -> Result<()> {
        let names = packages.iter().map(|package| format!("{}={}", package.name, package.version));
        run_tool(self.command().arg("download").args(names).current_dir(folder)).map(drop)
    }
}

/// Runs a tool, and returns what it printed, or its complaints as the error.
pub fn run_tool(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let die_with_parent = || {
        // SAFETY: this call takes integers only.
        unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
        Ok(())
    };
    // If this process is killed, the tool must not go on writing where the next fetch works.
    // SAFETY: `prctl` may be called between fork and exec.
    unsafe { command.pre_exec(die_with_parent) };
    let output = command.env("LC_ALL", "C").output().with_context(|| format!("cannot run Debian's {name}"))?;
    if !output.status.success() {
        let complaints = String::from_utf8_lossy(&output.stderr);
        // apt's warnings start with `W: `.
        let errors: Vec<_> = complaints.lines().filter(|line| !line.starts_with("W: ")).collect();
        bail!("{name} failed: {}", errors.join("\n"));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
