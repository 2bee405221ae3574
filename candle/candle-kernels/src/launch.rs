//! Holds the arguments of a launch by candle, and checks them as they are read. The reader is the kernel's
//! [adapter](crate::adapters): a host function that turns the launch into an operation.
//!
//! The `cudarc` stand-in records each argument that candle pushes as a [`Value`]. An adapter gets them all in a
//! [`Launch`], and takes each as an [`Arg`], whose methods convert it to a size, a layout, an operand or a tensor. A
//! conversion checks the argument's kind, and that a buffer is large enough. An *operand* only names a buffer, and is
//! for work that can be deferred. A *tensor* has a real address, and so needs a launch that is
//! [within a session](Launch::within).
//!
//! Whoever creates a `Launch` promises that each address is the stream's handle, or live memory on its GPU that no
//! other stream uses.

use std::fmt;
use std::sync::Arc;

use redroc::hip::{DeviceAddress, HipStream, LaunchConfig};
use redroc_fusion::{Kind, Operand, Operation, Session};
use redroc_ops::{DType, Expr, Layout, Tensor, TensorMut};
use smallvec::SmallVec;

use crate::{Error, Result, Stream, ensure};

/// One argument of a kernel, as candle passed it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Value<'a> {
    /// An unsigned integer of any width, which may be an address.
    Unsigned(u64),
    /// A signed integer of any width.
    Signed(i64),
    /// A float of any width.
    Float(f64),
    /// A flag.
    Bool(bool),
    /// A buffer, or a view of one.
    Buffer {
        /// The address of its first element.
        address: DeviceAddress,
        /// The bytes from `address` to the end of the allocation, which may be past the end of a view.
        room: usize,
        /// The bytes in each element.
        element_size: u32,
    },
    /// Dimensions and strides. candle asked to upload them, but they have stayed on the host.
    Sizes(&'a [usize]),
    /// Something that none of candle's kernels takes.
    Other,
}

/// What an adapter is given. Creating one is `unsafe`, so that making tensors of its arguments can be safe.
#[derive(Clone, Copy)]
pub(crate) struct Launch<'a> {
    pub stream: &'a Stream,
    /// candle's grid. It was planned for candle's CUDA kernel, with 32-lane waves, so it is never launched. An adapter
    /// reads it only for a size that is in no argument.
    config: LaunchConfig,
    values: &'a [Value<'a>],
    session: Option<&'a dyn RealAddresses>,
}

/// What an adapter needs of a [`Session`], without that type's own lifetime.
trait RealAddresses {
    fn read(&self, address: DeviceAddress, bytes: usize) -> redroc::Result<DeviceAddress>;
    fn modify(&self, address: DeviceAddress, bytes: usize) -> redroc::Result<DeviceAddress>;
}

impl RealAddresses for Session<'_> {
    fn read(&self, address: DeviceAddress, bytes: usize) -> redroc::Result<DeviceAddress> {
        self.read(address, bytes)
    }

    fn modify(&self, address: DeviceAddress, bytes: usize) -> redroc::Result<DeviceAddress> {
        self.modify(address, bytes)
    }
}

impl<'a> Launch<'a> {
    /// # Safety
    ///
    /// As for [`Kernel::launch`](crate::Kernel::launch).
    pub unsafe fn new(stream: &'a Stream, config: LaunchConfig, values: &'a [Value<'a>]) -> Self {
        Self { stream, config, values, session: None }
    }

    /// The same launch, for an adapter that enqueues its own kernels.
    pub fn within(self, session: &'a Session) -> Self {
        Self { session: Some(session), ..self }
    }

    /// Submits an operation on operands of this launch.
    #[inline(always)]
    pub fn submit<const N: usize>(&self, kind: Kind, inputs: [Operand; N], output: Operand) -> Result<()> {
        // SAFETY: the launch's caller promises the addresses. candle gives no kernel an output that overlaps an input.
        Ok(unsafe { self.stream.queue().submit(Operation::new(kind, inputs, output)) }?)
    }

    /// The number of workgroups along x in candle's grid.
    pub fn grid_width(&self) -> usize {
        self.config.grid_dim.0 as usize
    }

    /// The number of workgroups along y in candle's grid.
    pub fn grid_height(&self) -> usize {
        self.config.grid_dim.1 as usize
    }

    /// The stream, as `redroc-ops` takes it, for a launch that is within a session.
    pub fn hip(&self) -> &'a Arc<HipStream> {
        debug_assert!(self.session.is_some(), "only a session may use the stream");
        self.stream.queue().stream()
    }

    /// All the arguments, of which there must be `N`.
    pub fn args<const N: usize>(&self) -> Result<[Arg<'a>; N]> {
        let given = self.values.len();
        ensure!(given == N, "it takes {N} arguments, but {given} were given");
        Ok(std::array::from_fn(|position| Arg { value: &self.values[position], position, session: self.session }))
    }
}

/// One argument. Each conversion fails if the value is of another kind, with an error that gives its position.
#[derive(Clone, Copy)]
pub(crate) struct Arg<'a> {
    value: &'a Value<'a>,
    position: usize,
    session: Option<&'a dyn RealAddresses>,
}

impl<'a> Arg<'a> {
    /// The error of a failed conversion.
    #[cold]
    fn must_be(self, wanted: impl fmt::Display) -> Error {
        format!("argument {} must be {wanted}, not {:?}", self.position + 1, self.value).into()
    }

    /// An integer of any type that is not negative.
    pub fn size(self) -> Result<usize> {
        let size = match *self.value {
            Value::Unsigned(value) => value.try_into().ok(),
            Value::Signed(value) => value.try_into().ok(),
            _ => None,
        };
        size.ok_or_else(|| self.must_be("a size"))
    }

    pub fn float(self) -> Result<f64> {
        match *self.value {
            Value::Float(value) => Ok(value),
            _ => Err(self.must_be("a float")),
        }
    }

    pub fn flag(self) -> Result<bool> {
        match *self.value {
            Value::Bool(value) => Ok(value),
            _ => Err(self.must_be("a `bool`")),
        }
    }

    /// A number of any type, as a constant in an elementwise expression. Its value is kept exactly.
    pub fn constant(self) -> Result<Expr> {
        match *self.value {
            Value::Float(value) => Ok(value.into()),
            Value::Signed(value) => Ok(value.into()),
            Value::Unsigned(value) if let Ok(value) = i64::try_from(value) => Ok(value.into()),
            _ => Err(self.must_be("an element")),
        }
    }

    /// Whether it is the zero that candle passes for a null pointer.
    pub fn is_null(self) -> bool {
        matches!(self.value, Value::Unsigned(0))
    }

    /// A list of dimensions and strides, which must have `count` entries in all.
    pub fn sizes(self, count: usize) -> Result<&'a [usize]> {
        match *self.value {
            Value::Sizes(sizes) if sizes.len() == count => Ok(sizes),
            _ => Err(self.must_be(format_args!("{count} dimensions and strides"))),
        }
    }

    /// The layouts of `N` tensors of one shape, which are passed as the shape and then each one's strides.
    pub fn layouts<const N: usize>(self, rank: usize) -> Result<[Layout; N]> {
        let sizes = match *self.value {
            // One shape and `N` sets of strides, of `rank` numbers each.
            Value::Sizes(sizes) if rank.checked_mul(N + 1) == Some(sizes.len()) => sizes,
            _ => return Err(self.must_be(format_args!("{rank} dimensions and {N} sets of strides"))),
        };
        let (shape, all_strides) = sizes.split_at(rank);

        let mut layouts = SmallVec::<[Layout; N]>::new();
        for tensor in 0..N {
            layouts.push(strided_layout(shape, &all_strides[tensor * rank..][..rank])?);
        }
        Ok(layouts.into_inner().expect("there are N"))
    }

    /// The address of `len` elements of `size` bytes each.
    ///
    /// A buffer must have that element size, and room for that many. An integer is a bare address, which
    /// can be checked only for null.
    pub fn address(self, len: usize, size: usize) -> Result<DeviceAddress> {
        match *self.value {
            Value::Unsigned(address) if address != 0 || len == 0 => Ok(DeviceAddress(address.try_into()?)),
            Value::Buffer { address, room, element_size } if element_size as usize == size && len <= room / size => {
                Ok(address)
            }
            _ => Err(self.must_be(format_args!("a buffer of at least {len} elements of {size} bytes"))),
        }
    }

    /// The bytes from a buffer's address to the end of its allocation.
    pub fn capacity(self) -> Result<usize> {
        match *self.value {
            Value::Buffer { room, .. } => Ok(room),
            _ => Err(self.must_be("a buffer")),
        }
    }

    /// An operand with any layout. candle passes most outputs by `&`, so any buffer may be one.
    #[inline]
    pub fn operand(self, dtype: DType, layout: Layout) -> Result<Operand> {
        Ok(Operand { address: self.address(layout.buffer_len(), dtype.size())?, dtype, layout })
    }

    /// A contiguous, row-major operand.
    #[inline]
    pub fn dense_operand(self, dtype: DType, shape: &[usize]) -> Result<Operand> {
        self.operand(dtype, Layout::contiguous(shape)?)
    }

    fn session(self) -> &'a dyn RealAddresses {
        self.session.expect("an adapter that needs real addresses is `immediate`")
    }

    /// The real address of `bytes` to read, from `address` on. That is this argument's, or one that it stands for.
    pub fn real_address(self, address: DeviceAddress, bytes: usize) -> Result<DeviceAddress> {
        Ok(self.session().read(address, bytes)?)
    }

    /// A tensor with any layout, to read.
    pub fn tensor(self, dtype: DType, layout: Layout) -> Result<Tensor<'a>> {
        let len = layout.buffer_len();
        let address = self.real_address(self.address(len, dtype.size())?, len.saturating_mul(dtype.size()))?;
        // SAFETY: a buffer was checked to hold the layout. The launch's caller promises the rest.
        Ok(unsafe { Tensor::from_raw(address, dtype, layout) }?)
    }

    /// Like [`operand`](Self::operand), with a real address, to write.
    pub fn real_output(self, dtype: DType, layout: Layout) -> Result<Operand> {
        let operand = self.operand(dtype, layout)?;
        let bytes = operand.layout.buffer_len().saturating_mul(dtype.size());
        Ok(Operand { address: self.session().modify(operand.address, bytes)?, ..operand })
    }

    /// A contiguous, row-major tensor, to read.
    pub fn dense(self, dtype: DType, shape: &[usize]) -> Result<Tensor<'a>> {
        self.tensor(dtype, Layout::contiguous(shape)?)
    }

    /// A contiguous, row-major tensor, to write.
    pub fn dense_mut(self, dtype: DType, shape: &[usize]) -> Result<TensorMut<'a>> {
        let Operand { address, layout, .. } = self.real_output(dtype, Layout::contiguous(shape)?)?;
        // SAFETY: as in `tensor`. candle gives no kernel an output that overlaps an input.
        Ok(unsafe { TensorMut::from_raw(address, dtype, layout) }?)
    }
}

/// A layout from candle's unsigned strides.
#[inline(always)]
pub(crate) fn strided_layout(shape: &[usize], strides: &[usize]) -> Result<Layout> {
    // The cast makes a huge stride negative. It would then reach before the buffer, which `Layout::new` refuses.
    Ok(Layout::new(shape, bytemuck::cast_slice(strides), 0)?)
}
