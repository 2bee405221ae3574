//! Tests that deferring and fusing candle's operations changes no result.
//!
//! [`random`] compares random programs with fusion on and off. The other modules compare with candle's CPU backend.
//! No test here takes the HIP stream, which would end deferral for all of them.

mod convolutions;
mod copies;
mod costs;
mod patterns;
mod program;
mod prompts;
mod random;
mod traces;

fn gpu() -> candle_rocm::Device {
    candle_rocm::device(0).unwrap()
}
