//! Finds the centres of three clouds of points by k-means, and checks them.
//!
//! `cargo redroc run --example array`

use redroc::hip::HipContext;
use redroc::rand::RocRand;
use redroc_array::{Array, s};

const PER_CLOUD: usize = 1000;

fn main() -> redroc::Result<()> {
    let stream = HipContext::new(0)?.default_stream();
    let truth = ndarray::array![[-4.0f32, 0.0], [3.0, 4.0], [3.0, -4.0]];

    let noise = Array::random_normal(&RocRand::new(1, stream.clone())?, [PER_CLOUD, 3, 2], 0.0, 1.0)?;
    let points = (noise + Array::from_ndarray(&stream, &truth)?)?.into_shape([3 * PER_CLOUD, 2])?;

    let mut centres = points.slice(s![..3, ..])?.to_owned()?;
    for _ in 0..4 {
        // |p − c|² is |c|² − 2p·c, plus a term that is the same for every centre.
        let products = points.matmul(&centres.t())?;
        let norms = centres.square()?.sum_axis(1)?;
        let nearest =
            Array::<f32>::fuse([&products, &norms], |[product, norm]| norm - product * 2.0)?.argmin_axis(1)?;

        let mut sums = Array::zeros(&stream, [3, 2])?;
        let mut counts = Array::zeros(&stream, [3, 1])?;
        sums.index_add(0, &nearest, &points)?;
        counts.index_add(0, &nearest, 1.0)?;
        centres = (sums / counts)?;
    }
    println!("points:\n{points:5.2}\ncentres:\n{centres:5.2}");

    assert!((centres.to_ndarray()? - truth).iter().all(|error| error.abs() < 0.15));
    Ok(())
}
