//! Four bytes of options, then a file. Its cells are those that csv-core finds, and it reads the same when resumed.
#![no_main]

use std::cell::RefCell;
use std::collections::HashMap;

use arrow_array::ArrayRef;
use csv_core::ReadFieldResult;
use wasmill_api::{Read, Reject, SourceColumn};
use wasmill_formats::fuzzing::{Cells, csv_reader};
use wasmill_formats::{Quotes, ReadOptions};
use wasmill_fuzz::{column, column_type, pick, rows_of};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let &[types, layout, limits, stop, ref text @ ..] = data else { return };
    let options = ReadOptions {
        delimiter: pick(layout, &[None, Some(','), Some('\t'), Some(' ')]),
        quotes: pick(layout >> 2, &[None, Some(Quotes::Doubled), Some(Quotes::Backslash), Some(Quotes::None)]),
        header: (layout >= 128).then(|| vec!["a".into(), "b".into()]),
        trim: pick(limits, &[None, Some(true), Some(false), None]),
        max_record_bytes: pick(limits >> 2, &[1 << 20, 16]),
        ..ReadOptions::default()
    };
    check_cells(text, options.delimiter.unwrap_or(';') as u8);
    let columns = [column("a", column_type(types)), column("b", column_type(types >> 4))];
    let columns = &columns[..pick(limits >> 3, &[2, 1])];
    assert_eq!(read(text, columns, &options, None), read(text, columns, &options, Some(stop % 4)));
});

fn check_cells(text: &[u8], delimiter: u8) {
    let mut cells = Cells::new(delimiter, None);
    let Ok(length) = cells.split(text, true, usize::MAX) else { return };
    let record = &text[..length];
    let values = |cells: &mut Cells| (0..cells.count()).map(|at| cells.get(text, at, false).to_vec()).collect();
    let ours: Vec<_> = values(&mut cells);
    // csv-core skips a mark and empty lines, and has its own view of padding beside a quote.
    let is_padded = |at| cells.is_quoted(text, at) && cells.raw(text, at).trim_ascii() != cells.raw(text, at);
    if !record.is_empty() && !record.starts_with(b"\xef\xbb\xbf") && !(0..cells.count()).any(is_padded) {
        assert_eq!(ours, by_csv_core(record, delimiter));
    }
    if cells.split_unquoted(record) {
        assert_eq!(ours, values(&mut cells));
    }
}

fn by_csv_core(mut record: &[u8], delimiter: u8) -> Vec<Vec<u8>> {
    // Building a reader takes far longer than the rest of a run.
    thread_local!(static READERS: RefCell<HashMap<u8, csv_core::Reader>> = Default::default());
    READERS.with_borrow_mut(|readers| {
        let build = || csv_core::ReaderBuilder::new().delimiter(delimiter).build();
        let reader = readers.entry(delimiter).or_insert_with(build);
        reader.reset();
        let (mut cells, mut cell, mut length) = (Vec::new(), vec![0; record.len() + 1], 0);
        loop {
            let (result, read, written) = reader.read_field(record, &mut cell[length..]);
            (record, length) = (&record[read..], length + written);
            match result {
                ReadFieldResult::Field { .. } => cells.push(cell[..std::mem::take(&mut length)].to_vec()),
                ReadFieldResult::End => return cells,
                _ => {}
            }
        }
    })
}

/// Reads one record at a time for `singly` records, if given, and then resumes from its position.
fn read(
    text: &[u8],
    columns: &[SourceColumn],
    options: &ReadOptions,
    singly: Option<u8>,
) -> Result<(Vec<Vec<ArrayRef>>, Vec<Reject>), String> {
    let open = |position: Option<&[u8]>| csv_reader(text, columns, options, position).map_err(|fault| fault.message);
    let (mut reader, mut rows, mut rejects) = (open(None)?, Vec::new(), Vec::new());
    for turn in 0.. {
        if Some(turn) == singly {
            reader = open(Some(&reader.position()))?;
        }
        let most = if Some(turn) < singly { 1 } else { 1000 };
        match reader.read(most).map_err(|fault| fault.message)? {
            Read::Rows(batch, refused) => {
                rows.extend(rows_of(&batch.columns, batch.rows));
                rejects.extend(refused);
            }
            Read::End => break,
            _ => panic!("the reader waits, though its input has ended"),
        }
    }
    Ok((rows, rejects))
}
