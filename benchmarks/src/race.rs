//! Times contenders in turn, so that drift in the machine's speed touches all alike.

use std::time::Instant;

use anyhow::Result;

/// Short enough that no queue fills, so that only the host's side is timed.
const BATCH: u32 = 200;
const WARM_UP: usize = 10;
const ROUNDS: usize = 301;

#[derive(Default)]
pub struct Races {
    pub launches: Vec<Contender>,
    pub allocations: Vec<Contender>,
}

/// Nanoseconds per call, in each batch so far.
#[derive(Default)]
pub struct Timer(Vec<f64>);

impl Timer {
    pub fn batch(&mut self, mut call: impl FnMut() -> Result<()>) -> Result<()> {
        let start = Instant::now();
        (0..BATCH).try_for_each(|_| call())?;
        self.0.push(start.elapsed().as_secs_f64() * 1e9 / f64::from(BATCH));
        Ok(())
    }

    fn median(&mut self) -> f64 {
        let times = &mut self.0[WARM_UP..];
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    }
}

type Round = Box<dyn FnMut(&mut Timer) -> Result<()>>;

pub struct Contender {
    name: &'static str,
    /// Times one batch, and then waits for the GPU.
    round: Round,
    timer: Timer,
}

impl Contender {
    pub fn new(name: &'static str, round: impl FnMut(&mut Timer) -> Result<()> + 'static) -> Self {
        Self { name, round: Box::new(round), timer: Timer::default() }
    }
}

/// Prints each contender's median, and the first one's ratio to it.
pub fn run(title: &str, mut contenders: Vec<Contender>) -> Result<()> {
    let count = contenders.len();
    for round in 0..WARM_UP + ROUNDS {
        for place in 0..count {
            let Contender { round, timer, .. } = &mut contenders[(round + place) % count];
            round(timer)?;
        }
    }
    println!("\n{title}");
    let medians: Vec<f64> = contenders.iter_mut().map(|contender| contender.timer.median()).collect();
    for (contender, median) in contenders.iter().zip(&medians) {
        println!("  {:24}{median:9.0} ns   {} takes {:.3}×", contender.name, contenders[0].name, medians[0] / median);
    }
    Ok(())
}
