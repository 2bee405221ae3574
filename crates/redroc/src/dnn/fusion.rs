//! A convolution, a bias and an activation in one kernel.

use std::marker::PhantomData;
use std::sync::Arc;

use redroc_sys::miopen::{miopenActivationMode_t as Mode, miopenHandle, miopenTensorDescriptor};
use redroc_sys::miopen::{miopenFusionDirection_t, miopenFusionOpDescriptor, miopenFusionPlanDescriptor};

use super::check::named;
use super::handle::{Descriptor, ONE, ZERO};
use super::{Activation, Convolution, Element, Layout, Miopen, Shape, Tensor};
use crate::hip::handle::Handle;
use crate::hip::library::{Bound, create};
use crate::hip::{DevicePtr, DevicePtrMut};
use crate::{Error, ErrorKind, Result};

/// `activation(convolution(x, w) + bias)`, compiled into one kernel for one pair of shapes.
///
/// MIOpen fuses only some problems, which differ between GPUs. For the others, [`new`](Self::new) fails
/// with [`ErrorKind::Unsupported`], and three calls to [`Miopen`] give the same result.
///
/// `ClippedRelu`, `Elu` and `Softplus` take a second kernel, since MIOpen's lose a NaN or the digits of small results.
#[derive(Debug)]
pub struct FusedConvolution<T> {
    plan: Bound<(Plan, Arc<Descriptor<miopenHandle>>)>,
    /// Those of `x`, `w`, `bias` and `y`.
    shapes: [Shape; 4],
    activation: Split,
    dnn: Miopen,
    element: PhantomData<T>,
}

/// An activation, as the part that MIOpen fuses and the part that runs afterwards.
#[derive(Clone, Copy, Debug)]
struct Split {
    mode: Mode,
    alpha: f32,
    afterwards: Option<Activation>,
}

impl Split {
    const fn fused(mode: Mode, alpha: f32) -> Self {
        Self { mode, alpha, afterwards: None }
    }

    fn of(activation: Activation) -> Self {
        match activation {
            Activation::Identity => Self::fused(Mode::miopenActivationPASTHRU, 1.0),
            Activation::Sigmoid => Self::fused(Mode::miopenActivationLOGISTIC, 1.0),
            Activation::Tanh => Self::fused(Mode::miopenActivationTANH, 1.0),
            Activation::LeakyRelu { slope } => Self::fused(Mode::miopenActivationLEAKYRELU, slope),
            Activation::Abs => Self::fused(Mode::miopenActivationABS, 1.0),
            // The portable kernel's ReLU is `x × (x > 0)`, which is NaN for −∞. An ELU with no depth is exact.
            Activation::Relu => Self::fused(Mode::miopenActivationELU, 0.0),
            Activation::ClippedRelu { .. } | Activation::Elu { .. } | Activation::Softplus => {
                Self { afterwards: Some(activation), ..Self::of(Activation::Identity) }
            }
        }
    }
}

/// What must outlive the kernel.
#[derive(Debug)]
struct Plan {
    fusion: Descriptor<miopenFusionPlanDescriptor>,
    /// The convolution, the bias and the activation, which belong to `fusion`.
    steps: [Descriptor<miopenFusionOpDescriptor>; 3],
    x: Descriptor<miopenTensorDescriptor>,
    y: Descriptor<miopenTensorDescriptor>,
}

impl<T: Element> FusedConvolution<T> {
    /// Compiles the kernel for an input of shape `x` and a filter of shape `w`.
    ///
    /// # Errors
    ///
    /// If the shapes and settings do not suit each other, or MIOpen has no fused kernel for them.
    pub fn new(dnn: &Miopen, convolution: Convolution, x: Shape, w: Shape, activation: Activation) -> Result<Self> {
        named("FusedConvolution::new", || {
            activation.code()?;
            match Self::compile(dnn, convolution, x, w, Split::of(activation)) {
                // MIOpen's kernels in assembly have a ReLU of their own, and no ELU.
                Err(error) if error.kind() == ErrorKind::Unsupported && activation == Activation::Relu => {
                    Self::compile(dnn, convolution, x, w, Split::fused(Mode::miopenActivationRELU, 1.0))
                }
                outcome => outcome,
            }
        })
    }

    fn compile(dnn: &Miopen, convolution: Convolution, x: Shape, w: Shape, activation: Split) -> Result<Self> {
        let y = convolution.output_shape(x, w)?;
        // MIOpen's portable fused kernel knows none of these, but is not always ruled out for them.
        if convolution.groups != 1 || convolution.transposed.is_some() || x.layout() != Layout::Nchw {
            let text = "a convolution that is grouped, transposed or in NHWC cannot be fused";
            return Err(Error::new(ErrorKind::Unsupported, text));
        }
        let shapes = [x, w, Shape::new(&[1, y.dims()[1], 1, 1])?, y];
        let [x, w, bias, y] = shapes.map(|shape| shape.describe::<T>());
        let x = x?;
        let w = w?;
        let bias = bias?;
        let y = y?;
        let convolution = convolution.describe()?;

        let vertical = miopenFusionDirection_t::miopenVerticalFusion;
        // SAFETY: the call writes a new plan, which nothing else owns.
        let fusion = unsafe { create!(miopen::miopenCreateFusionPlan(vertical, x.raw()), miopenDestroyFusionPlan) }?;
        let raw = fusion.raw();
        // SAFETY: each step copies its descriptors, and lives as long as the plan.
        let steps = unsafe {
            [
                get!(|step| miopen::miopenCreateOpConvForward(raw, step, convolution.raw(), w.raw()))?,
                get!(|step| miopen::miopenCreateOpBiasForward(raw, step, bias.raw()))?,
                get!(|step| miopen::miopenCreateOpActivationForward(raw, step, activation.mode))?,
            ]
            .map(|step| Handle::borrowed(step))
        };
        // SAFETY: the plan is live.
        dnn.run(&[], |handle| unsafe { call!(miopen::miopenCompileFusionPlan(handle, raw)) })?;
        let plan = dnn.handle.with(Plan { fusion, steps, x, y });
        Ok(Self { plan, shapes, activation, dnn: dnn.clone(), element: PhantomData })
    }

    /// The shape of `y`.
    pub fn output_shape(&self) -> Shape {
        self.shapes[3]
    }

    /// Sets `y`. The bias is 1×K×1×1, and `x` and `w` have the shapes that it was compiled for.
    ///
    /// # Errors
    ///
    /// If a tensor has another shape.
    pub fn run(
        &self,
        x: &Tensor<T, impl DevicePtr<T>>,
        w: &Tensor<T, impl DevicePtr<T>>,
        bias: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        self.dnn.stream().routine("FusedConvolution::run", || {
            let [sx, sw, sb, sy] = self.shapes;
            let alpha = f64::from(self.activation.alpha);
            let tensors = [x.expect("x", sx)?, w.expect("w", sw)?, bias.expect("bias", sb)?, y.expect("y", sy)?];
            let arguments = descriptor!(miopenCreateOperatorArgs, miopenDestroyOperatorArgs)?;
            let [x, w, bias, y] = tensors.map(|tensor| tensor.raw());
            let args = arguments.raw();
            // SAFETY: the tensors have the plan's shapes, and the stream's lock guards plan and handle.
            self.plan.submit(&tensors.map(|tensor| tensor.span()), |(plan, handle)| unsafe {
                let [convolve, add, activate] = plan.steps.each_ref().map(Handle::raw);
                let h = handle.raw();
                let fusion = plan.fusion.raw();
                call!(miopen::miopenSetOpArgsConvForward(args, convolve, ONE, ZERO, w))?;
                call!(miopen::miopenSetOpArgsBiasForward(args, add, ONE, ZERO, bias))?;
                call!(miopen::miopenSetOpArgsActivForward(args, activate, ONE, ZERO, alpha, 1.0, 1.0))?;
                call!(miopen::miopenExecuteFusionPlan(h, fusion, plan.x.raw(), x, plan.y.raw(), y, args))
            })?;
            let [.., y] = tensors;
            // SAFETY: `y` is borrowed mutably.
            self.activation.afterwards.map_or(Ok(()), |function| unsafe { self.dnn.activate(function, y, y) })
        })
    }
}
