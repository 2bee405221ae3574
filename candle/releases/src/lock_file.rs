//! Finds, in the text of a `Cargo.lock`, the releases of candle that use CUDA and the crates that are not patched.

use super::support;

struct Package<'a> {
    name: &'a str,
    version: &'a str,
    /// Whether it comes from a registry, and so is no stand-in.
    is_published: bool,
    /// For candle-core, whether anything asks for its feature `cuda`.
    uses_kernels: bool,
}

impl<'a> Package<'a> {
    /// Cargo writes each field on a line of its own, as `key = "value"`.
    fn parse(entry: &'a str) -> Option<Self> {
        let field =
            |key: &str| entry.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(" = \"")?.strip_suffix('"'));
        let is_published = field("source").is_some_and(|source| !source.starts_with("git+"));
        let uses_kernels = entry.lines().any(|dependency| dependency.starts_with(" \"candle-kernels"));
        Some(Self { name: field("name")?, version: field("version")?, is_published, uses_kernels })
    }
}

/// Checks each release of candle in a lock file. A file that does not list this crate is another project's, and passes.
pub(crate) fn check(text: &str) -> Result<(), String> {
    let entries = text.split("[[").filter_map(|table| table.strip_prefix("package]]"));
    let packages: Vec<Package> = entries.filter_map(Package::parse).collect();
    if packages.iter().all(|package| package.name != env!("CARGO_PKG_NAME")) {
        return Ok(());
    }

    let published = || packages.iter().filter(|package| package.is_published);
    let is_unpatched = |name: &str, versions: &str| {
        published().any(|package| package.name == name && package.version.starts_with(versions))
    };
    for candle in published().filter(|package| package.name == "candle-core" && package.uses_kernels) {
        support::check(candle.version, is_unpatched)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(name: &str, version: &str, source: &str) -> String {
        format!("[[package]]\r\nname = \"{name}\"\r\nversion = \"{version}\"\r\nsource = \"{source}+url\"\r\n")
    }

    /// A project on the GPU with this release of candle, and with these other published crates.
    fn lock_file(candle: &str, published: &[(&str, &str)]) -> String {
        let mut text = entry(env!("CARGO_PKG_NAME"), "0.0.0", "git") + &entry("candle-kernels", "0.11.1", "git");
        text.extend(published.iter().map(|&(name, version)| entry(name, version, "registry")));
        text += &entry("candle-core", candle, "registry");
        text += "dependencies = [\r\n \"candle-kernels 0.9.2\",\r\n]\r\n";
        text + &entry("cudarc", "0.19.0", "registry").replace("package", "patch.unused")
    }

    #[test]
    fn patched_releases_pass() {
        // The older candle here does not use the GPU.
        assert_eq!(check(&lock_file("0.11.1", &[("candle-core", "0.8.4"), ("cudaforge", "0.1.6")])), Ok(()));
        assert_eq!(check(&lock_file("0.9.2", &[("candle-kernels", "0.9.2"), ("float8", "0.7.0")])), Ok(()));
        assert_eq!(check(&lock_file("0.10.1", &[("candle-kernels", "0.10.2"), ("cudarc", "0.16.6")])), Ok(()));
    }

    #[test]
    fn other_releases_are_named() {
        for version in ["0.8.4", "0.9.1", "0.9.2-alpha.1", "0.11.2", "0.12.0"] {
            let error = check(&lock_file(version, &[("candle-kernels", "0.9.2")])).unwrap_err();
            assert!(error.contains(&format!("does not support candle {version}.")), "{error}");
        }
    }

    #[test]
    fn a_missing_patch_is_named() {
        let cases = [
            ("0.9.2", ("float8", "0.6.1")),
            ("0.9.2", ("bindgen_cuda", "0.1.6")),
            ("0.10.2", ("cudaforge", "0.1.2")),
            ("0.10.2", ("cudarc", "0.19.4")),
            ("0.11.0", ("candle-kernels", "0.11.0")),
        ];
        for (version, unpatched) in cases {
            let error = check(&lock_file(version, &[unpatched])).unwrap_err();
            assert!(error.contains(&format!("`cargo update {}`", unpatched.0)), "{error}");
        }
    }

    #[test]
    fn another_projects_file_passes() {
        assert_eq!(check(&lock_file("0.8.4", &[]).replace(env!("CARGO_PKG_NAME"), "other")), Ok(()));
    }
}
