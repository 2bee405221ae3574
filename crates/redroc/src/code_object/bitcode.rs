//! Has ROCm's compiler library, comgr, finish LLVM bitcode for a GPU.

use std::ffi::{CStr, CString};

use redroc_sys::LoadError;
use redroc_sys::comgr::{
    self, amd_comgr_action_kind_t as Action, amd_comgr_data_kind_t as Kind, amd_comgr_language_t as Language,
    amd_comgr_status_t,
};

use super::CodeObject;
use crate::hip::call::Status;
use crate::hip::loading::compiling;
use crate::{Arch, Error, ErrorKind, Result};

/// The first LLVM whose `slsr` pass miscompiles. Older ones do not know [`SKIP_SLSR`].
pub(crate) const FIRST_FAULTY_LLVM: u32 = 22;

/// Options that turn off LLVM's straight-line strength reduction, and no other pass.
///
/// Given `p[sext(a)]` and `p[sext(b)]`, that pass computes the second address from the first by adding
/// `sext(b - a)`. That is wrong whenever `b - a` wraps in the narrow type, as it does for a `bool` and its negation.
///
/// LLVM remembers a disabled pass until the process ends. So whatever MIOpen and rocFFT compile afterwards skips
/// the pass too, which is harmless, and no later option can turn it on again. Repeating the option is allowed.
pub(crate) const SKIP_SLSR: [&CStr; 2] = [c"-mllvm", c"-opt-disable=slsr"];

impl Status for amd_comgr_status_t {
    fn is_success(self) -> bool {
        self == Self::AMD_COMGR_STATUS_SUCCESS
    }

    fn error(self, call: &str) -> Error {
        Error::from_status(ErrorKind::Compile, call, self.0 as i32, self.name(), "")
    }
}

/// One of comgr's handles, which are integers, and the function that ends it.
struct Owned<T: Copy>(T, unsafe fn(T) -> Result<amd_comgr_status_t, LoadError>);

impl<T: Copy> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and this is its function.
        let _ = unsafe { self.1(self.0) };
    }
}

/// Runs one action on one file, and gives the file that results.
fn act(gpu: &Arch, action: Action, options: &[&CStr], input: (Kind, &CStr, &[u8]), output: Kind) -> Result<Vec<u8>> {
    let isa = CString::new(format!("amdgcn-amd-amdhsa--{gpu}")).map_err(|error| Error::invalid(error.to_string()))?;
    let mut options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
    let (kind, name, bytes) = input;
    // SAFETY: each handle lives to the end of the block. Texts are C strings, and arrays go with their lengths.
    unsafe {
        let new_set = || get!(|set| comgr::amd_comgr_create_data_set(set));
        let inputs = Owned(new_set()?, comgr::amd_comgr_destroy_data_set);
        let outputs = Owned(new_set()?, comgr::amd_comgr_destroy_data_set);
        let file = Owned(get!(|data| comgr::amd_comgr_create_data(kind, data))?, comgr::amd_comgr_release_data);
        call!(comgr::amd_comgr_set_data(file.0, bytes.len(), bytes.as_ptr().cast()))?;
        call!(comgr::amd_comgr_set_data_name(file.0, name.as_ptr()))?;
        call!(comgr::amd_comgr_data_set_add(inputs.0, file.0))?;

        let info = Owned(get!(|info| comgr::amd_comgr_create_action_info(info))?, comgr::amd_comgr_destroy_action_info);
        call!(comgr::amd_comgr_action_info_set_isa_name(info.0, isa.as_ptr()))?;
        call!(comgr::amd_comgr_action_info_set_language(info.0, Language::AMD_COMGR_LANGUAGE_OPENCL_1_2))?;
        call!(comgr::amd_comgr_action_info_set_option_list(info.0, options.as_mut_ptr(), options.len()))?;
        compiling(|| call!(comgr::amd_comgr_do_action(action, info.0, inputs.0, outputs.0)))?;

        let result = get!(|data| comgr::amd_comgr_action_data_get_data(outputs.0, output, 0, data))?;
        let result = Owned(result, comgr::amd_comgr_release_data);
        let mut len = get!(|len| comgr::amd_comgr_get_data(result.0, len, std::ptr::null_mut()))?;
        let mut bytes = vec![0u8; len];
        call!(comgr::amd_comgr_get_data(result.0, &mut len, bytes.as_mut_ptr().cast())).map(|()| bytes)
    }
}

/// comgr has no call for its LLVM's version, but its preprocessor knows.
fn llvm_version(gpu: &Arch) -> Result<u32> {
    let source = (Kind::AMD_COMGR_DATA_KIND_SOURCE, c"version.cl", &b"__clang_major__\n"[..]);
    let text = act(gpu, Action::AMD_COMGR_ACTION_SOURCE_TO_PREPROCESSOR, &[c"-nogpulib"], source, source.0)?;
    let version = String::from_utf8_lossy(&text).lines().rev().find_map(|line| line.trim().parse().ok());
    version.ok_or_else(|| Error::new(ErrorKind::Compile, "its compiler does not tell its version"))
}

/// Compiles and links bitcode that LLVM of this major version wrote.
pub(crate) fn finish(bitcode: &[u8], llvm: u32, gpu: &Arch) -> Result<CodeObject> {
    // An older LLVM may abort on newer bitcode. Older releases also number their actions otherwise.
    let own = llvm_version(gpu)?;
    if own < llvm {
        return Err(Error::new(
            ErrorKind::Unsupported,
            format!("its LLVM is version {own}, and the code needs {llvm}"),
        ));
    }
    let (relocatable, executable) = (Kind::AMD_COMGR_DATA_KIND_RELOCATABLE, Kind::AMD_COMGR_DATA_KIND_EXECUTABLE);
    let input = (Kind::AMD_COMGR_DATA_KIND_BC, c"kernels.bc", bitcode);
    let mut options = vec![c"-O3", c"-nogpulib"];
    if own >= FIRST_FAULTY_LLVM {
        options.extend(SKIP_SLSR);
    }
    let object = act(gpu, Action::AMD_COMGR_ACTION_CODEGEN_BC_TO_RELOCATABLE, &options, input, relocatable)?;
    let input = (relocatable, c"kernels.o", &object[..]);
    CodeObject::parse(&act(gpu, Action::AMD_COMGR_ACTION_LINK_RELOCATABLE_TO_EXECUTABLE, &[], input, executable)?)
}
