//! Decides whether `--device auto` takes this machine's AMD GPU when no ROCm is installed.
//!
//! Most Ryzen processors have a small integrated GPU that the fetched maths libraries have no kernels for. Its owner
//! is better served by the emulator. The driver lists its GPUs under [`NODES`], so the choice needs no download. A
//! discrete card is always taken, since whoever has one means to use it, and a library that lacks it says what to do.

use std::path::Path;

use redroc_common::{OVERRIDE_VARIABLE, SKIP_CHECKS_VARIABLE};

/// The driver's topology: a folder for each CPU and GPU.
pub const NODES: &str = "/sys/class/kfd/kfd/topology/nodes";

/// The processors that come only as integrated GPUs. The topology does not tell them from cards.
const INTEGRATED: [&str; 12] = [
    "gfx902", "gfx909", "gfx90c", "gfx1013", "gfx1033", "gfx1035", "gfx1036", "gfx1103", "gfx1150", "gfx1151",
    "gfx1152", "gfx1153",
];

/// Whether Debian's rocBLAS for a ROCm release serves an integrated GPU, or a stand-in for one.
fn has_kernels(release: &str, processor: &str) -> bool {
    match processor {
        "gfx900" | "gfx1010" | "gfx1030" | "gfx1100" | "gfx1102" => true,
        // Only this release is patched to use a stand-in's kernels.
        "gfx902" | "gfx909" | "gfx90c" | "gfx1033" | "gfx1035" | "gfx1036" => release == "5.7",
        "gfx1151" => !["5.7", "6.4"].contains(&release),
        _ => false,
    }
}

/// The processor of each GPU under `nodes`, or `None` if the driver does not tell them all.
pub fn processors(nodes: &Path) -> Option<Vec<String>> {
    let mut processors = Vec::new();
    for node in std::fs::read_dir(nodes).ok()? {
        let properties = std::fs::read_to_string(node.ok()?.path().join("properties")).ok()?;
        let version = properties.lines().find_map(|line| line.strip_prefix("gfx_target_version "))?;
        // Each of the last two parts has two decimal digits here, and one hexadecimal digit in a name. A CPU has 0.
        let version: u32 = version.trim().parse().ok()?;
        if version != 0 {
            processors.push(format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100));
        }
    }
    Some(processors)
}

/// Why `auto` passes over GPUs with these processors under a fetched release, or `None` if it takes them.
///
/// `is_overridden` says whether [`OVERRIDE_VARIABLE`] is set, with which the user has chosen the kernels to run.
pub fn objection(processors: &[String], release: &str, is_overridden: bool) -> Option<String> {
    let Some(first) = processors.first() else { return Some("the amdgpu driver lists no GPU".into()) };
    let is_usable = |processor: &String| !INTEGRATED.contains(&processor.as_str()) || has_kernels(release, processor);
    if is_overridden || processors.iter().any(is_usable) {
        return None;
    }
    let advice = redroc_common::override_advice(first, |stand_in| has_kernels(release, stand_in));
    let advice = advice.map(|advice| format!("{advice}; or ")).unwrap_or_default();
    Some(format!(
        "ROCm {release}'s libraries have no kernels for the integrated {first} (to use it, {advice}pass \
         `--device amd`, or set {SKIP_CHECKS_VARIABLE}=1)"
    ))
}

/// [`objection`], for this machine and this environment.
pub fn objection_here(release: &str) -> Option<String> {
    if redroc_common::skips_checks() {
        return None;
    }
    let is_overridden = std::env::var_os(OVERRIDE_VARIABLE).is_some_and(|version| !version.is_empty());
    objection(&processors(Path::new(NODES))?, release, is_overridden)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn objection_to(processors: &str, release: &str, is_overridden: bool) -> Option<String> {
        objection(&Vec::from_iter(processors.split_whitespace().map(String::from)), release, is_overridden)
    }

    #[test]
    fn an_integrated_gpu_is_taken_only_if_the_release_has_kernels_for_it() {
        for (processors, release, is_taken) in [
            ("gfx1036", "7.2", false),
            ("gfx1036", "5.7", true),
            ("gfx1103", "7.2", false),
            ("gfx1151", "7.2", true),
            ("gfx1151", "6.4", false),
            ("gfx1036 gfx1201", "7.2", true),
            ("gfx1031", "7.2", true),
            ("", "7.2", false),
        ] {
            assert_eq!(objection_to(processors, release, false).is_none(), is_taken, "{processors} under {release}");
        }
    }

    #[test]
    fn the_objection_names_each_way_round_it() {
        let objection = objection_to("gfx1036", "7.2", false).unwrap();
        for part in ["gfx1036", "HSA_OVERRIDE_GFX_VERSION=10.3.0", "--device amd", "REDROC_SKIP_CHECKS=1"] {
            assert!(objection.contains(part), "{objection}");
        }
        assert_eq!(objection_to("gfx1036", "7.2", true), None);
    }

    #[test]
    fn processors_are_read_from_the_topology() {
        let nodes = tempfile::tempdir().unwrap();
        let add_node = |name: &str, line: &str| {
            std::fs::create_dir(nodes.path().join(name)).unwrap();
            std::fs::write(nodes.path().join(name).join("properties"), format!("simd_count 4\n{line}\n")).unwrap();
        };
        for version in ["0", "90012", "100306"] {
            add_node(version, &format!("gfx_target_version {version}"));
        }
        let mut found = processors(nodes.path()).unwrap();
        found.sort();
        assert_eq!(found, ["gfx1036", "gfx90c"]);

        // An older kernel has no such line, and its GPU must not be taken for absent.
        add_node("old", "");
        assert_eq!(processors(nodes.path()), None);
    }
}
