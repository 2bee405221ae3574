//! Checks that rocBLAS has matrix kernels for a GPU, since without them it aborts the process.
//!
//! [`check`] asks rocBLAS which processor's kernels it will load, and has [`tensile`] look for their files. The `blas`
//! and `dnn` handles call it before they are created.

use redroc_sys::rocblas;

use crate::hip::HipContext;
use crate::hip::library::tensile;
use crate::hip::process::CallInProgress;
use crate::{ErrorKind, Result, install_checks};

/// The environment variable that overrides where rocBLAS looks for its kernels.
const FOLDER_VARIABLE: &str = "ROCBLAS_TENSILE_LIBPATH";

/// Why rocBLAS cannot serve a GPU.
pub struct MissingKernels {
    /// What was looked for, and what was found.
    pub problem: String,
    /// What the user can do, as a command in lower case.
    pub remedy: String,
}

/// Loads rocBLAS, and fails with [`ErrorKind::Unsupported`] if it has no kernels for the context's GPU.
pub(crate) fn check(context: &HipContext) -> Result<()> {
    let Some(MissingKernels { problem, remedy }) = missing_kernels(context)? else { return Ok(()) };
    install_checks::refuse(ErrorKind::Unsupported, format!("{problem}. To mend that, {remedy}"))
}

/// Loads rocBLAS, and gives `None` if it has kernels for the context's GPU. `cargo redroc doctor` calls this too.
///
/// # Errors
///
/// If rocBLAS does not load, or this thread may not use the GPU.
pub fn missing_kernels(context: &HipContext) -> Result<Option<MissingKernels>> {
    let library = crate::hip::loading::load(&rocblas::LIBRARY)?;
    let gpu = context.properties();
    let processor = processor_to_load(context)?;

    let folders = tensile::kernel_folders(library, "rocblas", FOLDER_VARIABLE);
    let supported = tensile::supported_processors(&folders, &gpu.arch);
    if supported.contains(&processor) {
        return Ok(None);
    }

    let rebuild = format!(
        "install a rocBLAS that was built for {processor}, or set {FOLDER_VARIABLE} to the folder of its kernels"
    );
    let remedy = match redroc_common::override_advice(&processor, |other| supported.contains(other)) {
        Some(advice) => format!("{advice}; or {rebuild}"),
        None => rebuild,
    };
    let searched = match folders.first() {
        Some(folder) => folder.display(),
        None => library.parent().unwrap_or(library).display(),
    };
    let others = if supported.is_empty() { "none".into() } else { Vec::from_iter(supported).join(", ") };
    let problem =
        format!("rocBLAS has no kernels for {} ({}); in {searched} it has them for: {others}", gpu.name, gpu.arch);
    Ok(Some(MissingKernels { problem, remedy }))
}

/// The processor whose kernels rocBLAS will load. Some distributions patch it to take gfx1030's on a gfx1031, and the
/// like. A rocBLAS that cannot be asked is taken to use the GPU's own.
fn processor_to_load(context: &HipContext) -> Result<String> {
    context.bind_to_thread()?;
    let _in_progress = CallInProgress::begin()?;
    // SAFETY: the context's GPU is current, and the guard keeps an exit from destroying rocBLAS meanwhile.
    let answer = unsafe { rocblas::__arch_name(context.ordinal() as i32) };
    Ok(answer.unwrap_or_else(|| context.properties().arch.processor().into()))
}
