//! Random elements, from rocRAND.

use redroc::Result;
use redroc::rand::{NormalElement, RocRand};
use redroc_ops::DType;

use crate::home::Home;
use crate::{Array, ArrayBase, Element, Expr, Float, StorageMut, invalid};

/// # Random arrays
///
/// They are made on the generator's stream. One seed and one series of calls give the same values.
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
    pub fn random_uniform(generator: &RocRand, shape: impl AsRef<[usize]>, low: T, high: T) -> Result<Self> {
        // SAFETY: it is dropped unless the fill wrote it.
        let mut array = unsafe { Self::unset(&Home::of(generator.stream()), shape.as_ref()) }?;
        array.fill_uniform(generator, low, high).map(|()| array)
    }

    /// Normally distributed, with a mean and a standard deviation.
    pub fn random_normal(generator: &RocRand, shape: impl AsRef<[usize]>, mean: T, std: T) -> Result<Self> {
        // SAFETY: it is dropped unless the fill wrote it.
        let mut array = unsafe { Self::unset(&Home::of(generator.stream()), shape.as_ref()) }?;
        array.fill_normal(generator, mean, std).map(|()| array)
    }
}

#[derive(Clone, Copy)]
enum Standard {
    Uniform,
    Normal,
}

impl<T: Float, S: StorageMut<T>> ArrayBase<T, S> {
    /// Sets its elements to what [`Array::random_uniform`] gives.
    pub fn fill_uniform(&mut self, generator: &RocRand, low: T, high: T) -> Result<()> {
        if !(low <= high && low.__as_f64().is_finite() && high.__as_f64().is_finite()) {
            return Err(invalid(format_args!(
                "a uniform distribution needs finite ends in order, not {low} and {high}"
            )));
        }
        // The distance between the ends could overflow.
        let between = (Expr::from(1) - Expr::input(0)) * low + Expr::input(0) * high;
        self.draw(generator, Standard::Uniform, between.max(low).min(high))
    }

    /// Sets its elements to what [`Array::random_normal`] gives.
    pub fn fill_normal(&mut self, generator: &RocRand, mean: T, std: T) -> Result<()> {
        if !(std >= T::__ZERO && mean.__as_f64().is_finite() && std.__as_f64().is_finite()) {
            return Err(invalid(format_args!(
                "a normal distribution needs a finite mean and a finite deviation that is not negative, \
                 not {mean} and {std}"
            )));
        }
        self.draw(generator, Standard::Normal, Expr::input(0) * std + mean)
    }

    fn draw(&mut self, generator: &RocRand, standard: Standard, scaled: Expr) -> Result<()> {
        match T::DTYPE {
            DType::F64 => self.draw_as::<f64>(generator, standard, &scaled),
            _ => self.draw_as::<f32>(generator, standard, &scaled),
        }
    }

    /// The samples get a buffer of their own, so the values do not depend on the layout.
    fn draw_as<C: Element + NormalElement>(
        &mut self,
        generator: &RocRand,
        standard: Standard,
        scaled: &Expr,
    ) -> Result<()> {
        // SAFETY: the generator fills it.
        let mut samples = unsafe { Array::<C>::unset(&self.home, self.shape()) }?;
        match standard {
            Standard::Uniform => generator.fill_with_uniform(&mut samples.buffer),
            Standard::Normal => generator.fill_with_normal(&mut samples.buffer, C::__ZERO, C::__ONE),
        }?;
        self.write(|stream, out| redroc_ops::map(stream, scaled, &[&samples.tensor()?], out))
    }
}
