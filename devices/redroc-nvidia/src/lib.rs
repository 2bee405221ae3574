//! HIP's and hipRTC's C functions, over NVIDIA's driver and NVRTC; and rocBLAS's matrix products and
//! rocRAND's common fills, over cuBLAS and cuRAND.
//!
//! HIP is portable to NVIDIA by design, but AMD ships that as C headers only, so there is nothing to
//! load. This library has the functions that `redroc` calls, so that the same host code and kernel
//! source can be measured on real hardware beside CUDA programs:
//!
//! ```text
//! cargo redroc --device nvidia run --example vec_add
//! ```
//!
//! It depends on `redroc-sys` for HIP's types, against which each signature is checked.
//!
//! | Modules | Job |
//! | --- | --- |
//! | `device`, `memory`, `stream`, `module` | HIP's runtime functions |
//! | `rtc`, `blas`, `rand` | The functions of hipRTC, rocBLAS and rocRAND |
//! | `ptx`, `signature`, `container` | Describe kernels' parameters as AMD's compiler does, for checked launches |
//! | `driver` | Loads NVIDIA's libraries, and has the macros that the others are written in |

#![allow(non_snake_case)]

#[macro_use]
mod driver;

mod blas;
mod container;
mod device;
mod memory;
mod module;
mod ptx;
mod rand;
mod rtc;
mod signature;
mod stream;
