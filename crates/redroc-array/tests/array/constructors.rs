//! Tests new GPU arrays, and copies to and from the host, against `ndarray`'s constructors. Random arrays are compared
//! with the moments of their distributions.
//!
//! Seeds, sizes and numbers of rounds are arbitrary unless a comment explains them.

use half::bf16;
use ndarray::{Array1, Array2};
use redroc::rand::RocRand;

use crate::*;

fn constant_arrays_hold_their_value<T: HostElement + Element>() {
    let mut rig = Rig::new(1);
    for _ in 0..5 {
        // The argument is the fewest axes that the random shape may have.
        let shape = rig.any_shape(0);
        let n = rig.rng.random_range(0..9);
        let filled = |x| ArrayD::from_elem(&*shape, T::from_i64(x));
        assert_same(&Array::zeros(&rig.stream, &shape).unwrap(), &filled(0));
        assert_same(&Array::ones(&rig.stream, &shape).unwrap(), &filled(1));
        assert_same(&Array::full(&rig.stream, &shape, T::from_i64(-7)).unwrap(), &filled(-7));
        assert_same(&Array::eye(&rig.stream, n).unwrap(), &Array2::eye(n).mapv(T::from_i64));
    }
}
for_types!(constant_arrays_hold_their_value: u8 i16 u32 i32 i64 f16 bf16 f32 f64);

#[test]
fn ranges_stop_before_their_end() -> Result<()> {
    let stream = &Rig::new(0).stream;
    // (0, 5000, 1) is long. (3, 10, 7) ends exactly on a step, and (3, 11, 7) just past one. (5, −6, −2) descends, and
    // (4, 4, 1) is empty.
    for (start, end, step) in [(0, 5000, 1), (3, 10, 7), (3, 11, 7), (5, -6, -2), (4, 4, 1)] {
        let wanted = Array1::range(start as f64, end as f64, step as f64).mapv(|x| x as i64);
        assert_same(&Array::<i64>::arange(stream, start, end, step)?, &wanted);
    }

    // The distance, or the step after the last element, overflows the type.
    assert_eq!(Array::arange(stream, i64::MIN, i64::MAX, i64::MAX)?.to_vec()?, [i64::MIN, -1, i64::MAX - 1]);
    assert_eq!(Array::arange(stream, 250u8, 255, 2)?.to_vec()?, [250, 252, 254]);
    // The two sides may round `start + index·step` differently. The tolerances here and for `linspace` are about one
    // epsilon of `f32`, and a few of `f64`. `assert_near` scales them by `1 + |wanted|`.
    for (start, end, step) in [(0.0f32, 0.3, 0.1), (1.0, -1.0, -0.25)] {
        assert_near(&Array::arange(stream, start, end, step)?, &Array1::range(start, end, step), 1e-7);
    }
    assert!(Array::arange(stream, 0, 9, -1)?.is_empty() && Array::arange(stream, 2.0, 1.0, 0.5)?.is_empty());

    for n in [0, 1, 2, 50] {
        assert_near(&Array::linspace(stream, 0.1, 0.7, n)?, &Array1::linspace(0.1, 0.7, n), 1e-15);
    }
    // The last element is exactly the end, although the start is so large that a sum would lose it.
    assert_eq!(Array::linspace(stream, -1e17, 0.3, 50)?.get([49])?, 0.3);
    Ok(())
}

#[test]
fn impossible_arrays_are_refused() {
    let stream = &Rig::new(0).stream;
    assert_refused(Array::<f32>::zeros(stream, [usize::MAX, 2]), &["too many"]);
    assert_refused(Array::<f32>::eye(stream, 1 << 40), &["too many"]);
    assert_eq!(Array::<f32>::ones(stream, [1 << 50]).unwrap_err().kind(), redroc::ErrorKind::OutOfMemory);
    assert_refused(Array::from_slice(stream, [2, 3], &[1, 2]), &["[2, 3]", "6", "2"]);
    assert_refused(Array::arange(stream, 0, 5, 0), &["steps of 0"]);
    // Each of these has a step of 0, a NaN, too many elements (up to 1e300), or an infinite step.
    for [start, end, step] in
        [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [f64::NAN, 1.0, 1.0], [0.0, 1e300, 1.0], [0.0, 1.0, f64::INFINITY]]
    {
        assert_refused(Array::arange(stream, start, end, step), &["arange"]);
    }
    assert_refused(Array::linspace(stream, 0.0, f32::INFINITY, 3), &["not finite"]);
    // A broadcast view is gathered on the host before its upload, and the host has no room for this one.
    let one = ndarray::arr0(1.0f32);
    assert_refused(Array::from_ndarray(stream, &one.broadcast([1 << 60]).unwrap()), &["no room"]);
}

#[test]
fn arrays_are_joined() -> Result<()> {
    let mut rig = Rig::new(2);
    for _ in 0..10 {
        let mut shape = rig.any_shape(1);
        let axis = rig.rng.random_range(0..shape.len());
        // The same random values on the host and, with random strides, on the GPU.
        let (a, x) = rig.pair::<f32>(&shape);
        let (b, y) = rig.pair(&shape);
        shape[axis] = rig.rng.random_range(0..3);
        let (c, z) = rig.pair(&shape);

        let wanted = ndarray::concatenate(Axis(axis), &[a.view(), c.view(), b.view()]).unwrap();
        assert_same(&Array::concatenate(axis, &[x.view(), z.view(), y.view()])?, &wanted);
        assert_same(
            &Array::stack(axis + 1, &[x.view(), y.view()])?,
            &ndarray::stack(Axis(axis + 1), &[a.view(), b.view()]).unwrap(),
        );
    }

    let x = Array::<f32>::zeros(&rig.stream, [2, 3])?;
    assert_refused(Array::concatenate(0, &[x.view(), x.t()]), &["[2, 3]", "[3, 2]"]);
    assert_refused(Array::concatenate(2, &[x.view()]), &["no axis 2"]);
    assert_refused(Array::<f32>::stack(0, &[]), &["no arrays"]);
    Ok(())
}

#[test]
fn values_come_back_as_they_went() -> Result<()> {
    let mut rig = Rig::new(3);
    let other = Rig::new(0).stream;
    for _ in 0..10 {
        let shape = rig.any_shape(0);
        // Small finite values on the host, and their upload with random strides.
        let values = rig.ordinary::<i32>(&shape);
        let mut x = rig.array(&values);
        assert_eq!(x.to_ndarray()?, values);
        assert_same(&Array::from_ndarray(&rig.stream, &values.t())?, &values.t());

        // These three copies are only enqueued. They must still give the old values after `x` is zeroed and dropped.
        let moved = x.to_stream(&other)?;
        let flat = x.to_vec_async()?;
        let shaped = x.to_ndarray_async()?;
        x.fill(0)?;
        drop(x);
        assert_eq!(flat.wait()?, values.as_slice().unwrap());
        assert_eq!(pollster::block_on(shaped)?, values);
        assert!(std::sync::Arc::ptr_eq(moved.stream(), &other));
        assert_same(&moved, &values);

        let mut pinned = rig.stream.alloc_pinned(values.len())?;
        pinned.write()?.copy_from_slice(values.as_slice().unwrap());
        let uploaded = Array::from_pinned(&rig.stream, &shape, &pinned)?;
        // `write` waits for the upload, so the zeros must not reach the array.
        pinned.write()?.fill(0);
        assert_same(&uploaded, &values);
    }
    Ok(())
}

#[test]
fn buffers_are_shared_with_other_code() -> Result<()> {
    let stream = &Rig::new(0).stream;
    let mut buffer = stream.clone_htod(&[1, 2, 3, 4, 5, 6, 7])?;
    // `x` is [[2, 3], [4, 5], [6, 7]], in the buffer's own memory. `as_buffer` gives an array's memory only if the
    // array is contiguous and row-major, which a transpose is not.
    let mut x = ArrayViewMut::from_buffer(stream, [3, 2], buffer.slice_mut(1..)?)?;
    stream.memcpy_htod(&[-4, -5], &mut x.index_axis_mut(0, 1)?.as_buffer_mut().unwrap())?;
    assert!(x.t().as_buffer().is_none());
    assert_eq!(stream.clone_dtoh(&x.slice(s![1.., ..])?.as_buffer().unwrap())?, [-4, -5, 6, 7]);
    assert_eq!(stream.clone_dtoh(&buffer)?, [1, 2, 3, -4, -5, 6, 7]);
    assert_refused(Array::from_buffer(stream, [8], buffer), &["[8]", "7"]);
    Ok(())
}

fn random_arrays_have_their_moments<T: HostElement + Float>() {
    let stream = Rig::new(0).stream;
    let number = T::from_i64;
    let generator = RocRand::new(7, stream).unwrap();
    let download = |x: Result<Array<T>>| x.unwrap().to_ndarray().unwrap().mapv(T::f64);
    // Uniform from −2 to 4, and normal with a mean of 1 and a standard deviation of 2.
    let uniform = download(Array::random_uniform(&generator, [101, 99], number(-2), number(4)));
    let normal = download(Array::random_normal(&generator, [101, 99], number(1), number(2)));

    assert!(uniform.iter().all(|x| (-2.0..=4.0).contains(x)));
    // Both have a mean of 1. The share within one standard deviation of it is 1/√3 for a uniform distribution, and
    // 0.683 for a normal one. With 9,999 samples, each bound is about four standard errors.
    for (samples, std, share_within_std) in [(uniform, 3f64.sqrt(), 0.577), (normal, 2.0, 0.683)] {
        assert!((samples.mean().unwrap() - 1.0).abs() < 0.08 && (samples.std(0.0) - std).abs() < 0.06);
        let share = samples.mapv(|x| f64::from((x - 1.0).abs() < std)).mean().unwrap();
        assert!((share - share_within_std).abs() < 0.02);
    }
}
for_types!(random_arrays_have_their_moments: bf16 f32 f64);

#[test]
fn a_seed_gives_the_same_values_in_any_layout() -> Result<()> {
    let mut rig = Rig::new(4);
    let stream = rig.stream.clone();
    let seeded = |seed| RocRand::new(seed, stream.clone());
    let shape = [7, 5, 3];
    let first = Array::random_normal(&seeded(1)?, shape, 0.0f32, 1.0)?;
    let (_, mut again) = rig.pair(&shape);
    again.fill_normal(&seeded(1)?, 0.0, 1.0)?;
    assert_eq!(first.to_vec()?, again.to_vec()?);

    let generator = seeded(2)?;
    again.fill_normal(&generator, 0.0, 1.0)?;
    assert_ne!(first.to_vec()?, again.to_vec()?);

    // The width of this range overflows an `f32`, but the values must not.
    again.fill_uniform(&generator, f32::MIN, f32::MAX)?;
    assert!(again.to_vec()?.iter().all(|x| x.abs() < f32::MAX));
    assert!(Array::random_uniform(&generator, [0, 2], bf16::ZERO, bf16::ONE)?.is_empty());
    assert_refused(again.fill_uniform(&generator, 1.0, 0.0), &["1 and 0"]);
    assert_refused(again.fill_normal(&generator, 0.0, f32::NAN), &["NaN"]);
    Ok(())
}
