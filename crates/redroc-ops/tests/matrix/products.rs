//! Tests `Multiplier::matmul`, on our own kernel and on whichever runner it chooses.

use half::{bf16, f16};

use super::*;

/// Multiplies random matrices in random layouts. `w` has one matrix for the whole batch if it `is_shared`.
fn check<T: HostElement, Out: HostElement>(rig: &mut Rig, multiplier: &Multiplier, sizes: [usize; 4], is_shared: bool) {
    let [batch, m, k, n] = sizes;
    let w_batch = if is_shared { 1 } else { batch };
    let x = rig.with_extremes::<T>(&[batch, m, k], 5000);
    let w = rig.ordinary::<T>(&[w_batch, k, n]);
    let mut out = rig.output::<Out>(&[batch, m, n]);
    multiplier.matmul(&rig.input(&x).tensor(), &rig.input(&w).tensor(), &mut out.tensor_mut()).unwrap();

    let [x, w] = [&x, &w].map(flat);
    let (exact, bounds) = exact_and_bounds(&[batch, m, n], |at| {
        bounded_sum::<T>((0..k).map(|i| x[(at[0] * m + at[1]) * k + i] * w[(at[0] % w_batch * k + i) * n + at[2]]))
    });
    out.assert_within(&exact, &bounds, sizes);
}

fn check_random_sizes<T: HostElement, Out: HostElement>(rig: &mut Rig, multiplier: &Multiplier, rounds: usize) {
    for _ in 0..rounds {
        let sizes = [&[1, 1, 3][..], &[5, 16, 31, 70], &[1, 7, 40, 64, 101], &[5, 24, 67]].map(|lens| pick(rig, lens));
        let is_shared = rig.rng.random();
        check::<T, Out>(rig, multiplier, sizes, is_shared);
    }
}

fn our_kernel_multiplies_any_sizes_and_strides<T: HostElement>() {
    let mut rig = Rig::new(1);
    let multiplier = Multiplier::__without_libraries(rig.stream.clone());
    check_random_sizes::<T, T>(&mut rig, &multiplier, 5);
    // So long a k, with so small a result, is split.
    check::<T, T>(&mut rig, &multiplier, [1, 9, 2100, 13], false);
}
for_types!(our_kernel_multiplies_any_sizes_and_strides: f16 bf16 f32 f64);

#[test]
fn the_chosen_runner_multiplies_any_sizes_and_strides() {
    let mut rig = Rig::new(2);
    let multiplier = Multiplier::new(rig.stream.clone());
    check_random_sizes::<f16, f16>(&mut rig, &multiplier, 6);
    check_random_sizes::<bf16, f32>(&mut rig, &multiplier, 3);
    check_random_sizes::<f32, f32>(&mut rig, &multiplier, 6);
    for sizes in [[2, 3, 9, 20], [2, 20, 9, 3], [1, 6, 0, 7], [0, 6, 5, 7]] {
        check::<f32, f32>(&mut rig, &multiplier, sizes, true);
    }
}

/// Only a product that fills the GPU gets the largest blocks. Its matrices are all one, to spare the host.
#[test]
fn the_largest_blocks_are_right() {
    let mut rig = Rig::new(3);
    let [m, k, n] = [120, 72, 104];
    let batch = 2 * rig.stream.context().properties().multiprocessors as usize;
    let x = rig.ordinary::<bf16>(&[m, k]);
    let w = rig.ordinary::<bf16>(&[k, n]);
    let mut all = rig.stream.alloc_zeros::<f32>(batch * m * n).unwrap();
    let mut out = TensorMut::new(&mut all, Layout::contiguous(&[batch, m, n]).unwrap()).unwrap();
    let multiplier = Multiplier::__without_libraries(rig.stream.clone());
    multiplier.matmul(&rig.dense(&x).tensor(), &rig.dense(&w).tensor(), &mut out).unwrap();

    let all = rig.stream.clone_dtoh(&all).unwrap();
    let first = &all[..m * n];
    assert!(all.chunks(m * n).all(|matrix| bytemuck::cast_slice::<f32, u8>(matrix) == bytemuck::cast_slice(first)));
    let [x, w] = [&x, &w].map(flat);
    let (exact, bounds) =
        exact_and_bounds(&[m, n], |at| bounded_sum::<bf16>((0..k).map(|i| x[at[0] * k + i] * w[i * n + at[1]])));
    rig.dense(&ArrayD::from_shape_vec(&[m, n][..], first.to_vec()).unwrap()).assert_within(&exact, &bounds, batch);
}

#[test]
fn factors_and_addends_are_scaled_by_every_runner() {
    let rig = Rig::new(4);
    let filled = |value: f32| rig.dense(&ArrayD::from_elem(&[6, 6][..], f16::from_f32(value)));
    for multiplier in [Multiplier::new, Multiplier::__without_libraries].map(|new| new(rig.stream.clone())) {
        for (before, beta, expected) in [(5.0, 2.0, 28.0), (f32::NAN, 0.0, 18.0)] {
            let mut out = filled(before);
            multiplier.__gemm(0.5, &filled(2.0).tensor(), &filled(3.0).tensor(), beta, &mut out.tensor_mut()).unwrap();
            out.assert_near(&filled(expected).read(), 0.0, beta);
        }
    }
}

#[test]
fn emulated_products_run_when_rocblas_has_no_kernels() {
    let empty = tempfile::tempdir().unwrap();
    redroc_tests::isolated(&[("ROCBLAS_TENSILE_LIBPATH", empty.path().to_str().unwrap())], || {
        let mut rig = Rig::new(5);
        assert_refused(redroc::blas::RocBlas::new(rig.stream.clone()), &["has no kernels"]);
        let multiplier = Multiplier::new(rig.stream.clone());
        check::<f32, f32>(&mut rig, &multiplier, [2, 16, 40, 24], false);
        check::<f64, f64>(&mut rig, &multiplier, [2, 16, 40, 24], false);
    });
}

#[test]
fn bad_products_are_refused() {
    let rig = Rig::new(6);
    let multiplier = Multiplier::new(rig.stream.clone());
    let product = |x: &[usize], w: &[usize], out: &[usize]| {
        multiplier.matmul(
            &zeros::<f32>(&rig, x).tensor(),
            &zeros::<f32>(&rig, w).tensor(),
            &mut zeros::<f32>(&rig, out).tensor_mut(),
        )
    };
    assert_refused(product(&[5, 6], &[7, 8], &[5, 8]), &["no product"]);
    assert_refused(product(&[6], &[6, 8], &[8]), &["no product"]);
    assert_refused(product(&[2, 5, 6], &[6, 8], &[3, 5, 8]), &["broadcast"]);
    let floats = zeros::<f32>(&rig, &[5, 5]);
    let mut halves = zeros::<f16>(&rig, &[5, 5]);
    assert_refused(multiplier.matmul(&floats.tensor(), &floats.tensor(), &mut halves.tensor_mut()), &["gives f16"]);
}
