//! Turns rustc's output into a module that is right on a GPU, and optimises it for none in particular.
//!
//! The build script ends soon after, so nothing of LLVM's is freed.

pub mod structurizer;
mod wide_or;

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char, c_int, c_uint};
use std::path::Path;
use std::ptr::{null, null_mut};

use crate::Result;
use crate::compile::TRIPLE;
use crate::llvm::{Llvm, Ref};

const WHOLE_FUNCTION: c_uint = !0;
const INTERNAL_LINKAGE: c_int = 8;
const SHARED_ADDRESS_SPACE: c_uint = 3;
const RETURN_STATUS: c_int = 2;

/// LLVM's intrinsics that do not work on these GPUs, each with the function in `ir/` that takes its place.
const REPLACEMENTS: [(&CStr, &CStr); 5] = [
    // A trap would abort the process before HIP 7, and end its use of the GPU since.
    (c"llvm.trap", c"redroc_panic"),
    (c"llvm.fptosi.sat.i128.f32", c"redroc_f32_as_i128"),
    (c"llvm.fptosi.sat.i128.f64", c"redroc_f64_as_i128"),
    (c"llvm.fptoui.sat.i128.f32", c"redroc_f32_as_u128"),
    (c"llvm.fptoui.sat.i128.f64", c"redroc_f64_as_u128"),
];

/// What `#[kernel]` records about one instance.
pub struct Kernel {
    pub symbol: String,
    /// A digest of its place in the source, its safety and its parameters, which the host's must match.
    pub layout: u64,
    bytes: u64,
    alignment: u64,
    max_threads: u64,
}

impl Kernel {
    /// rustc would pass a struct as a pointer, or without its padding. So the entry point takes one
    /// block of bytes, which the Rust code reads in place.
    fn entry(&self, package: &str) -> String {
        let Self { symbol, bytes, alignment, max_threads, .. } = self;
        format!(
            include_str!("ir/entry.ll"),
            package = package,
            symbol = symbol,
            bytes = bytes,
            alignment = alignment,
            max_threads = max_threads
        )
    }
}

/// The functions that `redroc-device` declares, and those of [`REPLACEMENTS`].
fn intrinsics() -> String {
    let mut text = String::from(include_str!("ir/intrinsics.ll"));
    text += include_str!("ir/wide_casts.ll");
    for (bits, bytes, float) in [(32, 4, "float"), (64, 8, "double")] {
        let integer = format!("i{bits}");
        text += &format!(include_str!("ir/sized.ll"), bits = bits, bytes = bytes, float = float);
        let updates = ["xchg", "add", "and", "or", "xor", "min", "max", "umin", "umax"].map(|name| (name, &*integer));
        for (operation, kind) in updates.into_iter().chain(["fadd", "fmin", "fmax"].map(|name| (name, float))) {
            text += &format!(include_str!("ir/update.ll"), operation = operation, bits = bits, kind = kind);
        }
    }
    text
}

/// Rewrites `bitcode` into the file `output`, and lists the package's kernels.
pub fn run(llvm: &Llvm, bitcode: &[u8], package: &str, output: &Path) -> Result<Vec<Kernel>> {
    // SAFETY: this call has no arguments.
    let context = unsafe { (llvm.ContextCreate)() };
    let module = Module::parse(llvm, context, bitcode)?;
    let kernels = module.kernels(package)?;
    let entries: String = kernels.iter().map(|kernel| kernel.entry(package)).collect();
    module.absorb(&(intrinsics() + &entries))?;
    module.fix_attributes();
    module.replace_intrinsics();
    module.inline_panics();
    module.allocate_shared_memory()?;
    module.hide_all_but(&kernels);
    // Does once the part of the optimisation that would otherwise be done for each GPU.
    module.run_passes(c"globaldce,lto-pre-link<O3>,rpo-function-attrs")?;
    module.defend_wide_ors()?;
    module.write(output)?;
    Ok(kernels)
}

/// A live module, and its context. Every `Ref` in its methods is a part of it.
struct Module<'a> {
    llvm: &'a Llvm,
    context: Ref,
    raw: Ref,
}

/// # Safety
///
/// If `failed`, `message` must be a C string.
unsafe fn check(failed: bool, doing: &str, message: *const c_char) -> Result<()> {
    match failed {
        // SAFETY: the caller's promise.
        true => Err(format!("LLVM cannot {doing}: {}", unsafe { CStr::from_ptr(message) }.to_string_lossy()).into()),
        false => Ok(()),
    }
}

type Step = unsafe extern "C" fn(Ref) -> Ref;

/// # Safety
///
/// `first` and `next` must walk a list of the live `parent`.
unsafe fn list(parent: Ref, first: Step, next: Step) -> Vec<Ref> {
    let present = |item: Ref| Some(item).filter(|item| !item.is_null());
    // SAFETY: the caller's promise.
    unsafe { std::iter::successors(present(first(parent)), |&item| present(next(item))).collect() }
}

impl<'a> Module<'a> {
    fn parse(llvm: &'a Llvm, context: Ref, source: &[u8]) -> Result<Self> {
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

    /// Adds the definitions in a text of LLVM's assembly.
    fn absorb(&self, text: &str) -> Result<()> {
        let other = Self::parse(self.llvm, self.context, format!("target triple = {TRIPLE:?}\n{text}").as_bytes())?;
        // SAFETY: both modules are of one context, and linking consumes the second.
        let failed = unsafe {
            (self.llvm.SetDataLayout)(other.raw, (self.llvm.GetDataLayoutStr)(self.raw));
            (self.llvm.LinkModules2)(self.raw, other.raw) != 0
        };
        if failed { Err("LLVM cannot add redroc's functions to the kernels".into()) } else { Ok(()) }
    }

    fn functions(&self) -> Vec<Ref> {
        // SAFETY: a module has this list.
        unsafe { list(self.raw, self.llvm.GetFirstFunction, self.llvm.GetNextFunction) }
    }

    fn variables(&self) -> Vec<Ref> {
        // SAFETY: a module has this list.
        unsafe { list(self.raw, self.llvm.GetFirstGlobal, self.llvm.GetNextGlobal) }
    }

    fn instructions(&self) -> Vec<Ref> {
        let llvm = self.llvm;
        // SAFETY: functions have blocks, and blocks have instructions.
        unsafe {
            let functions = self.functions().into_iter();
            let blocks = functions.flat_map(|function| list(function, llvm.GetFirstBasicBlock, llvm.GetNextBasicBlock));
            blocks.flat_map(|block| list(block, llvm.GetFirstInstruction, llvm.GetNextInstruction)).collect()
        }
    }

    /// Each call, and what it calls.
    fn calls(&self) -> Vec<(Ref, Ref)> {
        let llvm = self.llvm;
        // SAFETY: any instruction can be asked whether it is a call, and a call has a callee.
        unsafe {
            let calls = self.instructions().into_iter().filter(|&one| !(llvm.IsACallInst)(one).is_null());
            calls.map(|call| (call, (llvm.GetCalledValue)(call))).collect()
        }
    }

    fn name(&self, value: Ref) -> String {
        let mut len = 0;
        // SAFETY: LLVM gives a pointer to `len` bytes, which is not null.
        String::from_utf8_lossy(unsafe { std::slice::from_raw_parts((self.llvm.GetValueName2)(value, &mut len), len) })
            .into()
    }

    fn function(&self, name: &CStr) -> Ref {
        // SAFETY: the name is a C string.
        unsafe { (self.llvm.GetNamedFunction)(self.raw, name.as_ptr()) }
    }

    fn attribute(&self, name: &str) -> c_uint {
        // SAFETY: the name goes with its length.
        unsafe { (self.llvm.GetEnumAttributeKindForName)(name.as_ptr(), name.len()) }
    }

    /// Reads the records that `#[kernel]` leaves. Those of dependencies are left out.
    fn kernels(&self, package: &str) -> Result<Vec<Kernel>> {
        let llvm = self.llvm;
        let prefix = format!("redroc.record.{package}.");
        let mut kernels = Vec::new();
        for variable in self.variables() {
            let Some(symbol) = self.name(variable).strip_prefix(&prefix).map(String::from) else { continue };
            let mut len = 0;
            // SAFETY: only an array of constants is read, and rustc makes those of bytes.
            let record = unsafe {
                let array = (llvm.IsAConstantDataArray)((llvm.GetInitializer)(variable));
                if array.is_null() {
                    &[][..]
                } else {
                    std::slice::from_raw_parts((llvm.GetAsString)(array, &mut len), len)
                }
            };
            let words: Vec<u64> = record.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect();
            let [bytes, alignment, layout, max_threads] = words[..] else {
                return Err(format!("cannot read the record of `{symbol}`; use redroc-device of this version").into());
            };
            kernels.push(Kernel { symbol, layout, bytes, alignment, max_threads });
        }
        kernels.sort_by(|a, b| a.symbol.cmp(&b.symbol));
        Ok(kernels)
    }

    /// Marks all that may reach a barrier as convergent, so that LLVM copies none into a divergent
    /// branch; it takes the mark off again where it can. And frees each function from the processor
    /// that it was compiled for, which would outrank the linker's.
    fn fix_attributes(&self) {
        let llvm = self.llvm;
        // SAFETY: each name goes with its length, and functions and calls take these attributes.
        unsafe {
            let convergent = (llvm.CreateEnumAttribute)(self.context, self.attribute("convergent"), 0);
            for function in self.functions().into_iter().filter(|&function| (llvm.GetIntrinsicID)(function) == 0) {
                (llvm.AddAttributeAtIndex)(function, WHOLE_FUNCTION, convergent);
                for name in ["target-cpu", "target-features"] {
                    (llvm.RemoveStringAttributeAtIndex)(function, WHOLE_FUNCTION, name.as_ptr(), name.len() as c_uint);
                }
            }
            for (call, _) in self.calls().into_iter().filter(|&(_, callee)| (llvm.IsAFunction)(callee).is_null()) {
                (llvm.AddCallSiteAttribute)(call, WHOLE_FUNCTION, convergent);
            }
        }
    }

    fn replace_intrinsics(&self) {
        for (name, replacement) in REPLACEMENTS {
            let intrinsic = self.function(name);
            if !intrinsic.is_null() {
                // SAFETY: the files in `ir/` define each replacement, with the type of its intrinsic.
                unsafe { (self.llvm.ReplaceAllUsesWith)(intrinsic, self.function(replacement)) };
            }
        }
    }

    /// A panic is a few instructions, while a call would cost its kernel registers and a stack.
    fn inline_panics(&self) {
        let llvm = self.llvm;
        let [diverges, never, always] = ["noreturn", "noinline", "alwaysinline"].map(|name| self.attribute(name));
        for function in self.functions() {
            // SAFETY: a definition may have either of the last two attributes.
            unsafe {
                if (llvm.IsDeclaration)(function) == 0
                    && !(llvm.GetEnumAttributeAtIndex)(function, WHOLE_FUNCTION, diverges).is_null()
                {
                    (llvm.RemoveEnumAttributeAtIndex)(function, WHOLE_FUNCTION, never);
                    (llvm.AddAttributeAtIndex)(
                        function,
                        WHOLE_FUNCTION,
                        (llvm.CreateEnumAttribute)(self.context, always, 0),
                    );
                }
            }
        }
    }

    /// Replaces each `redroc_shared(key, bytes, alignment)` with a variable in shared memory.
    /// Inlining has copied some calls, so it is the key that tells declarations apart.
    fn allocate_shared_memory(&self) -> Result<()> {
        let llvm = self.llvm;
        let marker = self.function(c"redroc_shared");
        let mut variables = HashMap::new();
        for (call, _) in self.calls().into_iter().filter(|&(_, callee)| callee == marker) {
            // SAFETY: the call has three operands, which are checked before use. Its result is a pointer.
            unsafe {
                let [key, bytes, alignment] = [0, 1, 2].map(|index| (llvm.GetOperand)(call, index));
                if [(llvm.IsAConstant)(key), (llvm.IsAConstantInt)(bytes), (llvm.IsAConstantInt)(alignment)]
                    .contains(&null_mut())
                {
                    return Err("rustc did not keep the size of a `shared!` array constant".into());
                }
                let variable = *variables.entry([key, bytes, alignment]).or_insert_with(|| {
                    let array = (llvm.ArrayType2)(
                        (llvm.Int8TypeInContext)(self.context),
                        (llvm.ConstIntGetZExtValue)(bytes).max(1),
                    );
                    let variable =
                        (llvm.AddGlobalInAddressSpace)(self.raw, array, c"shared".as_ptr(), SHARED_ADDRESS_SPACE);
                    (llvm.SetInitializer)(variable, (llvm.GetPoison)(array));
                    // The widest access to shared memory has 16 bytes.
                    (llvm.SetAlignment)(variable, (llvm.ConstIntGetZExtValue)(alignment).max(16) as c_uint);
                    variable
                });
                (llvm.ReplaceAllUsesWith)(call, (llvm.ConstAddrSpaceCast)(variable, (llvm.TypeOf)(call)));
                (llvm.InstructionEraseFromParent)(call);
            }
        }
        Ok(())
    }

    fn hide_all_but(&self, kernels: &[Kernel]) {
        for value in self.functions().into_iter().chain(self.variables()) {
            let name = self.name(value);
            let kept = name.starts_with("llvm.") || kernels.iter().any(|kernel| kernel.symbol == name);
            if !kept {
                self.hide(value);
            }
        }
    }

    /// Makes a function or variable internal if it is defined here, so that it goes once nothing uses it.
    fn hide(&self, value: Ref) {
        // SAFETY: functions and variables have a linkage, and a definition may have this one.
        unsafe {
            if (self.llvm.IsDeclaration)(value) == 0 {
                (self.llvm.SetLinkage)(value, INTERNAL_LINKAGE);
            }
        }
    }

    /// Runs a pipeline of LLVM's passes, for no GPU in particular.
    fn run_passes(&self, passes: &CStr) -> Result<()> {
        let llvm = self.llvm;
        let triple = CString::new(TRIPLE)?;
        let mut target = null_mut();
        let mut message = null();
        // SAFETY: the texts are C strings, each failure gives a message, and only a verified module is used.
        unsafe {
            check((llvm.VerifyModule)(self.raw, RETURN_STATUS, &mut message) != 0, "accept the kernels", message)?;
            (llvm.InitializeAMDGPUTargetInfo)();
            (llvm.InitializeAMDGPUTarget)();
            (llvm.InitializeAMDGPUTargetMC)();
            let failed = (llvm.GetTargetFromTriple)(triple.as_ptr(), &mut target, &mut message) != 0;
            check(failed, "compile for AMD GPUs", message)?;
            let machine = (llvm.CreateTargetMachine)(target, triple.as_ptr(), c"".as_ptr(), c"".as_ptr(), 3, 0, 0);
            let error = (llvm.RunPasses)(self.raw, passes.as_ptr(), machine, (llvm.CreatePassBuilderOptions)());
            if error.is_null() { Ok(()) } else { check(true, "optimise the kernels", (llvm.GetErrorMessage)(error)) }
        }
    }

    fn write(&self, output: &Path) -> Result<()> {
        let path = CString::new(output.as_os_str().as_encoded_bytes())?;
        // SAFETY: the path is a C string.
        unsafe { check((self.llvm.WriteBitcodeToFile)(self.raw, path.as_ptr()) != 0, "write", path.as_ptr()) }
    }
}
