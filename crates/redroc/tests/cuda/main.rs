//! Tests CUDA source under hipRTC, against results that are worked out on the host. Run it on a GPU of each wave size.
//!
//! Most tests are a [`Table`] of C++ expressions, each with a Rust closure that gives its value. A whole table is one
//! kernel, since compiling takes far longer than running.

#![allow(clippy::undocumented_unsafe_blocks, reason = "each launch has buffers of the sizes that its kernel uses")]

mod candle;
mod floats;
mod format;
mod intrinsics;
mod options;
mod unsupported;
mod warps;

use std::fmt::Write;

use redroc::hip::{HipContext, LaunchConfig};
use redroc::rtc::Compiler;

/// The threads in a block of a [`Table`]'s kernel. That is three warps, so a GPU with 64 lanes has one partial wave.
const BLOCK: usize = 96;

fn cuda() -> Compiler {
    Compiler::new().cuda()
}

/// On an NVIDIA GPU, the tables show that their expected values are those of CUDA itself.
fn is_amd() -> bool {
    HipContext::new(0).unwrap().properties().arch.processor().starts_with("gfx")
}

/// What a thread's expressions see: the `double`s `a`, `b` and `c`, and its own number, `i`.
#[derive(Clone, Copy, Debug)]
struct Input {
    a: f64,
    b: f64,
    c: f64,
    i: usize,
}

/// Expressions that every thread evaluates, and the value that each must have there.
struct Table {
    inputs: Vec<[f64; 3]>,
    rows: Vec<Row>,
}

struct Row {
    expression: String,
    expected: Vec<f64>,
    /// The relative error that is allowed. With none, zeros must also have the same sign.
    tolerance: f64,
}

impl Table {
    /// A table with a thread for each input. The inputs are repeated to fill the last block.
    fn new(inputs: impl IntoIterator<Item = [f64; 3]>) -> Self {
        let inputs = Vec::from_iter(inputs);
        let threads = inputs.len().next_multiple_of(BLOCK);
        Self { inputs: inputs.into_iter().cycle().take(threads).collect(), rows: Vec::new() }
    }

    /// A table with a thread for each pair of `values`. Its `c` is another of them.
    fn of_pairs(values: &[f64]) -> Self {
        let count = values.len();
        Self::new(
            (0..count * count).map(|i| [values[i / count], values[i % count], values[(i / count + 3 * i) % count]]),
        )
    }

    fn exact<T: Into<f64>>(&mut self, expression: impl Into<String>, host: impl Fn(Input) -> T) {
        self.close(expression, 0.0, host);
    }

    fn close<T: Into<f64>>(&mut self, expression: impl Into<String>, tolerance: f64, host: impl Fn(Input) -> T) {
        let inputs = self.inputs.iter().enumerate().map(|(i, &[a, b, c])| Input { a, b, c, i });
        let expected = inputs.map(|input| host(input).into()).collect();
        self.rows.push(Row { expression: expression.into(), expected, tolerance });
    }

    /// Runs the table, and fails with the first wrong value of each row. `head` is the source before the kernel.
    #[track_caller]
    fn check(&self, compiler: Compiler, head: &str) {
        let code = compiler.compile(self.source(head)).unwrap_or_else(|error| panic!("{error}"));
        // Our headers must cause no warning. NVRTC has warnings of its own about the table.
        assert!(code.log().is_empty() || !is_amd(), "{}", code.log());
        let context = HipContext::new(0).unwrap();
        let stream = context.default_stream();
        let kernel = context.load_module(&code).unwrap().load_function("table").unwrap();
        let threads = self.inputs.len();
        let inputs = stream.clone_htod(self.inputs.as_flattened()).unwrap();
        let mut out = stream.alloc_zeros::<f64>(threads * self.rows.len()).unwrap();
        // The block has two dimensions, so that a lane cannot be told from `threadIdx.x`.
        let block_dim = (12, BLOCK as u32 / 12, 1);
        let config = LaunchConfig { grid_dim: ((threads / BLOCK) as u32, 1, 1), block_dim, shared_mem_bytes: 0 };
        unsafe { stream.launch_builder(&kernel).arg(&inputs).arg(&mut out).launch(config) }.unwrap();

        let mut mistakes = String::new();
        for (row, found) in self.rows.iter().zip(stream.clone_dtoh(&out).unwrap().chunks(threads)) {
            if let Some(i) = (0..threads).find(|&i| !agrees(found[i], row.expected[i], row.tolerance)) {
                let Row { expression, expected, .. } = row;
                let inputs = self.inputs[i];
                writeln!(mistakes, "{expression} is {:?}, not {:?}, at {i} for {inputs:?}", found[i], expected[i])
                    .unwrap();
            }
        }
        assert!(mistakes.is_empty(), "{mistakes}");
    }

    fn source(&self, head: &str) -> String {
        let mut source = format!(
            r#"{head}
            extern "C" __global__ void __launch_bounds__({BLOCK}, 64) table(const double* inputs, double* out) {{
                const unsigned i = (blockIdx.x * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
                const double a = inputs[3 * i], b = inputs[3 * i + 1], c = inputs[3 * i + 2];
            "#
        );
        for (index, row) in self.rows.iter().enumerate() {
            writeln!(source, "out[{} + i] = {};", index * self.inputs.len(), row.expression).unwrap();
        }
        source + "}"
    }
}

/// Whether a value is the expected one, within a relative `tolerance`. Any NaN matches any other.
fn agrees(found: f64, expected: f64, tolerance: f64) -> bool {
    let is_same = found.to_bits() == expected.to_bits() || (found.is_nan() && expected.is_nan());
    is_same || (tolerance > 0.0 && expected.is_finite() && (found - expected).abs() <= tolerance * expected.abs())
}
