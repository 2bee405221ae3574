//! Starts a worker of `cargo redroc selftest`, and listens to it with a time limit.
//!
//! The worker's stdout and stderr share one pipe, so that what ROCm prints stays in order with the worker's messages.
//! Lines that are no messages go on to the user, and the last few are kept to explain a failure.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, PipeReader, Read};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use super::worker::{Assignment, MAX_LINE_BYTES, Message};

/// How much of a worker's last output the report shows.
const KEPT_LINES: usize = 12;
const KEPT_CHARACTERS_PER_LINE: usize = 400;
/// How long a killed worker is waited for. One that is stuck in the GPU's driver cannot be killed.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// A running worker. Dropping it kills the process.
pub struct Worker {
    process: Child,
    lines: Receiver<String>,
    /// How long the worker may take for each message, and for its exit.
    timeout: Duration,
    recent_output: VecDeque<String>,
    /// Until it has chosen the device, a worker prints only the line that says which. Every worker repeats that line.
    forwards_output: bool,
}

/// Why a worker did not go on: it failed a check, crashed, hung or could not be started.
pub struct Stop {
    pub description: String,
    pub is_hang: bool,
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self { description: format!("cannot run a child process: {error}"), is_hang: false }
    }
}

impl Worker {
    /// Runs this command again, with the same arguments.
    pub fn spawn(assignment: Assignment, timeout: Duration) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let mut command = Command::new(std::env::current_exe()?);
        command.args(std::env::args_os().skip(1)).stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        assignment.give_to(&mut command);
        let process = command.spawn()?;
        Ok(Self { process, lines: read_lines(reader), timeout, recent_output: VecDeque::new(), forwards_output: false })
    }

    /// Waits for the worker's next message.
    pub fn receive(&mut self) -> Result<Message, Stop> {
        let deadline = Instant::now() + self.timeout;
        self.message_before(deadline).ok_or_else(|| {
            let status = self.exit_before(deadline);
            self.stop(status)
        })
    }

    /// Waits for a worker that has sent its last message to exit, which must be a success.
    pub fn finish(mut self) -> Result<(), Stop> {
        let deadline = Instant::now() + self.timeout;
        while self.message_before(deadline).is_some() {}
        match self.exit_before(deadline) {
            Some(status) if status.success() => Ok(()),
            status => Err(self.stop(status)),
        }
    }

    /// The last lines that the worker has printed since this was last called.
    pub fn take_output(&mut self) -> String {
        Vec::from(std::mem::take(&mut self.recent_output)).join("\n")
    }

    /// The cause of a failure, followed by what the worker printed on the way to it.
    pub fn with_output(&mut self, cause: &str) -> String {
        match self.take_output() {
            output if output.is_empty() => cause.into(),
            output => format!("{cause}\nIts last output:\n{output}"),
        }
    }

    /// Returns `None` if the output ends or the time runs out first.
    fn message_before(&mut self, deadline: Instant) -> Option<Message> {
        loop {
            let time_left = deadline.checked_duration_since(Instant::now())?;
            let line = self.lines.recv_timeout(time_left).ok()?;
            if let Some(message) = Message::parse(&line) {
                self.forwards_output = true;
                return Some(message);
            }
            if self.forwards_output {
                eprintln!("{line}");
            }
            if self.recent_output.len() == KEPT_LINES {
                self.recent_output.pop_front();
            }
            self.recent_output.push_back(line.chars().take(KEPT_CHARACTERS_PER_LINE).collect());
        }
    }

    fn exit_before(&mut self, deadline: Instant) -> Option<ExitStatus> {
        loop {
            let status = self.process.try_wait().ok()?;
            if status.is_some() || Instant::now() >= deadline {
                return status;
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// Describes a worker that has ended with this status, or has not ended.
    fn stop(&mut self, status: Option<ExitStatus>) -> Stop {
        let cause = match status {
            Some(status) => format!("the process ended with {status}"),
            None => format!("it hung: no answer in {} s, which is the limit of --timeout", self.timeout.as_secs()),
        };
        Stop { description: self.with_output(&cause), is_hang: status.is_none() }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.process.kill();
        self.exit_before(Instant::now() + KILL_TIMEOUT);
    }
}

/// Reads the lines that are not blank on another thread, so that waiting for one can time out.
fn read_lines(output: PipeReader) -> Receiver<String> {
    let (sender, lines) = mpsc::sync_channel(KEPT_LINES);
    std::thread::spawn(move || {
        let mut output = BufReader::new(output);
        let mut bytes = Vec::new();
        while output.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut bytes).is_ok_and(|count| count > 0) {
            let line = String::from_utf8_lossy(&bytes).trim_end().to_owned();
            if !line.is_empty() && sender.send(line).is_err() {
                break;
            }
            bytes.clear();
        }
    });
    lines
}
