//! MIOpen keys a handle's kernels by their sizes, with nothing between the digits. Sizes that spell
//! one key must not share a kernel.

use redroc::dnn::{Activation, Cell, Lrn, LrnRegion, Rnn, RnnConfig, Tensor};
use redroc_tests::isolated;

use crate::host::{Rig, shape};

#[test]
fn a_network_does_not_take_an_activation_kernel_of_another_size() {
    isolated(&[("REDROC_ALLOCATOR", "direct")], || {
        let mut rig = Rig::new();
        let rnn = Rnn::<f32>::new(&rig.dnn, RnnConfig::new(Cell::Tanh, 4, 4)).unwrap();
        let weights = rig.dnn.stream().alloc_zeros(rnn.weights_len()).unwrap();
        rnn.forward(&weights, &[11], &Tensor::zeros(rig.dnn.stream(), shape(&[11, 4])).unwrap(), None).unwrap();

        // 11 threads by 11 rows there, and 111 threads by 1 row here.
        let (x, mut y) = (rig.random(&[444]), rig.output::<f32>(&[444]));
        rig.dnn.activation(Activation::Tanh, &rig.upload(&x), &mut y).unwrap();
        rig.check("tanh", &y, &x.map(f64::tanh));
    });
}

#[test]
fn shapes_that_spell_one_key_each_get_their_own_lrn_kernel() {
    isolated(&[("REDROC_ALLOCATOR", "direct")], || {
        let mut rig = Rig::new();
        let lrn = Lrn::new(LrnRegion::AcrossChannels, 1).alpha(1.0).beta(1.0).k(1.0);
        for dims in [[111, 11, 1, 1], [1, 111, 1, 1], [111, 11, 1, 1]] {
            let (host, mut y, mut dx) = (rig.random(&dims), rig.output::<f32>(&dims), rig.output::<f32>(&dims));
            let (x, ones) = (rig.upload(&host), rig.upload(&host.map(|_| 1.0)));
            let state = rig.dnn.lrn_training(lrn, &x, &mut y).unwrap();
            rig.dnn.lrn_backward(&state, &x, &y, &ones, &mut dx).unwrap();
            rig.check(dims, &y, &host.map(|x| x / (1.0 + x * x)));
            rig.check(dims, &dx, &host.map(|x| (1.0 - x * x) / (1.0 + x * x).powi(2)));
        }
    });
}
