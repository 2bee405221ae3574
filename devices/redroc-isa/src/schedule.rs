//! Decides in what order a workgroup's waves take their turns, and how long each turn is.
//!
//! Time goes in *rounds*, in each of which every wave that is ready gets one turn of bounded length. So a wave that
//! spins until another has done something never holds that other up for good, under either schedule:
//!
//! - **In step.** The waves go in order, and each gives way before and after every run of stores. Hardware too keeps a
//!   workgroup's waves nearly in step, so a missing barrier seldom shows there, and AMD's own libraries miss some.
//! - **Scattered.** Each round has a random order and each turn a random length, and no wave gives way at a store. One
//!   wave then often reaches the next barrier before another has left the last, as it may on a busy GPU.
//!
//! The random numbers follow from the seed and the workgroup's index alone, and not from which thread runs it, or when.

use fastrand::Rng;

/// The most blocks that a wave runs before the others get a turn, in case it is waiting for one of them.
/// The number is not derived. A larger one switches waves less often, and lets a waiting wave spin for longer.
const MAX_BLOCKS_PER_TURN: usize = 4096;

/// How long a wave may run, unless it ends, sleeps or reaches a barrier first.
#[derive(Clone, Copy)]
pub(crate) struct Turn {
    pub max_blocks: usize,
    /// A block of stores gets a turn to itself.
    pub isolates_stores: bool,
}

/// The schedule of one workgroup.
pub(crate) struct Schedule {
    /// The source of a scattered schedule's choices. Without one, the waves keep in step.
    random: Option<Rng>,
}

impl Schedule {
    pub fn new(scatter_seed: Option<u64>, workgroup_index: u64) -> Self {
        // The seed is scrambled first, or neighbouring seeds would only exchange their workgroups' schedules.
        let random = scatter_seed.map(|seed| Rng::with_seed(Rng::with_seed(seed).u64(..) ^ workgroup_index));
        Self { random }
    }

    /// Puts the waves in the order of the next round.
    #[inline]
    pub fn arrange<T>(&mut self, waves: &mut [T]) {
        if let Some(random) = &mut self.random {
            random.shuffle(waves);
        }
    }

    #[inline]
    pub fn next_turn(&mut self) -> Turn {
        let Some(random) = &mut self.random else {
            return Turn { max_blocks: MAX_BLOCKS_PER_TURN, isolates_stores: true };
        };
        // Half of the turns are long, and put a wave far ahead. The others come in every order of magnitude, and leave
        // a wave part of the way through its work.
        let scale = MAX_BLOCKS_PER_TURN >> random.u32(..=MAX_BLOCKS_PER_TURN.ilog2());
        let max_blocks = if random.bool() { MAX_BLOCKS_PER_TURN } else { random.usize(1..=scale) };
        Turn { max_blocks, isolates_stores: false }
    }
}
