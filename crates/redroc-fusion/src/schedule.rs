//! Says when a pending value is due, so that the GPU works while the host records.
//!
//! A value cannot be launched when it is recorded, since what it could be fused with comes after it. So it *ripens*
//! once its thread has recorded [`LOOKAHEAD`] more values. A ripe value that only feeds others is left for them to
//! absorb, until it is *old*.
//!
//! A grouped convolution is thousands of values. So the values of any convolution of a part of some images are
//! *parked*: they never ripen, and all that follow each other on the same images add only one to the age of the others.
//!
//! Age counts values and not time, and each thread has its own count. So what is fused, and with it the order of sums,
//! does not depend on how fast any thread runs.

use std::collections::VecDeque;

use crate::graph::ValueId;

/// The longest patterns of decoding, attention and the products that share an input, span fewer values than this. A
/// longer wait would only delay the GPU's start.
const LOOKAHEAD: usize = 12;
/// How long a ripe value may stay pending. Its owner drops it well within this, if it is a temporary.
const PATIENCE: usize = 128;
/// The most parked values of a thread. A group of a convolution is up to three.
const MAX_PARKED: usize = 3 << 13;
/// The most threads with values of their own waiting. One more takes the place of the one that has been idle longest.
const MAX_LANES: usize = 64;

/// Identifies the thread that has recorded something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Thread(u64);

impl Thread {
    #[inline]
    pub fn current() -> Self {
        use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
        static NEXT: AtomicU64 = AtomicU64::new(1);
        thread_local!(static OWN: u64 = NEXT.fetch_add(1, Relaxed));
        Self(OWN.with(|&own| own))
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Due {
    Ripe(ValueId),
    Old(ValueId),
}

/// One thread's latest values, oldest first. Some are stored or gone by now.
#[derive(Debug)]
struct Lane {
    thread: Thread,
    values: VecDeque<ValueId>,
    /// How many values have been added, and how many runs of values have been parked.
    age: usize,
    /// Each with the lane's age when it was parked.
    parked: VecDeque<(ValueId, usize)>,
    /// What the last parked value is work on.
    parked_images: Option<ValueId>,
}

impl Lane {
    fn new(thread: Thread) -> Self {
        Self { thread, values: VecDeque::new(), age: 0, parked: VecDeque::new(), parked_images: None }
    }

    /// Adds one to the age, and appends to `due` the parked values that are now old.
    fn grow_older(&mut self, due: &mut impl Extend<Due>) {
        self.age += 1;
        let is_old = |(_, parked_at): &mut (ValueId, usize)| self.age - *parked_at > LOOKAHEAD + PATIENCE;
        while let Some((id, _)) = self.parked.pop_front_if(is_old) {
            due.extend([Due::Old(id)]);
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Schedule {
    /// The lane that was used last comes last.
    lanes: Vec<Lane>,
}

impl Schedule {
    /// A thread's lane. If that is one too many, all of another is appended to `due`.
    fn lane(&mut self, thread: Thread, due: &mut impl Extend<Due>) -> &mut Lane {
        match self.lanes.iter().rposition(|lane| lane.thread == thread) {
            Some(place) => self.lanes[place..].rotate_left(1),
            None => self.lanes.push(Lane::new(thread)),
        }
        if self.lanes.len() > MAX_LANES {
            due.extend(finish(&self.lanes.remove(0)));
        }
        self.lanes.last_mut().expect("the thread has a lane")
    }

    /// Notes a thread's new value, and appends to `due` what that makes due.
    pub fn add(&mut self, thread: Thread, id: ValueId, due: &mut impl Extend<Due>) {
        let lane = self.lane(thread, due);
        lane.grow_older(due);
        let values = &mut lane.values;
        values.push_back(id);
        if values.len() > LOOKAHEAD + PATIENCE {
            due.extend(values.pop_front().map(Due::Old));
        }
        due.extend(values.len().checked_sub(LOOKAHEAD + 1).map(|place| Due::Ripe(values[place])));
    }

    /// Like [`add`](Self::add), for a value that is to be parked, and is work on `images`.
    pub fn park(&mut self, thread: Thread, id: ValueId, images: ValueId, due: &mut impl Extend<Due>) {
        let lane = self.lane(thread, due);
        if lane.parked_images.replace(images) != Some(images) {
            lane.grow_older(due);
        }
        lane.parked.push_back((id, lane.age));
        if lane.parked.len() > MAX_PARKED {
            due.extend(lane.parked.pop_front().map(|(id, _)| Due::Old(id)));
        }
    }

    /// Every value that may be pending.
    pub fn waiting(&self) -> impl Iterator<Item = ValueId> {
        self.lanes.iter().flat_map(|lane| lane.values.iter().copied().chain(lane.parked.iter().map(|&(id, _)| id)))
    }

    /// Makes everything due.
    pub fn take_all(&mut self) -> Vec<Due> {
        let due = self.lanes.iter().flat_map(finish).collect();
        self.lanes.clear();
        due
    }
}

/// Ripens a lane's youngest values, and then makes all of them old, from the youngest, which may absorb the others.
fn finish(Lane { values, parked, .. }: &Lane) -> impl Iterator<Item = Due> {
    let unripe = values.iter().skip(values.len().saturating_sub(LOOKAHEAD));
    let all = values.iter().rev().chain(parked.iter().map(|(id, _)| id));
    unripe.copied().map(Due::Ripe).chain(all.copied().map(Due::Old))
}

#[cfg(test)]
mod tests {
    use slotmap::SlotMap;

    use super::*;

    #[test]
    fn a_parked_run_counts_as_one_value_and_grows_old_together() {
        let mut ids = SlotMap::<ValueId, ()>::with_key();
        let mut schedule = Schedule::default();
        let mut due = Vec::new();
        let thread = Thread::current();
        let images = ids.insert(());
        let groups = Vec::from_iter((0..1000).map(|_| ids.insert(())));
        for &group in &groups {
            schedule.park(thread, group, images, &mut due);
        }
        for _ in 0..LOOKAHEAD + PATIENCE {
            schedule.add(thread, ids.insert(()), &mut due);
        }
        assert!(due.iter().all(|due| matches!(due, Due::Ripe(id) if !groups.contains(id))));

        due.clear();
        schedule.add(thread, ids.insert(()), &mut due);
        assert!(groups.iter().all(|group| due.iter().any(|due| matches!(due, Due::Old(id) if id == group))));
    }
}
