//! The hidden state that a recurrent network carries from one time step to the next.
//!
//! The forward pass takes an initial state, and the backward pass takes the gradient of the last state. Both are
//! optional, and both become a [`CheckedHidden`].

use std::ffi::c_void;
use std::ptr::null_mut;

use super::{Cell, Rnn};
use crate::Result;
use crate::dnn::check::require;
use crate::dnn::{Float, Shape, Tensor};
use crate::hip::library::Span;

/// What the layers carry from step to step, or its gradient. Each tensor is layers × batch × hidden.
#[derive(Debug)]
pub struct Hidden<T: Float> {
    /// Each layer's output.
    pub h: Tensor<T>,
    /// Each layer's cell state, in an LSTM and only there.
    pub c: Option<Tensor<T>>,
}

impl<T: Float> Hidden<T> {
    /// The device addresses of `h` and of `c`, which is null if there is none.
    /// The memory behind them is added to `buffers`, for [`Miopen::submit`](crate::dnn::Miopen::submit).
    pub(super) fn addresses<'a>(&'a self, buffers: &mut Vec<Span<'a>>) -> (*mut c_void, *mut c_void) {
        let h = self.h.operand();
        buffers.push(h.span());

        let Some(c) = self.c.as_ref().map(Tensor::operand) else { return (h.raw(), null_mut()) };
        buffers.push(c.span());
        (h.raw(), c.raw())
    }
}

/// A state that suits the network and the batch: the caller's, or zeros if the caller gave none.
#[derive(Debug)]
pub(super) enum CheckedHidden<'a, T: Float> {
    Borrowed(&'a Hidden<T>),
    Zeros(Hidden<T>),
}

impl<T: Float> CheckedHidden<'_, T> {
    pub fn get(&self) -> &Hidden<T> {
        match self {
            Self::Borrowed(state) => state,
            Self::Zeros(state) => state,
        }
    }
}

impl<T: Float> Rnn<T> {
    /// Allocates a state of zeros, with a `c` if the network is an LSTM.
    pub(super) fn zero_state(&self, shape: Shape) -> Result<Hidden<T>> {
        let stream = self.dnn.stream();
        let h = Tensor::zeros(stream, shape)?;
        let c = if self.config.cell == Cell::Lstm { Some(Tensor::zeros(stream, shape)?) } else { None };
        Ok(Hidden { h, c })
    }

    /// Checks that the argument `name` suits the cell and has this shape, or allocates zeros if it is `None`.
    pub(super) fn state_or_zeros<'a>(
        &self,
        name: &str,
        state: Option<&'a Hidden<T>>,
        shape: Shape,
    ) -> Result<CheckedHidden<'a, T>> {
        let Some(state) = state else { return self.zero_state(shape).map(CheckedHidden::Zeros) };

        let is_lstm = self.config.cell == Cell::Lstm;
        // `require!` returns an `InvalidArgument` error unless its condition holds.
        require!(state.c.is_some() == is_lstm, "`{name}.c` must be given for an LSTM, and for no other cell");
        state.h.expect_shape(&format!("{name}.h"), shape)?;
        if let Some(c) = &state.c {
            c.expect_shape(&format!("{name}.c"), shape)?;
        }
        Ok(CheckedHidden::Borrowed(state))
    }
}
