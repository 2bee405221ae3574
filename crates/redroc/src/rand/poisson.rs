//! The Poisson distribution.

use std::ops::Range;

use super::RocRand;
use crate::hip::DevicePtrMut;
use crate::hip::library::check::named;
use crate::{Error, Result};

/// Keeps every likely value within the C `int` that rocRAND computes its tables in.
const MAX_LAMBDA: f64 = 2e9;
/// Above this mean rocRAND rounds a normal value. From a quasi-random word that is not the word's quantile, and
/// the lowest and highest words give the mean.
const LARGEST_WITH_TABLE: f64 = 4000.0;
/// rocRAND allocates its table for the largest mean that uses one. That takes 849
/// entries, but some means from 3994.4 up take 850, and would overrun it.
const OVERRUNS_TABLE: Range<f64> = 3990.0..LARGEST_WITH_TABLE;

impl RocRand {
    /// Fills with Poisson-distributed counts of mean `lambda`, which is above 0 and at most 2·10⁹.
    ///
    /// It first waits for the stream if `lambda` differs from that of the last such fill. It always waits if it
    /// uploads a table of its own: from 3990 to just under 4000, and above 4000 for a quasi-random sequence.
    ///
    /// # Errors
    ///
    /// If `lambda` is outside that range, or for the reasons of any other fill.
    pub fn fill_with_poisson(&self, out: &mut impl DevicePtrMut<u32>, lambda: f64) -> Result<()> {
        named("fill_with_poisson", || self.poisson(out, lambda))
    }

    fn poisson(&self, out: &mut impl DevicePtrMut<u32>, lambda: f64) -> Result<()> {
        if !(lambda > 0.0 && lambda <= MAX_LAMBDA) {
            return Err(Error::invalid(format!(
                "`lambda` is {lambda:?}, but must be above 0 and at most {MAX_LAMBDA}"
            )));
        }
        if OVERRUNS_TABLE.contains(&lambda) || (self.kind.is_quasi() && lambda > LARGEST_WITH_TABLE) {
            return self.poisson_from_own_table(out, lambda);
        }
        let out = out.as_view();
        self.generate(out, |raw, progress| {
            // rocRAND learns which table it holds only when the stream gets there. Until then it
            // would take a return to the mean before last for no change, and use the wrong table.
            if progress.lambda.is_some_and(|last| last != lambda) {
                self.wait_while_locked()?;
            }
            progress.lambda = Some(lambda);
            // SAFETY: `generate` lends the generator and claims `out`; the table for `lambda` fits.
            unsafe { call!(rocrand::rocrand_generate_poisson(raw, out.raw(), out.len(), lambda)) }
        })
    }

    fn poisson_from_own_table(&self, out: &mut impl DevicePtrMut<u32>, lambda: f64) -> Result<()> {
        // Eight standard deviations: what lies beyond is rarer than 2⁻³².
        let reach = (8.0 * lambda.sqrt()) as u32;
        let first = lambda as u32 - reach;
        let weights = (first..=first + 2 * reach).scan(1.0, |weight, count| {
            *weight *= lambda / f64::from(count);
            Some(*weight)
        });
        self.discrete(out, &super::Discrete::new(self.stream(), &weights.collect::<Vec<_>>(), first)?)
    }
}
