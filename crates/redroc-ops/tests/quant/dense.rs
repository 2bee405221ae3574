use half::{bf16, f16};

use super::*;

/// Dense along the last axis but one.
pub fn transposed(shape: &[usize]) -> Layout {
    let mut order: Vec<usize> = (0..shape.len()).collect();
    let last = shape.len() - 1;
    order.swap(last - 1, last);
    Layout::contiguous(&order.iter().map(|&axis| shape[axis]).collect::<Vec<_>>()).unwrap().permute(&order).unwrap()
}

/// `w` has one matrix, or one for each of `x`'s.
fn check<T: Host>(rig: &Rig, x: Placed<T>, w: Placed<T>, mut out: Placed<T>) {
    matvec(&rig.stream, &x.tensor(), &w.tensor(), &mut out.tensor_mut()).unwrap();
    let rows = x.read();
    let matrices = w.read();
    let mut expected = out.read();
    for (i, mut one) in expected.outer_iter_mut().enumerate() {
        let matrix = matrices.index_axis(Axis(0), i % matrices.shape()[0]);
        one.assign(&wide(rows.index_axis(Axis(0), i)).dot(&wide(matrix)).mapv(T::from_f64));
    }
    out.assert_near(&expected, 2.0 * T::EPSILON + 5e-4, (&x.layout, &w.layout));
}

fn aligned<T: Host>(rows: &[usize]) {
    let mut rig = Rig::new(1);
    for (batch, k, n) in [(1, 2048, 24), (3, 64, 40), (2, 8, 520), (1, 9000, 8), (2, 136, 264)] {
        for (&m, along_k) in rows.iter().flat_map(|m| [(m, true), (m, false)]) {
            let shape = [if m == 1 { batch } else { 1 }, k, n];
            let layout = if along_k { transposed(&shape) } else { Layout::contiguous(&shape).unwrap() };
            let x = rig.tame::<T>(&[batch, m, k]);
            let w = rig.tame(&shape);
            let out = rig.output(&[batch, m, n]);
            check(&rig, rig.dense(&x), rig.place(&w, layout), out);
        }
    }
}

#[test]
fn aligned_matrices_multiply_in_both_orientations() {
    aligned::<bf16>(&[1, 2, 7]);
    aligned::<f16>(&[1]);
    aligned::<f32>(&[1]);
}

#[test]
fn any_strides_and_lengths_will_do() {
    let mut rig = Rig::new(2);
    for _ in 0..60 {
        let [batch, m] = [[1, 2, 3, 3], [0, 1, 3, 5]].map(|lengths| *lengths.choose(&mut rig.rng).unwrap());
        let [k, n] = rig.shape(2, 3000)[..] else { unreachable!() };
        let matrices = if rig.rng.random() { batch } else { 1 };
        let x = rig.tame::<bf16>(&[batch, m, k]);
        let w = rig.tame(&[matrices, k, n]);
        let x = rig.input(&x);
        let w = rig.input(&w);
        let out = rig.output(&[batch, m, n]);
        check(&rig, x, w, out);
    }
}

#[test]
fn each_row_takes_its_expert() {
    let mut rig = Rig::new(3);
    for (full, share) in [(false, 2), (true, 1), (true, 3)] {
        let x = rig.tame::<bf16>(&[5, 72]);
        let w = rig.tame::<bf16>(&[4, 72, 37]);
        let mixture = Mixture::new(&mut rig, 4, 5 * share);
        let mut out = rig.output::<bf16>(&[5 * share as usize, 37]);
        let rows = rig.dense(&x);
        let matrices = rig.place(&w, transposed(w.shape()));
        mixture
            .route(full, |routes| {
                matvec_routed(&rig.stream, &rows.tensor(), &matrices.tensor(), routes, &mut out.tensor_mut())
            })
            .unwrap();
        let experts: Vec<_> = w.outer_iter().map(wide).collect();
        out.assert_near(&mixture.expected(full, wide(x.view()).view(), &experts), 8e-3, (full, share));
    }
}

#[test]
fn an_expert_out_of_range_is_reported() {
    let mut rig = Rig::new(4);
    let x = rig.tame::<bf16>(&[1, 8]);
    let w = rig.tame::<bf16>(&[2, 8, 3]);
    let x = rig.dense(&x);
    let w = rig.place(&w, transposed(w.shape()));
    let mut out = rig.output::<bf16>(&[1, 3]);
    let experts = rig.dense(&arr1(&[2u32]).into_dyn());
    matvec_routed(&rig.stream, &x.tensor(), &w.tensor(), Routes::new(&experts.tensor()), &mut out.tensor_mut())
        .unwrap();
    assert!(rig.stream.synchronize().unwrap_err().to_string().contains("out of range"));
    assert!(out.read().iter().all(|x| x.f64() == 77.0));
}

#[test]
fn operands_that_do_not_fit_are_refused() {
    let mut rig = Rig::new(5);
    let mut product = |x: &[usize], w: &[usize], out: &[usize]| {
        let x = rig.output::<f32>(x);
        let w = rig.output::<f32>(w);
        let mut out = rig.output::<f32>(out);
        matvec(&rig.stream, &x.tensor(), &w.tensor(), &mut out.tensor_mut())
    };
    assert_refused(product(&[4], &[4, 2], &[1, 2]), &["not a matrix's"]);
    assert_refused(product(&[1, 4], &[3, 2], &[1, 2]), &["have no product"]);
    assert_refused(product(&[1, 4], &[4, 2], &[2, 2]), &["`out` has 2"]);
    assert_refused(product(&[3, 1, 4], &[4, 2], &[2, 1, 2]), &["cannot be broadcast"]);
    let x = rig.output::<f64>(&[1, 1]);
    let mut out = rig.output::<f64>(&[1, 1]);
    assert_refused(matvec(&rig.stream, &x.tensor(), &x.tensor(), &mut out.tensor_mut()), &["f16, bf16 or f32"]);
}
