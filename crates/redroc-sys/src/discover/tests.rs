//! Tests the search for a ROCm install on made-up machines, with the set-ups that users report.

use super::*;

struct FakeMachine {
    platform: Platform,
    /// Environment variables. An entry whose name is a path gives the text of that file.
    vars: Vec<(&'static str, &'static str)>,
    files: Vec<String>,
    loaded: Vec<PathBuf>,
}

fn slashes(path: &Path) -> String {
    path.to_string_lossy().replace('\\', "/")
}

/// A machine with these environment variables, and files at these paths.
fn linux(vars: &[(&'static str, &'static str)], files: &[&str]) -> FakeMachine {
    let files = files.iter().map(|file| file.to_string()).collect();
    FakeMachine { platform: Platform::Linux, vars: vars.to_vec(), files, loaded: Vec::new() }
}

fn windows(vars: &[(&'static str, &'static str)], files: &[&str]) -> FakeMachine {
    FakeMachine { platform: Platform::Windows, ..linux(vars, files) }
}

impl Machine for FakeMachine {
    fn platform(&self) -> Platform {
        self.platform
    }

    fn var(&self, name: &str) -> Option<OsString> {
        self.vars.iter().find(|var| var.0 == name).map(|var| var.1.into())
    }

    fn list(&self, folder: &Path) -> Vec<String> {
        let folder = slashes(folder) + "/";
        let inside = self.files.iter().filter_map(|file| file.strip_prefix(&folder)?.split('/').next());
        inside.map(String::from).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    fn read(&self, file: &Path) -> String {
        self.var(&slashes(file)).unwrap_or_default().into_string().unwrap()
    }

    fn loaded(&self) -> Vec<PathBuf> {
        self.loaded.clone()
    }
}

/// Each method runs discovery, and gives the path that it chose for that library.
impl FakeMachine {
    fn hip(&self) -> String {
        slashes(&install(self).unwrap().hip)
    }

    fn hiprtc(&self) -> Option<String> {
        install(self).unwrap().hiprtc(self).as_deref().map(slashes)
    }

    fn rocblas(&self) -> Option<String> {
        install(self).unwrap().library(self, "rocblas", |_| true).as_deref().map(slashes)
    }
}

#[test]
fn versioned_files_are_found_in_every_usual_folder() {
    let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    for folder in [
        "/opt/rocm/lib",
        "/opt/rocm/lib64",
        "/opt/rocm/core/lib",
        "/opt/rocm/core-7.10/lib",
        "/opt/rocm-6.4.3/lib",
        "/usr/lib",
        "/usr/lib64",
        &multiarch,
        "/usr/local/lib",
        "/usr/lib/wsl/lib",
        "/run/current-system/sw/lib",
        "/home/u/.nix-profile/lib",
        "/conda/lib",
    ] {
        let hip = format!("{folder}/libamdhip64.so.6");
        let blas = format!("{folder}/librocblas.so.5");
        let machine = linux(&[("HOME", "/home/u"), ("CONDA_PREFIX", "/conda")], &[&hip, &blas]);
        assert_eq!((machine.hip(), machine.rocblas()), (hip, Some(blas)));
    }
}

#[test]
fn pip_wheels_make_one_install() {
    let site = "/env/lib/python3.12/site-packages";
    // An active environment, and `ROCM_PATH`, both outrank `/opt/rocm`. The maths libraries' wheels lie beside HIP's.
    let hip = format!("{site}/_rocm_sdk_core/lib/libamdhip64.so.7");
    for wheel in ["_rocm_sdk_libraries", "_rocm_sdk_libraries_gfx110X_dgpu"] {
        let blas = format!("{site}/{wheel}/lib/librocblas.so.5");
        for var in [("VIRTUAL_ENV", "/env"), ("ROCM_PATH", "/env/lib/python3.12/site-packages/_rocm_sdk_core")] {
            let machine = linux(&[var], &[&hip, &blas, "/opt/rocm/lib/libamdhip64.so.6"]);
            assert_eq!((machine.hip(), machine.rocblas()), (hip.clone(), Some(blas.clone())));
        }
    }
}

#[test]
fn two_installs_are_never_mixed() {
    let files = [
        "/opt/rocm-6.4.3/lib/libamdhip64.so.6",
        "/opt/rocm-6.4.3/lib/libhiprtc.so.6",
        "/opt/rocm-6.4.3/lib/librocblas.so.4",
        "/opt/rocm-10.0/lib/libamdhip64.so.7",
    ];
    // 10.0 wins, as the newest or as the first on the path. It has only HIP, and must not borrow from 6.4.3.
    let path = ("LD_LIBRARY_PATH", "/opt/rocm-10.0/lib:/opt/rocm-6.4.3/lib");
    for machine in [linux(&[], &files), linux(&[path], &files)] {
        assert_eq!((machine.hip(), machine.hiprtc(), machine.rocblas()), (files[3].into(), None, None));
    }
    // `ROCM_PATH` outranks both the library path and the newer version, so now everything comes from 6.4.3.
    let named = linux(&[path, ("ROCM_PATH", "/opt/rocm-6.4.3")], &files);
    assert_eq!((named.hip(), named.hiprtc()), (files[0].into(), Some(files[1].into())));
}

#[test]
fn hiprtc_matches_hip_when_releases_share_a_folder() {
    // The newest file would usually win, but hipRTC's major version must be HIP's.
    let machine = linux(&[], &["/usr/lib/libamdhip64.so.6", "/usr/lib/libhiprtc.so.6", "/usr/lib/libhiprtc.so.7"]);
    assert_eq!(machine.hiprtc().unwrap(), "/usr/lib/libhiprtc.so.6");
}

#[test]
fn a_hip_that_the_process_has_loaded_wins() {
    // Even over `ROCM_PATH`, since a second HIP would have its own devices, streams and memory.
    let files = ["/a/libamdhip64.so.6", "/a/libhiprtc.so.6", "/b/lib/libamdhip64.so.7"];
    let machine = FakeMachine { loaded: vec![files[0].into()], ..linux(&[("ROCM_PATH", "/b")], &files) };
    assert_eq!((machine.hip(), machine.hiprtc()), (files[0].into(), Some(files[1].into())));
}

#[test]
fn one_prefix_per_library_is_found_on_the_library_path() {
    // All folders on the library path count as one install, except those with another HIP.
    let files = ["/nix/store/a-clr/lib/libamdhip64.so.7", "/nix/store/b-rocblas/lib/librocblas.so.5"];
    let machine = linux(&[("LD_LIBRARY_PATH", "/nix/store/b-rocblas/lib::/nix/store/a-clr/lib/")], &files);
    assert_eq!((machine.hip(), machine.rocblas()), (files[0].into(), Some(files[1].into())));
}

#[test]
fn the_dynamic_linkers_folders_are_searched() {
    let conf = "/etc/ld.so.conf.d/rocm.conf";
    let machine = linux(&[(conf, "# ROCm\n/site/amd/lib\n")], &[conf, "/site/amd/lib/libamdhip64.so.7"]);
    assert_eq!(machine.hip(), "/site/amd/lib/libamdhip64.so.7");
}

#[test]
fn untidy_variables_mean_what_the_clean_form_does() {
    let files = ["/my rocm/lib/libamdhip64.so.7", "/opt/rocm/lib/libamdhip64.so.6"];
    for name in ["ROCM_PATH", "HIP_PATH", "CUBECL_ROCM_PATH"] {
        for value in ["/my rocm", "/my rocm/", " /my rocm ", "\"/my rocm\"", "/my rocm/lib", "/my rocm/lib/"] {
            assert_eq!(linux(&[(name, value)], &files).hip(), files[0], "{name}={value}");
        }
        // An empty variable counts as unset, so the default `/opt/rocm` is used.
        assert_eq!(linux(&[(name, "")], &files).hip(), files[1]);
    }
}

#[test]
fn future_versions_work_and_the_soname_beats_patch_numbers() {
    // Files rank by major version, and then the soname, which has only that number, comes first. So `so.12` must win:
    // over no version, over 9 (which sorts later as text), over full versions, and over a backup.
    let files = ["so", "so.9", "so.12", "so.12.1.99999", "so.12.1.100", "so.12.bak"]
        .map(|end| format!("/usr/lib/libamdhip64.{end}"));
    assert_eq!(linux(&[], &files.each_ref().map(String::as_str)).hip(), files[2]);
}

#[test]
fn no_rocm_lists_where_it_looked() {
    let searched = install(&linux(&[("ROCM_PATH", "/nothing")], &[])).unwrap_err();
    for root in ["/nothing", "/opt/rocm", "/usr"] {
        assert!(searched.contains(&root.into()), "{searched:?}");
    }
}

#[test]
fn windows_takes_the_sdks_own_files() {
    let files = [
        "C:/Program Files/AMD/ROCm/7.1/bin/amdhip64_7.dll",
        "C:/Program Files/AMD/ROCm/7.1/bin/hiprtc0701.dll",
        "C:/Program Files/AMD/ROCm/7.1/bin/hiprtc-builtins0701.dll",
        "C:/Program Files/AMD/ROCm/6.4/bin/amdhip64_6.dll",
        "C:/Windows/System32/amdhip64_6.dll",
    ];
    // The newest SDK must win, with or without `HIP_PATH`, even though System32 is on `PATH` and has a HIP.
    let path = ("PATH", r"C:\Windows\System32;C:\Tools");
    for vars in [&[path][..], &[path, ("HIP_PATH", r"C:\Program Files\AMD\ROCm\7.1\")]] {
        let machine = windows(vars, &files);
        assert_eq!((machine.hip(), machine.hiprtc()), (files[0].into(), Some(files[1].into())));
    }
    // With no SDK, the display driver's copy in System32 is used.
    assert_eq!(windows(&[path], &files[4..]).hip(), files[4]);
}

#[test]
fn windows_finds_a_prefixed_library_and_a_minor_version_of_three_digits() {
    let files = ["amdhip64_7.dll", "hiprtc07013.dll", "hiprtc0701.dll", "libhipblaslt.dll"];
    let files = files.map(|name| format!("C:/rocm/bin/{name}"));
    let machine = windows(&[("HIP_PATH", "C:/rocm")], &files.each_ref().map(String::as_str));
    assert_eq!(machine.hiprtc().as_ref(), Some(&files[1]));
    let hipblaslt = install(&machine).unwrap().library(&machine, "hipblaslt", |_| true);
    assert_eq!(hipblaslt.as_deref().map(slashes).as_ref(), Some(&files[3]));
}
