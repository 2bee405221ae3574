//! MIOpen keys a handle's kernels by their sizes, with nothing between the digits. Sizes that spell one key must not
//! share a kernel. The second of two such calls is compared with `tanh` on the host.

use redroc::dnn::{Cell, Rnn, RnnConfig, Tensor};
use redroc_tests::isolated;

use crate::host::{Host, Rig, shape};

#[test]
fn a_network_does_not_take_an_activation_kernel_of_another_size() {
    isolated(&[("REDROC_ALLOCATOR", "direct")], || {
        let mut rig = Rig::new();
        let rnn = Rnn::<f32>::new(&rig.dnn, RnnConfig::new(Cell::Tanh, 4, 4)).unwrap();
        let weights = rig.dnn.stream().alloc_zeros(rnn.weights_len()).unwrap();
        rnn.forward(&weights, &[11], &Tensor::zeros(rig.dnn.stream(), shape(&[11, 4])).unwrap(), None).unwrap();

        // The activation above has 11 threads by 11 rows, and this one 111 threads by 1 row. Both spell "1111".
        let wide = Rnn::<f32>::new(&rig.dnn, RnnConfig::new(Cell::Tanh, 1, 444)).unwrap();
        // With every other weight zero, the output is the `tanh` of the biases.
        let mut weights = Host::from_fn(&[wide.weights_len()], |_| 0.0);
        let biases = rig.random(&[444]);
        weights.values[wide.bias(0, 0).unwrap()].copy_from_slice(&biases.values);
        let x = Tensor::zeros(rig.dnn.stream(), shape(&[1, 1])).unwrap();
        let output = wide.forward(&rig.buffer(&weights), &[1], &x, None).unwrap();
        rig.check("tanh", &output.y, &Host { dims: vec![1, 444], ..biases.map(f64::tanh) });
    });
}
