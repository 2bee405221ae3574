//! Asks the compiler which of a kernel's parameters are pointers, which PTX mostly does not say.
//!
//! For a name expression, a second one names a variable whose template arguments are the answers
//! (see `include/hip_on_cuda.h`). They are read back from its symbol.

use std::ffi::{CStr, CString};

pub fn expression(kernel: &CStr) -> Option<CString> {
    let parts = [b"&hip_on_cuda::named<hip_on_cuda::pointers<decltype(", kernel.to_bytes(), b")>::type>"];
    CString::new(parts.concat()).ok()
}

/// For each parameter, whether it is a pointer. The symbol spells `true` as `Lb1E`, and `false` as `Lb0E`.
pub fn pointers(symbol: &CStr) -> Vec<bool> {
    symbol.to_string_lossy().split("Lb").skip(1).map(|rest| rest.starts_with('1')).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn answers_are_read_in_order() {
        assert_eq!(super::pointers(c"_ZN11hip_on_cuda5namedINS_7answersIJLb1ELb0ELb1EEEEEE"), [true, false, true]);
    }
}
