//! Tests the views of a tensor's `Layout` against the same views in `ndarray`, and the checks of a layout against its
//! buffer.

use ndarray::Slice;
use rand::seq::SliceRandom;

use crate::rig::buffer_offsets;
use crate::*;

/// Each element's offset in the buffer. A view of this array must hold the offsets of the same view of the layout.
fn offsets_of(layout: &Layout) -> ArrayD<usize> {
    ArrayD::from_shape_vec(layout.shape(), buffer_offsets(layout).collect()).unwrap()
}

#[test]
fn views_pick_the_elements_that_those_of_ndarray_do() {
    let mut rig = Rig::new(13);
    let mut reshaped = 0;
    for _ in 0..300 {
        // From 1 to 4 axes, with random strides and a random offset.
        let shape = any_shape(&mut rig, 1);
        let layout = rig.layout(&shape);
        let rng = &mut rig.rng;
        let array = offsets_of(&layout);
        let axis = rng.random_range(0..shape.len());
        assert_eq!(layout.buffer_len(), array.iter().max().map_or(0, |last| last + 1));
        assert_eq!(layout.is_contiguous(), array.iter().enumerate().all(|(i, &offset)| offset == layout.offset() + i));

        let end = rng.random_range(0..=shape[axis]);
        let step = [1, 2, -1, -3, isize::MAX][rng.random_range(0..5)];
        let start = rng.random_range(0..=end);
        // Any step beyond the longest axis picks one element, so `ndarray` gets a moderate one.
        let expected = array.slice_axis(Axis(axis), Slice::from(start..end).step_by(step.min(9999)));
        assert_eq!(offsets_of(&layout.slice(axis, start..end, step).unwrap()), expected);
        if start < end {
            assert_eq!(offsets_of(&layout.index_axis(axis, start).unwrap()), array.index_axis(Axis(axis), start));
        }

        let mut order: Vec<usize> = (0..shape.len()).collect();
        order.shuffle(rng);
        assert_eq!(offsets_of(&layout.permute(&order).unwrap()), array.view().permuted_axes(&order[..]));

        // Broadcasting adds a leading axis of 2, and stretches an inserted axis to 3.
        let wider = [&[2], &shape[..axis], &[3], &shape[axis..]].concat();
        let stretched = layout.insert_axis(axis).unwrap().broadcast(&wider).unwrap();
        assert_eq!(offsets_of(&stretched), array.view().insert_axis(Axis(axis)).broadcast(wider).unwrap());

        // A reshape may need a copy, but never from a contiguous layout or to the same shape.
        let other: Vec<usize> = order.iter().map(|&axis| shape[axis]).collect();
        match layout.reshape(&other).unwrap() {
            Some(view) => {
                assert!(view.shape() == other && offsets_of(&view).iter().eq(&array));
                reshaped += usize::from(other != shape);
            }
            None => assert!(!layout.is_contiguous() && other != shape),
        }
    }

    // Enough reshapes gave a view for the comparison to mean something. 30, a tenth of the rounds, is an arbitrary
    // floor.
    assert!(reshaped > 30);
}

#[test]
fn layouts_that_leave_their_buffer_or_overlap_are_refused() {
    // The shape is empty, but the product of its other lengths overflows.
    assert_refused(Layout::contiguous(&[1 << 32, 0, 1 << 32]), &["too many"]);
    // The arguments are the shape, the strides and the offset. Here the second element lies before the buffer.
    assert_refused(Layout::new(&[2], &[-1], 0), &["from -1"]);
    assert_refused(Layout::new(&[3], &[isize::MAX], 0), &["no buffer"]);
    assert_refused(Layout::new(&[3], &[1, 1], 0), &["differ"]);
    let matrix = Layout::contiguous(&[2, 3]).unwrap();
    assert_refused(matrix.permute(&[0, 0]), &["no order"]);
    assert_refused(matrix.slice(1, 1..4, 1), &["1..4", "[2, 3]"]);
    assert_refused(matrix.slice(1, 1..2, 0), &["step"]);
    assert_refused(matrix.reshape(&[4]), &["[2, 3]", "[4]"]);

    let mut buffer = Rig::new(0).stream.alloc_zeros::<f32>(5).unwrap();
    assert_refused(Tensor::new(&buffer, matrix), &["holds 5", "needs 6"]);
    // Rows of 3 that start 2 apart share an element.
    assert_refused(TensorMut::new(&mut buffer, Layout::new(&[2, 3], &[2, 1], 0).unwrap()), &["overlap"]);
    // A view that starts one byte into the buffer cannot hold an aligned `f32`.
    let bytes = buffer.reinterpret::<u8>().unwrap().slice(1..).unwrap();
    assert_refused(Tensor::from_bytes(&bytes, DType::F32, Layout::contiguous(&[1]).unwrap()), &["aligned"]);
}
