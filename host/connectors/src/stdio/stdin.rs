//! Standard input. A thread waits for it, so that a task never does.

use std::io::{self, Cursor};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, sync_channel};
use std::task::Waker;

use encoding_rs::Encoding;
use parking_lot::Mutex;
use wasmill_api::{Fault, Read, Source, SplitReader};
use wasmill_formats::text::TextReader;
use wasmill_formats::text::input::Input;
use wasmill_formats::text::stream::{self, Stream};
use wasmill_formats::{Decoding, Format};

const NAME: &str = "stdin";
const CHUNK_BYTES: usize = 64 << 10;
const QUEUED_CHUNKS: usize = 16;

/// An empty chunk ends the input.
type Chunk = io::Result<Vec<u8>>;

pub struct Stdin {
    encoding: Option<&'static Encoding>,
    /// Until the first open: `check` must not take any input.
    unread: Mutex<Option<(Stream, SyncSender<Chunk>)>>,
    /// It outlives each open, since what it holds cannot be read again.
    reader: Arc<Mutex<Progress>>,
    waker: Arc<Mutex<Waker>>,
}

struct Progress {
    text: TextReader,
    gave_records: bool,
}

impl Stdin {
    pub fn new(format: Format, decoding: Decoding, input: Stream) -> Result<Self, Fault> {
        let (sender, chunks) = sync_channel(QUEUED_CHUNKS);
        let queue = Queue { chunks, current: Cursor::default() };
        let text = TextReader::new(NAME, Input::new(Box::new(queue)), format, &decoding)?;
        Ok(Self {
            encoding: decoding.encoding,
            unread: Mutex::new(Some((input, sender))),
            reader: Arc::new(Mutex::new(Progress { text, gave_records: false })),
            waker: Arc::new(Mutex::new(Waker::noop().clone())),
        })
    }
}

impl Source for Stdin {
    fn splits(&self, _parallelism: usize, _known: &[&str]) -> Result<Vec<String>, Fault> {
        Ok(vec![NAME.to_owned()])
    }

    /// A position from an earlier run says nothing about this run's input, which is read from its start.
    fn open(&self, _split: &str, position: Option<&[u8]>, waker: &Waker) -> Result<Box<dyn SplitReader>, Fault> {
        self.waker.lock().clone_from(waker);
        if let Some((input, sender)) = self.unread.lock().take() {
            let (encoding, waker) = (self.encoding, self.waker.clone());
            let send = move |chunk| sender.send(chunk).map(|()| waker.lock().wake_by_ref()).is_ok();
            std::thread::Builder::new()
                .name(NAME.to_owned())
                .spawn(move || send(pump(input, encoding, &send).map(|()| Vec::new())))
                .map_err(|error| Fault::lasting(format!("cannot start a thread to read {NAME}: {error}")))?;
        }
        let reader = self.reader.lock();
        if reader.gave_records && position != Some(&reader.text.position()) {
            return Err(Fault::lasting(
                "the job cannot go back to its checkpoint, since stdin cannot be read again; run it again with the \
                 input that is left, or read from a file",
            ));
        }
        Ok(Box::new(Reader(self.reader.clone())))
    }
}

fn pump(input: Stream, encoding: Option<&'static Encoding>, send: &impl Fn(Chunk) -> bool) -> io::Result<()> {
    let (mut text, _) = stream::unwrap(input, encoding)?;
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        match text.read(&mut buffer) {
            Ok(count) if count > 0 && send(Ok(buffer[..count].to_vec())) => {}
            Ok(_) => return Ok(()),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

struct Queue {
    chunks: Receiver<Chunk>,
    current: Cursor<Vec<u8>>,
}

impl io::Read for Queue {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64 {
            self.current = Cursor::new(match self.chunks.try_recv() {
                Err(TryRecvError::Empty) => return Err(io::ErrorKind::WouldBlock.into()),
                Ok(Ok(chunk)) => chunk,
                // It would pass for a pause, and the thread has ended.
                Ok(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => {
                    return Err(io::Error::new(
                        io::ErrorKind::Unsupported,
                        "it is non-blocking; pipe it through `cat`",
                    ));
                }
                Ok(Err(error)) => return Err(error),
                Err(TryRecvError::Disconnected) => {
                    return Err(io::Error::new(io::ErrorKind::Unsupported, "it has failed and cannot be read again"));
                }
            });
        }
        self.current.read(into)
    }
}

struct Reader(Arc<Mutex<Progress>>);

impl SplitReader for Reader {
    fn read(&mut self, max_rows: usize) -> Result<Read, Fault> {
        let mut reader = self.0.lock();
        let read = reader.text.read(max_rows).map_err(|fault| Fault::lasting(fault.message))?;
        reader.gave_records |= matches!(read, Read::Rows(..));
        Ok(read)
    }

    fn position(&self) -> Vec<u8> {
        self.0.lock().text.position()
    }

    fn locate(&self, row: usize) -> String {
        self.0.lock().text.locate(row)
    }
}
