//! Chooses the device and the ROCm that programs run on, from the options of `cargo redroc`, and tells the user which.
//!
//! [`prepare`] returns the choice as an [`Environment`], in which [`start`](crate::start) later runs programs.
//!
//! | Device | What a program loads |
//! | --- | --- |
//! | An AMD GPU | The installed ROCm, or else one fetched from Debian |
//! | The emulator | The same, with the emulator in place of the HSA runtime |
//! | An NVIDIA GPU | One library that stands in for HIP, hipRTC, rocBLAS and rocRAND |
//!
//! The *HSA runtime* is the library below HIP that talks to the GPU's driver. The emulator and the NVIDIA library are
//! embedded in this binary, and `carried` unpacks them into the cache.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use redroc_targets::{TARGETS, Target};

use crate::cli::{Device, Options};
use crate::fetch::Source;
use crate::start::Environment;
use crate::{carried, fetch, topology};

/// The device file through which ROCm reaches the amdgpu driver.
pub const KERNEL_DRIVER: &str = "/dev/kfd";

/// NVIDIA's compute capabilities, from the oldest that CUDA 12 serves.
const NVIDIA_PROCESSORS: [u32; 21] =
    [50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 110, 120, 121];

/// Makes ready the device that the options ask for, and reports it in one line.
pub fn prepare(options: &Options) -> Result<Environment> {
    let mut environment = Environment::new()?;
    let report = match options.device {
        Device::Amd | Device::Nvidia if options.describes_emulator() => {
            bail!(
                "--arch, --gpus and --memory describe emulated GPUs; to compile for another architecture, set HIP_ARCH"
            )
        }
        Device::Amd | Device::Nvidia if options.observes_emulator() => {
            bail!("--check, --scatter, --stats, --stats-file and --time-limit work on the emulator only")
        }
        Device::Nvidia => use_nvidia(options, &mut environment)?,
        Device::Emulator => use_emulator(options, &mut environment)?,
        Device::Auto if options.describes_emulator() || options.observes_emulator() => {
            use_emulator(options, &mut environment)?
        }
        Device::Amd if has_amd_gpu(options) => {
            format!("using the AMD GPU, with {}", use_rocm(options, &mut environment)?)
        }
        Device::Auto if has_amd_gpu(options) => use_gpu_unless_unsuited(options, &mut environment)?,
        Device::Amd => bail!("no usable AMD GPU was found; `cargo redroc doctor` says why"),
        Device::Auto => format!("no AMD GPU found; {}", use_emulator(options, &mut environment)?),
    };
    eprintln!("redroc: {report}");
    Ok(environment)
}

/// The installed HIP library, unless the options ask for a fetched one.
pub fn installed_hip(options: &Options) -> Option<PathBuf> {
    if options.rocm.is_some() {
        return None;
    }
    let hip = redroc_sys::hip::LIBRARY.find().ok()?;
    // Inside another `cargo redroc`, the environment leads to the HIP that the outer one put in the cache.
    let is_in_cache = redroc::cache_dir().is_ok_and(|cache| hip.starts_with(cache));
    if is_in_cache { None } else { Some(hip) }
}

fn has_amd_gpu(options: &Options) -> bool {
    if installed_hip(options).is_some() {
        // WSL reaches a GPU without `/dev/kfd`, so an installed HIP is asked instead.
        redroc::hip::is_available()
    } else {
        File::options().read(true).write(true).open(KERNEL_DRIVER).is_ok()
    }
}

/// What `auto` does on a machine with an AMD GPU. An installed ROCm was chosen for that GPU, but a fetched one may lack
/// kernels for it.
fn use_gpu_unless_unsuited(options: &Options, environment: &mut Environment) -> Result<String> {
    if installed_hip(options).is_none()
        && let Some(objection) = topology::objection_here(&Source::from_options(options)?.release)
    {
        return Ok(format!("{objection}; {}", use_emulator(options, environment)?));
    }
    Ok(format!("using the AMD GPU, with {}; `--device emulator` emulates one instead", use_rocm(options, environment)?))
}

/// Adds an installed or a fetched ROCm to the environment, and describes it.
fn use_rocm(options: &Options, environment: &mut Environment) -> Result<String> {
    if let Some(hip) = installed_hip(options) {
        let folder = hip.parent().unwrap_or(Path::new("/"));
        environment.add_libraries(folder)?;
        return Ok(format!("the ROCm in {}", folder.display()));
    }
    let source = Source::from_options(options)?;
    // With no libraries and no packages named, this fetches HIP alone. The rest is fetched when a program starts.
    fetch::fetch(&source, &[], &[])?;
    let description = format!("fetched ROCm {}", source.release);
    environment.use_fetched(source)?;
    Ok(description)
}

/// The processor of each GPU to emulate. A single architecture is repeated for all the GPUs that `--gpus` asks for.
pub fn emulated_gpus(options: &Options) -> Result<Vec<&str>> {
    let mut gpus: Vec<&str> = options.arch.iter().map(|arch| arch.processor()).collect();
    if let Some(unknown) = gpus.iter().find(|gpu| Target::named(gpu).is_none()) {
        let known: Vec<&str> = TARGETS.iter().map(|target| target.processor).collect();
        bail!("the emulator has no {unknown}; it has {}", known.join(", "));
    }
    let count = options.gpus.map_or(gpus.len().max(1), usize::from);
    if gpus.len() <= 1 {
        gpus = vec![gpus.first().unwrap_or(&Target::DEFAULT_PROCESSOR); count];
    }
    ensure!(gpus.len() == count, "--gpus asks for {count} GPUs, but --arch names {}", gpus.len());
    Ok(gpus)
}

/// Adds the emulator and a ROCm to the environment, and describes them.
fn use_emulator(options: &Options, environment: &mut Environment) -> Result<String> {
    let gpus = emulated_gpus(options)?;
    environment.add_libraries(&unpack(&carried::EMULATOR)?)?;
    // Preloading makes the emulator win even over an HSA runtime that HIP's own run path leads to.
    environment.preload(carried::HSA_RUNTIME);
    environment.set("REDROC_EMU_GPUS", gpus.join(","));
    if let Some(bytes) = options.memory {
        environment.set("REDROC_EMU_MEMORY", bytes.to_string());
    }
    set_observation_variables(options, environment)?;

    let rocm = use_rocm(options, environment)?;
    let checker_note = if options.check { ", with the checker" } else { "" };
    Ok(format!("emulating {} under {rocm}{checker_note}", gpus.join(" and ")))
}

/// Passes on the options that observe kernels. Paths are made absolute, since cargo moves to each package's folder.
fn set_observation_variables(options: &Options, environment: &mut Environment) -> Result<()> {
    if options.check {
        environment.set("REDROC_EMU_CHECK", "1");
        // `redroc` normally reuses freed GPU memory without telling HIP. The emulator would then miss overruns, uses
        // after free and uninitialised reads, so each buffer is made an allocation of its own.
        environment.set("REDROC_ALLOCATOR", "direct");
    }
    if let Some(seed) = options.scatter {
        environment.set("REDROC_EMU_SCATTER", seed.to_string());
    }
    if let Some(file) = &options.suppressions {
        let found = file.canonicalize().with_context(|| format!("cannot read {}", file.display()))?;
        environment.set("REDROC_EMU_SUPPRESSIONS", found);
    }
    if options.stats {
        environment.set("REDROC_EMU_STATS", "1");
    }
    // The file is opened here only so that a bad path is reported before any program runs.
    if let Some(file) = &options.stats_file {
        File::options()
            .create(true)
            .append(true)
            .open(file)
            .with_context(|| format!("cannot write to {}", file.display()))?;
        environment.set("REDROC_EMU_STATS_FILE", std::path::absolute(file)?);
    }
    if let Some(seconds) = options.time_limit {
        environment.set("REDROC_EMU_TIME_LIMIT", seconds.to_string());
    }
    Ok(())
}

/// Adds the library that runs HIP on NVIDIA's driver to the environment, and describes it.
fn use_nvidia(options: &Options, environment: &mut Environment) -> Result<String> {
    ensure!(options.rocm.is_none(), "--rocm does not apply to an NVIDIA GPU");
    let folder = unpack(&carried::NVIDIA)?;
    environment.add_libraries(&folder)?;
    write_blas_indexes(&folder)?;
    environment.set("ROCM_PATH", folder);
    Ok("using the NVIDIA GPU, through HIP's interface".into())
}

/// Writes an empty rocBLAS index file for each NVIDIA processor.
///
/// `redroc` takes such a file to mean that rocBLAS has kernels for a GPU, and cuBLAS has them for every one.
fn write_blas_indexes(libraries: &Path) -> Result<()> {
    let folder = libraries.join("rocblas/library");
    let indexes = NVIDIA_PROCESSORS.map(|number| folder.join(format!("TensileLibrary_lazy_sm_{number}.dat")));
    for index in indexes.iter().filter(|index| !index.exists()) {
        std::fs::create_dir_all(&folder)
            .and_then(|()| File::create(index))
            .with_context(|| format!("cannot write to {}", folder.display()))?;
    }
    Ok(())
}

/// Unpacks a device library, if this processor has the instructions that the library was compiled with.
fn unpack(library: &carried::CarriedLibrary) -> Result<PathBuf> {
    use std::arch::is_x86_feature_detected as has;
    ensure!(
        has!("avx2") && has!("fma") && has!("f16c") && has!("bmi2"),
        "this device needs a processor with AVX2, FMA, F16C and BMI2 (x86-64-v3)"
    );
    library.unpack()
}
