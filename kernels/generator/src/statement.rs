//! Writes the body of a random program for testing the GPU compilers, one statement at a time.
//!
//! Each method appends lines to the program's text, and records what they declare in its scope. Each block ends by
//! mixing the variables and arrays that it declared into the checksum `sum`, so little is dead code. Tests compare that
//! checksum between the host and the GPU.
//!
//! The chances, counts and depths here are arbitrary: they shape the programs, which are valid with any of them.

use rand::Rng;

use crate::types::Type;
use crate::{ARRAY_LEN, Array, Generator, Language, Variable, forms};

/// How deeply branches and loops may nest.
const MAX_NESTING: usize = 2;
/// The levels of operations in a statement's expression. The number given to `expression`, `element` and `load` is such
/// a depth, and 0 gives a lone variable.
const DEPTH: u32 = 2;

impl Generator {
    /// Writes the whole function, without its braces.
    pub fn body(mut self) -> String {
        self.scope.arrays.push(Array { name: "out".into(), element: Type::U64, len: ARRAY_LEN });
        // `pick` takes the Rust text, and then the C++ text.
        self.line(self.language.pick("let mut sum: u64 = 0;", "u64 sum = 0;"));

        // One variable for each of the few scalar types that this program uses.
        for ty in self.palette.clone() {
            let input = self.input(ty);
            self.declare(ty, &input.to_string());
        }
        if self.rng.random_bool(0.5) {
            self.declare_array();
        }

        for _ in 0..self.rng.random_range(4..=8) {
            self.statement();
        }

        self.mix_variables(0);
        self.mix_declared_arrays();
        self.line("return sum;");
        self.text
    }

    /// Appends a line, with its indentation.
    fn line(&mut self, text: &str) {
        self.text += &format!("{}{text}\n", "    ".repeat(1 + self.nesting));
    }

    fn statement(&mut self) {
        let may_nest = self.nesting < MAX_NESTING;
        // The ranges are percentages. The share of an arm whose guard fails goes to the last arm.
        match self.rng.random_range(0..100) {
            0..10 if may_nest => self.branch(),
            10..18 if may_nest => self.bounded_loop(),
            18..21 if may_nest => self.switch(),
            21..29 if self.nesting > 0 => self.early_exit(),
            29..37 if self.language == Language::Rust => self.core_call(),
            37..47 => self.store(),
            47..65 => self.assignment(),
            65..80 => self.near_copies(),
            _ => self.declaration(),
        }
    }

    fn assignment(&mut self) {
        let variable = self.choose(&self.scope.variables.clone());
        let value = self.expression(variable.ty, DEPTH);
        self.line(&format!("{} = {value};", variable.name));
    }

    fn declaration(&mut self) {
        let ty = self.choose_type(|_| true);
        let value = self.expression(ty, DEPTH + 1);
        self.declare(ty, &value.to_string());
    }

    /// The statements between a pair of braces. If they are a loop's body, `counter` is the loop's counter.
    fn block(&mut self, counter: Option<Variable>) {
        let outer = self.scope.clone();
        self.scope.counters.extend(counter);
        self.nesting += 1;
        for _ in 0..self.rng.random_range(1..=2) {
            self.statement();
        }
        self.mix_variables(outer.variables.len());
        self.nesting -= 1;
        self.scope = outer;
    }

    /// Mixes the scope's variables from position `first` on into the checksum, and removes them from the scope.
    fn mix_variables(&mut self, first: usize) {
        for variable in self.scope.variables.split_off(first) {
            self.line(&format!("sum = mix(sum, {});", variable.ty.digest(&variable.name, self.language)));
        }
    }

    /// Mixes every array into the checksum except the first, `out`, which is compared directly.
    fn mix_declared_arrays(&mut self) {
        for array in self.scope.arrays.split_off(1) {
            let digest = array.element.digest("x", self.language);
            self.line(&match self.language {
                Language::Rust => format!("for x in {} {{ sum = mix(sum, {digest}); }}", array.name),
                Language::Hip => format!("for (auto x : {}) sum = mix(sum, {digest});", array.name),
            });
        }
    }

    /// Declares a new variable with this initial value.
    fn declare(&mut self, ty: Type, value: &str) {
        let name = self.new_name('v');
        self.line(&self.language.pick(format!("let mut {name}: {ty} = {value};"), format!("{ty} {name} = {value};")));
        self.scope.variables.push(Variable { name, ty });
    }

    fn declare_array(&mut self) {
        let name = self.new_name('a');
        let element = self.choose_type(Type::is_integer);
        let values: [String; ARRAY_LEN] = std::array::from_fn(|_| self.expression(element, 0).to_string());
        let values = values.join(", ");
        self.line(&match self.language {
            Language::Rust => format!("let mut {name}: [{element}; {ARRAY_LEN}] = [{values}];"),
            Language::Hip => format!("{element} {name}[{ARRAY_LEN}] = {{{values}}};"),
        });
        self.scope.arrays.push(Array { name, element, len: ARRAY_LEN });
    }

    /// Declares a few variables with nearly the same value, as a stencil or a loop that is unrolled by hand does.
    fn near_copies(&mut self) {
        let ty = self.choose_type(|_| true);
        let original = if self.rng.random() { self.load(1) } else { self.expression(ty, DEPTH) };
        self.declare(original.ty, &original.to_string());
        for _ in 0..self.rng.random_range(1..=2) {
            let copy = self.variation(&original);
            self.declare(copy.ty, &copy.to_string());
        }
    }

    /// Assigns to an element of an array.
    fn store(&mut self) {
        let array = self.choose(&self.scope.arrays.clone());
        let element = self.element(&array, 1);
        let value = self.expression(array.element, DEPTH);
        self.line(&format!("{element} = {value};"));
        // Later expressions may be variations of this one, and so read at or near the index that was just written.
        self.scope.earlier.push(element);
    }

    /// An `if`, with or without an `else`.
    fn branch(&mut self) {
        let condition = self.expression(Type::Bool, DEPTH);
        self.line(&format!("if ({condition}) {{"));
        self.block(None);
        if self.rng.random() {
            self.line("} else {");
            self.block(None);
        }
        self.line("}");
    }

    /// A loop of a few rounds. Their number is a constant, which invites unrolling, or may differ between threads.
    fn bounded_loop(&mut self) {
        let name = self.new_name('k');
        let ty = self.choose_type(Type::is_integer);
        let rounds = if self.rng.random_bool(0.3) {
            self.rng.random_range(2..=3).to_string()
        } else {
            format!("({} & 7)", self.expression(ty, 1))
        };
        self.line(&match self.language {
            Language::Rust => format!("for {name} in 0{ty}..{rounds} {{"),
            Language::Hip => format!("for ({ty} {name} = 0, end = {rounds}; {name} < end; ++{name}) {{"),
        });
        self.block(Some(Variable { name, ty }));
        self.line("}");
    }

    /// A `match` or `switch` whose cases share arms. In C++, an arm sometimes falls through.
    fn switch(&mut self) {
        let value = self.expression(Type::U32, 1);
        let keyword = self.language.pick("match", "switch");
        self.line(&format!("{keyword} ({value} & 7) {{"));
        let arms =
            self.language.pick(["0 | 5 =>", "1..=2 =>", "_ =>"], ["case 0: case 5:", "case 1 ... 2:", "default:"]);
        for arm in arms {
            self.line(&format!("{arm} {{"));
            self.block(None);
            let falls_through = self.rng.random_bool(0.2);
            self.line(if self.language == Language::Rust || falls_through { "}" } else { "} break;" });
        }
        self.line("}");
    }

    /// A conditional `return`, or within a loop perhaps a `break` or `continue`.
    fn early_exit(&mut self) {
        let condition = self.expression(Type::Bool, DEPTH);
        let is_in_loop = !self.scope.counters.is_empty();
        let exits: &[&str] = if is_in_loop { &["break", "continue", "return sum"] } else { &["return sum"] };
        let exit = self.choose(exits);
        self.line(&format!("if ({condition}) {{ {exit}; }}"));
    }

    /// One of [`forms::CORE`], Rust's calls of slice and iterator methods, after the declarations of the variables that
    /// it may use. In its pattern, `$A` is the array and `$T` the element type. It leaves any result in `v`.
    fn core_call(&mut self) {
        let array = self.choose(&self.scope.arrays.clone());
        let ty = array.element;
        let i = self.expression(Type::U32, 0);
        let j = self.expression(Type::U32, 0);
        let value = self.expression(ty, 1);
        let call = self.choose(forms::CORE).replace("$A", &array.name).replace("$T", &ty.to_string());

        self.line(&format!("let i = {i} as usize % {ARRAY_LEN};"));
        self.line(&format!("let j = {j} as usize % {ARRAY_LEN};"));
        self.line("let part = i.min(j)..i.max(j) + 1;");
        self.line(&format!("let mut v: {ty} = {value};"));
        self.line(&call);
        self.declare(ty, "v");
    }
}
