//! Spells a job's values as the server reads them.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BinaryArray};
use wasmill_api::ColumnType;
use wasmill_api::text::Cells;

/// One column of a batch.
pub struct Spelled<'a> {
    cells: Cells<'a>,
    form: Form<'a>,
}

enum Form<'a> {
    /// It never holds a character that needs an escape.
    Plain,
    /// Nor does this.
    Time,
    Text,
    Bytes(&'a BinaryArray),
    Array(&'a [i32], Box<Spelled<'a>>),
}

impl<'a> Spelled<'a> {
    /// With `is_native` a list is for an array and a timestamp for a timestamp. Otherwise they are JSON and RFC 3339.
    pub fn new(column_type: ColumnType, column: &'a ArrayRef, is_native: bool) -> Self {
        use ColumnType::*;
        let form = match column_type {
            List(item) if is_native => {
                let lists = column.as_list::<i32>();
                Form::Array(lists.value_offsets(), Box::new(Self::new(*item, lists.values(), true)))
            }
            Timestamp if is_native => Form::Time,
            Bytes => Form::Bytes(column.as_binary()),
            String | Json | List(_) | Struct(_) => Form::Text,
            Bool | Int64 | Float64 | Decimal { .. } | Timestamp | Date => Form::Plain,
        };
        Self { cells: Cells::new(column_type, column), form }
    }

    /// Appends a value as a field of `COPY`'s text format.
    #[inline]
    pub fn push_field(&self, row: usize, out: &mut Vec<u8>) {
        if self.cells.is_null(row) {
            return out.extend_from_slice(b"\\N");
        }
        self.push(row, out, |byte| match byte {
            b'\\' => Some(b'\\'),
            b'\t' => Some(b't'),
            b'\n' => Some(b'n'),
            b'\r' => Some(b'r'),
            _ => None,
        });
    }

    /// Appends some values as an array.
    pub fn push_array(&self, rows: Range<usize>, out: &mut Vec<u8>) {
        out.push(b'{');
        for row in rows.clone() {
            out.extend((row > rows.start).then_some(b','));
            match &self.form {
                _ if self.cells.is_null(row) => out.extend_from_slice(b"NULL"),
                Form::Plain | Form::Array(..) => self.push_bare(row, out),
                Form::Time | Form::Text | Form::Bytes(_) => {
                    out.push(b'"');
                    self.push(row, out, |byte| matches!(byte, b'"' | b'\\').then_some(byte));
                    out.push(b'"');
                }
            }
        }
        out.push(b'}');
    }

    /// `escape` gives what follows the backslash that stands for a byte.
    #[inline]
    fn push(&self, row: usize, out: &mut Vec<u8>, escape: impl Fn(u8) -> Option<u8>) {
        let start = out.len();
        self.push_bare(row, out);
        if matches!(self.form, Form::Plain | Form::Time) {
            return;
        }
        let (end, escapes) = (out.len(), out[start..].iter().filter(|&&byte| escape(byte).is_some()).count());
        if escapes == 0 {
            return;
        }
        out.resize(end + escapes, 0);
        let mut to = out.len();
        for from in (start..end).rev() {
            let byte = out[from];
            out[to - 1] = escape(byte).unwrap_or(byte);
            to -= 1;
            if escape(byte).is_some() {
                to -= 1;
                out[to] = b'\\';
            }
        }
    }

    #[inline]
    fn push_bare(&self, row: usize, out: &mut Vec<u8>) {
        match &self.form {
            Form::Plain | Form::Text => self.cells.push_plain(row, out),
            // The server reads its own spelling faster than one with `T` and `Z`.
            Form::Time => {
                self.cells.push_plain(row, out);
                out.iter_mut().rfind(|byte| **byte == b'T').into_iter().for_each(|mark| *mark = b' ');
                out.pop();
                out.extend_from_slice(b"+00");
            }
            Form::Bytes(values) => {
                out.extend_from_slice(b"\\x");
                let (start, bytes) = (out.len(), values.value(row));
                out.resize(start + 2 * bytes.len(), 0);
                hex::encode_to_slice(bytes, &mut out[start..]).expect("there are two digits for each byte");
            }
            Form::Array(offsets, items) => items.push_array(offsets[row] as usize..offsets[row + 1] as usize, out),
        }
    }
}

/// The bytes of a field that [`Spelled::push_field`] wrote, unless it is null.
pub fn unescape(field: &[u8]) -> Option<impl Iterator<Item = u8>> {
    let mut bytes = field.iter().copied();
    (field != b"\\N").then_some(std::iter::from_fn(move || match bytes.next()? {
        b'\\' => bytes.next().map(|letter| match letter {
            b't' => b'\t',
            b'n' => b'\n',
            b'r' => b'\r',
            other => other,
        }),
        byte => Some(byte),
    }))
}
