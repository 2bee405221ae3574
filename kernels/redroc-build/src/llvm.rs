//! Raw bindings to the functions of LLVM's C interface with which `rewrite` edits a kernel crate's bitcode.
//!
//! They are loaded from rustc's own shared library when the build script runs. So no LLVM is needed to build this
//! crate, and the LLVM that reads the bitcode is the one that wrote it.

use std::ffi::{c_char, c_int, c_uint, c_void};

use libloading::Library;

use crate::Result;
use crate::toolchain::Toolchain;

/// A pointer to any of LLVM's objects: a context, module, value, type, builder and so on.
pub type Ref = *mut c_void;
/// A C string.
type Text = *const c_char;

/// Defines [`Llvm`] from a list of C functions, each without its `LLVM` prefix.
macro_rules! interface {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        /// A pointer to each function.
        #[allow(non_snake_case)]
        pub struct Llvm {
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Llvm {
            /// Opens the toolchain's LLVM library, which then stays loaded, and looks up every function.
            pub fn load(toolchain: &Toolchain) -> Result<Self> {
                // SAFETY: this is the library that rustc itself loads.
                let found = toolchain.llvm_libraries().into_iter().find_map(|file| unsafe { Library::new(file) }.ok());
                let missing = "this toolchain has no shared LLVM library; rustup's toolchains for Linux have one";
                let library = Box::leak(Box::new(found.ok_or(missing)?));
                // SAFETY: the types are those of LLVM's headers, and the library is never unloaded.
                Ok(Self { $($name: *unsafe { library.get(concat!("LLVM", stringify!($name))) }?,)* })
            }
        }
    };
}

interface! {
    // Targets, modules and passes.
    InitializeAMDGPUTargetInfo();
    InitializeAMDGPUTarget();
    InitializeAMDGPUTargetMC();
    GetTargetFromTriple(Text, *mut Ref, *mut Text) -> c_int;
    CreateTargetMachine(Ref, Text, Text, Text, c_int, c_int, c_int) -> Ref;
    ContextCreate() -> Ref;
    ContextDispose(Ref);
    CreateMemoryBufferWithMemoryRangeCopy(*const u8, usize, Text) -> Ref;
    ParseIRInContext(Ref, Ref, *mut Ref, *mut Text) -> c_int;
    GetDataLayoutStr(Ref) -> Text;
    SetDataLayout(Ref, Text);
    LinkModules2(Ref, Ref) -> c_int;
    VerifyModule(Ref, c_int, *mut Text) -> c_int;
    CreatePassBuilderOptions() -> Ref;
    RunPasses(Ref, Text, Ref, Ref) -> Ref;
    GetErrorMessage(Ref) -> Text;
    WriteBitcodeToFile(Ref, Text) -> c_int;

    // Reading a module.
    GetFirstFunction(Ref) -> Ref;
    GetNextFunction(Ref) -> Ref;
    GetFirstGlobal(Ref) -> Ref;
    GetNextGlobal(Ref) -> Ref;
    GetFirstBasicBlock(Ref) -> Ref;
    GetNextBasicBlock(Ref) -> Ref;
    GetFirstInstruction(Ref) -> Ref;
    GetNextInstruction(Ref) -> Ref;
    GetNamedFunction(Ref, Text) -> Ref;
    GetValueName2(Ref, *mut usize) -> *const u8;
    GetInitializer(Ref) -> Ref;
    GetAsString(Ref, *mut usize) -> *const u8;
    GetIntrinsicID(Ref) -> c_uint;
    GetCalledValue(Ref) -> Ref;
    GetOperand(Ref, c_uint) -> Ref;
    ConstIntGetZExtValue(Ref) -> u64;
    GetInstructionOpcode(Ref) -> c_int;
    GetTypeKind(Ref) -> c_int;
    GetIntTypeWidth(Ref) -> c_uint;
    GlobalGetValueType(Ref) -> Ref;
    GetInstructionParent(Ref) -> Ref;
    GetBasicBlockParent(Ref) -> Ref;
    GetBasicBlockTerminator(Ref) -> Ref;
    GetNumSuccessors(Ref) -> c_uint;
    GetSuccessor(Ref, c_uint) -> Ref;
    CountIncoming(Ref) -> c_uint;
    GetIncomingValue(Ref, c_uint) -> Ref;
    GetIncomingBlock(Ref, c_uint) -> Ref;
    IsAInstruction(Ref) -> Ref;
    IsAPHINode(Ref) -> Ref;
    IsDeclaration(Ref) -> c_int;
    IsACallInst(Ref) -> Ref;
    IsAFunction(Ref) -> Ref;
    IsAConstantInt(Ref) -> Ref;
    IsAConstant(Ref) -> Ref;
    IsAConstantDataArray(Ref) -> Ref;

    // Editing a module.
    GetEnumAttributeKindForName(*const u8, usize) -> c_uint;
    CreateEnumAttribute(Ref, c_uint, u64) -> Ref;
    AddAttributeAtIndex(Ref, c_uint, Ref);
    AddCallSiteAttribute(Ref, c_uint, Ref);
    GetEnumAttributeAtIndex(Ref, c_uint, c_uint) -> Ref;
    RemoveEnumAttributeAtIndex(Ref, c_uint, c_uint);
    RemoveStringAttributeAtIndex(Ref, c_uint, *const u8, c_uint);
    SetLinkage(Ref, c_int);
    SetAlignment(Ref, c_uint);
    SetInitializer(Ref, Ref);
    TypeOf(Ref) -> Ref;
    Int8TypeInContext(Ref) -> Ref;
    ArrayType2(Ref, u64) -> Ref;
    GetPoison(Ref) -> Ref;
    AddGlobalInAddressSpace(Ref, Ref, Text, c_uint) -> Ref;
    ConstAddrSpaceCast(Ref, Ref) -> Ref;
    CreateBuilderInContext(Ref) -> Ref;
    PositionBuilderBefore(Ref, Ref);
    BuildCall2(Ref, Ref, Ref, *mut Ref, c_uint, Text) -> Ref;
    PositionBuilderAtEnd(Ref, Ref);
    BuildBr(Ref, Ref) -> Ref;
    AppendBasicBlockInContext(Ref, Ref, Text) -> Ref;
    MoveBasicBlockAfter(Ref, Ref);
    SetSuccessor(Ref, c_uint, Ref);
    SetOperand(Ref, c_uint, Ref);
    ReplaceAllUsesWith(Ref, Ref);
    InstructionEraseFromParent(Ref);
}
