//! Finds the centres of three clouds of points by k-means, and checks them.
//!
//! `cargo redroc run --example array`

use redroc::hip::HipContext;
use redroc::rand::RocRand;
use redroc_array::{Array, s};

const CLOUDS: usize = 3;
const POINTS_PER_CLOUD: usize = 1000;
const DIMENSIONS: usize = 2;
const ITERATIONS: usize = 4;

fn main() -> redroc::Result<()> {
    let stream = HipContext::new(0)?.default_stream();
    let true_centres = ndarray::array![[-4.0f32, 0.0], [3.0, 4.0], [3.0, -4.0]];

    // Adding the centres broadcasts them over the first axis, so consecutive points belong to different clouds.
    // The seed, 1, is arbitrary.
    let generator = RocRand::new(1, stream.clone())?;
    // The noise has a mean of 0 and a standard deviation of 1.
    let noise = Array::random_normal(&generator, [POINTS_PER_CLOUD, CLOUDS, DIMENSIONS], 0.0, 1.0)?;
    let points = (noise + Array::from_ndarray(&stream, &true_centres)?)?;
    let points = points.into_shape([POINTS_PER_CLOUD * CLOUDS, DIMENSIONS])?;

    // The first guess is one point of each cloud.
    let mut centres = points.slice(s![..CLOUDS, ..])?.to_owned()?;
    for _ in 0..ITERATIONS {
        // Find each point's nearest centre. |p − c|² is |c|² − 2p·c, plus a term that is the same for every centre.
        let products = points.matmul(&centres.t())?;
        // Axis 1 is the coordinates of `centres`, and the centres of `distances`.
        let norms = centres.square()?.sum_axis(1)?;
        // `fuse` broadcasts the two arrays together, and computes the expression for each element in one kernel.
        let distances = Array::<f32>::fuse([&products, &norms], |[product, norm]| norm - product * 2.0)?;
        let nearest = distances.argmin_axis(1)?;

        // Move each centre to the mean of its points.
        let mut sums = Array::zeros(&stream, [CLOUDS, DIMENSIONS])?;
        let mut counts = Array::zeros(&stream, [CLOUDS, 1])?;
        // Along axis 0, each point is added to the row of its centre.
        sums.index_add(0, &nearest, &points)?;
        counts.index_add(0, &nearest, 1.0)?;
        centres = (sums / counts)?;
    }
    println!("points:\n{points:5.2}\ncentres:\n{centres:5.2}");

    let errors = centres.to_ndarray()? - true_centres;
    // The mean of 1000 points has a standard error of about 0.03, so this allows nearly five times that.
    assert!(errors.iter().all(|error| error.abs() < 0.15));
    Ok(())
}
