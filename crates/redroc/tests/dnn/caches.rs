//! Tests that two MIOpen calls of different sizes never share a cached kernel.
//!
//! MIOpen caches a handle's kernels under a key that joins their launch sizes with nothing between the digits, so
//! different sizes can give the same key. The second of two such calls is compared with `tanh` on the host.

use redroc::dnn::{Cell, Rnn, RnnConfig, Tensor};
use redroc_tests::isolated;

use crate::host::{Host, Rig, shape};

#[test]
fn a_network_does_not_take_an_activation_kernel_of_another_size() {
    // In this child process, buffers are neither cached nor rounded up, so a kernel of the wrong size that runs past
    // the end of one faults.
    isolated(&[("REDROC_ALLOCATOR", "direct")], || {
        let mut rig = Rig::new();
        // 4 inputs and 4 units, run for one step on a batch of 11.
        let rnn = Rnn::<f32>::new(&rig.dnn, RnnConfig::new(Cell::Tanh, 4, 4)).unwrap();
        let weights = rig.dnn.stream().alloc_zeros(rnn.weights_len()).unwrap();
        // The result is unused. This call only puts its activation kernel into the handle's cache.
        rnn.forward(&weights, &[11], &Tensor::zeros(rig.dnn.stream(), shape(&[11, 4])).unwrap(), None).unwrap();

        // A thread of MIOpen's activation takes four elements. So the one above has 11 threads by 11 rows, and this
        // one, of 444 units and a batch of 1, has 111 threads by 1 row. Both give the key "1111".
        let wide = Rnn::<f32>::new(&rig.dnn, RnnConfig::new(Cell::Tanh, 1, 444)).unwrap();
        // With every other weight zero, the output is the `tanh` of the biases.
        let mut weights = Host::from_fn(&[wide.weights_len()], |_| 0.0);
        let biases = rig.random(&[444]);
        // `bias(0, 0)` is where the first layer's first bias lies among the weights.
        weights.values[wide.bias(0, 0).unwrap()].copy_from_slice(&biases.values);
        let x = Tensor::zeros(rig.dnn.stream(), shape(&[1, 1])).unwrap();
        let output = wide.forward(&rig.buffer(&weights), &[1], &x, None).unwrap();
        // The error allowed is the type's tolerance times the largest expected magnitude.
        rig.check("tanh", &output.y, &Host { dims: vec![1, 444], ..biases.map(f64::tanh) });
    });
}
