//! Kernels that apply the maths functions of `redroc-device`, and its conversions of 16-bit floats.
//! `tests/kernels/maths.rs` compares their results with the host's.

use core::ops::Rem;

use redroc_device::prelude::*;

/// Defines `Function`, with a variant for each method listed, and the kernel `apply`. The names in a method's
/// parentheses only count its further arguments, each of which is given `y`.
macro_rules! functions {
    ($($name:ident($($more:ident),*)),*) => {
        /// Each is named as its method.
        #[derive(Clone, Copy, Debug, Value)]
        #[repr(u8)]
        #[allow(non_camel_case_types)]
        pub enum Function {
            $($name,)*
        }

        /// Each thread applies `function` to one pair `[x, y]`.
        ///
        /// # Errors
        ///
        /// The launcher fails if the launch is refused, as it is for a block of over 256 threads.
        #[kernel(instances(<f32>, <f64>), max_threads = 256)]
        pub fn apply<T: Float + Rem<Output = T>>(function: Function, x: &[[T; 2]], mut out: Output<T>) {
            // The element at this thread's global index.
            let Some(out) = out.first_mut() else { return };
            let [x, y] = x[thread::global_index().x];
            *out = match function {
                // The block just gives `y`. It mentions `$more` so that the macro repeats it for each argument.
                $(Function::$name => x.$name($({ let $more = y; $more }),*),)*
            };
        }
    };
}

functions! {
    abs(), floor(), ceil(), trunc(), round(), round_ties_even(), mul_add(a, b), sqrt(), div(a), rem(a), cbrt(),
    hypot(a), exp(), exp2(), exp_m1(), ln(), log2(), log10(), ln_1p(), powf(a), sin(), cos(), tan(), asin(), acos(),
    atan(), atan2(a), sinh(), cosh(), tanh(), erf()
}

/// Multiplies in `f32`, and rounds back to 16 bits.
#[kernel(instances(<f16>, <bf16>))]
pub fn scale<T: Half>(factor: T, x: &[T], mut out: Output<T>) {
    out.iter_mut().for_each(|(i, out)| *out = T::narrow(x[i].widen() * factor.widen()));
}
