//! Asks NVIDIA's compiler, NVRTC, which of a kernel's parameters are pointers. Launches are checked against the answer,
//! which the compiler's assembly (PTX) mostly does not give.
//!
//! NVRTC returns the mangled symbol of any *name expression* that it is given, such as `sum<float>`. So for a kernel's
//! expression, a second one names a variable whose type holds the answer as `bool` template arguments (see
//! `include/hip_on_cuda.h`):
//!
//! ```text
//! void kernel(float*, int, char*)  ->  named<answers<true, false, true>>  ->  …Lb1ELb0ELb1E…
//! ```

use std::ffi::{CStr, CString};

/// The name expression whose symbol [`read_answer`] reads, for the kernel that this expression names.
pub fn query_expression(kernel: &CStr) -> Option<CString> {
    let parts = [b"&hip_on_cuda::named<hip_on_cuda::pointers<decltype(", kernel.to_bytes(), b")>::type>"];
    CString::new(parts.concat()).ok()
}

/// For each parameter, whether it is a pointer. The symbol spells `true` as `Lb1E`, and `false` as `Lb0E`.
pub fn read_answer(symbol: &CStr) -> Vec<bool> {
    symbol.to_string_lossy().split("Lb").skip(1).map(|rest| rest.starts_with('1')).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn answers_are_read_in_order() {
        assert_eq!(super::read_answer(c"_ZN11hip_on_cuda5namedINS_7answersIJLb1ELb0ELb1EEEEEE"), [true, false, true]);
    }
}
