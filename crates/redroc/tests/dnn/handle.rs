//! Tests a MIOpen handle among streams, threads, GPUs and graph captures, and the order of drops. The results are
//! simple enough to state in each test.
//!
//! Each `Rig` has a handle on a stream of its own. It uploads `f64` tensors from the host, and its `check` compares a
//! result with one to within rounding.

use redroc::dnn::{Activation, Miopen, RunningStatistics, Tensor};
use redroc::hip::HipContext;
use redroc_tests::assert_refused;

use crate::host::{Rig, shape};

/// An arbitrary N×C×H×W shape, with 120 elements.
const DIMS: &[usize] = &[2, 4, 3, 5];

#[test]
fn threads_share_a_handle_that_is_dropped_while_it_works() {
    let rig = &mut Rig::new();
    let x = rig.random(DIMS);
    let dnn = Miopen::new(rig.stream.context().new_stream().unwrap()).unwrap();
    let threads = [0.25, 0.5, 0.75].map(|slope| {
        let dnn = dnn.clone();
        let x = rig.upload::<f32>(&x);
        let mut y = rig.output(DIMS);
        std::thread::spawn(move || dnn.activation(Activation::LeakyRelu { slope }, &x, &mut y).map(|()| (slope, y)))
    });
    drop(dnn);
    for (slope, y) in threads.map(|thread| thread.join().unwrap().unwrap()) {
        rig.check(slope, &y, &x.map(|x| x.max(f64::from(slope) * x)));
    }
}

#[test]
fn a_state_can_move_to_another_stream() {
    let rig = &mut Rig::new();
    let other = Rig::new();
    let x = rig.random(DIMS);
    let device_x = rig.upload::<f32>(&x);
    let mut y = rig.output(DIMS);
    let mut dx = rig.output(DIMS);
    let seed = 7;
    // The state is dropout's mask. One handle and stream make the mask. A second handle and stream use the mask after
    // the first two are dropped.
    let mask = other.dnn.dropout(0.5, seed, &device_x, &mut y).unwrap();
    drop(other);
    rig.dnn.dropout_backward(&mask, &device_x, &mut dx).unwrap();
    drop(mask);
    // With `x` as `dy`, the backward pass repeats the forward one.
    assert_eq!(rig.stream.clone_dtoh(&dx.as_view()).unwrap(), rig.stream.clone_dtoh(&y.as_view()).unwrap());
}

#[test]
fn each_gpu_works_on_its_own_tensors() {
    let rig = &mut Rig::new();
    let x = rig.random(DIMS);
    // `rig` is on GPU 0, and `second` on GPU 1.
    let stream = HipContext::new(1).unwrap().default_stream();
    let second = Rig { dnn: Miopen::new(stream.clone()).unwrap(), stream, ..Rig::new() };
    let device_x = second.upload::<f32>(&x);
    let mut y = second.output(DIMS);
    assert_refused(rig.dnn.activation(Activation::Relu, &device_x, &mut y), &["activation: ", "GPU 1"]);
    second.dnn.activation(Activation::Relu, &device_x, &mut y).unwrap();
    second.check("y", &y, &x.map(|x| x.max(0.0)));
}

#[test]
fn calls_are_refused_during_a_capture() {
    let Rig { dnn, stream, .. } = &Rig::new();
    let mut x = Tensor::<f32>::zeros(stream, shape(DIMS)).unwrap();
    assert_refused(stream.capture(|| dnn.scale(2.0, &mut x)), &["scale: ", "captur"]);
}

#[test]
fn a_clone_keeps_the_raw_handle_and_its_stream() {
    let Rig { dnn, stream, .. } = Rig::new();
    crate::common::handles::assert_a_clone_keeps_it(
        (dnn, &stream),
        Miopen::as_raw,
        redroc::sys::miopen::miopenGetStream,
    );
}

#[test]
fn statistics_that_are_made_in_a_capture_never_show_old_memory() {
    let stream = crate::common::handles::stream();
    // This leaves two blocks with old values in the allocator's cache.
    drop([(); 2].map(|()| stream.clone_htod(&[99.0f32; 4]).unwrap()));
    let mut running = None;
    // These are batch normalisation's running means and variances, for four channels.
    let graph = stream.capture(|| RunningStatistics::new(&stream, 4).map(|new| running = Some(new))).unwrap();
    let variance = &running.unwrap().variance;
    // The fill that sets the variances to 1 was only recorded. Until it is replayed, they must be 0 and not 99.
    assert_eq!(stream.clone_dtoh(variance).unwrap(), [0.0; 4]);
    graph.launch(&stream).unwrap();
    assert_eq!(stream.clone_dtoh(variance).unwrap(), [1.0; 4]);
}

/// The helper runs the closure while another stream captures, when it may fail. MIOpen must work afterwards.
#[test]
fn a_capture_on_another_stream_does_no_lasting_harm() {
    crate::common::handles::assert_outlives_another_capture(|stream| {
        let x = Tensor::from_host(stream, shape(DIMS), &[-2.0f32; 120])?;
        let mut y = Tensor::zeros(stream, x.shape())?;
        Miopen::new(stream.clone())?.activation(Activation::LeakyRelu { slope: 0.5 }, &x, &mut y)?;
        stream.clone_dtoh(&y.as_view()).map(|y| assert_eq!(y, [-1.0; 120]))
    });
}
