//! Finds the highest scores in each row of a matrix, sorts all the scores, and checks both on the host.
//!
//! `cargo redroc run --example sort`

use redroc::hip::HipContext;
use redroc::rand::RocRand;
use redroc_array::{Array, SortOrder};

const ROWS: usize = 500;
const COLUMNS: usize = 200;
const BEST: usize = 3;

fn main() -> redroc::Result<()> {
    let stream = HipContext::new(0)?.default_stream();
    // The seed, 1, is arbitrary.
    let generator = RocRand::new(1, stream)?;
    let scores = Array::random_uniform(&generator, [ROWS, COLUMNS], 0.0f32, 100.0)?;
    let mut host = scores.to_vec()?;

    // Many short rows, of which only the best few are wanted.
    // Axis 1 runs along each row.
    let (best, columns) = scores.top_k(1, BEST, SortOrder::Descending)?;
    println!("the best of each row:\n{best:.2}\nand their columns:\n{columns:3}");
    for (row, found) in host.chunks(COLUMNS).zip(columns.to_vec()?.chunks(BEST)) {
        let mut order = Vec::from_iter(0..COLUMNS as i64);
        order.sort_by(|&a, &b| row[b as usize].total_cmp(&row[a as usize]));
        assert_eq!(found, &order[..BEST]);
    }

    // One long row, sorted in full.
    let sorted = scores.reshape([ROWS * COLUMNS])?.sorted(0, SortOrder::Ascending)?;
    println!("all {} in order: {sorted:.3}", sorted.len());
    host.sort_by(f32::total_cmp);
    assert_eq!(sorted.to_vec()?, host);
    Ok(())
}
