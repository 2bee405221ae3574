//! The program and the shared libraries that this process has loaded.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;

/// One ELF file in memory.
pub struct Module {
    /// Its path, which is empty for the program.
    pub path: String,
    pub segments: Vec<Segment>,
    /// The calling thread's copy of its thread-locals, if it has any.
    pub thread_locals: Option<Range<usize>>,
}

#[derive(Clone)]
pub struct Segment {
    pub range: Range<usize>,
    pub is_writable: bool,
}

impl Module {
    /// Whether its file's name starts with this.
    pub fn is_named(&self, start: &str) -> bool {
        self.path.rsplit('/').next().is_some_and(|name| name.starts_with(start))
    }

    fn new(info: &libc::dl_phdr_info) -> Self {
        // SAFETY: the dynamic linker gives a C string, and that many program headers.
        let path = unsafe { CStr::from_ptr(info.dlpi_name) }.to_string_lossy().into_owned();
        // SAFETY: as above.
        let headers = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        let segment = |header: &libc::Elf64_Phdr| {
            let start = info.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
            Segment { range: start..start + header.p_memsz as usize, is_writable: header.p_flags & libc::PF_W != 0 }
        };
        let segments = headers.iter().filter(|header| header.p_type == libc::PT_LOAD).map(segment).collect();
        let tls_start = info.dlpi_tls_data.addr();
        let tls_header = headers.iter().find(|header| header.p_type == libc::PT_TLS && tls_start != 0);
        Self { path, segments, thread_locals: tls_header.map(|header| tls_start..tls_start + header.p_memsz as usize) }
    }
}

pub fn loaded() -> Vec<Module> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, modules: *mut c_void) -> c_int {
        // SAFETY: these are the dynamic linker's description of a module, and the vector below.
        unsafe { (*modules.cast::<Vec<Module>>()).push(Module::new(&*info)) };
        0
    }
    let mut modules: Vec<Module> = Vec::new();
    // SAFETY: the callback takes its data for what it is.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut modules).cast()) };
    modules
}
