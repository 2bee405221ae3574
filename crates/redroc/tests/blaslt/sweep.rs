//! Tests hipBLASLt's product, with each bias and activation, on every kind of awkward [`Data`], such as an extreme
//! scale or a NaN in one operand.
//!
//! The reference is the same expression in [`Exact`] arithmetic, which is `f64` on the host with a bound on the error:
//! a few ε for each rounded operation, times the sum of the terms' magnitudes. Padding is NaN. A NaN or an infinity in
//! an operand must reach the results that depend on it, and no others.

use half::{bf16, f16};
use num_complex::Complex64 as Z;
use rand::Rng;
use redroc::blaslt::{Activation, Element, HipBlasLt, MatmulOptions};
use redroc::hip::HipSlice;
use redroc::matrix::{Layout, Matrix, MatrixMut, Order};
use redroc_tests::awkward::{self, Format};

use crate::case::{ACTIVATIONS, BIASES, Bias, STORAGE_ORDERS, buffer_len, dense, gelu};
use crate::common::exact::Exact;
use crate::common::findings::Findings;
use crate::common::handles::without_hiprtc;
use crate::common::number::Wide;
use crate::common::operands::{Data, Operands, Role};
use crate::handle;

/// Where row `i` and column `j` are in the buffer.
fn place(layout: Layout, i: usize, j: usize) -> usize {
    if layout.order == Order::ColMajor { i + j * layout.ld } else { i * layout.ld + j }
}

/// The row and column of every element.
fn cells(layout: Layout) -> impl Iterator<Item = (usize, usize)> {
    (0..layout.rows * layout.cols).map(move |at| (at / layout.cols, at % layout.cols))
}

/// Uploads a matrix with one NaN of padding between its rows or columns.
fn upload<T: Wide>(lt: &HipBlasLt, matrix: &Exact, order: Order) -> (HipSlice<T>, Layout) {
    let tight = dense(order, matrix.rows, matrix.cols);
    let layout = tight.with_ld(tight.ld + 1);
    let mut elements = vec![T::narrow(f64::NAN.into()); buffer_len(layout)];
    for (i, j) in cells(layout) {
        elements[place(layout, i, j)] = T::narrow(matrix.at(i, j));
    }
    (lt.stream().clone_htod(&elements).unwrap(), layout)
}

/// The activation on the host. ReLU keeps a NaN.
fn activate(activation: Activation, x: f64) -> f64 {
    match activation {
        Activation::Relu if x < 0.0 => 0.0,
        // At −∞ this is NaN, as it is in PyTorch.
        Activation::Gelu => gelu(x),
        _ => x,
    }
}

/// Checks one product from `T` to `D`, in random storage orders. The inner dimension and one outer dimension are `n`.
fn check_product<T: Element + Wide, D: Element + Wide>(
    lt: &HipBlasLt,
    operands: &mut Operands,
    n: usize,
    bias: Bias,
    activation: Activation,
) {
    // From 8 rows and columns, there are kernels for every storage order and pair of types, so the other side is 9.
    let [rows, cols] = if operands.rng.random() { [n, 9] } else { [9, n] };
    let [order_a, order_b, order_d] = [(); 3].map(|()| STORAGE_ORDERS[operands.rng.random_range(0..2)]);
    // The operands are those of α·first·second + β·output.
    let alpha: f32 = operands.alpha();
    let beta: f32 = operands.beta();
    let a = operands.first::<T>(rows, n);
    let b = operands.second::<T>(n, cols);
    let c = operands.output::<D>(rows, cols);
    // With a β of zero the output is all NaN, but the bias is read and must be finite.
    let bias_values = match operands.data {
        Data::ZeroBeta => operands.second::<D>(rows.max(cols), 1),
        _ => operands.output::<D>(rows.max(cols), 1),
    };

    let (device_a, layout_a) = upload::<T>(lt, &a, order_a);
    let (device_b, layout_b) = upload::<T>(lt, &b, order_b);
    let (mut device_d, layout_d) = upload::<D>(lt, &c, order_d);
    // Only the buffer is needed: a single column is contiguous. It has enough values for either kind of bias.
    let device_bias_values = upload::<D>(lt, &bias_values, Order::ColMajor).0;
    let device_bias = device_bias_values.slice(..if bias == Bias::PerRow { rows } else { cols }).unwrap();

    let options = MatmulOptions::new().alpha(alpha).accumulate(beta).activation(activation);
    // `added` is the bias spread over a matrix of the result's size. `c.map` is used only for that size.
    let (options, added) = match bias {
        Bias::None => (options, c.map(|_, _, _| Z::ZERO)),
        Bias::PerRow => (options.bias_per_row(&device_bias), c.map(|i, _, _| bias_values.at(i, 0))),
        Bias::PerColumn => (options.bias_per_column(&device_bias), c.map(|_, j, _| bias_values.at(j, 0))),
    };
    let matrix_a = Matrix::new(&device_a, layout_a).unwrap();
    let matrix_b = Matrix::new(&device_b, layout_b).unwrap();
    lt.matmul(matrix_a, matrix_b, MatrixMut::new(&mut device_d, layout_d).unwrap(), options).unwrap();

    // Here a zero factor cancels even a NaN, as it stands for an operand that is not read.
    let sum = a.product(&b).times(alpha).plus(&c.times(beta)).plus(&added);
    // `apply` keeps the sum's error bound, which holds because no activation has a slope much above 1.
    let expected = sum.apply(|x| activate(activation, x.re).into());
    let got = lt.stream().clone_dtoh(&device_d).unwrap();
    // The result is rounded to `D`, which is `f32` or the inputs' own type.
    let format = if size_of::<D>() == 4 { Format::F32 } else { operands.format };
    expected.assert_admits(cells(layout_d).map(|(i, j)| (i, j, got[place(layout_d, i, j)])), format);
}

/// Checks each activation on each kind of data, with a random bias and with sizes that rotate through `orders`. The
/// callers choose those on both sides of 32, 64 or 128, where kernels change their blocks.
fn sweep<T: Element + Wide, D: Element + Wide>(format: Format, orders: &[usize]) {
    let lt = handle();
    // This records each case that panics, and fails the test when it is dropped.
    let mut findings = Findings::default();
    // The kind of data is replaced for each case below, so that one random generator runs through them all.
    let mut operands = Operands::new(Data::Zero, format);
    // For gfx90a, the kernels from `bf16` to `f32` have neither a bias nor an activation.
    let is_plain = lt.stream().context().properties().arch.processor() == "gfx90a"
        && format == Format::BF16
        && size_of::<D>() == 4;
    // redroc applies ReLU with a kernel of its own, so only GELU, the last activation, is left out for those kernels.
    let activations = if is_plain { &ACTIVATIONS[..2] } else { &ACTIVATIONS };

    for (data_index, data) in Data::all().into_iter().enumerate() {
        for (index, &activation) in activations.iter().enumerate() {
            // The step of 4 spreads one kind of data's three activations over the nine `ORDERS`.
            let n = orders[(data_index + 4 * index) % orders.len()];
            let bias = if is_plain { Bias::None } else { BIASES[operands.rng.random_range(0..3)] };
            operands.data = data;
            let types = [std::any::type_name::<T>(), std::any::type_name::<D>()];
            let name = format!("{types:?} {data:?} {n} {bias:?} {activation:?}");
            findings.case(name, || check_product::<T, D>(&lt, &mut operands, n, bias, activation));
        }
    }
}

#[test]
fn awkward_data() {
    sweep::<f32, f32>(Format::F32, &[9, 33]);
    sweep::<f16, f16>(Format::F16, &[33, 9]);
    sweep::<bf16, bf16>(Format::BF16, &[9, 33]);
}

/// redroc compiles its own ReLU kernel. `without_hiprtc` runs this in a child process that has no compiler, where ReLU
/// must still pass on a NaN.
#[test]
fn relu_is_right_without_hiprtc() {
    without_hiprtc(&[&redroc::sys::hipblaslt::LIBRARY], || {
        let lt = handle();
        for value in awkward::NOT_FINITE {
            let operands = &mut Operands::new(Data::NotFinite(Role::First, value), Format::F16);
            check_product::<f16, f16>(&lt, operands, 10, Bias::PerRow, Activation::Relu);
        }
    });
}

#[test]
#[ignore = "slow: every pair of types, at orders around each tile size"]
fn whole_sweep() {
    sweep::<f32, f32>(Format::F32, &awkward::ORDERS);
    sweep::<f16, f16>(Format::F16, &awkward::ORDERS);
    sweep::<bf16, bf16>(Format::BF16, &awkward::ORDERS);
    sweep::<f16, f32>(Format::F16, &awkward::ORDERS);
    sweep::<bf16, f32>(Format::BF16, &awkward::ORDERS);
}
