//! Compiles five of candle's own CUDA files, unedited, and checks a sample of each one's kernels against the host.
//!
//! The files are read from where cargo unpacks `candle-kernels`, and cargo downloads that crate if it is missing.

use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::{env, fs};

use half::{bf16, f16};
use redroc::hip::{HipContext, HipModule, LaunchConfig};

use crate::format::{BF16, E4M3, F16};
use crate::{agrees, cuda};

const VERSION: &str = "0.11.1";
/// The shape of every tensor here. A row is longer than a wave, and the count is no multiple of a vector's width.
const ROWS: usize = 5;
const COLUMNS: usize = 131;
const COUNT: usize = ROWS * COLUMNS;

/// The folder of the `.cu` files.
fn sources() -> &'static PathBuf {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    let find = || {
        let home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")))?;
        let registries = fs::read_dir(home.join("registry/src")).ok()?.flatten();
        let mut crates = registries.map(|registry| registry.path().join(format!("candle-kernels-{VERSION}")));
        // cargo writes this file when it has unpacked the rest.
        crates.find(|folder| folder.join(".cargo-ok").is_file()).map(|folder| folder.join("src"))
    };
    FOLDER.get_or_init(|| {
        find().unwrap_or_else(|| {
            let mut cargo = Command::new(env!("CARGO"));
            let output =
                cargo.args(["info", "--registry=crates-io", &format!("candle-kernels@{VERSION}")]).output().unwrap();
            find().unwrap_or_else(|| panic!("cargo did not unpack candle-kernels: {output:?}"))
        })
    })
}

/// The type of a buffer's elements.
#[derive(Clone, Copy, Debug)]
enum Type {
    U8,
    U32,
    I64,
    F16,
    Bf16,
    F32,
    F64,
}

impl Type {
    /// candle's name for it.
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    fn encode(self, x: f64) -> Vec<u8> {
        match self {
            Self::U8 => vec![x as u8],
            Self::U32 => (x as u32).to_le_bytes().into(),
            Self::I64 => (x as i64).to_le_bytes().into(),
            Self::F16 => f16::from_f64(F16.nearest(x)).to_le_bytes().into(),
            Self::Bf16 => bf16::from_f64(BF16.nearest(x)).to_le_bytes().into(),
            Self::F32 => (x as f32).to_le_bytes().into(),
            Self::F64 => x.to_le_bytes().into(),
        }
    }

    fn decode(self, bytes: &[u8]) -> f64 {
        use bytemuck::pod_read_unaligned as read;
        match self {
            Self::U8 => bytes[0].into(),
            Self::U32 => read::<u32>(bytes).into(),
            Self::I64 => read::<i64>(bytes) as f64,
            Self::F16 => read::<f16>(bytes).into(),
            Self::Bf16 => read::<bf16>(bytes).into(),
            Self::F32 => read::<f32>(bytes).into(),
            Self::F64 => read(bytes),
        }
    }

    fn round(self, x: f64) -> f64 {
        self.decode(&self.encode(x))
    }

    /// The relative error of a few roundings.
    fn tolerance(self) -> f64 {
        match self {
            Self::F16 => 4.0 * F16.epsilon(),
            Self::Bf16 => 4.0 * BF16.epsilon(),
            Self::F32 => 2e-6,
            _ => 1e-14,
        }
    }

    /// A tensor of values between -4 and 4, in no order.
    fn sample(self, seed: usize) -> Vec<f64> {
        (0..COUNT).map(|i| self.round(4.0 * ((i * i + seed) as f64).sin())).collect()
    }
}

const FLOATS: [Type; 4] = [Type::F16, Type::Bf16, Type::F32, Type::F64];

/// A kernel's argument.
enum Argument<'a> {
    Size(usize),
    Int(usize),
    Float(f32),
    /// Dimensions and strides.
    Sizes(&'a [usize]),
    In(Type, &'a [f64]),
    /// The result, which starts as zeros, and the values that it must have.
    Out(Type, &'a [f64]),
}
use Argument::{Float, In, Int, Out, Size, Sizes};

/// The dimensions and strides of a tensor, and of its transpose.
const PLAIN: [usize; 4] = [ROWS, COLUMNS, COLUMNS, 1];
const TRANSPOSED: [usize; 4] = [COLUMNS, ROWS, 1, COLUMNS];

fn transposed(values: &[f64]) -> Vec<f64> {
    (0..COUNT).map(|i| values[i % ROWS * COLUMNS + i / ROWS]).collect()
}

fn map(values: &[f64], function: impl Fn(f64) -> f64) -> Vec<f64> {
    values.iter().map(|&x| function(x)).collect()
}

/// One compiled file, and how its next kernels are launched and judged.
struct File {
    module: Arc<HipModule>,
    config: LaunchConfig,
    tolerance: f64,
}

impl File {
    /// Compiles with the options of candle's own build.
    fn compile(name: &str) -> Self {
        let read = |name: &str| fs::read(sources().join(name)).unwrap();
        let mut compiler = cuda().name(name).option("--expt-relaxed-constexpr").option("-std=c++17").option("-O3");
        for header in ["binary_op_macros.cuh", "compatibility.cuh", "cuda_utils.cuh"] {
            compiler = compiler.header(header, read(header));
        }
        let code = compiler.compile(read(name)).unwrap_or_else(|error| panic!("{error}"));
        let module = HipContext::new(0).unwrap().load_module(&code).unwrap();
        Self { module, config: blocks(2, (128, 1)), tolerance: 0.0 }
    }

    /// Launches a kernel, and checks its result.
    #[track_caller]
    fn check(&self, name: &str, arguments: &[Argument]) {
        let stream = HipContext::new(0).unwrap().default_stream();
        let upload = |argument: &Argument| {
            let bytes = match *argument {
                Sizes(sizes) => bytemuck::cast_slice(sizes).to_vec(),
                In(kind, values) => values.iter().flat_map(|&x| kind.encode(x)).collect(),
                Out(kind, values) => kind.encode(0.0).repeat(values.len()),
                Size(_) | Int(_) | Float(_) => vec![0],
            };
            stream.clone_htod(&bytes).unwrap()
        };
        let mut buffers = Vec::from_iter(arguments.iter().map(upload));
        let ints = Vec::from_iter(arguments.iter().map(|argument| if let Int(x) = argument { *x as i32 } else { 0 }));

        let kernel = self.module.load_function(name).unwrap();
        let mut launch = stream.launch_builder(&kernel);
        for ((argument, buffer), int) in arguments.iter().zip(&mut buffers).zip(&ints) {
            match argument {
                Size(size) => launch.arg(size),
                Int(_) => launch.arg(int),
                Float(x) => launch.arg(x),
                Sizes(_) | In(..) | Out(..) => launch.arg(buffer),
            };
        }
        unsafe { launch.launch(self.config) }.unwrap();
        drop(launch);

        let output = arguments.iter().zip(&buffers).find(|(argument, _)| matches!(argument, Out(..)));
        let Some((&Out(kind, expected), buffer)) = output else { panic!("{name} has no result") };
        let bytes = stream.clone_dtoh(buffer).unwrap();
        for (i, (bytes, &expected)) in bytes.chunks(bytes.len() / expected.len()).zip(expected).enumerate() {
            let found = kind.decode(bytes);
            let expected = kind.round(expected);
            assert!(agrees(found, expected, self.tolerance), "{name} gives {found} at {i}, not {expected}");
        }
    }
}

fn blocks(count: usize, (width, height): (u32, u32)) -> LaunchConfig {
    LaunchConfig { grid_dim: (count as u32, 1, 1), block_dim: (width, height, 1), shared_mem_bytes: 0 }
}

#[test]
fn unary() {
    type Function = fn(f64) -> f64;
    let functions: [(&str, Function); 7] = [
        ("neg", |x| -x),
        ("exp", f64::exp),
        ("log", f64::ln),
        ("recip", f64::recip),
        ("round", f64::round),
        ("erf", libm::erf),
        ("silu", |x| x / (1.0 + (-x).exp())),
    ];
    let mut file = File::compile("unary.cu");
    for kind in FLOATS {
        file.tolerance = kind.tolerance();
        let mut x = kind.sample(0);
        x[..4].copy_from_slice(&[f64::NAN, f64::INFINITY, 0.0, -2.5]);
        for (name, function) in functions {
            let name = format!("u{name}_{}", kind.name());
            let expected = map(&x, function);
            file.check(&name, &[Size(COUNT), Size(2), Sizes(&PLAIN), In(kind, &x), Out(kind, &expected)]);
            let expected = transposed(&expected);
            file.check(&name, &[Size(COUNT), Size(2), Sizes(&TRANSPOSED), In(kind, &x), Out(kind, &expected)]);
        }
    }
}

#[test]
fn binary() {
    type Function = fn(f64, f64) -> f64;
    let functions: [(&str, Function); 5] = [
        ("badd", |x, y| x + y),
        ("bmul", |x, y| x * y),
        ("bdiv", |x, y| x / y),
        ("bmaximum", f64::max),
        ("lt", |x, y| (x < y).into()),
    ];
    let file = File::compile("binary.cu");
    for kind in FLOATS {
        let mut x = kind.sample(1);
        x[..2].copy_from_slice(&[f64::NEG_INFINITY, -0.0]);
        let y = kind.sample(2);
        for (name, function) in functions {
            let result = if name == "lt" { Type::U8 } else { kind };
            let name = format!("{name}_{}", kind.name());
            // With a stride of 0, the first row of `y` serves every row of `x`.
            for row_stride in [COLUMNS, 0] {
                let layout = [ROWS, COLUMNS, COLUMNS, 1, row_stride, 1];
                let expected =
                    Vec::from_iter((0..COUNT).map(|i| function(x[i], y[i / COLUMNS * row_stride + i % COLUMNS])));
                file.check(
                    &name,
                    &[Size(COUNT), Size(2), Sizes(&layout), In(kind, &x), In(kind, &y), Out(result, &expected)],
                );
            }
        }
    }
}

#[test]
fn cast() {
    let file = File::compile("cast.cu");
    let check = |name: &str, input: Argument, output: Argument| {
        file.check(name, &[Size(COUNT), Size(2), Sizes(&PLAIN), input, output]);
    };
    let awkward = [F16.awkward(), BF16.awkward(), E4M3.awkward()].concat();
    let awkward = Vec::from_iter(awkward.into_iter().cycle().take(COUNT));
    for from in FLOATS {
        let x = map(&awkward, |x| from.round(x));
        let bytes = map(&from.sample(3), |x| from.round(60.0 * x.abs()));
        for to in FLOATS {
            check(&format!("cast_{}_{}", from.name(), to.name()), In(from, &x), Out(to, &x));
        }
        for to in [Type::U8, Type::U32] {
            check(&format!("cast_{}_{}", from.name(), to.name()), In(from, &bytes), Out(to, &bytes));
        }
        let integers = Vec::from_iter((0..COUNT).map(|i| (i * i * i) as f64));
        check(&format!("cast_u32_{}", from.name()), In(Type::U32, &integers), Out(from, &integers));
    }
    // In E4M3, the codes from 0x38 are 1 and the next steps of an eighth.
    let codes = Vec::from_iter((0..COUNT).map(|i| (0x38 + i % 8) as f64));
    let values = map(&codes, |code| 1.0 + (code - 56.0) / 8.0);
    check("cast_f8_e4m3_bf16", In(Type::U8, &codes), Out(Type::Bf16, &values));
    check("cast_f32_f8_e4m3", In(Type::F32, &map(&values, |x| x + 0.05)), Out(Type::U8, &codes));
}

#[test]
fn indexing() {
    let file = File::compile("indexing.cu");
    let picked_rows = [4.0, 0.0, 4.0, 2.0, 1.0];
    let picked_columns = Vec::from_iter((0..COUNT).map(|i| (i * i % COLUMNS) as f64));
    for kind in FLOATS {
        let x = kind.sample(4);
        let in_picked_row = |i: usize| picked_rows[i / COLUMNS] as usize * COLUMNS + i % COLUMNS;
        let selected = Vec::from_iter((0..COUNT).map(|i| x[in_picked_row(i)]));
        let gathered = Vec::from_iter((0..COUNT).map(|i| x[i / COLUMNS * COLUMNS + picked_columns[i] as usize]));
        let mut sums = vec![0.0; COUNT];
        for (i, value) in x.iter().enumerate() {
            sums[in_picked_row(i)] += value;
        }

        for index in [Type::U8, Type::U32, Type::I64] {
            let name = |operation| format!("{operation}_{}_{}", index.name(), kind.name());
            // The last four are the sizes before the axis, along it in the two tensors, and after it.
            #[rustfmt::skip]
            let launches = [
                ("is", vec![Size(COUNT), Size(2), Sizes(&PLAIN), In(index, &picked_rows), In(kind, &x),
                            Out(kind, &selected), Size(1), Size(ROWS), Size(ROWS), Size(COLUMNS)]),
                ("gather", vec![Size(COUNT), In(index, &picked_columns), In(kind, &x),
                                Out(kind, &gathered), Size(ROWS), Size(COLUMNS), Size(COLUMNS), Size(1)]),
                ("ia", vec![In(index, &picked_rows), Size(ROWS), In(kind, &x),
                            Out(kind, &sums), Size(1), Size(ROWS), Size(ROWS), Size(COLUMNS)]),
            ];
            for (operation, arguments) in launches {
                file.check(&name(operation), &arguments);
            }
        }
    }
}

#[test]
fn reduce() {
    let mut file = File::compile("reduce.cu");
    for kind in FLOATS {
        let name = |operation| format!("{operation}_{}", kind.name());
        let x = kind.sample(5);
        // Every sum of these is exact, in any type and any order.
        let small = map(&x, |x| (x / 3.0).round() + 0.0);
        let each_row = |x: &[f64], reduce: fn(&[f64]) -> f64| Vec::from_iter(x.chunks(COLUMNS).map(reduce));
        let sums = each_row(&small, |row| row.iter().sum());
        let maxima = each_row(&x, |row| row.iter().copied().fold(f64::MIN, f64::max));

        file.tolerance = 0.0;
        file.config = blocks(ROWS, (128, 1));
        for (operation, x, expected) in [("fast_sum", &small, &sums), ("fast_max", &x, &maxima)] {
            let arguments = [Size(COUNT), Size(COLUMNS), Size(2), Sizes(&PLAIN), In(kind, x), Out(kind, expected)];
            file.check(&name(operation), &arguments);
        }
        // This one adds with atomics. It has room for a sixth row, so that no word is partly outside the buffer.
        let padded = [&sums[..], &[0.0]].concat();
        let info = [&PLAIN[..], &[COLUMNS, 1]].concat();
        file.check(&name("sum"), &[Size(COUNT), Size(2), Size(1), Sizes(&info), In(kind, &small), Out(kind, &padded)]);

        // These two shuffle. A block of `rmsnorm` has two rows, and so a wave of 64 has a different one in each half.
        file.tolerance = kind.tolerance().max(2e-6);
        let weights = &kind.sample(6)[..COLUMNS];
        let four_rows = &x[..4 * COLUMNS];
        let normalised = Vec::from_iter(four_rows.chunks(COLUMNS).flat_map(|row| {
            let scale = (row.iter().map(|x| x * x).sum::<f64>() / COLUMNS as f64 + 0.25).sqrt();
            row.iter().zip(weights).map(move |(x, weight)| x / scale * weight)
        }));
        file.config = blocks(2, (32, 2));
        let arguments =
            [In(kind, four_rows), Out(kind, &normalised), In(kind, weights), Int(COLUMNS), Int(32), Float(0.25)];
        file.check(&name("rmsnorm"), &arguments);

        let softmax = Vec::from_iter(small.chunks(COLUMNS).flat_map(|row| {
            let total: f64 = row.iter().map(|x| x.exp()).sum();
            row.iter().map(move |x| x.exp() / total)
        }));
        file.config = blocks(ROWS, (1, 32));
        file.check(&name("softmax"), &[In(kind, &small), Out(kind, &softmax), Int(COLUMNS)]);
    }
}
