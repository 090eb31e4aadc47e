//! The sink that prints rows as they come.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use wasmill_api::{Batch, Fault, Helpers, Prepared, Reject, Sink, SinkWriter, printable_json};
use wasmill_formats::{CHUNK_BYTES, Intake, Records, Sieve, SinkSchema, TextEncoder, Writer};

const CLOSED_PIPE: &str = "the reader of standard output has closed it";

/// Keeps a guest's error that quotes [`CLOSED_PIPE`] from passing for the real thing.
static PIPE_HAS_CLOSED: AtomicBool = AtomicBool::new(false);

/// Whether the job stopped only because nobody reads standard output any more, as after `| head`.
pub fn is_closed_pipe(fault: &Fault) -> bool {
    PIPE_HAS_CLOSED.load(Ordering::Relaxed) && fault.message.contains(CLOSED_PIPE)
}

pub(crate) struct Stdout(Arc<Shared>);

struct Shared {
    layout: SinkSchema,
    format: Arc<dyn TextEncoder>,
    helpers: Helpers,
    terminal: bool,
    stream: Mutex<Stream>,
}

struct Stream {
    out: Box<dyn Write + Send>,
    /// Empty once it is printed.
    header: Vec<u8>,
}

impl Stdout {
    pub fn new(
        layout: SinkSchema,
        terminal: bool,
        out: Box<dyn Write + Send>,
        helpers: Helpers,
    ) -> Result<Self, Fault> {
        let Some(Writer::Text(encoder)) = layout.format.writer else {
            let title = layout.format.title();
            return Err(Fault::refused(format!(
                "{title} cannot go to standard output; use a file sink or another format"
            )));
        };
        let format: Arc<dyn TextEncoder> = encoder(&layout).into();
        let mut header = Vec::new();
        format.push_header(&mut header);
        if terminal && !header.is_empty() {
            header = escape_controls(&header);
        }
        Ok(Self(Arc::new(Shared { layout, format, helpers, terminal, stream: Mutex::new(Stream { out, header }) })))
    }
}

impl Sink for Stdout {
    fn writer(&self, _run: &str, _subtask: usize, _checkpoint: u64) -> Result<Box<dyn SinkWriter>, Fault> {
        Ok(Box::new(Printer {
            intake: Intake::new(&self.0.layout),
            sieve: Sieve::default(),
            sink: self.0.clone(),
            chunk: Vec::new(),
        }))
    }
}

impl Stream {
    /// Standard output stays locked for the whole of a `write_all`, so other sinks cannot cut in.
    fn print(&mut self, records: &[u8]) -> io::Result<()> {
        self.out.write_all(&std::mem::take(&mut self.header))?;
        self.out.write_all(records)?;
        self.out.flush()
    }
}

struct Printer {
    sink: Arc<Shared>,
    sieve: Sieve,
    intake: Intake,
    chunk: Vec<u8>,
}

impl Printer {
    fn print(&mut self, batch: &Batch) -> Result<(), Fault> {
        let rows: Vec<u32> = (0..batch.rows as u32).collect();
        let mut records = Records::shared(&self.sink.format, batch, &rows, &self.sink.helpers);
        while !records.is_empty() {
            self.chunk.clear();
            if self.sink.terminal {
                // One at a time, to tell the line feed that ends a record from those inside it.
                records.fill(0, &mut self.chunk);
                self.chunk = escape_controls(&self.chunk);
            } else {
                records.fill(CHUNK_BYTES, &mut self.chunk);
            }
            self.sink.stream.lock().print(&self.chunk).map_err(print_fault)?;
        }
        Ok(())
    }
}

impl SinkWriter for Printer {
    fn write(&mut self, batch: &Batch) -> Result<(), Fault> {
        let batch =
            self.intake.accept(&self.sieve.without(&self.sink.layout, batch, self.sink.format.unfit(batch))?)?;
        self.print(&batch)
    }

    fn take_rejects(&mut self) -> Vec<Reject> {
        std::mem::take(&mut self.sieve.rejects)
    }

    fn prepare(&mut self, _checkpoint: u64, _close: bool) -> Result<Prepared, Fault> {
        if let Some(held) = self.intake.release() {
            self.print(&held)?;
        }
        Ok(Prepared::default())
    }
}

fn print_fault(error: io::Error) -> Fault {
    if error.kind() != io::ErrorKind::BrokenPipe {
        return Fault::io("cannot write to standard output", &error);
    }
    PIPE_HAS_CLOSED.store(true, Ordering::Relaxed);
    Fault::lasting(CLOSED_PIPE)
}

/// One record, with nothing that a terminal would obey but tabs and its final line feed.
fn escape_controls(record: &[u8]) -> Vec<u8> {
    let mut text = String::with_capacity(record.len());
    for chunk in record.strip_suffix(b"\n").unwrap_or(record).utf8_chunks() {
        text += &printable_json(chunk.valid()).replace('\n', "\\u000a");
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    text.push('\n');
    text.into_bytes()
}
