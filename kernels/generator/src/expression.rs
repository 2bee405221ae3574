//! Draws the expressions of the random programs that test the GPU compilers.
//!
//! An expression is a tree, in which each node is a piece of source with holes for its operands. The inner nodes come
//! from [`forms`], and the leaves are variables, inputs and literals.
//!
//! Much of an optimiser looks for computations that are nearly the same, which independent draws would seldom give. So
//! some expressions are variations: a copy of an earlier one, with a small change to one part. The chances and weights
//! in this file are arbitrary, and affect only how often each shape occurs.

use std::fmt;

use rand::Rng;
use rand::seq::IndexedRandom;

use crate::forms::{self, Form};
use crate::types::Type;
use crate::{Array, Generator, INPUT_LEN, TABLE_LEN};

/// A node of an expression's tree. `Display` gives its source.
#[derive(Clone)]
pub struct Expression {
    pub ty: Type,
    /// The source, with an `@` in place of each operand. Any other operand of the same type would do as well.
    pub pattern: String,
    pub operands: Vec<Expression>,
}

impl Expression {
    /// An expression without operands.
    pub fn leaf(ty: Type, text: String) -> Self {
        Self { ty, pattern: text, operands: Vec::new() }
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut operands = self.operands.iter();
        for text in self.pattern.split('@') {
            f.write_str(text)?;
            if let Some(operand) = operands.next() {
                operand.fmt(f)?;
            }
        }
        Ok(())
    }
}

impl Generator {
    /// An expression of about `depth` levels of operations.
    pub fn expression(&mut self, ty: Type, depth: u32) -> Expression {
        if depth == 0 {
            return self.variable(ty);
        }
        // The ranges are percentages. Some arms give another type than `ty`, which the last line converts.
        let expression = match self.rng.random_range(0..100) {
            0..5 => return self.variable(ty),
            5..15 => {
                let from = self.choose_type(|from| from != ty);
                self.expression(from, depth - 1)
            }
            15..30 => self.load(depth - 1),
            30..50 if !self.scope.earlier.is_empty() => {
                let earlier = self.rng.random_range(..self.scope.earlier.len());
                self.variation(&self.scope.earlier[earlier].clone())
            }
            _ => self.operation(ty, depth - 1),
        };
        // Recorded so that a later expression can be a variation of this one.
        self.scope.earlier.push(expression.clone());
        self.cast(expression, ty)
    }

    /// Converts `value` to `ty`, unless it has that type already.
    pub fn cast(&self, value: Expression, ty: Type) -> Expression {
        if value.ty == ty {
            return value;
        }
        Expression { ty, pattern: value.ty.cast(ty, self.language), operands: vec![value] }
    }

    /// One of the program's inputs.
    pub fn input(&mut self, ty: Type) -> Expression {
        // `own` differs between threads, and is drawn twice as often as `common`, which they all share.
        let array = self.choose(&["own", "own", "common"]);
        let text = format!("{array}[{}]", self.rng.random_range(..INPUT_LEN));
        match ty {
            // True for between a quarter and three quarters of the values of the input's low byte.
            Type::Bool => Expression::leaf(ty, format!("({text} % 256 < {})", self.rng.random_range(64..192))),
            // A narrow value from memory, since the optimiser would keep a truncated one in its wide form.
            _ if ty.bits() == 8 => {
                let index = self.language.pick(format!("{text} as usize"), text);
                self.cast(Expression::leaf(Type::Signed(8), format!("bytes[{index} % {TABLE_LEN}]")), ty)
            }
            // A float is sometimes made from raw bits, so that there are subnormals, infinities and NaNs.
            Type::Float(_) if self.rng.random() => Expression::leaf(ty, format!("{ty}_from({text})")),
            _ => self.cast(Expression::leaf(Type::U64, text), ty),
        }
    }

    /// A variable or a loop counter, preferably one that needs no cast. If none is in scope, an input.
    fn variable(&mut self, ty: Type) -> Expression {
        let visible = [&self.scope.variables[..], &self.scope.counters].concat();
        let weight = |other: Type| if other == ty { 20 } else { 1 };
        match visible.choose_weighted(&mut self.rng, |variable| weight(variable.ty)) {
            Ok(variable) => self.cast(Expression::leaf(variable.ty, variable.name.clone()), ty),
            Err(_) => self.input(ty),
        }
    }

    /// One of the operations in [`forms`] that give a `ty`, with operands of up to `depth` levels.
    fn operation(&mut self, ty: Type, depth: u32) -> Expression {
        let mut operand_type = ty;
        let forms: &[Form] = match ty {
            Type::Bool if self.rng.random_bool(0.3) => forms::LOGICAL,
            Type::Bool => {
                operand_type = self.choose_type(|other| other != Type::Bool);
                forms::COMPARISON
            }
            Type::Float(_) => forms::FLOAT,
            _ if self.rng.random_bool(0.2) => forms::RARER_INTEGER,
            _ => forms::INTEGER,
        };
        let pattern = self.choose_pattern(forms);
        // `fill` gives its result the operands' type, which is wrong for a comparison.
        Expression { ty, ..self.fill(pattern, operand_type, depth) }
    }

    /// The pattern of one of `forms`, in the program's language.
    fn choose_pattern(&mut self, forms: &[Form]) -> &'static str {
        let [rust, hip] = self.choose(forms);
        self.language.pick(rust, hip)
    }

    /// Fills in a pattern of [`forms`] with random operands, where `ty` is the pattern's `$T`.
    ///
    /// `$U` is an unsigned type of at least 32 bits, in which C++ wraps, and `$M` is the largest shift of `$T`. An
    /// operand is written `@t` for a `$T`, `@b` for a `bool`, or `@n` for a `u32`.
    fn fill(&mut self, form: &str, ty: Type, depth: u32) -> Expression {
        let form = form
            .replace("$T", &ty.to_string())
            .replace("$U", &Type::Unsigned(ty.bits().max(32)).to_string())
            .replace("$M", &(ty.bits() - 1).to_string());

        // Each piece after the first starts with the letter that gives its operand's type.
        let mut pieces = form.split('@');
        let mut filled = Expression::leaf(ty, pieces.next().unwrap_or_default().into());
        for piece in pieces {
            let (kind, text) = piece.split_at(1);
            let operand_type = match kind {
                "b" => Type::Bool,
                "n" => Type::U32,
                _ => ty,
            };
            // A literal as the first operand would often make the whole operation a constant.
            let operand = if !filled.operands.is_empty() && self.rng.random_bool(0.25) {
                Expression::leaf(operand_type, self.literal(operand_type))
            } else {
                let operand_depth = self.rng.random_range(..=depth);
                self.expression(operand_type, operand_depth)
            };
            filled.operands.push(operand);
            filled.pattern += &format!("@{text}");
        }
        filled
    }

    /// An element of a table or of an array.
    pub fn load(&mut self, depth: u32) -> Expression {
        let table = |name: &str, element: Type| Array { name: name.into(), element, len: TABLE_LEN };
        let tables = [table("words", Type::U32), table("bytes", Type::Signed(8))];
        let array = self.choose(&[&tables[..], &self.scope.arrays].concat());
        self.element(&array, depth)
    }

    /// A copy of `original`, with a small change to one of its operands or to a part of one.
    pub fn variation(&mut self, original: &Expression) -> Expression {
        let mut copy = original.clone();
        let mut part = &mut copy;
        // Descends to an operand if there is one, and sometimes further.
        let mut chance_of_descent = 1.0;
        while !part.operands.is_empty() && self.rng.random_bool(chance_of_descent) {
            let operand = self.rng.random_range(..part.operands.len());
            part = &mut part.operands[operand];
            chance_of_descent = 0.3;
        }
        *part = self.small_change(part.clone());
        copy
    }

    /// A variable in place of `value`, or `value` with one more operation applied to it.
    fn small_change(&mut self, value: Expression) -> Expression {
        let ty = value.ty;
        if self.rng.random_bool(0.2) {
            return self.variable(ty);
        }
        // `fill` draws a first operand, for which `value` is then substituted.
        let mut changed = match ty {
            Type::Bool => self.fill("(!@b)", ty, 0),
            Type::Float(_) => self.fill("(-@t)", ty, 0),
            _ => {
                // Adds, subtracts, multiplies or xors, with a literal as the second operand.
                let pattern = self.choose_pattern(forms::STEPS);
                let mut step = self.fill(pattern, ty, 0);
                step.operands[1] = Expression::leaf(ty, self.literal(ty));
                step
            }
        };
        changed.operands[0] = value;
        changed
    }
}
