//! Turns rustc's bitcode for a kernel crate into a module that is right on an AMD GPU, and optimises it for no GPU in
//! particular.
//!
//! Stable Rust cannot declare a GPU entry point, shared memory (LDS) or a convergent call, nor reach LLVM's intrinsics.
//! So `#[kernel]` and `redroc-device` leave markers with agreed names in the bitcode, and [`run`] acts on them:
//!
//! | Marker | Becomes |
//! | --- | --- |
//! | The static `redroc.record.PACKAGE.SYMBOL` | A [`Kernel`] |
//! | The function `redroc.kernel.PACKAGE.SYMBOL` | The body of the entry point `SYMBOL` |
//! | A call of `redroc_shared` | The address of a variable in shared memory |
//! | Any other undefined `redroc_…` function | Its definition in the `ir` folder |
//!
//! This runs in a build script, which ends soon after, so LLVM's objects are not freed.

mod module;
pub mod structurizer;
mod wide_or;

use std::collections::HashMap;
use std::ffi::{CStr, c_uint};
use std::path::Path;

use module::Module;

use crate::Result;
use crate::llvm::{Llvm, Ref};

/// The attribute index that stands for a function itself, and not for its result or a parameter.
const WHOLE_FUNCTION: c_uint = !0;
const SHARED_ADDRESS_SPACE: c_uint = 3;
/// The bytes of the widest access to shared memory. Every shared array is at least this aligned.
const WIDEST_SHARED_ACCESS: u64 = 16;

/// LLVM's intrinsics that do not work on these GPUs, each with the function in `ir/` that takes its place.
const REPLACEMENTS: [(&CStr, &CStr); 5] = [
    // A trap would abort the process before HIP 7, and from HIP 7 on would end the process's use of the GPU.
    (c"llvm.trap", c"redroc_panic"),
    // LLVM aborts when it compiles a cast from a float to a 128-bit integer.
    (c"llvm.fptosi.sat.i128.f32", c"redroc_f32_as_i128"),
    (c"llvm.fptosi.sat.i128.f64", c"redroc_f64_as_i128"),
    (c"llvm.fptoui.sat.i128.f32", c"redroc_f32_as_u128"),
    (c"llvm.fptoui.sat.i128.f64", c"redroc_f64_as_u128"),
];

/// What `#[kernel]` records about a kernel, or about one instance of a generic kernel.
pub struct Kernel {
    /// The name of the entry point in the code object.
    pub symbol: String,
    /// A digest of its place in the source, its safety and its parameters, which the host's must match.
    pub layout: u64,
    /// The size of the argument block, which is the struct that holds all the arguments.
    bytes: u64,
    /// The alignment of the argument block.
    alignment: u64,
    /// The most threads in a workgroup.
    max_threads: u64,
}

impl Kernel {
    /// The LLVM assembly of the kernel's entry point.
    ///
    /// rustc would pass a struct as a pointer, or without its padding. So the entry point takes the argument block as
    /// an array of bytes, which the Rust code reads in place.
    fn entry_point(&self, package: &str) -> String {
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

/// The LLVM assembly of the functions that `redroc-device` declares, and of those in [`REPLACEMENTS`].
fn intrinsics() -> String {
    let atomic_update = |operation: &str, bits: u32, kind: &str| {
        format!(include_str!("ir/update.ll"), operation = operation, bits = bits, kind = kind)
    };

    // `sized.ll` and `update.ll` are format strings, which are filled in for each width and each atomic operation.
    let mut text = String::from(include_str!("ir/intrinsics.ll"));
    text += include_str!("ir/wide_casts.ll");
    for (bits, float) in [(32, "float"), (64, "double")] {
        text += &format!(include_str!("ir/sized.ll"), bits = bits, bytes = bits / 8, float = float);
        for operation in ["xchg", "add", "and", "or", "xor", "min", "max", "umin", "umax"] {
            text += &atomic_update(operation, bits, &format!("i{bits}"));
        }
        for operation in ["fadd", "fmin", "fmax"] {
            text += &atomic_update(operation, bits, float);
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
    let entry_points: String = kernels.iter().map(|kernel| kernel.entry_point(package)).collect();
    module.link_assembly(&(intrinsics() + &entry_points))?;

    module.fix_attributes();
    module.replace_intrinsics();
    module.inline_panics();
    module.allocate_shared_memory()?;
    module.internalize_all_but(&kernels);

    // The linker would otherwise repeat this part of the optimisation for each GPU.
    // It removes unused definitions, runs the `-O3` passes that precede linking, and infers attributes.
    module.run_passes(c"globaldce,lto-pre-link<O3>,rpo-function-attrs")?;
    // Works round LLVM's miscompilation of an `or` of over 32 bits, in which one word of an operand is all ones.
    module.defend_wide_ors()?;
    module.write(output)?;
    Ok(kernels)
}

impl Module<'_> {
    /// Reads the records that `#[kernel]` leaves in `package`, sorted by symbol. A dependency's kernels are left out.
    fn kernels(&self, package: &str) -> Result<Vec<Kernel>> {
        let prefix = format!("redroc.record.{package}.");
        let mut kernels = Vec::new();
        for variable in self.variables() {
            let Some(symbol) = self.name(variable).strip_prefix(&prefix).map(String::from) else { continue };
            let [bytes, alignment, layout, max_threads] = self.initial_words(variable)[..] else {
                return Err(format!("cannot read the record of `{symbol}`; use redroc-device of this version").into());
            };
            kernels.push(Kernel { symbol, layout, bytes, alignment, max_threads });
        }
        kernels.sort_by(|a, b| a.symbol.cmp(&b.symbol));
        Ok(kernels)
    }

    /// A variable's initial value as `u64`s. It is empty unless that value is an array of constants.
    fn initial_words(&self, variable: Ref) -> Vec<u64> {
        let llvm = self.llvm;
        let mut len = 0;
        // SAFETY: only an array of constants is read, and rustc makes such arrays of bytes.
        let bytes = unsafe {
            let array = (llvm.IsAConstantDataArray)((llvm.GetInitializer)(variable));
            if array.is_null() {
                return Vec::new();
            }
            std::slice::from_raw_parts((llvm.GetAsString)(array, &mut len), len)
        };
        let (words, _) = bytes.as_chunks();
        words.iter().map(|&word| u64::from_le_bytes(word)).collect()
    }

    /// Makes two changes to the attributes that rustc wrote.
    ///
    /// - Every function and indirect call becomes `convergent`, since it may reach a barrier, and LLVM must not copy a
    ///   barrier into a divergent branch. LLVM removes the attribute again where it can.
    /// - Every function loses the processor that it was compiled for, which would override the linker's choice.
    fn fix_attributes(&self) {
        let llvm = self.llvm;
        // SAFETY: each name goes with its length, and functions and calls take these attributes.
        unsafe {
            let convergent = (llvm.CreateEnumAttribute)(self.context, self.attribute_kind("convergent"), 0);
            for function in self.functions() {
                let is_intrinsic = (llvm.GetIntrinsicID)(function) != 0;
                if is_intrinsic {
                    continue;
                }
                (llvm.AddAttributeAtIndex)(function, WHOLE_FUNCTION, convergent);
                for name in ["target-cpu", "target-features"] {
                    (llvm.RemoveStringAttributeAtIndex)(function, WHOLE_FUNCTION, name.as_ptr(), name.len() as c_uint);
                }
            }

            for (call, callee) in self.calls() {
                let is_indirect = (llvm.IsAFunction)(callee).is_null();
                if is_indirect {
                    (llvm.AddCallSiteAttribute)(call, WHOLE_FUNCTION, convergent);
                }
            }
        }
    }

    /// Applies [`REPLACEMENTS`].
    fn replace_intrinsics(&self) {
        for (name, replacement) in REPLACEMENTS {
            let intrinsic = self.function(name);
            if !intrinsic.is_null() {
                // SAFETY: the files in `ir/` define each replacement, with the type of its intrinsic.
                unsafe { (self.llvm.ReplaceAllUsesWith)(intrinsic, self.function(replacement)) };
            }
        }
    }

    /// Has every function that never returns inlined. A panic is a few instructions, while a call would cost its
    /// kernel registers and a stack.
    fn inline_panics(&self) {
        let llvm = self.llvm;
        let no_return = self.attribute_kind("noreturn");
        let no_inline = self.attribute_kind("noinline");
        // SAFETY: the attribute takes no value, and a definition may have either `noinline` or `alwaysinline`.
        unsafe {
            let always_inline = (llvm.CreateEnumAttribute)(self.context, self.attribute_kind("alwaysinline"), 0);
            for function in self.functions() {
                let is_defined = (llvm.IsDeclaration)(function) == 0;
                let never_returns = !(llvm.GetEnumAttributeAtIndex)(function, WHOLE_FUNCTION, no_return).is_null();
                if is_defined && never_returns {
                    (llvm.RemoveEnumAttributeAtIndex)(function, WHOLE_FUNCTION, no_inline);
                    (llvm.AddAttributeAtIndex)(function, WHOLE_FUNCTION, always_inline);
                }
            }
        }
    }

    /// Replaces each call `redroc_shared(key, bytes, alignment)` with the address of a variable in shared memory.
    ///
    /// The key is the address of a static that is unique to one use of `shared!`. Inlining has copied some calls, and
    /// the copies must get the same variable.
    fn allocate_shared_memory(&self) -> Result<()> {
        let llvm = self.llvm;
        let marker = self.function(c"redroc_shared");
        let mut variables = HashMap::new();
        for (call, _) in self.calls().into_iter().filter(|&(_, callee)| callee == marker) {
            // SAFETY: the call has three operands, which are checked before use. Its result is a pointer.
            unsafe {
                // Each of these casts gives null for a value of another kind.
                let key = (llvm.IsAConstant)((llvm.GetOperand)(call, 0));
                let bytes = (llvm.IsAConstantInt)((llvm.GetOperand)(call, 1));
                let alignment = (llvm.IsAConstantInt)((llvm.GetOperand)(call, 2));
                if key.is_null() || bytes.is_null() || alignment.is_null() {
                    return Err("rustc did not keep the size of a `shared!` array constant".into());
                }

                let variable = *variables.entry([key, bytes, alignment]).or_insert_with(|| {
                    self.add_shared_variable((llvm.ConstIntGetZExtValue)(bytes), (llvm.ConstIntGetZExtValue)(alignment))
                });
                // Rust's pointers are in the generic address space, so the variable's address is cast to that.
                (llvm.ReplaceAllUsesWith)(call, (llvm.ConstAddrSpaceCast)(variable, (llvm.TypeOf)(call)));
                (llvm.InstructionEraseFromParent)(call);
            }
        }
        Ok(())
    }

    /// Adds an uninitialised array of bytes in shared memory.
    fn add_shared_variable(&self, bytes: u64, alignment: u64) -> Ref {
        let llvm = self.llvm;
        // SAFETY: the types are of this module's context, and the initial value has the variable's type.
        unsafe {
            let array = (llvm.ArrayType2)((llvm.Int8TypeInContext)(self.context), bytes.max(1));
            let variable = (llvm.AddGlobalInAddressSpace)(self.raw, array, c"shared".as_ptr(), SHARED_ADDRESS_SPACE);
            (llvm.SetInitializer)(variable, (llvm.GetPoison)(array));
            (llvm.SetAlignment)(variable, alignment.max(WIDEST_SHARED_ACCESS) as c_uint);
            variable
        }
    }

    /// Makes every definition internal, except the kernels' entry points and LLVM's own symbols.
    fn internalize_all_but(&self, kernels: &[Kernel]) {
        for value in self.functions().into_iter().chain(self.variables()) {
            let name = self.name(value);
            let is_exported = name.starts_with("llvm.") || kernels.iter().any(|kernel| kernel.symbol == name);
            if !is_exported {
                self.internalize(value);
            }
        }
    }
}
