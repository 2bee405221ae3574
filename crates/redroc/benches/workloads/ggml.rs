//! Times single operations of ggml, the library behind llama.cpp, as Debian builds it for ROCm.
//!
//! ggml is loaded at run time, so that the benchmark builds without it. Each operation also runs on ggml's CPU backend,
//! with the same inputs, and the results must agree.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::null;

use libloading::Library;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use redroc_timing::{Samples, seconds};

use crate::{RUNS, Result};

/// The ROCm release that Debian's ggml is built for, and the packages to fetch with it.
pub const ROCM: &str = "6.4";
pub const PACKAGES: [&str; 1] = ["libggml0-backend-hip"];

// Values of `enum ggml_type`.
const F32: c_int = 0;
const F16: c_int = 1;
const Q8_0: c_int = 8;

/// The limit that ggml's own tests set on these operations' squared error, relative to the squared result.
const MAX_ERROR: f64 = 5e-4;

/// A pointer to any of ggml's objects.
type Handle = *const c_void;

/// Calls one of ggml's functions. Each argument has its C type after it, and the result's type comes last.
macro_rules! call {
    ($library:expr, $name:ident($($argument:expr => $type:ty),*) $(-> $result:ty)?) => {{
        // SAFETY: each use gives the signature in ggml's headers, with objects that ggml made and that are never freed,
        // and with buffers of the sizes that it gives.
        unsafe { $library.get::<unsafe extern "C" fn($($type),*) $(-> $result)?>(stringify!($name))?($($argument),*) }
    }};
}

/// `struct ggml_init_params`.
#[repr(C)]
struct InitParameters {
    bytes: usize,
    buffer: Handle,
    /// The tensors' data is allocated later, by a backend.
    no_alloc: bool,
}

struct Input {
    tensor: Handle,
    data_type: c_int,
    /// The innermost axis comes first.
    shape: [i64; 3],
}

/// An operation that is being built.
pub struct Operation<'a> {
    ggml: &'a Library,
    context: Handle,
    inputs: Vec<Input>,
}

/// Adds an operation's inputs, and returns its result.
type Build = fn(&mut Operation) -> Result<Handle>;

/// 1024×1024 weights in Q8_0, times 64 rows.
pub fn quantized_product(operation: &mut Operation) -> Result<Handle> {
    let weights = operation.input(Q8_0, [1024, 1024, 1])?;
    let rows = operation.input(F32, [1024, 64, 1])?;
    let Operation { ggml, context, .. } = *operation;
    Ok(call!(ggml, ggml_mul_mat(context => Handle, weights => Handle, rows => Handle) -> Handle))
}

/// Attention with 8 heads of 128, for 64 queries and 256 keys.
pub fn attention(operation: &mut Operation) -> Result<Handle> {
    let queries = operation.input(F32, [128, 64, 8])?;
    let keys = operation.input(F16, [128, 256, 8])?;
    let values = operation.input(F16, [128, 256, 8])?;
    let mask = operation.input(F16, [256, 64, 1])?;
    let scale = 128f32.sqrt().recip();
    let Operation { ggml, context, .. } = *operation;
    // The two zeros turn off the position bias and the cap on the logits.
    Ok(call!(ggml, ggml_flash_attn_ext(
        context => Handle, queries => Handle, keys => Handle, values => Handle, mask => Handle,
        scale => f32, 0.0 => f32, 0.0 => f32
    ) -> Handle))
}

impl Operation<'_> {
    fn input(&mut self, data_type: c_int, shape: [i64; 3]) -> Result<Handle> {
        let tensor = call!(self.ggml, ggml_new_tensor(
            self.context => Handle, data_type => c_int, 3 => c_int, shape.as_ptr() => *const i64
        ) -> Handle);
        self.inputs.push(Input { tensor, data_type, shape });
        Ok(tensor)
    }

    /// Gives each input the same random values from −1 to 1 every time.
    fn fill_inputs(&self) -> Result<()> {
        let mut random = SmallRng::seed_from_u64(1);
        for &Input { tensor, data_type, shape: [columns, rows, planes] } in &self.inputs {
            let values = Vec::from_iter((0..columns * rows * planes).map(|_| random.random_range(-1f32..1.0)));
            // No type takes more room than `f32`.
            let mut converted = vec![0u32; values.len()];
            let bytes = call!(self.ggml, ggml_quantize_chunk(
                data_type => c_int, values.as_ptr() => *const f32, converted.as_mut_ptr() => *mut u32,
                0 => i64, rows * planes => i64, columns => i64, null() => *const f32
            ) -> usize);
            call!(self.ggml, ggml_backend_tensor_set(
                tensor => Handle, converted.as_ptr() => *const u32, 0 => usize, bytes => usize
            ));
        }
        Ok(())
    }
}

/// Runs an operation repeatedly on one of ggml's devices. Returns the times, and the result.
fn run_on(ggml: &Library, device: &CStr, build: Build) -> Result<(Samples, Vec<f32>)> {
    let backend = call!(ggml, ggml_backend_init_by_name(device.as_ptr() => *const c_char, null() => Handle) -> Handle);
    if backend.is_null() {
        return Err(format!("ggml has no device {device:?}").into());
    }
    // The context holds only descriptions, for which this is ample.
    let parameters = InitParameters { bytes: 16 << 20, buffer: null(), no_alloc: true };
    let context = call!(ggml, ggml_init(parameters => InitParameters) -> Handle);
    let mut operation = Operation { ggml, context, inputs: Vec::new() };
    let result = build(&mut operation)?;

    let graph = call!(ggml, ggml_new_graph(context => Handle) -> Handle);
    call!(ggml, ggml_build_forward_expand(graph => Handle, result => Handle));
    if call!(ggml, ggml_backend_alloc_ctx_tensors(context => Handle, backend => Handle) -> Handle).is_null() {
        return Err("ggml cannot allocate the tensors".into());
    }
    operation.fill_inputs()?;

    let compute = || -> Result<()> {
        let status = call!(ggml, ggml_backend_graph_compute(backend => Handle, graph => Handle) -> c_int);
        if status == 0 { Ok(()) } else { Err(format!("ggml failed with status {status}").into()) }
    };
    let times = RUNS.repeat(|| seconds(compute))?;

    let bytes = call!(ggml, ggml_nbytes(result => Handle) -> usize);
    let mut values = vec![0f32; bytes / 4];
    call!(ggml, ggml_backend_tensor_get(result => Handle, values.as_mut_ptr() => *mut f32, 0 => usize, bytes => usize));
    Ok((times, values))
}

/// The times of an operation on the first GPU. Fails if its result differs from the CPU's.
pub fn time(build: Build) -> Result<Samples> {
    // SAFETY: ggml's constructors are sound to run. It stays loaded, since its backends are never shut down.
    let ggml = &*Box::leak(Box::new(unsafe { Library::new("libggml.so.0") }?));
    // `cargo redroc` points this variable at the `usr` folder of the fetched packages.
    let folder = std::env::var("ROCM_PATH")? + "/lib/x86_64-linux-gnu/ggml/backends0";
    for file in ["libggml-hip.so", "libggml-cpu-haswell.so"] {
        let path = CString::new(format!("{folder}/{file}"))?;
        if call!(ggml, ggml_backend_load(path.as_ptr() => *const c_char) -> Handle).is_null() {
            return Err(format!("ggml cannot load {path:?}").into());
        }
    }

    let (times, on_gpu) = run_on(ggml, c"ROCm0", build)?;
    let (_, on_cpu) = run_on(ggml, c"CPU", build)?;
    let squared_error: f64 = on_gpu.iter().zip(&on_cpu).map(|(gpu, cpu)| f64::from(gpu - cpu).powi(2)).sum();
    let error = squared_error / on_cpu.iter().map(|&cpu| f64::from(cpu).powi(2)).sum::<f64>();
    if error < MAX_ERROR { Ok(times) } else { Err(format!("the GPU's result has an error of {error:.1e}").into()) }
}
