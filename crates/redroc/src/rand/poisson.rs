//! Fills GPU buffers with Poisson-distributed counts.
//!
//! rocRAND samples a table for a mean of up to 4000, and rounds a normal value above that. Two cases go wrong in
//! rocRAND: means just under 4000 overrun its table, and the rounded normal value is inaccurate for a quasi-random
//! sequence. For those, this module builds a table of the Poisson probabilities, and samples it as a [`Discrete`].

use std::ops::Range;

use super::{Discrete, RocRand};
use crate::hip::DevicePtrMut;
use crate::hip::library::check::named;
use crate::{Error, Result};

/// Keeps every likely value within the C `int` that rocRAND computes its tables in. It is a round number below
/// `i32::MAX` (about 2.147·10⁹), by far more than the standard deviation of about 45,000.
const MAX_LAMBDA: f64 = 2e9;
/// Above this mean, rocRAND rounds a normal value. For a quasi-random word (one of the generator's uniform integers),
/// the result is not the word's quantile, and the lowest and highest words both give the mean.
const LARGEST_WITH_TABLE: f64 = 4000.0;
/// rocRAND allocates its table for the largest mean that uses one, which takes 849 entries. But some means from 3994.4
/// up take 850 entries, and would overrun the table. The range starts a little lower, as a margin.
const OVERRUNS_TABLE: Range<f64> = 3990.0..LARGEST_WITH_TABLE;
/// Our own table covers this many standard deviations on each side of the mean. Counts beyond are rarer than 2⁻³², the
/// least probability that a 32-bit word can give. A normal tail falls to that at about 6.2 deviations, and the rest is
/// a margin.
const TABLE_RADIUS_IN_STDS: f64 = 8.0;

impl RocRand {
    /// Fills with Poisson-distributed counts of mean `lambda`, which is above 0 and at most 2·10⁹.
    ///
    /// It first waits for the stream if `lambda` differs from that of the last such fill. It always waits if it
    /// uploads a table of its own: from 3990 to just under 4000, and above 4000 for a quasi-random sequence.
    ///
    /// # Errors
    ///
    /// If `lambda` is not above 0 and at most 2·10⁹, and the [common errors](crate::rand#errors).
    pub fn fill_with_poisson(&self, out: &mut impl DevicePtrMut<u32>, lambda: f64) -> Result<()> {
        named("fill_with_poisson", || self.generate_poisson(out, lambda))
    }

    fn generate_poisson(&self, out: &mut impl DevicePtrMut<u32>, lambda: f64) -> Result<()> {
        if !(lambda > 0.0 && lambda <= MAX_LAMBDA) {
            return Err(Error::invalid(format!(
                "`lambda` is {lambda:?}, but must be above 0 and at most {MAX_LAMBDA}"
            )));
        }

        let needs_exact_quantiles = self.kind.is_quasi() && lambda > LARGEST_WITH_TABLE;
        if OVERRUNS_TABLE.contains(&lambda) || needs_exact_quantiles {
            return self.generate_discrete(out, &self.poisson_table(lambda)?);
        }

        let out = out.as_view();
        // `generate` runs the closure under the stream's lock. `progress` is what the generator remembers between
        // fills.
        self.generate(out, |generator, progress| {
            // rocRAND records which mean its table is for only when the stream reaches the table's upload. With the
            // means A, B, A in quick succession, it would take the second A for no change, and use the table for B.
            if progress.last_lambda.is_some_and(|last| last != lambda) {
                self.wait_while_locked()?;
            }
            progress.last_lambda = Some(lambda);
            // SAFETY: `generate` gives sole use of the generator and orders `out` on its stream, and rocRAND's table
            // for `lambda` fits.
            unsafe { call!(rocrand::rocrand_generate_poisson(generator, out.raw(), out.len(), lambda)) }
        })
    }

    /// Uploads the Poisson distribution for a `lambda` that is large enough to keep the whole table above zero.
    fn poisson_table(&self, lambda: f64) -> Result<Discrete> {
        let radius = (TABLE_RADIUS_IN_STDS * lambda.sqrt()) as u32;
        let first = lambda as u32 - radius;

        // P(k) = P(k − 1) × lambda / k. Only the weights' ratios matter, so the recurrence may start from 1.
        let mut weights = Vec::new();
        let mut weight = 1.0;
        for count in first..=first + 2 * radius {
            weight *= lambda / f64::from(count);
            weights.push(weight);
        }
        Discrete::new(self.stream(), &weights, first)
    }
}
