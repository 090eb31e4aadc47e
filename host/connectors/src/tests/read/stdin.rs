use std::io;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::Wake;
use std::time::Duration;

use wasmill_formats::Decoding;

use super::*;
use crate::stdio::stdin::Stdin;

struct Signal(Sender<()>);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        _ = self.0.send(());
    }
}

fn open(format: Format, input: impl io::Read + Send + 'static) -> (Stdin, Box<dyn SplitReader>, Receiver<()>) {
    let options = ReadOptions { max_record_bytes: 100, ..ReadOptions::default() };
    let source = Stdin::new(format, Decoding::of(columns(MESSY_COLUMNS), &options).unwrap(), Box::new(input)).unwrap();
    let (signal, woken) = channel();
    let reader = source.open("stdin", None, &Arc::new(Signal(signal)).into()).unwrap();
    (source, reader, woken)
}

const PATIENCE: Duration = Duration::from_secs(60);

#[test]
fn a_row_comes_as_soon_as_its_line_is_complete_and_cannot_come_again() {
    for (format, text) in [(Format::CSV, "n,s\n1,a\n2"), (Format::JSONL, "{\"n\":1,\"s\":\"a\"}\r")] {
        let (pipe, mut writer) = io::pipe().unwrap();
        let (source, mut reader, woken) = open(format, pipe);
        assert!(matches!(reader.read(9), Ok(Read::Pending(None))));
        writer.write_all(text.as_bytes()).unwrap();
        let mut output = Output::default();
        while !output.take(&mut *reader, 9).unwrap() {
            woken.recv_timeout(PATIENCE).unwrap();
        }
        assert_eq!(output.rows, ["1|a"]);
        assert!(source.open("stdin", Some(&reader.position()), Waker::noop()).is_ok());
        assert_fault(source.open("stdin", None, Waker::noop()), FaultKind::Lasting, "cannot be read again");
    }
}

/// Gives a few bytes at a time.
struct Trickle(io::Cursor<Vec<u8>>, fastrand::Rng);

impl io::Read for Trickle {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let length = into.len().min(self.1.usize(1..9));
        self.0.read(&mut into[..length])
    }
}

#[test]
fn where_chunks_end_makes_no_difference() {
    for seed in 0..120 {
        let (format, mut random) = ([Format::CSV, Format::JSONL][seed % 2], fastrand::Rng::with_seed(seed as u64));
        let text = messy(format, &mut random);
        let stored = [text.clone().into_bytes(), gzip(&text), utf16(&text, u16::to_le_bytes)][seed % 3].clone();
        let (_source, mut reader, woken) = open(format, Trickle(io::Cursor::new(stored), random));
        let mut output = Output::default();
        loop {
            match reader.read(3).unwrap() {
                Read::Rows(batch, rejects) => output.add(&*reader, &batch, rejects),
                Read::End => break,
                _ => woken.recv_timeout(PATIENCE).unwrap(),
            }
        }
        assert_eq!(output, messy_job(format, text).read().unwrap(), "seed {seed}");
    }
}
