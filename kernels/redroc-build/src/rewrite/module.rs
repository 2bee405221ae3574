//! A thin wrapper round an LLVM module: parsing, linking, listing its parts, running passes and writing bitcode.
//!
//! It knows nothing of kernels. The other files of `rewrite` add their edits as further methods of [`Module`].

use std::ffi::{CStr, CString, c_char, c_int, c_uint};
use std::path::Path;
use std::ptr::{null, null_mut};

use crate::Result;
use crate::compile::TRIPLE;
use crate::llvm::{Llvm, Ref};

/// `LLVMInternalLinkage`.
const INTERNAL_LINKAGE: c_int = 8;
/// `LLVMReturnStatusAction`, with which the verifier reports a broken module and does not abort.
const RETURN_STATUS: c_int = 2;
/// `LLVMCodeGenLevelAggressive`, which is `-O3`.
const AGGRESSIVE_CODE_GENERATION: c_int = 3;
/// `LLVMRelocDefault`.
const DEFAULT_RELOCATION: c_int = 0;
/// `LLVMCodeModelDefault`.
const DEFAULT_CODE_MODEL: c_int = 0;

/// A live module, and its context. Every `Ref` that its methods take or return must be a part of this module.
///
/// A `Ref` is a raw pointer to any LLVM object. `Llvm` holds LLVM's C functions, without their `LLVM` prefix.
pub struct Module<'a> {
    pub llvm: &'a Llvm,
    pub context: Ref,
    pub raw: Ref,
}

/// Turns the outcome of one of LLVM's calls into a `Result`, whose error reads "LLVM cannot `action`: `message`".
///
/// # Safety
///
/// If `failed`, `message` must be a C string.
unsafe fn check(failed: bool, action: &str, message: *const c_char) -> Result<()> {
    if !failed {
        return Ok(());
    }
    // SAFETY: the caller's promise.
    let message = unsafe { CStr::from_ptr(message) }.to_string_lossy();
    Err(format!("LLVM cannot {action}: {message}").into())
}

/// One of LLVM's `GetFirst…` or `GetNext…` functions, which return null at the end of their list.
type ListStep = unsafe extern "C" fn(Ref) -> Ref;

/// Collects one of LLVM's linked lists, so that the caller can edit the module while going through the items.
///
/// # Safety
///
/// `first` and `next` must walk a list of the live `parent`.
unsafe fn list(parent: Ref, first: ListStep, next: ListStep) -> Vec<Ref> {
    let mut items = Vec::new();
    // SAFETY: the caller's promise.
    let mut item = unsafe { first(parent) };
    while !item.is_null() {
        items.push(item);
        // SAFETY: the caller's promise.
        item = unsafe { next(item) };
    }
    items
}

impl<'a> Module<'a> {
    /// Reads bitcode or LLVM assembly into a new module of `context`.
    pub fn parse(llvm: &'a Llvm, context: Ref, source: &[u8]) -> Result<Self> {
        let mut raw = null_mut();
        let mut message = null();
        // SAFETY: LLVM copies the bytes, and the parser takes the copy.
        unsafe {
            let buffer =
                (llvm.CreateMemoryBufferWithMemoryRangeCopy)(source.as_ptr(), source.len(), c"kernels".as_ptr());
            let failed = (llvm.ParseIRInContext)(context, buffer, &mut raw, &mut message) != 0;
            check(failed, "read the kernels", message)?;
        }
        Ok(Self { llvm, context, raw })
    }

    /// Links the definitions in a text of LLVM assembly into this module.
    pub fn link_assembly(&self, text: &str) -> Result<()> {
        let other = Self::parse(self.llvm, self.context, format!("target triple = {TRIPLE:?}\n{text}").as_bytes())?;
        // SAFETY: both modules are of one context, and linking consumes the second.
        let failed = unsafe {
            // The text names no data layout, and modules that are linked should have the same one.
            (self.llvm.SetDataLayout)(other.raw, (self.llvm.GetDataLayoutStr)(self.raw));
            (self.llvm.LinkModules2)(self.raw, other.raw) != 0
        };
        if failed { Err("LLVM cannot add redroc's functions to the kernels".into()) } else { Ok(()) }
    }

    pub fn functions(&self) -> Vec<Ref> {
        // SAFETY: a module has this list.
        unsafe { list(self.raw, self.llvm.GetFirstFunction, self.llvm.GetNextFunction) }
    }

    /// The global variables.
    pub fn variables(&self) -> Vec<Ref> {
        // SAFETY: a module has this list.
        unsafe { list(self.raw, self.llvm.GetFirstGlobal, self.llvm.GetNextGlobal) }
    }

    /// Every instruction of every function.
    pub fn instructions(&self) -> Vec<Ref> {
        let llvm = self.llvm;
        // SAFETY: functions have blocks, and blocks have instructions.
        unsafe {
            let functions = self.functions().into_iter();
            let blocks = functions.flat_map(|function| list(function, llvm.GetFirstBasicBlock, llvm.GetNextBasicBlock));
            blocks.flat_map(|block| list(block, llvm.GetFirstInstruction, llvm.GetNextInstruction)).collect()
        }
    }

    /// Each call instruction, with its callee.
    pub fn calls(&self) -> Vec<(Ref, Ref)> {
        let llvm = self.llvm;
        // SAFETY: any instruction can be asked whether it is a call, and a call has a callee.
        unsafe {
            let calls = self.instructions().into_iter().filter(|&value| !(llvm.IsACallInst)(value).is_null());
            calls.map(|call| (call, (llvm.GetCalledValue)(call))).collect()
        }
    }

    pub fn name(&self, value: Ref) -> String {
        let mut len = 0;
        // SAFETY: LLVM gives a pointer to `len` bytes, which is not null.
        let bytes = unsafe { std::slice::from_raw_parts((self.llvm.GetValueName2)(value, &mut len), len) };
        String::from_utf8_lossy(bytes).into()
    }

    /// The function with this name, or null.
    pub fn function(&self, name: &CStr) -> Ref {
        // SAFETY: the name is a C string.
        unsafe { (self.llvm.GetNamedFunction)(self.raw, name.as_ptr()) }
    }

    /// LLVM's number for a built-in attribute, such as `noinline`.
    pub fn attribute_kind(&self, name: &str) -> c_uint {
        // SAFETY: the name goes with its length.
        unsafe { (self.llvm.GetEnumAttributeKindForName)(name.as_ptr(), name.len()) }
    }

    /// Makes a function or variable internal if it is defined here, so that LLVM removes it once it is unused.
    pub fn internalize(&self, value: Ref) {
        // SAFETY: functions and variables have a linkage, and a definition may have this one.
        unsafe {
            if (self.llvm.IsDeclaration)(value) == 0 {
                (self.llvm.SetLinkage)(value, INTERNAL_LINKAGE);
            }
        }
    }

    /// Verifies the module, and runs a pipeline of LLVM's passes on it, for no GPU in particular.
    pub fn run_passes(&self, passes: &CStr) -> Result<()> {
        let llvm = self.llvm;
        let triple = CString::new(TRIPLE)?;
        let mut target = null_mut();
        let mut message = null();
        // SAFETY: the texts are C strings, each failure gives a message, and only a verified module is used.
        unsafe {
            let is_broken = (llvm.VerifyModule)(self.raw, RETURN_STATUS, &mut message) != 0;
            check(is_broken, "accept the kernels", message)?;

            (llvm.InitializeAMDGPUTargetInfo)();
            (llvm.InitializeAMDGPUTarget)();
            (llvm.InitializeAMDGPUTargetMC)();
            let failed = (llvm.GetTargetFromTriple)(triple.as_ptr(), &mut target, &mut message) != 0;
            check(failed, "compile for AMD GPUs", message)?;
            let any_processor = c"";
            let no_features = c"";
            let machine = (llvm.CreateTargetMachine)(
                target,
                triple.as_ptr(),
                any_processor.as_ptr(),
                no_features.as_ptr(),
                AGGRESSIVE_CODE_GENERATION,
                DEFAULT_RELOCATION,
                DEFAULT_CODE_MODEL,
            );

            let error = (llvm.RunPasses)(self.raw, passes.as_ptr(), machine, (llvm.CreatePassBuilderOptions)());
            if error.is_null() { Ok(()) } else { check(true, "optimise the kernels", (llvm.GetErrorMessage)(error)) }
        }
    }

    /// Writes the module as bitcode.
    pub fn write(&self, output: &Path) -> Result<()> {
        let path = CString::new(output.as_os_str().as_encoded_bytes())?;
        // SAFETY: the path is a C string.
        unsafe { check((self.llvm.WriteBitcodeToFile)(self.raw, path.as_ptr()) != 0, "write", path.as_ptr()) }
    }
}
