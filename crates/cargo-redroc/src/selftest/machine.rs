//! Describes the host for the report of `cargo redroc selftest`, and keeps private things out of that report.

use std::{env, fs};

/// The starts of the names of variables that change what ROCm or redroc does.
const RELEVANT_PREFIXES: [&str; 16] = [
    "AMD_",
    "CUDA_VISIBLE_DEVICES",
    "GPU_",
    "HIPBLASLT_",
    "HIPRTC_",
    "HIP_",
    "HSA_",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "MIOPEN_",
    "REDROC_",
    "ROCBLAS_",
    "ROCFFT_",
    "ROCM_",
    "ROCR_",
    "ROC_",
];
/// The variables by which `cargo redroc` talks to itself.
const INTERNAL_PREFIXES: [&str; 2] = ["REDROC_START_", "REDROC_RUNNER"];
/// Variables whose values are shown, whatever they are. Any other could be a secret that only shares a prefix, or a
/// mirror's address with a password, so its value is shown only if that is a short number.
const PUBLIC_VARIABLES: [&str; 11] = [
    "CUDA_VISIBLE_DEVICES",
    "HIP_ARCH",
    "HIP_PATH",
    "HIP_VISIBLE_DEVICES",
    "HSA_OVERRIDE_GFX_VERSION",
    "REDROC_ALLOCATOR",
    "REDROC_EMU_GPUS",
    "REDROC_MEMORY_LIMIT",
    "REDROC_PINNED_MEMORY_LIMIT",
    "ROCM_PATH",
    "ROCR_VISIBLE_DEVICES",
];
/// Enough for a version such as `10.3.0`.
const MAX_NUMBER_BYTES: usize = 6;

/// The distribution, the kernel, and the version of the amdgpu driver if that was installed apart from the kernel.
pub fn system() -> String {
    let read = |file| fs::read_to_string(file).unwrap_or_default().trim().to_owned();
    let release = read("/etc/os-release");
    let distribution = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME=")).unwrap_or("unknown");
    let mut text = format!("{}, Linux {}", distribution.trim_matches('"'), read("/proc/sys/kernel/osrelease"));
    let driver = read("/sys/module/amdgpu/version");
    if !driver.is_empty() {
        text += &format!(", amdgpu {driver}");
    }
    text
}

/// Each relevant variable that is set, in the order of their names.
pub fn variables() -> Vec<String> {
    let describe = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        describe_variable(name.to_str()?, &value.to_string_lossy())
    };
    let described: std::collections::BTreeSet<String> = env::vars_os().filter_map(describe).collect();
    described.into_iter().collect()
}

fn describe_variable(name: &str, value: &str) -> Option<String> {
    let starts_with_any = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    if !starts_with_any(&RELEVANT_PREFIXES) || starts_with_any(&INTERNAL_PREFIXES) {
        return None;
    }
    let is_short_number = value.len() <= MAX_NUMBER_BYTES && value.chars().all(|c| c.is_ascii_digit() || c == '.');
    let is_shown = is_short_number || PUBLIC_VARIABLES.contains(&name);
    Some(if is_shown { format!("{name}={value}") } else { format!("{name} (set)") })
}

/// What identifies the user in a path.
pub struct User {
    /// The home folder, as the environment names it and with its links resolved.
    homes: Vec<String>,
    names: Vec<String>,
}

impl User {
    pub fn current() -> Self {
        let home = env::home_dir().unwrap_or_default();
        let homes = [home.canonicalize().unwrap_or_default(), home.clone()];
        let mut names = Vec::from_iter(["USER", "LOGNAME", "SUDO_USER"].iter().filter_map(|name| env::var(name).ok()));
        names.extend(home.file_name().map(|name| name.to_string_lossy().into_owned()));
        Self { homes: homes.iter().map(|home| home.to_string_lossy().trim_end_matches('/').into()).collect(), names }
    }

    /// Replaces the home folder with `~`, and the user's name in any other path with `USER`.
    pub fn redact(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for home in self.homes.iter().filter(|home| !home.is_empty()) {
            text = replace_whole(&text, home, "~");
        }
        // Outside paths a name is left alone, since it may be an ordinary word such as `test`.
        let redact_word = |word: &str| {
            let names = self.names.iter().filter(|name| !name.is_empty() && word.contains('/'));
            names.fold(word.to_owned(), |path, name| replace_whole(&path, name, "USER"))
        };
        text.split_inclusive(char::is_whitespace).map(redact_word).collect()
    }
}

/// Replaces each occurrence of `old` that has no letter or digit beside it.
fn replace_whole(text: &str, old: &str, new: &str) -> String {
    let mut result = String::new();
    let mut copied = 0;
    for (start, _) in text.match_indices(old) {
        let end = start + old.len();
        if !text[..start].ends_with(char::is_alphanumeric) && !text[end..].starts_with(char::is_alphanumeric) {
            result += &text[copied..start];
            result += new;
            copied = end;
        }
    }
    result + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_lose_the_home_folder_and_the_users_name() {
        let user = User { homes: vec!["/home/al".into(), String::new()], names: vec!["al".into(), String::new()] };
        assert_eq!(
            user.redact("al: no /home/al/rocm, `/home/al`, /data/al/x,\n/tmp/miopen-al or /usr/local"),
            "al: no ~/rocm, `~`, /data/USER/x,\n/tmp/miopen-USER or /usr/local"
        );
    }

    #[test]
    fn only_known_variables_and_short_numbers_show_their_values() {
        assert_eq!(describe_variable("HIP_ARCH", "gfx1030").unwrap(), "HIP_ARCH=gfx1030");
        assert_eq!(describe_variable("HSA_ENABLE_SDMA", "0").unwrap(), "HSA_ENABLE_SDMA=0");
        assert_eq!(describe_variable("AMD_CLOUD_TOKEN", "12345678").unwrap(), "AMD_CLOUD_TOKEN (set)");
        assert_eq!(describe_variable("REDROC_START_FETCHED", "1"), None);
        assert_eq!(describe_variable("SHLVL", "1"), None);
    }
}
