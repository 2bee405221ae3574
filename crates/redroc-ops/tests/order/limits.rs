//! Tests scans, sorts and scatters on very large tensors, whose results follow from a formula, and checks that their
//! kernels use no scratch memory.
//!
//! Scratch memory is where a kernel spills what does not fit in its registers, which is slow.

use object::{Object, ObjectSection, ObjectSymbol};
use redroc::Result;

use crate::*;

/// One column for each value of a byte.
const COLUMNS: usize = 256;

/// Runs each operation on a matrix of bytes, and looks at its last row.
fn every_operation_reaches_the_end(rows: usize) -> Result<()> {
    let stream = &Rig::new(0).stream;
    let count = rows * COLUMNS;
    let dense = |shape: &[usize]| Layout::contiguous(shape).unwrap();
    let flat = dense(&[count]);
    let matrix = dense(&[rows, COLUMNS]);
    let last_row = count - COLUMNS..;
    let mut x = stream.alloc_zeros::<u8>(count)?;
    let mut y = stream.alloc_zeros::<u8>(count)?;

    // Every row counts from 1 to 255, and then wraps to 0.
    let one = stream.clone_htod(&[1u8])?;
    let ones = Tensor::new(&one, dense(&[1]).broadcast(&[count])?)?;
    scan(stream, Scan::Sum, &ones, 0, &mut TensorMut::new(&mut x, flat.clone())?)?;
    assert_eq!(stream.clone_dtoh(&x.slice(last_row.clone())?)?, Vec::from_iter((1..=255).chain([0])));

    // Sorting each row in descending order leaves 255 − c in column c of `y`.
    let counts = Tensor::new(&x, matrix.clone())?;
    sort(stream, &counts, 1, SortOrder::Descending, &mut TensorMut::new(&mut y, matrix.clone())?)?;
    assert_eq!(stream.clone_dtoh(&y.slice(last_row.clone())?)?, Vec::from_iter((0..=255).rev()));

    // The first row of `x` serves as the indices, so each value c is added to column c, which held 255 − c.
    let columns = Tensor::new(&x, dense(&[COLUMNS]))?;
    index_add(stream, &counts, Indices::new(&columns, 1), &mut TensorMut::new(&mut y, matrix)?)?;
    assert_eq!(stream.clone_dtoh(&y.slice(last_row)?)?, [255; COLUMNS]);

    // Every element is 255 but these, so they are the smallest.
    stream.memcpy_htod(&[9, 255, 4], &mut y.slice_mut(count - 3..)?)?;
    let mut values = stream.alloc_zeros::<u8>(3)?;
    let mut indices = stream.alloc_zeros::<i64>(3)?;
    let to_values = &mut TensorMut::new(&mut values, dense(&[3]))?;
    let to_indices = &mut TensorMut::new(&mut indices, dense(&[3]))?;
    top_k(stream, &Tensor::new(&y, flat)?, 0, SortOrder::Ascending, to_values, to_indices)?;
    assert_eq!(stream.clone_dtoh(&values)?, [4, 9, 255]);
    // The third smallest is a 255, and of equal elements the first wins.
    assert_eq!(stream.clone_dtoh(&indices)?, [count as i64 - 1, count as i64 - 3, 0]);
    Ok(())
}

#[test]
#[ignore = "needs a real GPU with 12 GiB"]
fn more_than_four_billion_elements_are_all_visited() -> Result<()> {
    // 2²⁴ rows make 2³² elements, and a few more go beyond.
    every_operation_reaches_the_end((1 << 24) + 5)
}

#[test]
fn no_kernel_uses_scratch_memory() {
    // In a child process, so that other tests' kernels are not among those loaded.
    redroc_tests::isolated(&[], || {
        // 70 rows are over 16,384 elements, from which a scan is split among workgroups.
        every_operation_reaches_the_end(70).unwrap();
        let rig = Rig::new(0);
        // One workgroup sorts 2,048 `f64`s, so this loads the kernels that merge.
        let [x, mut out] = [(); 2].map(|()| rig.dense(&ArrayD::<f64>::zeros(vec![5000])));
        sort(&rig.stream, &x.tensor(), 0, SortOrder::Ascending, &mut out.tensor_mut()).unwrap();

        for processor in ["gfx1100", "gfx90a"] {
            // This compiles every kernel that the process has loaded again, for that GPU.
            let kernels = __compile_loaded(&processor.parse().unwrap()).unwrap();
            // The loop below must not pass for lack of kernels. Seven is only a floor for the number that the scan, the
            // sorts and `index_add` above have loaded.
            assert!(kernels.len() >= 7);
            for (name, code) in kernels {
                let elf = object::read::elf::ElfFile64::<object::LittleEndian>::parse(code.as_bytes()).unwrap();
                // A kernel's descriptor is the symbol named after it with `.kd` appended.
                let descriptor = elf.symbols().find(|symbol| symbol.name().unwrap().ends_with(".kd")).unwrap();
                let section = elf.section_by_index(descriptor.section_index().unwrap()).unwrap();
                // The second word of a kernel's descriptor is its scratch size.
                assert_eq!(
                    section.data_range(descriptor.address() + 4, 4).unwrap().unwrap(),
                    [0; 4],
                    "{name} on {processor}"
                );
            }
        }
    });
}
