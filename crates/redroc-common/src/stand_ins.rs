//! Says which processors can run each other's machine code, for the GPUs that a ROCm install has no kernels for.
//!
//! A *stand-in* for a processor is another one whose code it runs unchanged: it has all of the stand-in's instructions,
//! needs no workaround that the stand-in's code lacks, and has a register file of the same size. The size matters
//! because libraries tune their kernels to fill the file. So gfx1102 stands in for gfx1103, and gfx1100 does not.

/// The variable with which ROCm's runtime on Linux presents every GPU as another processor.
pub const OVERRIDE_VARIABLE: &str = "HSA_OVERRIDE_GFX_VERSION";

/// The stand-ins for a processor such as `gfx1031`, the closest first.
pub fn stand_ins(processor: &str) -> &'static [&'static str] {
    match processor {
        "gfx902" | "gfx909" | "gfx90c" => &["gfx900"],
        "gfx1011" | "gfx1012" | "gfx1013" => &["gfx1010"],
        "gfx1031" | "gfx1032" | "gfx1033" | "gfx1034" | "gfx1035" | "gfx1036" => &["gfx1030"],
        "gfx1101" | "gfx1151" => &["gfx1100"],
        "gfx1103" | "gfx1150" => &["gfx1102"],
        "gfx1152" | "gfx1153" => &["gfx1150", "gfx1102"],
        "gfx1200" => &["gfx1201"],
        "gfx1201" => &["gfx1200"],
        _ => &[],
    }
}

/// Advice to set [`OVERRIDE_VARIABLE`], if an install has kernels for one of the processor's stand-ins.
pub fn override_advice(processor: &str, has_kernels: impl Fn(&str) -> bool) -> Option<String> {
    // HIP on Windows does not use the runtime that reads the variable.
    if !cfg!(target_os = "linux") {
        return None;
    }
    let stand_in = stand_ins(processor).iter().find(|stand_in| has_kernels(stand_in))?;
    // The last two digits are the minor version and the stepping. No stand-in has a letter among them.
    let (major, digits) = stand_in["gfx".len()..].split_at(stand_in.len() - "gfx".len() - 2);
    let (minor, stepping) = digits.split_at(1);
    Some(format!("set {OVERRIDE_VARIABLE}={major}.{minor}.{stepping}, since {processor} runs {stand_in}'s code"))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn an_override_is_advised_only_for_an_installed_stand_in() {
        // A GPU, the processors that have kernels, and the version to advise.
        for (gpu, installed, version) in [
            ("gfx1031", "gfx1010 gfx1030", Some("=10.3.0,")),
            ("gfx90c", "gfx900 gfx906", Some("=9.0.0,")),
            ("gfx1103", "gfx1100 gfx1102", Some("=11.0.2,")),
            ("gfx1152", "gfx1102 gfx1150", Some("=11.5.0,")),
            ("gfx1031", "gfx1010 gfx1100", None),
            // The instruction set is the same, but the register file is not.
            ("gfx1103", "gfx1100 gfx1101", None),
            // gfx1030 has instructions that gfx1010 lacks.
            ("gfx1010", "gfx1030", None),
        ] {
            let advice = override_advice(gpu, |processor| installed.contains(processor));
            assert_eq!(advice.is_some(), version.is_some(), "{gpu}: {advice:?}");
            assert!(advice.unwrap_or_default().contains(version.unwrap_or_default()), "{gpu}");
        }
    }
}
