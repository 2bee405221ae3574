//! Lists the program and the shared libraries that this process has loaded, as the dynamic linker knows them.
//!
//! The emulator's search for leaked GPU memory starts from their statics and thread-locals, and `hip_call` finds HIP's
//! code among them.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;

/// One ELF file in the host's memory.
pub struct Module {
    /// The file's path, which is empty for the program.
    pub path: String,
    pub segments: Vec<Segment>,
    /// The calling thread's copy of the module's thread-locals, if it has any.
    pub thread_locals: Option<Range<usize>>,
}

/// The addresses of one loaded segment of a module.
#[derive(Clone)]
pub struct Segment {
    pub range: Range<usize>,
    /// As the file says. The dynamic linker may have made part of the segment read-only after relocating it.
    pub is_writable: bool,
}

impl Module {
    fn new(info: &libc::dl_phdr_info) -> Self {
        // SAFETY: the dynamic linker gives a C string.
        let path = unsafe { CStr::from_ptr(info.dlpi_name) }.to_string_lossy().into_owned();
        // SAFETY: the dynamic linker gives that many program headers.
        let headers = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };

        let mut segments = Vec::new();
        for header in headers.iter().filter(|header| header.p_type == libc::PT_LOAD) {
            let start = info.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
            let range = start..start + header.p_memsz as usize;
            segments.push(Segment { range, is_writable: header.p_flags & libc::PF_W != 0 });
        }

        // The address is null until this thread has been given its copy.
        let tls_start = info.dlpi_tls_data.addr();
        let tls_header = headers.iter().find(|header| header.p_type == libc::PT_TLS && tls_start != 0);
        let thread_locals = tls_header.map(|header| tls_start..tls_start + header.p_memsz as usize);

        Self { path, segments, thread_locals }
    }

    pub fn file_name_starts_with(&self, prefix: &str) -> bool {
        self.path.rsplit('/').next().is_some_and(|name| name.starts_with(prefix))
    }
}

/// Every module that is loaded at this moment.
pub fn loaded() -> Vec<Module> {
    unsafe extern "C" fn push_module(info: *mut libc::dl_phdr_info, _size: usize, modules: *mut c_void) -> c_int {
        // SAFETY: these are the dynamic linker's description of a module, and the vector below.
        unsafe { (*modules.cast::<Vec<Module>>()).push(Module::new(&*info)) };
        0
    }

    let mut modules: Vec<Module> = Vec::new();
    // SAFETY: `push_module` takes its last argument as this vector.
    unsafe { libc::dl_iterate_phdr(Some(push_module), (&raw mut modules).cast()) };
    modules
}
