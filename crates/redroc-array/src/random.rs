//! Fills GPU arrays with random elements from rocRAND.
//!
//! rocRAND fills a temporary buffer with standard samples, in `f32` or `f64`. One elementwise kernel then scales them,
//! converts them to the element type, and writes them in the array's layout. That kernel's formula is an `Expr`, in
//! which `Expr::input(0)` is the sample.

use redroc::Result;
use redroc::rand::{NormalElement, RocRand};
use redroc_ops::DType;

use crate::stream_state::StreamState;
use crate::{Array, ArrayBase, Element, Expr, Float, StorageMut, ensure};

/// # Random arrays
///
/// The arrays are made on the generator's stream. One seed and one series of calls give the same values.
///
/// ```
/// # use redroc_array::Array;
/// let stream = redroc::hip::HipContext::new(0)?.default_stream();
/// let generator = redroc::rand::RocRand::new(42, stream)?;
/// let x = Array::random_uniform(&generator, [100, 100], -1.0f32, 1.0)?;
/// assert!(x.mean()?.abs() < 0.03);
/// # Ok::<(), redroc::Error>(())
/// ```
impl<T: Float> Array<T> {
    /// Evenly spread from `low` to `high`. Rounding may give either end.
    ///
    /// # Errors
    ///
    /// Fails if an end is not finite, if `low` is above `high`, if rocRAND fails, or as [any
    /// operation](crate#errors) can.
    pub fn random_uniform(generator: &RocRand, shape: impl AsRef<[usize]>, low: T, high: T) -> Result<Self> {
        // SAFETY: the array is dropped unless the fill wrote it.
        let mut array = unsafe { Self::uninit(&StreamState::of(generator.stream()), shape.as_ref()) }?;
        array.fill_uniform(generator, low, high)?;
        Ok(array)
    }

    /// Normally distributed, with a mean and a standard deviation.
    ///
    /// # Errors
    ///
    /// Fails if `mean` or `std` is not finite, if `std` is negative, if rocRAND fails, or as [any
    /// operation](crate#errors) can.
    pub fn random_normal(generator: &RocRand, shape: impl AsRef<[usize]>, mean: T, std: T) -> Result<Self> {
        // SAFETY: the array is dropped unless the fill wrote it.
        let mut array = unsafe { Self::uninit(&StreamState::of(generator.stream()), shape.as_ref()) }?;
        array.fill_normal(generator, mean, std)?;
        Ok(array)
    }
}

/// What rocRAND draws, before any scaling.
#[derive(Clone, Copy)]
enum Standard {
    /// From 0 to 1.
    Uniform,
    /// With a mean of 0 and a deviation of 1.
    Normal,
}

impl<T: Float, S: StorageMut<T>> ArrayBase<T, S> {
    /// Sets the elements to what [`Array::random_uniform`] gives.
    ///
    /// # Errors
    ///
    /// Fails as [`Array::random_uniform`] does.
    pub fn fill_uniform(&mut self, generator: &RocRand, low: T, high: T) -> Result<()> {
        ensure!(
            low <= high && is_finite(low) && is_finite(high),
            "a uniform distribution needs finite ends in order, not {low} and {high}"
        );
        // This is a weighted mean of the ends, because `high − low` could overflow. Rounding may take it past an end.
        let between = (Expr::from(1) - Expr::input(0)) * low + Expr::input(0) * high;
        self.draw(generator, Standard::Uniform, between.max(low).min(high))
    }

    /// Sets the elements to what [`Array::random_normal`] gives.
    ///
    /// # Errors
    ///
    /// Fails as [`Array::random_normal`] does.
    pub fn fill_normal(&mut self, generator: &RocRand, mean: T, std: T) -> Result<()> {
        ensure!(
            std >= T::__ZERO && is_finite(mean) && is_finite(std),
            "a normal distribution needs a finite mean and a finite deviation that is not negative, \
             not {mean} and {std}"
        );
        self.draw(generator, Standard::Normal, Expr::input(0) * std + mean)
    }

    /// Sets each element to the expression `scaled` of a new sample, which is its input 0.
    fn draw(&mut self, generator: &RocRand, standard: Standard, scaled: Expr) -> Result<()> {
        match T::DTYPE {
            DType::F64 => self.draw_as::<f64>(generator, standard, &scaled),
            _ => self.draw_as::<f32>(generator, standard, &scaled),
        }
    }

    /// Draws samples of the type `C`. They get a buffer of their own, so the values do not depend on the layout.
    fn draw_as<C: Element + NormalElement>(
        &mut self,
        generator: &RocRand,
        standard: Standard,
        scaled: &Expr,
    ) -> Result<()> {
        // SAFETY: the generator fills the array before it is read.
        let mut samples = unsafe { Array::<C>::uninit(&self.state, self.shape()) }?;
        match standard {
            Standard::Uniform => generator.fill_with_uniform(&mut samples.buffer),
            Standard::Normal => generator.fill_with_normal(&mut samples.buffer, C::__ZERO, C::__ONE),
        }?;
        self.write(|stream, out| redroc_ops::map(stream, scaled, &[&samples.tensor()?], out))
    }
}

fn is_finite(value: impl Float) -> bool {
    value.__as_f64().is_finite()
}
