//! Computes pending values: when they are due, and when they are asked for.
//!
//! [`Engine::advance`] asks the rules for a value's launch. If they first need other values stored, those go on a
//! stack, and the rules are asked again afterwards. They only ever need older values, so this ends.
//!
//! A launch that fails changes nothing: the value stays pending, and is tried again whenever it is asked for. So a
//! program that has run out of memory can free some, and go on with every value that it had.

use std::sync::Arc;

use redroc::hip::HipStream;
use redroc::{Error, ErrorKind, Result};
use smallvec::{SmallVec, smallvec};

use crate::checks::Checks;
use crate::graph::{Graph, ValueId};
use crate::rules::{self, Choice, Launch};
use crate::run::Runner;
use crate::schedule::{Due, Schedule, Thread};
use crate::{Kind, Operand};

/// The share of the GPU's memory that dropped buffers may keep for the sake of pending readers is one in so many.
const ORPHAN_SHARE: usize = 64;

/// Whether anything waits for the outcome of a computation.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Demand {
    Background,
    Awaited,
}

pub(crate) struct Engine {
    pub graph: Graph,
    pub runner: Runner,
    pub checks: Checks,
    schedule: Schedule,
    /// The values whose computation has failed. Some may have been stored or dropped since.
    stalled: Vec<ValueId>,
    max_orphan_bytes: usize,
}

impl Engine {
    pub fn new(stream: Arc<HipStream>) -> Result<Self> {
        Ok(Self {
            graph: Graph::new(redroc_ops::__fused::MatvecLimit::of(&stream)),
            checks: Checks::new(&stream)?,
            schedule: Schedule::default(),
            stalled: Vec::new(),
            max_orphan_bytes: stream.context().properties().total_memory / ORPHAN_SHARE,
            runner: Runner::new(stream),
        })
    }

    /// Adds a thread's operation, and launches what that makes due.
    pub fn ingest(&mut self, kind: Kind, inputs: &[Operand], output: &Operand, thread: Thread) {
        let Some(id) = self.graph.ingest(kind, inputs, output) else { return };
        let mut due = SmallVec::<[Due; 2]>::new();
        match rules::convolution::images_of_group(&self.graph, id) {
            Some(images) => self.schedule.park(thread, id, images, &mut due),
            None => self.schedule.add(thread, id, &mut due),
        }
        for due in due {
            self.run_due(due);
        }
        if rules::is_urgent(&self.graph, id) {
            self.run_in_background(id);
        }
    }

    fn run_due(&mut self, due: Due) {
        match due {
            Due::Ripe(id) => {
                if let Some(root) = rules::root_when_ripe(&self.graph, id) {
                    self.run_in_background(root);
                }
            }
            Due::Old(id) => self.run_with_its_readers(id),
        }
    }

    /// Does a value's work, if it has any left, as a part of its readers' work where that can be.
    fn run_with_its_readers(&mut self, id: ValueId) {
        if self.graph.has_work(id) {
            self.run_quietly(rules::end_of_pattern(&self.graph, id));
        }
        if self.graph.has_work(id) {
            self.run_quietly(rules::last_elementwise_reader(&self.graph, id));
            self.run_quietly(id);
        }
    }

    fn run_in_background(&mut self, id: ValueId) {
        self.run_quietly(id);
        self.release_orphans(self.max_orphan_bytes);
    }

    /// An error is left for whoever asks for the value.
    fn run_quietly(&mut self, id: ValueId) {
        if self.graph.has_work(id) {
            let _ = self.advance(id, Demand::Background);
        }
    }

    /// If dropped buffers keep more than `limit` bytes, runs the readers that they are kept for.
    fn release_orphans(&mut self, limit: usize) {
        let kept = self.graph.orphans.iter().filter_map(|&orphan| self.graph.values.get(orphan));
        if kept.map(|value| value.bytes).sum::<usize>() <= limit {
            return;
        }
        for orphan in std::mem::take(&mut self.graph.orphans) {
            let readers = self.graph.values.get(orphan).map(|value| value.readers.clone());
            for reader in readers.unwrap_or_default() {
                self.run_with_its_readers(reader);
            }
        }
    }

    /// Makes the one launch that takes a pending value a step on, after those that it needs. That step stores it,
    /// unless it is appended in a room.
    fn advance(&mut self, id: ValueId, demand: Demand) -> Result<()> {
        let mut stack: SmallVec<[ValueId; 16]> = smallvec![id];
        while let Some((&next, waiting)) = stack.split_last() {
            if !self.graph.is_pending(next) {
                stack.pop();
                continue;
            }
            if self.graph[next].is_stalled && demand == Demand::Background {
                self.stall(&stack);
                return Ok(());
            }

            let launch = match rules::choose(&self.graph, next) {
                Choice::Needs(sources) => {
                    stack.extend(sources);
                    continue;
                }
                Choice::Launch(Launch::Writes(first)) => rules::with_companions(&self.graph, first, waiting),
                Choice::Launch(launch) => launch,
            };
            match self.runner.run(&self.graph, launch) {
                Ok(outcomes) => {
                    // A value that has gone into a room is still pending, but has had its step.
                    stack.retain(|waiting| outcomes.iter().all(|outcome| outcome.value != *waiting));
                    stack.retain(|waiting| *waiting != next);
                    for outcome in outcomes {
                        outcome.apply(&mut self.graph);
                    }
                }
                Err(error) => {
                    let name = self.graph.definition(next).map_or("work", |definition| definition.name());
                    self.stall(&stack);
                    return Err(Error::new(error.kind(), format!("a deferred {name}: {error}")));
                }
            }
        }
        Ok(())
    }

    fn stall(&mut self, values: &[ValueId]) {
        let graph = &mut self.graph;
        self.stalled.retain(|&id| graph.values.get(id).is_some_and(|value| value.is_stalled));
        for &id in values {
            if graph.values.get(id).is_some_and(|value| !value.is_stalled) {
                self.stalled.push(id);
                graph.stall(id);
            }
        }
    }

    /// Makes `call`, which needs memory. If there is too little, it frees what only pending work keeps, and tries
    /// again.
    pub fn with_memory<T>(&mut self, mut call: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        match call(self) {
            Err(error)
                if error.kind() == ErrorKind::OutOfMemory
                    && (self.graph.spares.clear() || !self.graph.orphans.is_empty()) =>
            {
                self.release_orphans(0);
                call(self)
            }
            result => result,
        }
    }

    /// Gives a value contiguous memory that holds its elements, unless it is gone.
    pub fn store(&mut self, id: ValueId) -> Result<()> {
        while self.graph.is_pending(id) {
            self.with_memory(|engine| engine.advance(id, Demand::Awaited))?;
        }
        Ok(())
    }

    /// Prepares for an allocation that no pending value asks for.
    pub fn limit_orphans(&mut self) {
        self.release_orphans(self.max_orphan_bytes);
    }

    /// Does a value's work, if it has any left.
    fn finish(&mut self, id: ValueId) -> Result<()> {
        self.with_memory(|engine| if engine.graph.has_work(id) { engine.advance(id, Demand::Awaited) } else { Ok(()) })
    }

    /// Launches all pending work. What fails, or has failed before, is then tried once more, for its error.
    pub fn flush(&mut self) -> Result<()> {
        for due in self.schedule.take_all() {
            self.run_due(due);
        }
        self.graph.spares.clear();
        self.stalled.clone().into_iter().try_for_each(|id| self.finish(id))
    }

    /// Launches the work that reads pinned buffers, which other code is about to be able to change.
    pub fn flush_readers_of_pinned(&mut self) -> Result<()> {
        let reads_pinned = |id: &ValueId| {
            let sources = self.graph.definition(*id).map(|definition| definition.sources()).unwrap_or_default();
            sources.iter().any(|&source| self.graph[source].is_pinned)
        };
        let readers: Vec<ValueId> =
            self.schedule.waiting().chain(self.stalled.iter().copied()).filter(reads_pinned).collect();
        readers.into_iter().try_for_each(|id| self.finish(id))
    }

    /// Waits for the stream, and settles the open checks.
    pub fn wait(&mut self) -> Result<()> {
        self.runner.stream().synchronize()?;
        self.settle();
        Ok(())
    }

    /// Settles the open checks, whose kernels must all have ended.
    pub fn settle(&mut self) {
        self.checks.settle(self.graph.values.values_mut().map(|value| &mut value.taint));
    }
}
