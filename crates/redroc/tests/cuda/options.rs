//! Tests that nvcc's options have their effect, and that CUDA source is cached.

use redroc::rtc::Compiler;
use redroc_tests::{Child, assert_refused};

use crate::{Table, cuda};

/// `a` is subnormal as a `float`. The square of `b` needs 25 bits, and `c` cancels all but the last of them.
const INPUT: [f64; 3] = [1e-40, 1.0 + 1.0 / 4096.0, -(1.0 + 1.0 / 2048.0)];
const PRODUCT_AND_SUM: &str = "float(b) * float(b) + float(c)";

fn with_options(options: &str) -> Compiler {
    // CUDA mode comes last, since it must also apply to the options before it.
    options.split(' ').fold(Compiler::new(), Compiler::option).cuda()
}

#[test]
fn fast_maths_flushes_subnormals_and_keeps_infinities() {
    let options = "--use_fast_math -O3 -std=c++17 --expt-relaxed-constexpr -Xcompiler -fPIC -Xptxas=-v -lineinfo \
                   -gencode arch=compute_70,code=sm_70 --gpu-architecture=sm_80 -D SEVEN=7 --default-stream per-thread \
                   -D__CUDA_NO_HALF_OPERATORS__ -U__CUDA_NO_HALF_OPERATORS__";
    let mut table = Table::new([INPUT]);
    table.exact("float(a) * float(b)", |_| 0);
    table.exact(PRODUCT_AND_SUM, |input| input.b * input.b + input.c);
    table.exact("isinf(expf(float(b) * 100)) && isnan(sqrtf(c))", |_| true);
    table.exact("fmaxf(-INFINITY, c)", |input| input.c);
    table.close("float(c) / float(b)", 1e-6, |input| input.c / input.b);
    table.exact("half(3) * half(SEVEN)", |_| 21);
    table.exact("__CUDA_ARCH__", |_| 800);
    table.check(with_options(options), "#include <cuda_fp16.h>");
}

#[test]
fn single_options_outrank_fast_maths() {
    let options = "--fmad=false -ftz false --use_fast_math -arch=sm_52 --std=c++11 -D__CUDA_NO_HALF_OPERATORS__";
    // Source for an old GPU, or without the operators, defines what is then missing.
    let head = "#include <cuda_fp16.h>
        __device__ half operator+(const half& a, const half&) { return a; }
        __device__ half atomicAdd(half*, half a) { return a; }
        __device__ int __dp4a(int a, int, int) { return a; }";
    let mut table = Table::new([INPUT]);
    table.exact("float(a) * float(b)", |input| input.a as f32 * input.b as f32);
    table.exact(PRODUCT_AND_SUM, |_| 0);
    table.exact("half(3) + half(4)", |_| 3);
    table.exact("__CUDA_ARCH__", |_| 600);
    table.check(with_options(options), head);
}

#[test]
fn a_bad_option_is_named() {
    assert_refused(with_options("--fmad=maybe").compile(""), &["--fmad", "maybe"]);
    assert_refused(with_options("-arch=gfx1100").compile(""), &["-arch", "sm_80"]);
    assert_refused(with_options("-Xcompiler").compile(""), &["-Xcompiler needs a value"]);
    assert_refused(with_options("--no-such-option").compile(""), &["--no-such-option"]);
}

#[test]
fn source_with_all_its_headers_is_cached() {
    let folder = tempfile::tempdir().unwrap();
    Child::new("own cache").env("REDROC_CACHE_DIR", folder.path()).run(|| {
        let compiler = cuda().option("--use_fast_math").header("own.cuh", "#include \"cuda_fp16.h\"");
        let source = "#include <cuda.h>\n#include \"own.cuh\"\n__global__ void k(half* x) { *x = 1; }";
        assert!(!compiler.compile(source).unwrap().was_cached());
        assert!(compiler.compile(source).unwrap().was_cached());
    });
}
