//! Draws array indices that are in bounds by construction, for the random programs that test the GPU compilers.
//!
//! A mask around every index would hide the arithmetic from the passes that work on addresses. So an index is a
//! constant and a few terms, `40 + 2 * (a & 7) - b`, in which each term has a known range. Terms are drawn while
//! their ranges together fit the array, and the constant then moves the least possible sum to zero or above.

use std::ops::RangeInclusive;

use rand::Rng;
use rand::seq::IndexedRandom;

use crate::expression::Expression;
use crate::types::Type;
use crate::{Array, Generator, Language};

/// A kind of term that an index may add or subtract.
struct Term {
    operand: Type,
    /// The source, with `@` for the operand. It is the same in both languages.
    pattern: &'static str,
    /// The values that the term has over all operands.
    values: RangeInclusive<i64>,
    /// How often the term is drawn. Unmasked operands are favoured, since nothing stands between them and the address.
    weight: u32,
}

static TERMS: [Term; 9] = [
    Term { operand: Type::Bool, pattern: "@", values: 0..=1, weight: 6 },
    Term { operand: Type::Signed(8), pattern: "@", values: -128..=127, weight: 4 },
    Term { operand: Type::Unsigned(8), pattern: "@", values: 0..=255, weight: 2 },
    Term { operand: Type::U32, pattern: "(@ & 3)", values: 0..=3, weight: 1 },
    Term { operand: Type::U32, pattern: "(@ & 7)", values: 0..=7, weight: 2 },
    Term { operand: Type::U64, pattern: "(@ & 63)", values: 0..=63, weight: 2 },
    Term { operand: Type::Unsigned(16), pattern: "(@ % 5)", values: 0..=4, weight: 1 },
    Term { operand: Type::Signed(32), pattern: "(@ % 3)", values: -2..=2, weight: 1 },
    Term { operand: Type::Signed(32), pattern: "(@ >> 28)", values: -8..=7, weight: 1 },
];

impl Generator {
    /// An element of the array, to read or to assign.
    pub fn element(&mut self, array: &Array, depth: u32) -> Expression {
        // Listing a choice several times, here and for `scale`, makes it that much likelier.
        let index_type = self.choose(&[Type::Signed(32), Type::U32, Type::Signed(64), Type::Signed(64), Type::U64]);
        let is_signed = matches!(index_type, Type::Signed(_));
        // How much wider the range of the terms' sum may still grow, and the least value of that sum.
        let mut spare_elements = array.len as i64 - 1;
        let mut least_sum: i64 = 0;
        let mut terms = String::new();
        let mut operands = Vec::new();

        for _ in 0..self.rng.random_range(1..=3) {
            let term = TERMS.choose_weighted(&mut self.rng, |term| term.weight).expect("the weights are positive");
            let scale: i64 = self.choose(&[1, 1, 1, 1, 1, 1, 2, 3]);
            // The distance from the scaled term's least value to its greatest.
            let span = scale * (term.values.end() - term.values.start());
            let may_be_negative = *term.values.start() < 0;
            if span > spare_elements || (may_be_negative && !is_signed) {
                continue;
            }

            let is_subtracted = self.rng.random_bool(0.4);
            spare_elements -= span;
            // A subtracted term lowers the sum most at its greatest value, and an added one at its least.
            least_sum += scale * if is_subtracted { -term.values.end() } else { *term.values.start() };

            let sign = if is_subtracted { '-' } else { '+' };
            let factor = if scale == 1 { String::new() } else { format!("{scale} * ") };
            let value = term.operand.cast(index_type, self.language).replace('@', term.pattern);
            terms += &format!(" {sign} {factor}{value}");
            let operand_depth = self.rng.random_range(..=depth);
            operands.push(self.expression(term.operand, operand_depth));
        }

        // Subtracting `least_sum` makes the least index 0, and the random part moves the whole range within the array.
        // The constant comes first in the source, so no partial sum is negative either.
        let constant = self.rng.random_range(0..=spare_elements) - least_sum;
        let pattern = match self.language {
            Language::Rust => format!("{}[({constant}{index_type}{terms}) as usize]", array.name),
            Language::Hip => format!("{}[{index_type}({constant}){terms}]", array.name),
        };
        Expression { ty: array.element, pattern, operands }
    }
}
