//! Runs one case with ggml's backend for AMD GPUs, which is loaded from beside HIP.

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::null_mut;

use anyhow::{Context, Result, bail, ensure};
use half::f16;
use libloading::Library;
use redroc_ops::BlockFormat;

use crate::{Case, KEY_HEADS, QUERY_HEADS, causal_mask};

/// Any of ggml's objects.
type Object = *mut c_void;

// ggml's numbers for its types.
const F32: c_int = 0;
const F16: c_int = 1;

/// `ggml_init_params`.
#[repr(C)]
struct InitParams {
    bytes: usize,
    memory: *mut c_void,
    leaves_data_to_a_backend: bool,
}

fn type_number(format: BlockFormat) -> Result<c_int> {
    Ok(match format {
        BlockFormat::Q4_0 => 2,
        BlockFormat::Q8_0 => 8,
        BlockFormat::Q4K => 12,
        BlockFormat::Q6K => 14,
        other => bail!("no case has {other}"),
    })
}

pub fn run(case: Case) -> Result<()> {
    let folder = redroc::sys::hip::LIBRARY.load()?.parent().context("HIP is in no folder")?;
    // SAFETY: ggml's initialisers have no preconditions.
    let library = unsafe { Library::new(folder.join("libggml.so.0")) }.context("fetch ggml first; see main.rs")?;
    // Its threads and exit handlers outlast this function.
    let library = &*Box::leak(Box::new(library));

    // Calls a function of ggml, with each argument's C type after it.
    macro_rules! call {
        ($function:ident($($argument:expr => $type:ty),*) -> $result:ty) => {
            // SAFETY: the types are those of ggml.h and ggml-backend.h, and each object is one that ggml has made.
            unsafe {
                library.get::<unsafe extern "C" fn($($type),*) -> $result>(stringify!($function))?($($argument),*)
            }
        };
    }

    let backend_file =
        CString::new(folder.join("ggml/backends0/libggml-hip.so").into_os_string().into_encoded_bytes())?;
    call!(ggml_backend_load(backend_file.as_ptr() => *const c_char) -> Object);
    let backend = call!(ggml_backend_init_by_name(c"ROCm0".as_ptr() => *const c_char, null_mut() => Object) -> Object);
    ensure!(!backend.is_null(), "ggml finds no GPU");
    // The context only has to hold the descriptions of a few tensors, and a graph.
    let params = InitParams { bytes: 16 << 20, memory: null_mut(), leaves_data_to_a_backend: true };
    let context = call!(ggml_init(params => InitParams) -> Object);

    // ggml lists axes from the innermost out.
    let tensor = |number: c_int, shape: [usize; 3]| -> Result<Object> {
        let [a, b, c] = shape.map(|len| len as i64);
        Ok(call!(ggml_new_tensor_3d(context => Object, number => c_int, a => i64, b => i64, c => i64) -> Object))
    };
    let mut filled_mask = None;
    let result = match case {
        Case::Product { format, m, n, k } => {
            let weights = tensor(type_number(format)?, [k, n, 1])?;
            let x = tensor(F32, [k, m, 1])?;
            call!(ggml_mul_mat(context => Object, weights => Object, x => Object) -> Object)
        }
        Case::Experts(_) => bail!("ggml is not the peer of a mixture"),
        Case::Attention { width, queries, keys, .. } => {
            let q = tensor(F32, [width, queries, QUERY_HEADS])?;
            let k = tensor(F16, [width, keys, KEY_HEADS])?;
            let v = tensor(F16, [width, keys, KEY_HEADS])?;
            // llama.cpp always passes a mask, and ggml shares keys between heads only if there is one.
            let mask = tensor(F16, [keys, queries, 1])?;
            let bias = causal_mask(queries, keys).map(|hides| if hides { f16::NEG_INFINITY } else { f16::ZERO });
            filled_mask = Some((mask, Vec::from_iter(bias)));
            let scale = (width as f32).sqrt().recip();
            // The zeros switch off a bias by position, and a cap on the scores.
            call!(ggml_flash_attn_ext(
                context => Object, q => Object, k => Object, v => Object, mask => Object,
                scale => f32, 0.0 => f32, 0.0 => f32
            ) -> Object)
        }
    };

    let graph = call!(ggml_new_graph(context => Object) -> Object);
    call!(ggml_build_forward_expand(graph => Object, result => Object) -> ());
    let buffer = call!(ggml_backend_alloc_ctx_tensors(context => Object, backend => Object) -> Object);
    ensure!(!buffer.is_null(), "ggml cannot allocate the tensors");
    call!(ggml_backend_buffer_clear(buffer => Object, 0 => u8) -> ());
    if let Some((mask, bias)) = filled_mask {
        call!(ggml_backend_tensor_set(
            mask => Object, bias.as_ptr() => *const f16, 0 => usize, size_of_val(&bias[..]) => usize
        ) -> ());
    }
    let status = call!(ggml_backend_graph_compute(backend => Object, graph => Object) -> c_int);
    ensure!(status == 0, "ggml's computation failed with the status {status}");
    Ok(())
}
