//! A race: several crates do the same small thing in turn, and their median times are printed side by side.

use anyhow::Result;
use redroc_timing::Rounds;

/// The calls in one measurement: few enough that no queue fills, so that only the host's side is timed.
pub const BATCH: u32 = 200;
// The counts need only be enough for a steady median. An odd count of measured rounds has one middle value.
const ROUNDS: Rounds = Rounds { warm_up: 10, measured: 301 };

/// The contenders of one race. The first is the one that the others are compared with.
#[derive(Default)]
pub struct Race {
    names: Vec<&'static str>,
    measurements: Vec<Box<dyn FnMut() -> Result<f64>>>,
}

impl Race {
    /// Adds a contender. `measure` times one [`BATCH`], waits for the GPU, and returns the seconds for each call.
    pub fn enter(&mut self, name: &'static str, measure: impl FnMut() -> Result<f64> + 'static) {
        self.names.push(name);
        self.measurements.push(Box::new(measure));
    }

    /// Prints each contender's median, and the first contender's ratio to it.
    pub fn run(mut self, title: &str) -> Result<()> {
        let samples = ROUNDS.in_turn(&mut self.measurements)?;
        println!("\n{title}");
        for (name, own) in self.names.iter().zip(&samples) {
            let nanoseconds = own.median() * 1e9;
            let ratio = samples[0].median() / own.median();
            println!("  {name:24}{nanoseconds:9.0} ns   {} takes {ratio:.3}×", self.names[0]);
        }
        Ok(())
    }
}
