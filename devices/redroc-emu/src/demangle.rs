//! Turns C++ symbols, of kernels and of host functions, into the names that the emulator's reports show.

/// The name that a C++ symbol has in the source. Any other symbol is returned as it is.
pub fn demangle(symbol: &str) -> String {
    if !symbol.starts_with("_Z") {
        return symbol.into();
    }
    try_demangle(symbol).or_else(|| try_demangle(&with_vendor_types(symbol))).unwrap_or_else(|| symbol.into())
}

fn try_demangle(symbol: &str) -> Option<String> {
    cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok()
}

/// Respells `_Float16` and `__bf16`, whose codes the demangler lacks, as vendor extension types, which it knows.
fn with_vendor_types(symbol: &str) -> String {
    // A vendor type is mangled as `u`, the length of its name, and the name.
    symbol.replace("DF16_", "u8_Float16").replace("DF16b", "u6__bf16")
}
