//! cubecl's runtime tests, for the same element types as in cubecl-hip's own unit tests.
//!
//! cubecl exports its tests as macros, which each runtime expands. `cargo xtask cubecl` runs them.

mod tests {
    use half::f16;

    pub type TestRuntime = cubecl_hip::HipRuntime;

    cubecl_std::testgen!();
    cubecl_core::testgen_all!(f32: [f16, f32], i32: [i16, i32], u32: [u16, u32]);
}
