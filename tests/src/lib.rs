//! What the workspace's tests share: child processes, awkward data, damaged input, the host's C compiler,
//! LLVM, a made-up `/sys`, and the emulator posing as an installed ROCm.
//!
//! The tests that span crates are beside this library, in `tests/`. Of redroc's crates it depends
//! on the decoder alone, and only with the feature `decoders`.

pub mod awkward;
mod cc;
mod child;
mod counts;
mod damage;
#[cfg(feature = "decoders")]
mod disassembly;
mod llvm;
mod metered;
#[cfg(unix)]
mod posed;
pub mod samples;
#[cfg(unix)]
mod sysfs;

pub use cc::{Built, build};
#[cfg(unix)]
pub use child::limit_core_dumps;
pub use child::{Child, Ended, isolated};
pub use counts::KernelCounts;
pub use damage::survives_damage;
#[cfg(feature = "decoders")]
pub use disassembly::Decoders;
pub use llvm::Disassembler;
pub use metered::{Metered, within_budget};
#[cfg(unix)]
pub use posed::PosedRocm;
#[cfg(unix)]
pub use sysfs::{Card, Sysfs};

/// Asserts that a result is an error whose text has each of the given parts, and gives the error.
#[track_caller]
pub fn assert_refused<T, E: std::fmt::Display>(result: Result<T, E>, parts: &[&str]) -> E {
    let Err(error) = result else { panic!("expected an error that says {parts:?}, but the call succeeded") };
    let text = error.to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in: {text}");
    error
}

/// Runs the programs in the manual. Its fragments are fenced as `rs`, which rustdoc passes over.
#[cfg(all(doctest, feature = "manual"))]
mod manual {
    macro_rules! pages {
        ($($page:ident)*) => {$(
            #[doc = include_str!(concat!("../../docs/", stringify!($page), ".md"))]
            mod $page {}
        )*};
    }

    #[doc = include_str!("../../README.md")]
    mod readme {}

    pages!(array blas dnn fft rand smi solver sparse);
}
