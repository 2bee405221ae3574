//! Gives this crate's shared library the soname of AMD's HIP 7 runtime. The crate implements HIP's functions over
//! NVIDIA's driver, and with that name the dynamic linker accepts it in place of AMD's library.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libamdhip64.so.7");
    println!("cargo::rerun-if-changed=build.rs");
}
