//! Tests operations on tensors whose offsets or number of elements pass 2³². The host cannot afford a reference of that
//! size, so the inputs follow a formula from which the checked results can be worked out.

use redroc::hip::HipContext;
use redroc_ops::*;

// Each is just over 2¹⁶, so the matrix has just over 2³² elements.
const ROWS: usize = 65_552;
const COLUMNS: usize = 65_568;

/// A row-major layout with no gaps.
fn dense(shape: &[usize]) -> Layout {
    Layout::contiguous(shape).unwrap()
}

/// The matrix's elements, which are at most 226. The periods are odd primes, so that an offset that wraps at 2³² lands
/// on other values.
fn element(row: usize, column: usize) -> u8 {
    (row % 101 + column % 127) as u8
}

/// Only the two ends of the buffer are touched, so the emulator can run it.
#[test]
fn offsets_beyond_32_bits_reach_their_elements() {
    let stream = HipContext::new(0).unwrap().default_stream();
    // The offset of the second of two rows of 32 bytes. Cut to 32 bits, it would point just after the first.
    let far = (1 << 32) + 32;
    // SAFETY: only the elements that are written first are read.
    let mut buffer = unsafe { stream.alloc::<u8>(far + 32) }.unwrap();
    let ends = Layout::new(&[2, 32], &[far as isize, 1], 0).unwrap();
    // A copy writes both rows.
    let values = Vec::from_iter(0..64u8);
    let near = stream.clone_htod(&values).unwrap();
    let mut out = TensorMut::new(&mut buffer, ends.clone()).unwrap();
    copy(&stream, &Tensor::new(&near, dense(&[2, 32])).unwrap(), &mut out).unwrap();
    assert_eq!(stream.clone_dtoh(&buffer.slice(far..).unwrap()).unwrap(), values[32..]);

    // A sum reads both rows, and `index_select` picks the far one.
    let x = Tensor::new(&buffer, ends).unwrap();
    let mut result = stream.alloc_zeros::<u8>(32).unwrap();
    reduce(&stream, Reduction::Sum, &x, &[0], &mut TensorMut::new(&mut result, dense(&[32])).unwrap()).unwrap();
    // Column i holds i and i + 32.
    assert_eq!(stream.clone_dtoh(&result).unwrap(), Vec::from_iter((0..32).map(|i| 2 * i + 32)));

    // A list of the one index 1, borrowed from `near[1]`.
    let second = Tensor::new(&near, Layout::new(&[1], &[1], 1).unwrap()).unwrap();
    index_select(&stream, &x, Indices::new(&second, 0), &mut TensorMut::new(&mut result, dense(&[1, 32])).unwrap())
        .unwrap();
    assert_eq!(stream.clone_dtoh(&result).unwrap(), values[32..]);
}

#[test]
#[ignore = "needs a real GPU with 12 GiB"]
fn more_than_four_billion_elements_are_all_visited() -> redroc::Result<()> {
    let stream = HipContext::new(0)?.default_stream();
    let rows = stream.clone_htod(&Vec::from_iter((0..ROWS).map(|row| element(row, 0))))?;
    let columns = stream.clone_htod(&Vec::from_iter((0..COLUMNS).map(|column| element(0, column))))?;

    let rows = Tensor::new(&rows, dense(&[ROWS, 1]))?;
    let columns = Tensor::new(&columns, dense(&[COLUMNS]))?;
    let matrix = dense(&[ROWS, COLUMNS]);
    let count = ROWS * COLUMNS;
    let mut x = stream.alloc_zeros::<u8>(count)?;
    let mut y = stream.alloc_zeros::<u8>(count)?;
    // Broadcasting a column and a row builds the matrix. Then one element near the end becomes the only maximum.
    map(&stream, &(Expr::input(0) + Expr::input(1)), &[&rows, &columns], &mut TensorMut::new(&mut x, matrix.clone())?)?;
    stream.memcpy_htod(&[250], &mut x.slice_mut(count - 3..count - 2)?)?;
    let tensor = Tensor::new(&x, matrix.clone())?;
    let expected = |row, column| if (row, column) == (ROWS - 1, COLUMNS - 3) { 250 } else { element(row, column) };
    let last_row = Vec::from_iter((0..COLUMNS).map(|column| expected(ROWS - 1, column)));

    let reduced = |reduction, axes: &[usize], shape: &[usize]| {
        let mut out = stream.alloc_zeros::<i64>(shape.iter().product())?;
        reduce(&stream, reduction, &tensor, axes, &mut TensorMut::new(&mut out, dense(shape))?)?;
        stream.clone_dtoh(&out)
    };

    let sum = |values: &mut dyn Iterator<Item = u8>| values.map(i64::from).sum::<i64>();
    // Each element is a term for its row plus a term for its column, so the total follows from the sums of those terms.
    let down = sum(&mut (0..ROWS).map(|row| element(row, 0)));
    let across = sum(&mut (0..COLUMNS).map(|c| element(0, c)));
    // How much writing the 250 added to the total.
    let raised = 250 - i64::from(element(ROWS - 1, COLUMNS - 3));
    assert_eq!(reduced(Reduction::Sum, &[0, 1], &[])?, [down * COLUMNS as i64 + across * ROWS as i64 + raised]);
    assert_eq!(reduced(Reduction::Sum, &[1], &[ROWS])?[ROWS - 1], sum(&mut last_row.iter().copied()));
    assert_eq!(reduced(Reduction::ArgMax, &[0, 1], &[])?, [count as i64 - 3]);
    // `ArgMax` gives the first of equal maxima. The row's term is `row % 101`, so a column first peaks in row 100,
    // unless it holds the 250.
    assert_eq!(reduced(Reduction::ArgMax, &[0], &[COLUMNS])?[COLUMNS - 4..COLUMNS - 2], [100, ROWS as i64 - 1]);

    // A transpose, of which the last three rows are checked.
    copy(&stream, &Tensor::new(&x, matrix.permute(&[1, 0])?)?, &mut TensorMut::new(&mut y, dense(&[COLUMNS, ROWS]))?)?;
    let transposed = stream.clone_dtoh(&y.slice(count - 3 * ROWS..)?)?;
    assert!(transposed.iter().enumerate().all(|(i, &value)| value == expected(i % ROWS, COLUMNS - 3 + i / ROWS)));

    // The rows in reverse order.
    let order = stream.clone_htod(&Vec::from_iter((0..ROWS as u32).rev()))?;
    let order = Tensor::new(&order, dense(&[ROWS]))?;
    index_select(&stream, &tensor, Indices::new(&order, 0), &mut TensorMut::new(&mut y, matrix.clone())?)?;
    assert_eq!(stream.clone_dtoh(&y.slice(..COLUMNS)?)?, last_row);
    assert_eq!(
        stream.clone_dtoh(&y.slice(count - 9..)?)?,
        Vec::from_iter((COLUMNS - 9..COLUMNS).map(|c| element(0, c)))
    );

    // The last tensor is as large as both matrices, so they make room for it.
    drop(tensor);
    drop([x, y]);
    stream.context().trim()?;

    // The logarithm of the softmax of equal values is that of one over their number.
    let one = stream.clone_htod(&[half::bf16::ONE])?;
    let mut wide = stream.alloc_zeros::<half::bf16>(count)?;
    let ones = Tensor::new(&one, dense(&[1]).broadcast(&[count])?)?;
    log_softmax(&stream, &ones, 0, &mut TensorMut::new(&mut wide, dense(&[count]))?)?;
    assert_eq!(stream.clone_dtoh(&wide.slice(count - 2..)?)?, [half::bf16::from_f64(-(count as f64).ln()); 2]);
    Ok(())
}
