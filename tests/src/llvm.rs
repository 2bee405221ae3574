//! LLVM's AMD GPU disassembler, from a `libLLVM` on the library path, where `cargo redroc` puts ROCm's.
//!
//! It is the independent reference for the emulator's decoder: tests compare the two, and `cargo xtask isa-tables`
//! derives the decoder's tables from it. The library is loaded at run time and called through its C interface.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::null_mut;

use libloading::Library;
use redroc_targets::Target;

/// The major versions of LLVM to look for. The upper end is arbitrary, and leaves room for future releases.
const VERSIONS: std::ops::Range<u32> = 22..40;

/// The signature of `LLVMCreateDisasmCPUFeatures`, which returns a context or null.
type Create = unsafe extern "C" fn(
    triple: *const c_char,
    processor: *const c_char,
    features: *const c_char,
    callback_data: *mut c_void,
    tag_type: c_int,
    operand_callback: *mut c_void,
    symbol_callback: *mut c_void,
) -> *mut c_void;

/// The signature of `LLVMDisasmInstruction`, which returns the instruction's size in bytes, or 0 if it is invalid.
type Disassemble = unsafe extern "C" fn(
    context: *mut c_void,
    code: *const u8,
    code_bytes: u64,
    address: u64,
    text: *mut c_char,
    text_capacity: usize,
) -> usize;

/// A disassembler for one processor and wave size.
pub struct Disassembler {
    context: *mut c_void,
    disassemble: Disassemble,
    /// `LLVMDisasmDispose`.
    dispose: unsafe extern "C" fn(context: *mut c_void),
}

impl Disassembler {
    /// Loads LLVM 22 or later from the library path.
    pub fn new(processor: &str, lanes: u32) -> Self {
        // LLVM names halves of registers only where its own compiler uses them, unless it is asked to.
        let has_halves = Target::named(processor).is_some_and(|target| target.isa.features().has_half_registers);
        let halves_feature = if has_halves { ",+real-true16" } else { "" };
        let features = CString::new(format!("+wavefrontsize{lanes}{halves_feature}")).unwrap();
        let processor = CString::new(processor).unwrap();
        // SAFETY: these are functions of LLVM's C interface, called as its headers declare them, and
        // the library is leaked so that they stay valid.
        unsafe {
            let found = VERSIONS.into_iter().find_map(|major| Library::new(format!("libLLVM.so.{major}.1")).ok());
            let llvm = Box::leak(Box::new(found.expect("LLVM 22 or later: install it, or run under `cargo redroc`")));

            static INITIALISE: std::sync::Once = std::sync::Once::new();
            INITIALISE.call_once(|| {
                for part in ["TargetInfo", "TargetMC", "Disassembler"] {
                    llvm.get::<unsafe extern "C" fn()>(format!("LLVMInitializeAMDGPU{part}")).unwrap()();
                }
            });

            let create = llvm.get::<Create>("LLVMCreateDisasmCPUFeatures").unwrap();
            let triple = c"amdgcn-amd-amdhsa".as_ptr();
            // The nulls and the 0 are for callbacks that turn addresses into symbols, which are not used.
            let context = create(triple, processor.as_ptr(), features.as_ptr(), null_mut(), 0, null_mut(), null_mut());
            assert!(!context.is_null(), "LLVM does not know {processor:?}");
            let disassemble = *llvm.get("LLVMDisasmInstruction").unwrap();
            Self { context, disassemble, dispose: *llvm.get("LLVMDisasmDispose").unwrap() }
        }
    }

    /// The first instruction's length in 32-bit words and its text, if it is valid.
    pub fn disassemble(&self, words: &[u32]) -> Option<(usize, String)> {
        // An arbitrary size, which must hold the longest instruction's text.
        let mut text = [0u8; 512];
        let bytes = size_of_val(words) as u64;
        // SAFETY: both buffers have the lengths given.
        let size = unsafe {
            (self.disassemble)(self.context, words.as_ptr().cast(), bytes, 0, text.as_mut_ptr().cast(), text.len())
        };
        let text = CStr::from_bytes_until_nul(&text).ok()?.to_string_lossy();
        (size > 0).then(|| (size / size_of::<u32>(), text.trim().to_owned()))
    }
}

impl Drop for Disassembler {
    fn drop(&mut self) {
        // SAFETY: the context is LLVM's, and nothing uses it after this.
        unsafe { (self.dispose)(self.context) };
    }
}
