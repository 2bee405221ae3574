//! How every benchmark of the project repeats a measurement and sums it up.
//!
//! A benchmark supplies a closure that makes one measurement, often with [`seconds`]. [`Rounds`] repeats it, drops the
//! warm-up, and returns [`Samples`]. Rivals are measured [in turn](Rounds::in_turn), so that drift in the machine's
//! speed touches all of them alike.

use std::time::Instant;

/// The wall-clock seconds that `work` takes.
///
/// # Errors
///
/// Returns the error of `work`.
pub fn seconds<E>(work: impl FnOnce() -> Result<(), E>) -> Result<f64, E> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_secs_f64())
}

/// The mean seconds of one call, over `calls` calls in a row. It suits calls that are too short to time alone.
///
/// # Errors
///
/// Stops at the first error of `call`, and returns it.
pub fn seconds_per_call<E>(calls: u32, mut call: impl FnMut() -> Result<(), E>) -> Result<f64, E> {
    let total = seconds(|| (0..calls).try_for_each(|_| call()))?;
    Ok(total / f64::from(calls))
}

/// How often to measure.
#[derive(Clone, Copy, Debug)]
pub struct Rounds {
    /// Rounds that fill caches and compile kernels. Their results are dropped.
    pub warm_up: usize,
    /// Rounds whose results are kept. There must be at least one.
    pub measured: usize,
}

impl Rounds {
    /// Calls `measure` once in each round.
    ///
    /// # Errors
    ///
    /// Stops at the first error of `measure`, and returns it.
    pub fn repeat<E>(self, measure: impl FnMut() -> Result<f64, E>) -> Result<Samples, E> {
        Ok(self.in_turn(&mut [measure])?.remove(0))
    }

    /// Calls every rival once in each round, and returns their samples in the rivals' order.
    /// Each round starts with the next rival, so that none always runs first.
    ///
    /// # Errors
    ///
    /// Stops at the first error of a rival, and returns it.
    pub fn in_turn<E>(self, rivals: &mut [impl FnMut() -> Result<f64, E>]) -> Result<Vec<Samples>, E> {
        assert!(self.measured > 0, "a benchmark needs at least one measured round");
        let mut samples = vec![Samples(Vec::new()); rivals.len()];
        for round in 0..self.warm_up + self.measured {
            for turn in 0..rivals.len() {
                let rival = (round + turn) % rivals.len();
                let value = rivals[rival]()?;
                if round >= self.warm_up {
                    samples[rival].0.push(value);
                }
            }
        }
        Ok(samples)
    }
}

/// One value for each measured round, in the rounds' order. It is never empty.
#[derive(Clone, Debug)]
pub struct Samples(Vec<f64>);

impl Samples {
    /// The middle value, or the upper of the two middle values.
    pub fn median(&self) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[sorted.len() / 2]
    }

    /// The smallest value: of times, the one that other work on the machine disturbed least.
    pub fn min(&self) -> f64 {
        self.0.iter().copied().fold(f64::INFINITY, f64::min)
    }

    /// Each round's value, divided by the rival's value of the same round.
    pub fn ratios_to(&self, rival: &Self) -> Self {
        Self(self.0.iter().zip(&rival.0).map(|(own, theirs)| own / theirs).collect())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn rivals_take_turns_to_go_first_and_the_warm_up_is_dropped() {
        let calls = Cell::new(0.0);
        let call_number = || Ok::<_, ()>(calls.replace(calls.get() + 1.0));
        let samples = Rounds { warm_up: 1, measured: 3 }.in_turn(&mut [call_number, call_number]).unwrap();

        // Each measurement returns its call's number. The warm-up takes calls 0 and 1, and then rival 1 goes first.
        assert_eq!(samples[0].0, [3.0, 4.0, 7.0]);
        assert_eq!(samples[1].0, [2.0, 5.0, 6.0]);
        assert_eq!(samples[0].median(), 4.0);
        assert_eq!(samples[1].min(), 2.0);
        assert_eq!(samples[0].ratios_to(&samples[1]).0, [1.5, 0.8, 7.0 / 6.0]);
    }

    #[test]
    fn the_first_error_ends_the_measuring() {
        let mut calls = 0;
        let outcome = Rounds { warm_up: 0, measured: 5 }.repeat(|| {
            seconds_per_call(4, || {
                calls += 1;
                if calls == 6 { Err("no GPU") } else { Ok(()) }
            })
        });
        assert_eq!(outcome.unwrap_err(), "no GPU");
        assert_eq!(calls, 6);
    }
}
