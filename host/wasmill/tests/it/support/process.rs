//! A running command, and what it printed.

use std::fs;
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

/// Only a test that fails waits this long. It allows for a cold build of a guest on a busy machine.
const PATIENCE: Duration = Duration::from_secs(600);

/// Dropping it kills the process.
pub struct Process {
    pub child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

#[derive(Debug)]
pub struct Printed {
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self::start_with(command, |_| {})
    }

    /// `adjust` may send one of the two streams elsewhere.
    pub fn start_with(command: &mut Command, adjust: impl FnOnce(&mut Command)) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        adjust(command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()));
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
        Self { child, stdout, stderr }
    }

    /// What it has printed so far.
    pub fn printed(&self) -> Printed {
        let read = |file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
        Printed { stdout: read(&self.stdout), stderr: read(&self.stderr) }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for something that must come about while the process runs.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut holds: impl FnMut(&Self) -> bool) {
        let ended = self.poll(what, |process| {
            let ended = process.child.try_wait().unwrap();
            if holds(process) { Some(None) } else { ended.map(Some) }
        });
        assert_eq!(ended, None, "the process ended before {what}: {}", self.printed().stderr);
    }

    /// Waits for its end, which must have this exit status.
    #[track_caller]
    pub fn finish(mut self, status: i32) -> Printed {
        let ended = self.poll("its end", |process| process.child.try_wait().unwrap());
        let printed = self.printed();
        assert_eq!(ended.code(), Some(status), "{}", printed.stderr);
        printed
    }

    #[track_caller]
    fn poll<T>(&mut self, what: &str, mut look: impl FnMut(&mut Self) -> Option<T>) -> T {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(found) = look(self) {
                return found;
            }
            assert!(Instant::now() < deadline, "gave up waiting for {what}: {}", self.printed().stderr);
            thread::sleep(Duration::from_millis(5));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Printed {
    /// Standard output, as JSON Lines.
    pub fn rows(&self) -> Vec<Value> {
        super::json_lines(&self.stdout)
    }

    /// Standard output, as one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    /// Asserts that standard error holds each of `parts`.
    #[track_caller]
    pub fn says(&self, parts: &[&str]) -> &Self {
        for part in parts {
            assert!(self.stderr.contains(part), "{part:?} is not in:\n{}", self.stderr);
        }
        self
    }
}
