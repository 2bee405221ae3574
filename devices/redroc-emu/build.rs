//! Builds the emulator as a stand-in for HSA, the runtime library beneath AMD's HIP, by giving it the soname and the
//! symbol version that HIP was linked against.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // HIP imports HSA's functions at the version `ROCR_1`. The library need only declare that version, with no symbols
    // in it, since the dynamic linker then accepts its unversioned symbols.
    let script = std::path::Path::new(&std::env::var("OUT_DIR")?).join("versions");
    std::fs::write(&script, "ROCR_1 {};\n")?;
    println!("cargo::rustc-cdylib-link-arg=-Wl,--version-script={}", script.display());

    // `nodelete` keeps the library loaded after a `dlclose`, since its threads go on running.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libhsa-runtime64.so.1,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
