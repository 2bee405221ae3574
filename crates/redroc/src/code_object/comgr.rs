//! Runs single actions of comgr, ROCm's compiler library.
//!
//! comgr works on sets of in-memory files. An *action*, such as generating code or linking, reads one set and fills
//! another, to which it adds its log. [`run_action`] does that for one input file and one output file, and
//! [`bitcode`](super::bitcode) chains the actions.

use std::ffi::{CStr, CString};

use redroc_sys::LoadError;
use redroc_sys::comgr::{
    self, amd_comgr_action_info_t, amd_comgr_data_set_t, amd_comgr_language_t, amd_comgr_status_t,
};
pub(super) use redroc_sys::comgr::{amd_comgr_action_kind_t as Action, amd_comgr_data_kind_t as FileKind};

use crate::hip::call::Status;
use crate::hip::loading::compiling;
use crate::{Arch, Error, ErrorKind, Result};

impl Status for amd_comgr_status_t {
    fn is_success(self) -> bool {
        self == Self::AMD_COMGR_STATUS_SUCCESS
    }

    fn error(self, call: &str) -> Error {
        Error::from_status(ErrorKind::Compile, call, self.0 as i32, self.name(), "")
    }
}

/// One of comgr's handles, which is destroyed on drop. They are integers, so `hip`'s `Handle` cannot own them.
struct ComgrHandle<T: Copy> {
    raw: T,
    destroy: unsafe fn(T) -> Result<amd_comgr_status_t, LoadError>,
}

impl<T: Copy> Drop for ComgrHandle<T> {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and this is the function that destroys its kind.
        let _ = unsafe { (self.destroy)(self.raw) };
    }
}

/// The file that an action reads.
#[derive(Clone, Copy)]
pub(super) struct InputFile<'a> {
    pub kind: FileKind,
    /// The compiler tells the file's format from this name's extension.
    pub name: &'a CStr,
    pub bytes: &'a [u8],
}

/// The file that an action makes, and the warnings that came with it.
pub(crate) struct ActionOutput {
    pub bytes: Vec<u8>,
    pub log: String,
}

struct FileSet(ComgrHandle<amd_comgr_data_set_t>);

impl FileSet {
    fn new() -> Result<Self> {
        // `get!` checks the C function's status, and returns what it writes through the argument between the bars.
        // SAFETY: the only argument is the result's place.
        let raw = unsafe { get!(|set| comgr::amd_comgr_create_data_set(set)) }?;
        Ok(Self(ComgrHandle { raw, destroy: comgr::amd_comgr_destroy_data_set }))
    }

    fn raw(&self) -> amd_comgr_data_set_t {
        self.0.raw
    }

    /// Adds a copy of a file.
    fn add(&self, input: InputFile) -> Result<()> {
        // SAFETY: the set and the file are live, the name is a C string, and the bytes go with their length. The set
        // takes a reference of its own to the file.
        unsafe {
            let raw = get!(|data| comgr::amd_comgr_create_data(input.kind, data))?;
            let file = ComgrHandle { raw, destroy: comgr::amd_comgr_release_data };
            call!(comgr::amd_comgr_set_data(file.raw, input.bytes.len(), input.bytes.as_ptr().cast()))?;
            call!(comgr::amd_comgr_set_data_name(file.raw, input.name.as_ptr()))?;
            call!(comgr::amd_comgr_data_set_add(self.raw(), file.raw))
        }
    }

    /// The contents of the set's first file (index 0) of one kind.
    fn first_file(&self, kind: FileKind) -> Result<Vec<u8>> {
        // SAFETY: the set is live, the file's handle lives to the end of the block, and the buffer has the file's size.
        unsafe {
            let raw = get!(|data| comgr::amd_comgr_action_data_get_data(self.raw(), kind, 0, data))?;
            let file = ComgrHandle { raw, destroy: comgr::amd_comgr_release_data };
            // Without a buffer, the call gives only the size.
            let mut len = get!(|len| comgr::amd_comgr_get_data(file.raw, len, std::ptr::null_mut()))?;
            let mut bytes = vec![0u8; len];
            call!(comgr::amd_comgr_get_data(file.raw, &mut len, bytes.as_mut_ptr().cast()))?;
            Ok(bytes)
        }
    }
}

/// The settings for an action: its target and options, with the log turned on.
fn action_info(gpu: &Arch, options: &[&CStr]) -> Result<ComgrHandle<amd_comgr_action_info_t>> {
    let isa = CString::new(format!("amdgcn-amd-amdhsa--{gpu}")).map_err(|error| Error::invalid(error.to_string()))?;
    let mut options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
    let language = amd_comgr_language_t::AMD_COMGR_LANGUAGE_OPENCL_1_2;
    // SAFETY: the handle is live, and the array goes with its length. The texts are C strings, which comgr copies.
    unsafe {
        let raw = get!(|info| comgr::amd_comgr_create_action_info(info))?;
        let info = ComgrHandle { raw, destroy: comgr::amd_comgr_destroy_action_info };
        call!(comgr::amd_comgr_action_info_set_isa_name(info.raw, isa.as_ptr()))?;
        call!(comgr::amd_comgr_action_info_set_language(info.raw, language))?;
        call!(comgr::amd_comgr_action_info_set_option_list(info.raw, options.as_mut_ptr(), options.len()))?;
        call!(comgr::amd_comgr_action_info_set_logging(info.raw, true))?;
        Ok(info)
    }
}

/// Runs one action on one file, and gives the file of `output_kind` that it makes. An error carries the log.
pub(super) fn run_action(
    gpu: &Arch,
    action: Action,
    options: &[&CStr],
    input: InputFile,
    output_kind: FileKind,
) -> Result<ActionOutput> {
    let inputs = FileSet::new()?;
    let outputs = FileSet::new()?;
    inputs.add(input)?;
    let info = action_info(gpu, options)?;

    // SAFETY: the three handles are live.
    let run = || unsafe { call!(comgr::amd_comgr_do_action(action, info.raw, inputs.raw(), outputs.raw())) };
    // `compiling` keeps other threads from loading a maths library meanwhile, which could deadlock with the compiler.
    let outcome = compiling(run);

    let log = outputs.first_file(FileKind::AMD_COMGR_DATA_KIND_LOG).unwrap_or_default();
    let log = String::from_utf8_lossy(&log).into_owned();
    match outcome {
        Ok(()) => Ok(ActionOutput { bytes: outputs.first_file(output_kind)?, log }),
        Err(error) => Err(error.with_log(log)),
    }
}
