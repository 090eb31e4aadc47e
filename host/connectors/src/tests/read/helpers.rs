//! Helper threads change no row, error or position.

use std::sync::Arc;
use std::task::Waker;

use wasmill_api::{Environment, Helpers, Source, SourceConfig};
use wasmill_formats::Format;

use super::{Job, Output, gzip, messy, messy_job, read_all, reveal};

/// Some megabytes, in which stretches of bad records and odd line ends lie among good ones.
fn long_text(format: Format) -> String {
    let mut random = fastrand::Rng::with_seed(19);
    let mut text = messy(format, &mut random);
    for number in 0..60_000 {
        let words = "words ".repeat(random.usize(..12));
        text += &match (format == Format::CSV, number / 10_000 == 3) {
            _ if random.usize(..3000) == 0 => messy(format, &mut random),
            // Any line end here may lie within a record.
            (true, true) => format!("\n{number},\"{words}\n7,x\""),
            (true, false) => format!("\n{number},{words}"),
            (false, _) => format!("\r\n{{\"n\":{number},\"s\":\"{words}\"}}"),
        };
    }
    text
}

fn helped_source(job: &Job) -> Arc<dyn Source> {
    let environment =
        Environment { reveal: &reveal, helpers: Helpers::new(3), ..Environment::plain(job.folder.path()) };
    job.file.open(&job.spec(), &environment).unwrap()
}

/// Reads with helpers, and goes on from the saved position after every so many reads.
fn helped(job: &Job, reads_a_reader: usize) -> Output {
    let source = helped_source(job);
    let (split, mut output, mut position) =
        (source.splits(1, &[]).unwrap().remove(0), Output::default(), None::<Vec<u8>>);
    loop {
        let mut reader = source.open(&split, position.as_deref(), Waker::noop()).unwrap();
        if !(0..reads_a_reader).all(|_| output.take(&mut *reader, 2000).unwrap()) {
            return output;
        }
        position = Some(reader.position());
    }
}

#[test]
fn text_in_pieces_reads_as_it_does_alone() {
    for format in [Format::CSV, Format::JSONL] {
        let text = long_text(format);
        for job in [messy_job(format, &text), messy_job(format, gzip(&text))] {
            let alone = read_all(&*job.source().unwrap(), 1).unwrap();
            assert!(alone.rows.len() > 59_000 && alone.rejects.len() > 50);
            assert!(helped(&job, usize::MAX) == alone && helped(&job, 7) == alone, "{}", format.name);
        }
    }
}

#[test]
fn an_archive_that_is_cut_short_fails_only_after_its_good_rows() {
    let packed = gzip(long_text(Format::JSONL));
    let job = messy_job(Format::JSONL, &packed[..packed.len() - 100]);
    let (source, mut output) = (helped_source(&job), Output::default());
    let mut reader = source.open(&source.splits(1, &[]).unwrap()[0], None, Waker::noop()).unwrap();
    assert!(output.drain(&mut *reader).is_err());
    assert!(output.rows.len() > 58_500, "{}", output.rows.len());
}
