//! Tests how GPU arrays print: `Display` against the text that `ndarray` prints for the same values, and `Debug`.

use crate::*;

#[test]
fn arrays_print_as_ndarrays_do() {
    let mut rig = Rig::new(1);
    // `ndarray` shortens arrays of 500 elements or more: the last two axes if they are over 11 long, and the others if
    // over 6.
    let shapes: [&[usize]; 11] = [
        // A scalar.
        &[],
        // Two empty arrays.
        &[0],
        &[2, 0, 3],
        // Each side of the limit of 500 elements.
        &[499],
        &[500],
        // A small matrix.
        &[3, 4],
        // 11 rows are shown whole, and 12 columns are shortened.
        &[11, 50],
        &[50, 12],
        // A small array with four axes.
        &[2, 3, 2, 2],
        // An outer axis of 7 is shortened, and one of 6 is not.
        &[7, 12, 12],
        &[6, 8, 1, 13],
    ];
    for shape in shapes {
        // The same random values, a few of them edge cases such as NaN, on the host and with random strides on the GPU.
        let (a, x) = rig.pair::<f32>(shape);
        assert_eq!(format!("{x}"), format!("{a}"));
        assert_eq!(format!("{x:+7.2}"), format!("{a:+7.2}"));
        assert_eq!(format!("{x:#}"), format!("{a:#}"));
    }
}

#[test]
fn only_what_is_shown_is_fetched() -> Result<()> {
    let x = Array::from_slice(&Rig::new(0).stream, [2], &[1, 2])?;
    let host = ndarray::arr1(&[1, 2]);
    // No memory could hold either of the next two broadcasts, so printing must not download them whole.
    assert_eq!(x.broadcast([1 << 50, 2])?.to_string(), host.broadcast([1 << 50, 2]).unwrap().to_string());
    let text = x.broadcast([2; 60])?.to_string();
    // No axis is long enough to be shortened, but at most 10,000 elements are shown, and the inner axes are served
    // first. 2¹³ is the most that fits, so only the last 13 axes are whole, which makes 2¹² rows of two. Each of the
    // other axes shows its first index and one "...".
    assert_eq!((text.matches("[1, 2]").count(), text.matches("...").count()), (1 << 12, 60 - 13));
    assert_eq!(text.matches('[').count(), text.matches(']').count());
    assert_eq!(format!("{:?}", x.broadcast([3, 2])?), "Array<i32>(shape [3, 2], strides [0, 1])");
    Ok(())
}
