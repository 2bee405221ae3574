//! Has ROCm's compiler library, comgr, finish LLVM bitcode for a GPU.

use std::ffi::{CStr, CString};

use redroc_sys::LoadError;
use redroc_sys::comgr::{
    self, amd_comgr_action_kind_t as Action, amd_comgr_data_kind_t as Kind, amd_comgr_language_t as Language,
    amd_comgr_status_t,
};

use super::{CodeObject, defences};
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

/// Options that have clang go straight to code generation.
pub(crate) const NO_OPTIMISER: [&CStr; 2] = [c"-Xclang", c"-disable-llvm-passes"];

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

/// The file that an action makes, and the warnings that came with it.
pub(crate) struct Product {
    pub bytes: Vec<u8>,
    pub log: String,
}

/// The contents of a set's first file of one kind.
fn first_file(set: &Owned<comgr::amd_comgr_data_set_t>, kind: Kind) -> Result<Vec<u8>> {
    // SAFETY: the set is live, the file's handle lives to the end of the block, and the buffer has the file's size.
    unsafe {
        let file = get!(|data| comgr::amd_comgr_action_data_get_data(set.0, kind, 0, data))?;
        let file = Owned(file, comgr::amd_comgr_release_data);
        let mut len = get!(|len| comgr::amd_comgr_get_data(file.0, len, std::ptr::null_mut()))?;
        let mut bytes = vec![0u8; len];
        call!(comgr::amd_comgr_get_data(file.0, &mut len, bytes.as_mut_ptr().cast())).map(|()| bytes)
    }
}

/// Runs one action on one file.
fn act(gpu: &Arch, action: Action, options: &[&CStr], input: (Kind, &CStr, &[u8]), output: Kind) -> Result<Product> {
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
        call!(comgr::amd_comgr_action_info_set_logging(info.0, true))?;
        let outcome = compiling(|| call!(comgr::amd_comgr_do_action(action, info.0, inputs.0, outputs.0)));

        let log = first_file(&outputs, Kind::AMD_COMGR_DATA_KIND_LOG).unwrap_or_default();
        let log = String::from_utf8_lossy(&log).into_owned();
        match outcome {
            Ok(()) => Ok(Product { bytes: first_file(&outputs, output)?, log }),
            Err(error) => Err(error.with_log(log)),
        }
    }
}

/// comgr has no call for its LLVM's version, but its preprocessor knows.
pub(crate) fn llvm_version(gpu: &Arch) -> Result<u32> {
    let source = (Kind::AMD_COMGR_DATA_KIND_SOURCE, c"version.cl", &b"__clang_major__\n"[..]);
    let text = act(gpu, Action::AMD_COMGR_ACTION_SOURCE_TO_PREPROCESSOR, &[c"-nogpulib"], source, source.0)?.bytes;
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
    let mut options = vec![c"-O3"];
    if own >= FIRST_FAULTY_LLVM {
        options.extend(SKIP_SLSR);
    }
    CodeObject::parse(&compile(bitcode, own, gpu, &options)?.bytes)
}

/// Compiles and links bitcode. `own_llvm` is comgr's [`llvm_version`], which must be 21 or newer.
pub(crate) fn compile(bitcode: &[u8], own_llvm: u32, gpu: &Arch, options: &[&CStr]) -> Result<Product> {
    let options = [&[c"-nogpulib"], options].concat();
    let input = (Kind::AMD_COMGR_DATA_KIND_BC, c"kernels.bc", bitcode);
    let relocatable = Kind::AMD_COMGR_DATA_KIND_RELOCATABLE;
    let to_object = |options: &[&CStr], input: (Kind, &CStr, &[u8])| {
        act(gpu, Action::AMD_COMGR_ACTION_CODEGEN_BC_TO_RELOCATABLE, options, input, relocatable)
    };
    let object = if defences::FAULTY_LLVMS.contains(&own_llvm) {
        let stop = [&options[..], &defences::STOP].concat();
        let source = Kind::AMD_COMGR_DATA_KIND_SOURCE;
        let stopped = act(gpu, Action::AMD_COMGR_ACTION_CODEGEN_BC_TO_ASSEMBLY, &stop, input, source)?;
        let assembly = defences::apply(&String::from_utf8_lossy(&stopped.bytes))
            .ok_or_else(|| Error::new(ErrorKind::Compile, "its compiler did not write the module where it stopped"))?;
        let resume = [&options[..], &NO_OPTIMISER, &defences::RESUME].concat();
        let object = to_object(&resume, (input.0, c"kernels.ll", assembly.as_bytes()))?;
        Product { log: stopped.log + &object.log, ..object }
    } else {
        to_object(&options, input)?
    };
    let input = (relocatable, c"kernels.o", &object.bytes[..]);
    let executable = Kind::AMD_COMGR_DATA_KIND_EXECUTABLE;
    let linked = act(gpu, Action::AMD_COMGR_ACTION_LINK_RELOCATABLE_TO_EXECUTABLE, &[], input, executable)?;
    Ok(Product { log: object.log + &linked.log, ..linked })
}
