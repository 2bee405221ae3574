//! The host threads that run one queue's kernels: the queue's own, and a *helper* for each further core.
//!
//! The helpers start with the queue's first kernel of several workgroups, sleep between kernels, and end with the
//! queue. Queues share no helpers. If they did, a kernel that waits for another queue's could hold the very threads
//! that the other queue is waiting for.
//!
//! Only the queue's thread ever waits for its helpers. So they do not hold up the program's exit, and a forked child,
//! which has neither, does not miss them.

use std::sync::LazyLock;
use std::thread;

use rayon_core::{ThreadPool, ThreadPoolBuilder};
use redroc_isa::Runner;

static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

#[derive(Default)]
pub struct Crew {
    /// The interpreter's buffers for each thread, which are kept from kernel to kernel.
    runners: Vec<Runner>,
    helpers: Option<ThreadPool>,
}

impl Crew {
    /// Calls `work` on as many threads at once as there are cores, but on no more than `max_threads`. The calling
    /// thread is always one of them. Returns when all the calls have.
    pub fn run(&mut self, max_threads: u64, work: impl Fn(&mut Runner) + Sync) {
        let thread_count = max_threads.clamp(1, *CORES as u64) as usize;
        if self.runners.len() < thread_count {
            self.runners.resize_with(thread_count, Runner::default);
        }
        if thread_count > 1 && self.helpers.is_none() {
            // If the helpers cannot be started, the kernel only takes longer.
            let builder = ThreadPoolBuilder::new().num_threads(*CORES - 1).thread_name(|_| "redroc helper".into());
            self.helpers = builder.build().ok();
        }

        let (own_runner, helper_runners) = self.runners[..thread_count].split_at_mut(1);
        match &self.helpers {
            Some(helpers) if thread_count > 1 => helpers.in_place_scope(|scope| {
                for runner in helper_runners {
                    scope.spawn(|_| work(runner));
                }
                work(&mut own_runner[0]);
            }),
            _ => work(&mut own_runner[0]),
        }
    }
}
