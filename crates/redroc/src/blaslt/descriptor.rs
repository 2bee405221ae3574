//! Owners of hipBLASLt's three descriptors: the opaque objects through which a matrix product is described to the
//! library.
//!
//! A product needs a [`MatrixLayout`] for each of its four matrices and one [`MatmulDesc`]. The search for a kernel
//! also takes a [`MatmulPref`]. `algorithm` builds them for `matmul`, and they are public for users of the raw
//! functions. Each is created, given its attributes one by one, and destroyed when it is dropped.

use std::ffi::c_void;

use redroc_sys::hip::hipDataType;
use redroc_sys::hipblaslt::{
    LIBRARY, hipblasComputeType_t, hipblasLtEpilogue_t, hipblasLtMatmulDesc_t,
    hipblasLtMatmulDescAttributes_t as DescAttribute, hipblasLtMatmulDescOpaque_t, hipblasLtMatmulPreference_t,
    hipblasLtMatmulPreferenceAttributes_t as PrefAttribute, hipblasLtMatmulPreferenceOpaque_t, hipblasLtMatrixLayout_t,
    hipblasLtMatrixLayoutAttribute_t as LayoutAttribute, hipblasLtMatrixLayoutOpaque_t, hipblasStatus_t,
};

use super::element::DataType;
use super::{Activation, Element};
use crate::hip::handle::Handle;
use crate::hip::library::create;
use crate::hip::loading::load;
use crate::matrix::{Layout, Order};
use crate::{Error, Result};

/// `HIPBLAS_OP_N`. No hipBLASLt function names that enum in its signature, so the bindings lack it. This value and the
/// next are those of hipBLAS's C header.
const OP_NONE: u32 = 111;
/// `HIPBLAS_OP_T`.
const OP_TRANSPOSE: u32 = 112;

/// Calls a `…SetAttribute` function with the address and size of a value. It needs an `unsafe` block, and the value
/// must have the attribute's C type.
macro_rules! set_attribute {
    ($function:ident($handle:expr, $attribute:expr, $value:expr)) => {{
        let value = $value;
        call!(hipblaslt::$function($handle.raw(), $attribute, (&raw const value).cast(), size_of_val(&value)))
    }};
}

/// The element type, shape and strides of a matrix or a batch: an owned `hipblasLtMatrixLayout_t`.
#[derive(Debug)]
pub struct MatrixLayout(Handle<hipblasLtMatrixLayoutOpaque_t, hipblasStatus_t>);

impl MatrixLayout {
    /// Describes matrices of `T`.
    ///
    /// hipBLASLt multiplies column-major matrices, so a row-major one is described as its transpose.
    /// [`MatmulDesc::new`] undoes that for the two factors.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if a size or stride is above 2³¹ − 1, or if the leading
    /// dimension is shorter than a column (a row, if row-major). [`Unavailable`](crate::ErrorKind::Unavailable) if
    /// hipBLASLt is not installed.
    pub fn new<T: Element>(layout: Layout) -> Result<Self> {
        Self::of(T::TYPE, layout)
    }

    /// Like [`new`](Self::new), with the element type as a value.
    pub(super) fn of(element: DataType, layout: Layout) -> Result<Self> {
        let to_i32 = |name: &str, value: usize| {
            i32::try_from(value)
                .map_err(|_| Error::invalid(format!("MatrixLayout: {name} is {value}, but at most 2³¹ − 1 fits")))
        };
        // The shape as a column-major matrix: `runs` gives the length of a contiguous row or column, and their number.
        let (rows, cols) = layout.runs();
        let rows = to_i32("a dimension", rows)?;
        let cols = to_i32("a dimension", cols)?;
        let ld = to_i32("`ld`", layout.ld)?;
        let batch = to_i32("`batch`", layout.batch)?;
        let stride = i64::from(to_i32("`stride`", layout.stride)?);
        if ld < rows {
            return Err(Error::invalid(format!("MatrixLayout: `ld` must be at least {rows}, not {ld}")));
        }

        load(&LIBRARY)?;
        // `create!` calls the C constructor, and pairs the new object with the destructor to run on drop.
        // SAFETY: the call writes only its result, which nothing else owns.
        let handle = unsafe {
            create!(
                hipblaslt::hipblasLtMatrixLayoutCreate(element.raw, rows as u64, cols as u64, ld.into()),
                hipblasLtMatrixLayoutDestroy
            )
        }?;

        let count = LayoutAttribute::HIPBLASLT_MATRIX_LAYOUT_BATCH_COUNT;
        let offset = LayoutAttribute::HIPBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET;
        // SAFETY: the layout is live and not yet shared, and the count is an `int32_t`.
        unsafe { set_attribute!(hipblasLtMatrixLayoutSetAttribute(handle, count, batch)) }?;
        // SAFETY: the layout is live and not yet shared, and the offset is an `int64_t`.
        unsafe { set_attribute!(hipblasLtMatrixLayoutSetAttribute(handle, offset, stride)) }?;
        Ok(Self(handle))
    }

    /// The descriptor, which lives as long as `self`.
    pub fn as_raw(&self) -> hipblasLtMatrixLayout_t {
        self.0.raw()
    }
}

/// A product's transposes and its *epilogue*, the bias and activation that follow the sums: an owned
/// `hipblasLtMatmulDesc_t`. The sums and the scale factors are `f32`.
#[derive(Debug)]
pub struct MatmulDesc(Handle<hipblasLtMatmulDescOpaque_t, hipblasStatus_t>);

impl MatmulDesc {
    /// Describes a product of factors in these orders, with a column-major result.
    ///
    /// The activation is hipBLASLt's own, whose ReLU turns a NaN into zero.
    ///
    /// # Errors
    ///
    /// [`Unavailable`](crate::ErrorKind::Unavailable) if hipBLASLt is not installed.
    pub fn new(a: Order, b: Order, activation: Activation) -> Result<Self> {
        Self::of(a, b, activation, None)
    }

    /// Like [`new`](Self::new), and adds a bias of this type to the epilogue. [`set_bias`](Self::set_bias) gives its
    /// address later.
    pub(super) fn of(a: Order, b: Order, activation: Activation, bias: Option<DataType>) -> Result<Self> {
        let compute_type = hipblasComputeType_t::HIPBLAS_COMPUTE_32F;
        let scale_type = hipDataType::HIP_R_32F;
        load(&LIBRARY)?;
        // SAFETY: the call writes only its result, which nothing else owns.
        let handle = unsafe {
            create!(hipblaslt::hipblasLtMatmulDescCreate(compute_type, scale_type), hipblasLtMatmulDescDestroy)
        }?;

        let epilogue = match (activation, bias) {
            (Activation::Identity, None) => hipblasLtEpilogue_t::HIPBLASLT_EPILOGUE_DEFAULT,
            (Activation::Identity, Some(_)) => hipblasLtEpilogue_t::HIPBLASLT_EPILOGUE_BIAS,
            (Activation::Relu, None) => hipblasLtEpilogue_t::HIPBLASLT_EPILOGUE_RELU,
            (Activation::Relu, Some(_)) => hipblasLtEpilogue_t::HIPBLASLT_EPILOGUE_RELU_BIAS,
            (Activation::Gelu, None) => hipblasLtEpilogue_t::HIPBLASLT_EPILOGUE_GELU,
            (Activation::Gelu, Some(_)) => hipblasLtEpilogue_t::HIPBLASLT_EPILOGUE_GELU_BIAS,
        };
        // A row-major factor is described by its transpose, which the product must transpose again.
        let operation = |order| if order == Order::ColMajor { OP_NONE } else { OP_TRANSPOSE };
        let attributes = [
            (DescAttribute::HIPBLASLT_MATMUL_DESC_TRANSA, operation(a)),
            (DescAttribute::HIPBLASLT_MATMUL_DESC_TRANSB, operation(b)),
            (DescAttribute::HIPBLASLT_MATMUL_DESC_EPILOGUE, epilogue.0),
        ];
        let bias_type = bias.map(|element| (DescAttribute::HIPBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, element.raw.0));
        for (attribute, value) in attributes.into_iter().chain(bias_type) {
            // SAFETY: the descriptor is live and not yet shared, and each of these is a 32-bit enum.
            unsafe { set_attribute!(hipblasLtMatmulDescSetAttribute(handle, attribute, value)) }?;
        }
        Ok(Self(handle))
    }

    /// Sets the device address of the bias, for the products that follow.
    ///
    /// # Safety
    ///
    /// No other thread may be using the descriptor.
    pub(super) unsafe fn set_bias(&self, bias: *mut c_void) -> Result<()> {
        let attribute = DescAttribute::HIPBLASLT_MATMUL_DESC_BIAS_POINTER;
        // SAFETY: the caller has the descriptor to itself, and the pointer is only stored.
        unsafe { set_attribute!(hipblasLtMatmulDescSetAttribute(self.0, attribute, bias)) }
    }

    /// The descriptor, which lives as long as `self`.
    pub fn as_raw(&self) -> hipblasLtMatmulDesc_t {
        self.0.raw()
    }
}

/// What limits the choice of a kernel: an owned `hipblasLtMatmulPreference_t`.
#[derive(Debug)]
pub struct MatmulPref {
    handle: Handle<hipblasLtMatmulPreferenceOpaque_t, hipblasStatus_t>,
    max_workspace: usize,
}

impl MatmulPref {
    /// Allows kernels that need up to this many bytes of workspace.
    ///
    /// # Errors
    ///
    /// [`Unavailable`](crate::ErrorKind::Unavailable) if hipBLASLt is not installed.
    pub fn new(max_workspace: usize) -> Result<Self> {
        load(&LIBRARY)?;
        // SAFETY: the call writes only its result, which nothing else owns.
        let handle =
            unsafe { create!(hipblaslt::hipblasLtMatmulPreferenceCreate(), hipblasLtMatmulPreferenceDestroy) }?;
        let attribute = PrefAttribute::HIPBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES;
        // SAFETY: the preference is live and not yet shared, and the limit is a `uint64_t`.
        unsafe { set_attribute!(hipblasLtMatmulPreferenceSetAttribute(handle, attribute, max_workspace as u64)) }?;
        Ok(Self { handle, max_workspace })
    }

    /// The most bytes of workspace that this preference allows.
    pub fn max_workspace_bytes(&self) -> usize {
        self.max_workspace
    }

    /// The descriptor, which lives as long as `self`.
    pub fn as_raw(&self) -> hipblasLtMatmulPreference_t {
        self.handle.raw()
    }
}
