//! Proposes `columns` for a CSV file.

use std::task::Poll;

use arrow_array::cast::AsArray;
use wasmill_api::{ColumnType, Fault, Field, Schema};

use super::header;
use crate::infer::guess::Guess;
use crate::infer::{plain, scan, too_many_columns};
use crate::json::infer::MAX_KEYS;
use crate::names::Names;
use crate::text::input::Input;
use crate::text::{BOM, SAMPLE_BYTES, Sample, count_line_ends, stream};
use crate::value::is_null_word;
use crate::value::number::{self, Mark};
use crate::value::time::Times;
use crate::{DataFile, Decoding, Format, QuotedEmpty, ReadOptions};

pub fn columns(file: &dyn DataFile, mut decoding: Decoding) -> Result<Schema, Fault> {
    let times = &Times::new(None, None, &decoding.options).map_err(Fault::refused)?;
    let mut input = Input::of(file, &decoding, 0)?;
    while input.data().len() < SAMPLE_BYTES && !input.ended {
        input.fill().map_err(|error| stream::fault(file.name(), &error))?;
    }
    let text = input.data().strip_prefix(BOM).unwrap_or(input.data());
    let layout = header::detect(Sample { text, ended: input.ended, growing: false }, &[], &decoding.options);
    let Poll::Ready(layout) = layout.map_err(|why| Fault::refused(why).within(file.name()))? else {
        return Ok(Vec::new());
    };
    let names: Vec<_> = layout.names.iter().filter(|name| !name.is_empty()).collect();
    if names.len() > MAX_KEYS {
        return Err(too_many_columns(file));
    }
    let all = Names::new(&layout.names);
    let repeated = names.iter().find_map(|name| all.find(name).err()).map(|why| layout.advise(why));
    if let Some(why) =
        repeated.or_else(|| (!layout.is_utf8()).then(|| "the header is not UTF-8; set `encoding`".into()))
    {
        return Err(Fault::refused(why).within(file.name()));
    }
    warn_of_doubts(file, &layout, text, &decoding.options);
    // No type depends on these, so their warnings would be noise.
    (decoding.options.quoted_empty, decoding.options.trim) = (Some(QuotedEmpty::Null), Some(true));
    let mark = match Mark::of(&decoding.options) {
        Mark::Unstated if layout.doubtful_points => Mark::Doubtful,
        mark => mark,
    };
    decoding.columns = names.iter().map(|name| plain(name, ColumnType::String)).collect();
    let mut guesses: Vec<Guess> = names.iter().map(|_| Guess::default()).collect();
    scan(file, Format::CSV, &decoding, |batch| {
        for (guess, column) in guesses.iter_mut().zip(&batch.columns) {
            let cells = column.as_string::<i32>().iter().flatten().map(|cell| cell.as_bytes().trim_ascii());
            for cell in cells.filter(|cell| !cell.is_empty() && !is_null_word(cell)) {
                if cell.eq_ignore_ascii_case(b"true") || cell.eq_ignore_ascii_case(b"false") {
                    guess.boolean();
                } else if !number::canonical(cell, mark, false).is_ok_and(|number| {
                    // Spaces may group a phone number as well as thousands.
                    (number == cell || mark != Mark::Unstated) && guess.number(&number)
                }) && !guess.ambiguous_number(cell, mark)
                {
                    guess.time(cell, times);
                }
            }
        }
    })?;
    let found = |(name, guess): (&String, Guess)| {
        guess.warn_if_ambiguous(name);
        Field::new(name, guess.column_type().unwrap_or(ColumnType::String))
    };
    Ok(names.into_iter().zip(guesses).map(found).collect())
}

/// Without the job's columns to go by, another line could be the header.
fn warn_of_doubts(file: &dyn DataFile, layout: &header::Layout, text: &[u8], options: &ReadOptions) {
    let name = file.name();
    let below = text[layout.length..].trim_ascii_start().split(|byte| matches!(byte, b'\n' | b'\r')).next();
    if layout.has_title {
        let line = 1 + count_line_ends(&text[..layout.length - layout.line.len()]);
        tracing::warn!("{name}: line {line} was taken for the header, and what is above it for a title");
    } else if let ([_], None, None) = (&layout.names[..], options.delimiter, &options.header)
        && let Some(&other) = below.unwrap_or_default().iter().find(|byte| b";|\t".contains(byte))
    {
        let other = char::from(other).escape_default();
        tracing::warn!(
            "{name}: the first line was taken for the header of one column; if it is a title, pass `--delimiter '{other}'`"
        );
    }
}
