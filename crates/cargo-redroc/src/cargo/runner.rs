//! Finds the runner that the user's configuration gives cargo for this target.
//!
//! The configuration is a stack of layers. From the strongest: each `--config`, last first; the variable
//! `CARGO_TARGET_<TRIPLE>_RUNNER`; the file in `.cargo` of this folder and of each above; and the one in cargo's home.
//! A file is stronger than those that it includes. A runner for the target's name, in any layer, wins over one for a
//! `cfg(…)`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use cargo_platform::{Cfg, CfgExpr};
use serde::Deserialize;

const TARGET: &str = env!("TARGET");
/// How many files in a row may include another, which stops a cycle.
const MAX_INCLUDE_DEPTH: usize = 16;

/// The part of one layer that concerns runners.
#[derive(Deserialize)]
struct Layer {
    #[serde(default)]
    include: Vec<Include>,
    #[serde(default)]
    target: BTreeMap<String, TargetTable>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a path, or a table with one")]
enum Include {
    Path(PathBuf),
    Table {
        path: PathBuf,
        #[serde(default)]
        optional: bool,
    },
}

#[derive(Deserialize)]
struct TargetTable {
    runner: Option<Runner>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string, or an array of strings")]
enum Runner {
    Line(String),
    Words(Vec<String>),
}

/// The runners in the user's configuration.
#[derive(Default)]
pub struct Runners {
    /// The words of the strongest runner for each target's name or `cfg(…)`.
    strongest: BTreeMap<String, Vec<String>>,
    /// Whether a file or a `--config` gives this target's runner as one string.
    pub is_one_string: bool,
}

/// Reads every layer. `settings` are the values of cargo's `--config`, in order.
pub fn configured(settings: &[&str]) -> Result<Runners> {
    let here = env::current_dir().context("cannot find the current folder")?;
    let mut runners = Runners::default();
    for &setting in settings.iter().rev() {
        if Path::new(setting).is_file() {
            runners.add_file(&here.join(setting), 0)?;
        } else {
            let layer =
                toml::from_str(setting).with_context(|| format!("`--config {setting}` is no file or setting"))?;
            runners.add_layer(layer, &here, &here, 0)?;
        }
    }
    if let Ok(line) = env::var(format!("CARGO_TARGET_{}_RUNNER", TARGET.to_uppercase().replace(['-', '.'], "_"))) {
        runners.add(TARGET.into(), Runner::Line(line), &here);
    }

    let cargo_home = env::var_os("CARGO_HOME").filter(|home| !home.is_empty()).map(|home| here.join(home));
    let cargo_home = cargo_home.or_else(|| Some(env::home_dir()?.join(".cargo")));
    for folder in here.ancestors().map(|folder| folder.join(".cargo")).chain(cargo_home) {
        // Where both exist, cargo reads only the one with the older name.
        if let Some(file) = ["config", "config.toml"].map(|name| folder.join(name)).iter().find(|file| file.is_file()) {
            runners.add_file(file, 0)?;
        }
    }
    Ok(runners)
}

impl Runners {
    fn add_file(&mut self, file: &Path, depth: usize) -> Result<()> {
        let cannot_read = || format!("cannot read cargo's configuration in {}", file.display());
        ensure!(depth <= MAX_INCLUDE_DEPTH, "{}: files include each other without end", cannot_read());
        let text = fs::read_to_string(file).with_context(cannot_read)?;
        let layer = toml::from_str(&text).with_context(cannot_read)?;
        let folder = file.parent().unwrap_or(file);
        self.add_layer(layer, folder, folder.parent().unwrap_or(folder), depth)
    }

    /// Adds a layer below all the earlier ones. Its includes are relative to `folder`, and its programs to `base`.
    fn add_layer(&mut self, layer: Layer, folder: &Path, base: &Path, depth: usize) -> Result<()> {
        for (key, table) in layer.target {
            if let Some(runner) = table.runner {
                self.is_one_string |= key == TARGET && matches!(runner, Runner::Line(_));
                self.add(key, runner, base);
            }
        }
        for include in layer.include.into_iter().rev() {
            match include {
                Include::Table { path, optional: true } if !folder.join(&path).exists() => {}
                Include::Table { path, .. } | Include::Path(path) => self.add_file(&folder.join(path), depth + 1)?,
            }
        }
        Ok(())
    }

    fn add(&mut self, key: String, runner: Runner, base: &Path) {
        let mut words = match runner {
            Runner::Line(line) => line.split_whitespace().map(str::to_owned).collect(),
            Runner::Words(words) => words,
        };
        // A bare name is looked up on the `PATH` instead.
        if let Some(program) = words.first_mut().filter(|program| program.contains('/')) {
            *program = base.join(&program).to_string_lossy().into_owned();
        }
        self.strongest.entry(key).or_insert(words);
    }

    /// The words of the runner that cargo would use, which are none if there is no runner.
    pub fn choose(mut self) -> Result<Vec<String>> {
        if let Some(words) = self.strongest.remove(TARGET) {
            return Ok(words);
        }
        self.strongest.retain(|key, _| key.starts_with("cfg("));
        if self.strongest.is_empty() {
            return Ok(Vec::new());
        }
        let target_cfg = target_cfg()?;
        self.strongest.retain(|key, _| CfgExpr::matches_key(key, &target_cfg));
        if self.strongest.len() > 1 {
            let keys = Vec::from_iter(self.strongest.into_keys());
            bail!("cargo's configuration has several runners for this target: {}", keys.join(" and "));
        }
        Ok(self.strongest.into_values().next().unwrap_or_default())
    }
}

/// Asks rustc what is true of the target, with the flags that the environment gives it.
fn target_cfg() -> Result<Vec<Cfg>> {
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
    rustc.args(["--print=cfg", "--target", TARGET]);
    match env::var("CARGO_ENCODED_RUSTFLAGS") {
        Ok(flags) => rustc.args(flags.split_terminator('\x1f')),
        Err(_) => rustc.args(env::var("RUSTFLAGS").unwrap_or_default().split_whitespace()),
    };
    let output = rustc.output().context("cannot start rustc, to see which `cfg(…)` runner applies")?;
    ensure!(output.status.success(), "`rustc --print=cfg` failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).lines().filter_map(|line| line.parse().ok()).collect())
}
