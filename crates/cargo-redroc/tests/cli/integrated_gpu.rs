//! Tests which device `auto` takes on a machine with an integrated AMD GPU and no installed ROCm.
//!
//! Each command runs in a mount namespace of its own, where `/dev/kfd` and the driver's topology are ordinary files.

use crate::*;

/// The line in which the command names its device, on a machine whose GPU has this `gfx_target_version`.
fn choice(version: u32, options: &str, variables: &[(&str, &str)]) -> String {
    let script = format!(
        r#"set -e; mount -t tmpfs none /dev; mount -t tmpfs none /sys; touch /dev/kfd /dev/null
        node=/sys/class/kfd/kfd/topology/nodes/1; mkdir -p $node; echo gfx_target_version {version} > $node/properties
        exec "$0" --rocm 7.2 {options} exec -- true"#
    );
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", &script, PROGRAM]);
    command.env_remove("REDROC_RUNNER").envs(variables.iter().copied());
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    text(&output.stderr)
}

#[test]
fn auto_emulates_unless_the_fetched_libraries_serve_the_gpu_or_the_user_insists() {
    const GFX1036: u32 = 100_306;
    const GFX1151: u32 = 110_501;
    // The namespace has no devices to download with.
    succeeds(&mut redroc("--rocm 7.2 fetch"));

    let line = choice(GFX1036, "", &[]);
    assert!(line.contains("no kernels for the integrated gfx1036") && line.contains("emulating gfx1100"), "{line}");
    let line = choice(GFX1151, "", &[]);
    assert!(line.contains("using the AMD GPU") && line.contains("--device emulator"), "{line}");

    for line in [
        choice(GFX1036, "--device amd", &[]),
        choice(GFX1036, "", &[("HSA_OVERRIDE_GFX_VERSION", "10.3.0")]),
        choice(GFX1036, "", &[("REDROC_SKIP_CHECKS", "1")]),
    ] {
        assert!(line.contains("using the AMD GPU"), "{line}");
    }
}
