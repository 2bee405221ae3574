//! A convolution, a bias and an activation in one kernel, through MIOpen's fusion API.
//!
//! [`FusedConvolution::new`] builds a fusion plan of three operators and has MIOpen compile it. Each run binds the
//! tensors to those operators and executes the plan. Some of MIOpen's fused activations mishandle NaNs, infinities or
//! small values, so [`ActivationPlan`] decides what MIOpen is asked for, and what redroc's own kernel does afterwards.

use std::marker::PhantomData;
use std::sync::Arc;

use redroc_sys::miopen::{miopenActivationMode_t as ActivationMode, miopenHandle, miopenTensorDescriptor};
use redroc_sys::miopen::{miopenFusionDirection_t, miopenFusionOpDescriptor, miopenFusionPlanDescriptor};

use super::check::named;
use super::handle::{Descriptor, ONE, ZERO};
use super::{Activation, Convolution, Element, Layout, Miopen, Shape, Tensor};
use crate::hip::handle::Handle;
use crate::hip::library::{StreamBound, create};
use crate::hip::{DevicePtr, DevicePtrMut};
use crate::{Error, ErrorKind, Result};

/// `activation(convolution(x, w) + bias)`, compiled into one kernel for one pair of shapes.
///
/// MIOpen fuses only some problems, which differ between GPUs. For the others, [`new`](Self::new) fails
/// with [`ErrorKind::Unsupported`], and three calls to [`Miopen`] give the same result.
///
/// `ClippedRelu`, `Elu` and `Softplus` take a second kernel, since MIOpen's fused forms of them lose a NaN or the
/// digits of small results.
#[derive(Debug)]
pub struct FusedConvolution<T> {
    /// The plan, with the MIOpen handle that compiled it and must outlive it.
    plan: StreamBound<(FusionPlan, Arc<Descriptor<miopenHandle>>)>,
    shapes: Shapes,
    activation: ActivationPlan,
    dnn: Miopen,
    element: PhantomData<T>,
}

/// The shapes that a kernel was compiled for.
#[derive(Debug)]
struct Shapes {
    x: Shape,
    w: Shape,
    bias: Shape,
    y: Shape,
}

/// An activation, as the part that MIOpen fuses and the part that runs afterwards.
#[derive(Clone, Copy, Debug)]
struct ActivationPlan {
    fused_mode: ActivationMode,
    /// The parameter of `fused_mode`, such as a slope.
    fused_alpha: f32,
    /// The function that redroc's own kernel then applies to `y`, if any.
    afterwards: Option<Activation>,
}

impl ActivationPlan {
    const fn fused(fused_mode: ActivationMode, fused_alpha: f32) -> Self {
        Self { fused_mode, fused_alpha, afterwards: None }
    }

    fn preferred_for(activation: Activation) -> Self {
        // The number is MIOpen's `alpha`. Its tanh is `beta × tanh(alpha × x)`, so 1 gives the plain function. The
        // other modes that get a 1 ignore it.
        match activation {
            Activation::Identity => Self::fused(ActivationMode::miopenActivationPASTHRU, 1.0),
            Activation::Sigmoid => Self::fused(ActivationMode::miopenActivationLOGISTIC, 1.0),
            Activation::Tanh => Self::fused(ActivationMode::miopenActivationTANH, 1.0),
            Activation::LeakyRelu { slope } => Self::fused(ActivationMode::miopenActivationLEAKYRELU, slope),
            Activation::Abs => Self::fused(ActivationMode::miopenActivationABS, 1.0),
            // MIOpen's portable kernel (the one that is not written in assembly for certain GPUs) computes ReLU as
            // `x × (x > 0)`, which is NaN for −∞. An ELU with an alpha of 0 is the same function, and is exact.
            Activation::Relu => Self::fused(ActivationMode::miopenActivationELU, 0.0),
            Activation::ClippedRelu { .. } | Activation::Elu { .. } | Activation::Softplus => {
                Self { afterwards: Some(activation), ..Self::preferred_for(Activation::Identity) }
            }
        }
    }
}

/// MIOpen's objects for one compiled kernel, which must outlive the kernel's work.
#[derive(Debug)]
struct FusionPlan {
    descriptor: Descriptor<miopenFusionPlanDescriptor>,
    /// The three operators belong to `descriptor`, and are only borrowed here.
    convolution_op: Descriptor<miopenFusionOpDescriptor>,
    bias_op: Descriptor<miopenFusionOpDescriptor>,
    activation_op: Descriptor<miopenFusionOpDescriptor>,
    x_desc: Descriptor<miopenTensorDescriptor>,
    y_desc: Descriptor<miopenTensorDescriptor>,
}

impl FusionPlan {
    /// Describes the three operators. The plan is not compiled yet.
    fn new<T: Element>(convolution: Convolution, shapes: &Shapes, activation: ActivationMode) -> Result<Self> {
        let x_desc = shapes.x.describe::<T>()?;
        let w_desc = shapes.w.describe::<T>()?;
        let bias_desc = shapes.bias.describe::<T>()?;
        let y_desc = shapes.y.describe::<T>()?;
        let conv_desc = convolution.describe()?;

        // In a vertical fusion, each operator takes the output of the one before it.
        let vertical = miopenFusionDirection_t::miopenVerticalFusion;
        // `create!` calls the C constructor, and pairs the new object with the destructor to run on drop.
        // SAFETY: the call writes a new plan, which nothing else owns.
        let descriptor =
            unsafe { create!(miopen::miopenCreateFusionPlan(vertical, x_desc.raw()), miopenDestroyFusionPlan) }?;

        let plan = descriptor.raw();
        // SAFETY: each operator copies its descriptors, and lives as long as the plan.
        unsafe {
            // `get!` checks the C function's status, and returns what it writes through the argument between the bars.
            let convolution_op = get!(|op| miopen::miopenCreateOpConvForward(plan, op, conv_desc.raw(), w_desc.raw()))?;
            let bias_op = get!(|op| miopen::miopenCreateOpBiasForward(plan, op, bias_desc.raw()))?;
            let activation_op = get!(|op| miopen::miopenCreateOpActivationForward(plan, op, activation))?;
            Ok(Self {
                descriptor,
                convolution_op: Handle::borrowed(convolution_op),
                bias_op: Handle::borrowed(bias_op),
                activation_op: Handle::borrowed(activation_op),
                x_desc,
                y_desc,
            })
        }
    }
}

impl<T: Element> FusedConvolution<T> {
    /// Compiles the kernel for an input of shape `x` and a filter of shape `w`.
    ///
    /// # Errors
    ///
    /// - If [`Convolution::output_shape`] fails, or the activation's ceiling is not positive.
    /// - [`ErrorKind::Unsupported`] if the convolution is grouped, transposed or in NHWC, or MIOpen has no fused kernel
    ///   for it.
    /// - The [common errors](crate::dnn#errors).
    pub fn new(dnn: &Miopen, convolution: Convolution, x: Shape, w: Shape, activation: Activation) -> Result<Self> {
        named("FusedConvolution::new", || {
            // This checks the activation's parameter.
            activation.kernel_arguments()?;

            match Self::compile(dnn, convolution, x, w, ActivationPlan::preferred_for(activation)) {
                // The preferred form of ReLU is an ELU. MIOpen's kernels in assembly lack that, but have their own
                // ReLU.
                Err(error) if error.kind() == ErrorKind::Unsupported && activation == Activation::Relu => {
                    let plain_relu = ActivationPlan::fused(ActivationMode::miopenActivationRELU, 1.0);
                    Self::compile(dnn, convolution, x, w, plain_relu)
                }
                outcome => outcome,
            }
        })
    }

    fn compile(dnn: &Miopen, convolution: Convolution, x: Shape, w: Shape, activation: ActivationPlan) -> Result<Self> {
        let y = convolution.output_shape(x, w)?;
        // MIOpen's portable fused kernel supports none of these, but MIOpen does not always rule it out for them.
        if convolution.groups != 1 || convolution.transposed.is_some() || x.layout() != Layout::Nchw {
            let text = "a convolution that is grouped, transposed or in NHWC cannot be fused";
            return Err(Error::new(ErrorKind::Unsupported, text));
        }

        // One value for each output channel, which is axis 1 of `y`.
        let bias = Shape::new(&[1, y.dims()[1], 1, 1])?;
        let shapes = Shapes { x, w, bias, y };
        let plan = FusionPlan::new::<T>(convolution, &shapes, activation.fused_mode)?;
        // SAFETY: the plan is live.
        dnn.submit(&[], |handle| unsafe { call!(miopen::miopenCompileFusionPlan(handle, plan.descriptor.raw())) })?;

        Ok(Self { plan: dnn.handle.bind_dependant(plan), shapes, activation, dnn: dnn.clone(), element: PhantomData })
    }

    /// The shape of `y`.
    pub fn output_shape(&self) -> Shape {
        self.shapes.y
    }

    /// Sets `y`. The bias is 1×K×1×1, and `x` and `w` have the shapes that the kernel was compiled for.
    ///
    /// # Errors
    ///
    /// If a tensor has another shape, and the [common errors](crate::dnn#errors).
    pub fn run(
        &self,
        x: &Tensor<T, impl DevicePtr<T>>,
        w: &Tensor<T, impl DevicePtr<T>>,
        bias: &Tensor<T, impl DevicePtr<T>>,
        y: &mut Tensor<T, impl DevicePtrMut<T>>,
    ) -> Result<()> {
        // `routine` keeps all these steps out of any graph capture, and starts each error with the method's name.
        self.dnn.stream().routine("FusedConvolution::run", || {
            let x = x.expect_shape("x", self.shapes.x)?;
            let w = w.expect_shape("w", self.shapes.w)?;
            let bias = bias.expect_shape("bias", self.shapes.bias)?;
            let y = y.expect_shape("y", self.shapes.y)?;

            // `descriptor!` creates an empty descriptor, and pairs it with the destructor to run on drop.
            let arguments = descriptor!(miopenCreateOperatorArgs, miopenDestroyOperatorArgs)?;
            let args = arguments.raw();
            // The activation's three parameters. A `beta` and a `gamma` of 1 leave every mode that is used here
            // unchanged.
            let alpha = f64::from(self.activation.fused_alpha);
            let beta = 1.0;
            let gamma = 1.0;
            // `submit` locks the stream, and orders the call after earlier work on the buffers whose `span`s are
            // listed.
            // SAFETY: the tensors have the plan's shapes, and the stream's lock guards the plan and the handle.
            self.plan.submit(&[x.span(), w.span(), bias.span(), y.span()], |(plan, handle)| unsafe {
                // `ONE` and `ZERO` are the factors in MIOpen's `output = alpha × result + beta × output`.
                call!(miopen::miopenSetOpArgsConvForward(args, plan.convolution_op.raw(), ONE, ZERO, w.raw()))?;
                call!(miopen::miopenSetOpArgsBiasForward(args, plan.bias_op.raw(), ONE, ZERO, bias.raw()))?;
                let activation_op = plan.activation_op.raw();
                call!(miopen::miopenSetOpArgsActivForward(args, activation_op, ONE, ZERO, alpha, beta, gamma))?;
                call!(miopen::miopenExecuteFusionPlan(
                    handle.raw(),
                    plan.descriptor.raw(),
                    plan.x_desc.raw(),
                    x.raw(),
                    plan.y_desc.raw(),
                    y.raw(),
                    args
                ))
            })?;

            if let Some(function) = self.activation.afterwards {
                // SAFETY: `y` is borrowed mutably.
                unsafe { self.dnn.launch_activation(function, y, y) }?;
            }
            Ok(())
        })
    }
}
