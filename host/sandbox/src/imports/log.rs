//! A guest's log lines, standard output and standard error, on their way to `tracing`.

use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmill_api::{MAX_LINE_BYTES, WITHHELD};
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use crate::metrics::{LogLine, Observed};
use crate::step::StepModule;
use crate::wire::telemetry::Level;

const MAX_LINES_PER_CALL: u64 = 100;
/// How much a guest may write to a stream at once.
const WRITE_BYTES: usize = 64 << 10;
/// The levels of standard output and standard error.
const STREAM_LEVELS: [Level; 2] = [Level::Info, Level::Warn];

/// One instance's log, shared with its two streams.
#[derive(Clone)]
pub struct Log(Arc<Mutex<Lines>>);

struct Lines {
    step: Arc<StepModule>,
    subtask: usize,
    /// Written during this call, shown or not.
    written: u64,
    /// Each stream's line so far.
    unfinished: [Vec<u8>; 2],
}

/// Standard output or standard error.
#[derive(Clone)]
pub struct Stream {
    log: Log,
    index: usize,
}

impl Log {
    pub fn new(step: Arc<StepModule>, subtask: usize) -> Self {
        Self(Arc::new(Mutex::new(Lines { step, subtask, written: 0, unfinished: Default::default() })))
    }

    /// Standard output, then standard error.
    pub fn streams(&self) -> [Stream; 2] {
        [0, 1].map(|index| Stream { log: self.clone(), index })
    }

    pub fn line(&self, level: Level, text: &str) {
        self.0.lock().write(level, text);
    }

    /// Ends unfinished lines, and renews the allowance.
    pub fn end_call(&self) {
        let mut lines = self.0.lock();
        (0..STREAM_LEVELS.len()).for_each(|stream| lines.finish(stream));
        let dropped = std::mem::take(&mut lines.written).saturating_sub(MAX_LINES_PER_CALL);
        if dropped > 0 {
            let notice = format!("{dropped} more lines were dropped; a call may log {MAX_LINES_PER_CALL}");
            lines.offer(Level::Warn, &notice, dropped);
        }
    }
}

impl Lines {
    fn write(&mut self, level: Level, text: &str) {
        if self.step.is_private {
            return;
        }
        self.written += 1;
        if self.written > MAX_LINES_PER_CALL {
            return;
        }
        let text = if self.step.sensitive { WITHHELD.into() } else { self.step.scrubber.line(text) };
        self.offer(level, &text, 1);
    }

    /// Shows a line that stands for this many `lines`, if the step may log more in this second.
    fn offer(&self, level: Level, text: &str, lines: u64) {
        let StepModule { name, observed, log_allowance, .. } = &*self.step;
        // Lines that nobody prints must not use up the room of those that matter.
        if !is_printed(level) || log_allowance.as_ref().is_none_or(|it| it.admit(self.subtask, text.len(), lines)) {
            show(name, self.subtask, observed, level, text);
        }
    }

    fn append(&mut self, stream: usize, bytes: &[u8]) {
        // Enough is kept to recognise a secret that the limit would cut in two.
        let kept_bytes = MAX_LINE_BYTES + self.step.scrubber.overhang_bytes() + 1;
        for (index, part) in bytes.split(|&byte| byte == b'\n').enumerate() {
            if index > 0 {
                self.finish(stream);
            }
            let line = &mut self.unfinished[stream];
            line.extend_from_slice(&part[..part.len().min(kept_bytes - line.len())]);
        }
    }

    fn finish(&mut self, stream: usize) {
        if !self.unfinished[stream].is_empty() {
            let line = std::mem::take(&mut self.unfinished[stream]);
            self.write(STREAM_LEVELS[stream], String::from_utf8_lossy(&line).trim_end_matches('\r'));
        }
    }
}

fn is_printed(level: Level) -> bool {
    match level {
        Level::Debug => tracing::event_enabled!(target: "wasmill::guest", tracing::Level::DEBUG),
        Level::Info => tracing::event_enabled!(target: "wasmill::guest", tracing::Level::INFO),
        Level::Warn | Level::Error => true,
    }
}

/// Logs a line, and keeps it for the dashboard.
pub fn show(step: &str, subtask: usize, observed: &Mutex<Observed>, level: Level, text: &str) {
    match level {
        Level::Debug => tracing::debug!(target: "wasmill::guest", step, subtask, "{text}"),
        Level::Info => tracing::info!(target: "wasmill::guest", step, subtask, "{text}"),
        Level::Warn => tracing::warn!(target: "wasmill::guest", step, subtask, "{text}"),
        Level::Error => tracing::error!(target: "wasmill::guest", step, subtask, "{text}"),
    }
    let level = match level {
        Level::Debug => "debug",
        Level::Info => "info",
        Level::Warn => "warning",
        Level::Error => "error",
    };
    observed.lock().remember(LogLine { time: SystemTime::now(), subtask, level, text: text.into() });
}

impl IsTerminal for Stream {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Stream {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3 asks for this, and it is not linked.
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}

impl OutputStream for Stream {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.log.0.lock().append(self.index, &bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(WRITE_BYTES)
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Stream {
    async fn ready(&mut self) {}
}
