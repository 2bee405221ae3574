//! Writes small random programs, in HIP C++ or in safe Rust. `kernels/generated` runs each on the host and on the
//! GPU, and compares the results.
//!
//! A program is one function, which every thread runs. It has these parameters, and returns a checksum of every
//! variable and array that it declares:
//!
//! | Name | Type | Holds |
//! | --- | --- | --- |
//! | `words`, `bytes` | [`TABLE_LEN`] of `u32`, and of `i8` | Tables in global memory, to read |
//! | `common` | [`INPUT_LEN`] of `u64` | The same for all threads, so what depends on it alone runs on the scalar unit |
//! | `own` | [`INPUT_LEN`] of `u64` | Differs between threads, so branches on it diverge |
//! | `out` | [`ARRAY_LEN`] of `u64` | The thread's own part of global memory, to read and write |
//!
//! `statement` builds the body from the expressions of `expression`, which fills in the patterns of `forms` and
//! `index`. Every pattern is defined for all values of its operands, and every loop has a bound. So however the
//! pieces are put together, a program has one result, with no undefined behaviour and no panic.
//!
//! A program depends only on its language and its seed, and some tests rely on particular seeds. Any change to the
//! number or the order of the random draws gives every seed another program.

mod expression;
mod forms;
mod index;
mod statement;
mod types;

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use expression::Expression;
use types::Type;

/// The elements of `words` and of `bytes`.
pub const TABLE_LEN: usize = 1024;
/// The elements of `common` and of `own`.
pub const INPUT_LEN: usize = 4;
/// The elements of `out`, and of each array that a program declares.
pub const ARRAY_LEN: usize = 8;

/// The types and functions that the C++ programs use.
pub const HIP_SUPPORT: &str = include_str!("support.h");
/// The functions that the Rust programs use.
pub const RUST_SUPPORT: &str = include_str!("support.rs.in");

/// What a program is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// HIP C++, which the host's compiler also accepts once `__device__` is defined away.
    Hip,
    /// Safe Rust, with `core` alone.
    Rust,
}

impl Language {
    /// Whichever of the two values is for this language.
    fn pick<T>(self, rust: T, hip: T) -> T {
        if self == Self::Rust { rust } else { hip }
    }
}

/// The source of the function `program_SEED`.
pub fn program(language: Language, seed: u64) -> String {
    let signature = match language {
        Language::Rust => format!(
            "pub fn program_{seed}(words: &[u32; {TABLE_LEN}], bytes: &[i8; {TABLE_LEN}], \
             common: [u64; {INPUT_LEN}], own: [u64; {INPUT_LEN}], out: &mut [u64; {ARRAY_LEN}]) -> u64"
        ),
        Language::Hip => format!(
            "__device__ static u64 program_{seed}(const u32* words, const i8* bytes, \
             const u64* common, const u64* own, u64* out)"
        ),
    };
    format!("{signature} {{\n{}}}\n", Generator::new(language, seed).body())
}

/// A scalar variable of the program.
#[derive(Clone)]
struct Variable {
    name: String,
    ty: Type,
}

/// An array of the program, or one of its tables.
#[derive(Clone)]
struct Array {
    name: String,
    element: Type,
    len: usize,
}

/// What the next statement can refer to.
#[derive(Clone, Default)]
struct Scope {
    /// The variables that may be assigned.
    variables: Vec<Variable>,
    /// Loop counters, which are never assigned.
    counters: Vec<Variable>,
    /// The arrays that may be written.
    arrays: Vec<Array>,
    /// Expressions that have been used, of which later ones may be variations.
    earlier: Vec<Expression>,
}

/// One program, while it is being written.
struct Generator {
    language: Language,
    rng: SmallRng,
    /// The few types that this program works in. With all of them, most of its operations would be casts.
    palette: Vec<Type>,
    scope: Scope,
    /// How many names have been given out.
    name_count: usize,
    /// How many blocks enclose the next statement, within the function's own.
    nesting: usize,
    /// The function's body so far.
    text: String,
}

impl Generator {
    fn new(language: Language, seed: u64) -> Self {
        // The lowest bit gives the two languages unrelated programs for one seed.
        let mut rng = SmallRng::seed_from_u64((seed << 1) | language as u64);

        let mut palette = vec![Type::Bool, Type::Signed(8), Type::U32];
        // Two more integer types, and for some programs a float or a 128-bit integer too.
        palette.extend(Type::OTHER_INTEGERS.choose_multiple(&mut rng, 2));
        for (types, chance) in [(Type::FLOATS, 0.3), (Type::WIDE_INTEGERS, 0.15)] {
            if rng.random_bool(chance) {
                palette.extend(types.choose(&mut rng));
            }
        }
        Self { language, rng, palette, scope: Scope::default(), name_count: 0, nesting: 0, text: String::new() }
    }

    /// One of `items`, which must not be empty.
    fn choose<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.rng.random_range(..items.len())].clone()
    }

    /// One of the palette's types that is `wanted`. The palette always has `bool` and some integers.
    fn choose_type(&mut self, wanted: impl Fn(Type) -> bool) -> Type {
        let types: Vec<Type> = self.palette.iter().copied().filter(|&ty| wanted(ty)).collect();
        self.choose(&types)
    }

    /// A name that the program has not used yet, such as `v7`.
    fn new_name(&mut self, prefix: char) -> String {
        self.name_count += 1;
        format!("{prefix}{}", self.name_count)
    }
}
