//! Plain lines: each is the value of one column.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use wasmill_api::text::Cells;
use wasmill_api::{Batch, ColumnType, Fault, Field, Schema, variable};

use crate::infer::{lines, plain, scan};
use crate::text::{Decoded, Record, RecordDecoder};
use crate::value::BatchBuilder;
use crate::{DataFile, Decoding, Format, Reader, Records, Spec, TextEncoder, Writer};

impl Format {
    pub const LINES: Self = Self(&Spec {
        name: "lines",
        number: 2,
        extensions: &["txt", "log"],
        sole_column: Some(("line", ColumnType::String)),
        is_divisible: true,
        reader: Some(Reader::Text(decoder)),
        infer: Some(in_lines),
        writer: Some(Writer::Text(|layout| Box::new(Lines(layout.schema[0].column_type)))),
        ..Spec::NONE
    });
}

struct Lines(ColumnType);

fn decoder(_: &str, decoding: &Decoding) -> Result<Box<dyn RecordDecoder>, Fault> {
    match decoding.columns.iter().map(|column| column.field.column_type).collect::<Vec<_>>()[..] {
        [] | [ColumnType::String | ColumnType::Bytes] => Ok(Box::new(Lines(ColumnType::Bytes))),
        _ => Err(Fault::refused(
            "the `lines` format has one column, a string or bytes; declare only that, or set another `format`",
        )),
    }
}

impl RecordDecoder for Lines {
    fn record(&mut self, record: Record<'_>, rows: &mut BatchBuilder) -> Decoded {
        record.one_line(|line| {
            if let Some(column) = rows.columns.first_mut() {
                column.push_raw(line).map_err(|why| column.refusal(line, why))?;
            }
            rows.count += 1;
            Ok(())
        })
    }
}

fn in_lines(file: &dyn DataFile, mut decoding: Decoding) -> Result<Schema, Fault> {
    decoding.columns = vec![plain("line", ColumnType::Bytes)];
    let mut is_text = true;
    scan(file, Format::LINES, &decoding, |batch| is_text &= lines(batch).all(|line| str::from_utf8(line).is_ok()))?;
    Ok(vec![Field::new("line", if is_text { ColumnType::String } else { ColumnType::Bytes })])
}

impl TextEncoder for Lines {
    /// The values that would not read back as they were written.
    fn unfit(&self, batch: &Batch) -> Vec<(usize, String)> {
        let column = &batch.columns[0];
        // No other type is spelled with a line break.
        let data = variable(column).filter(|_| self.0 != ColumnType::Json);
        let text = |start: usize, end: usize| {
            data.map_or(&[][..], |(ends, data)| &data[ends[start] as usize..ends[end] as usize])
        };
        if column.null_count() == 0 && memchr::memchr2(b'\n', b'\r', text(0, batch.rows)).is_none() {
            return Vec::new();
        }
        let unfit = |row| {
            let what = match text(row, row + 1) {
                _ if column.is_null(row) => "a null",
                line if memchr::memchr2(b'\n', b'\r', line).is_some() => "a value with a line break",
                _ => return None,
            };
            Some((row, format!("the `lines` format cannot hold {what}, as `jsonl` and `csv` can")))
        };
        (0..batch.rows).filter_map(unfit).collect()
    }

    fn records<'a>(&'a self, batch: &'a Batch, rows: &'a [u32]) -> Records<'a> {
        let cells = Cells::new(self.0, &batch.columns[0]);
        match batch.columns[0].as_binary_opt::<i32>() {
            Some(raw) => Records::new(rows, |row, _, out| out.extend_from_slice(raw.value(row))),
            None => Records::new(rows, move |row, _, out| cells.push_plain(row, out)),
        }
    }
}
