//! Where many senders put a few rows each, to become one batch.
//!
//! A shuffle among a hundred tasks leaves each a few dozen rows of a batch. Making arrays of so few,
//! and joining them again, would cost ten times as much as the rest of the job.

use std::time::Duration;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer, NullBufferBuilder, OffsetBuffer};
use wasmill_api::{Batch, Buffers, ColumnType, Layout, Values, change, type_of, with_nulls};
use wasmill_state::append_bytes;

use super::Rows;

/// A batch whose rows are being dealt.
pub(super) struct Deck<'a> {
    rows: &'a Rows,
    columns: Vec<(Values<'a>, Option<&'a NullBuffer>)>,
}

impl<'a> Deck<'a> {
    pub fn new(rows: &'a Rows) -> Self {
        Self { rows, columns: with_nulls(&rows.batch.columns) }
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.columns.len()
    }
}

/// [`Buffers`] that are still being filled.
enum Growing {
    Bits(BooleanBufferBuilder),
    Words(Vec<i64>),
    Floats(Vec<f64>),
    Decimals(Vec<i128>),
    Variable(Vec<i32>, Vec<u8>),
    Days(Vec<i32>),
    List(Vec<i32>, Box<Column>),
    Struct(Vec<Column>),
}

impl Growing {
    fn new(layout: Layout, rows: usize) -> Self {
        match layout {
            Layout::Bits => Self::Bits(BooleanBufferBuilder::new(rows)),
            Layout::Words => Self::Words(Vec::with_capacity(rows)),
            Layout::Floats => Self::Floats(Vec::with_capacity(rows)),
            Layout::Decimals => Self::Decimals(Vec::with_capacity(rows)),
            Layout::Variable => Self::Variable(vec![0], Vec::new()),
            Layout::Days => Self::Days(Vec::with_capacity(rows)),
            Layout::List(item) => Self::List(vec![0], Box::new(Column::new(item, rows))),
            Layout::Struct(fields) => Self::Struct(fields.iter().map(|it| Column::new(it.column_type, rows)).collect()),
        }
    }

    /// Returns the size of what it added.
    fn add(&mut self, values: &Values<'_>, picked: &[u32]) -> usize {
        match (values, self) {
            (Values::Bits(from), Self::Bits(to)) => {
                picked.iter().for_each(|&row| to.append(from.value(row as usize)));
                picked.len()
            }
            (Values::Words(from), Self::Words(to)) => add_picked(to, from, picked),
            (Values::Floats(from), Self::Floats(to)) => add_picked(to, from, picked),
            (Values::Decimals(from), Self::Decimals(to)) => add_picked(to, from, picked),
            (Values::Variable(offsets, from), Self::Variable(ends, to)) => {
                let before = to.len();
                ends.extend(picked.iter().map(|&row| {
                    append_bytes(to, &from[offsets[row as usize] as usize..offsets[row as usize + 1] as usize]);
                    to.len() as i32
                }));
                to.len() - before + picked.len() * size_of::<i32>()
            }
            (Values::Days(from), Self::Days(to)) => add_picked(to, from, picked),
            (Values::List(offsets, from), Self::List(ends, to)) => {
                let (before, mut items) = (ends[ends.len() - 1], Vec::new());
                ends.extend(picked.iter().map(|&row| {
                    items.extend(offsets[row as usize] as u32..offsets[row as usize + 1] as u32);
                    before + items.len() as i32
                }));
                to.add(&Values::of(from), from.nulls(), &items) + picked.len() * size_of::<i32>()
            }
            (Values::Struct(from), Self::Struct(to)) => {
                to.iter_mut().zip(*from).map(|(to, from)| to.add(&Values::of(from), from.nulls(), picked)).sum()
            }
            _ => unreachable!("a bin takes the rows of one edge, between two barriers"),
        }
    }

    fn finish(self) -> Buffers {
        match self {
            Self::Bits(mut bits) => Buffers::Bits(bits.finish()),
            Self::Words(words) => Buffers::Words(words.into()),
            Self::Floats(floats) => Buffers::Floats(floats.into()),
            Self::Decimals(units) => Buffers::Decimals(units.into()),
            Self::Variable(ends, data) => Buffers::Variable(OffsetBuffer::new(ends.into()), data.into()),
            Self::Days(days) => Buffers::Days(days.into()),
            Self::List(ends, items) => Buffers::List(OffsetBuffer::new(ends.into()), items.finish()),
            Self::Struct(fields) => Buffers::Struct(fields.into_iter().map(Column::finish).collect()),
        }
    }
}

/// A column that is still being filled.
struct Column {
    values: Growing,
    validity: NullBufferBuilder,
    column_type: ColumnType,
}

impl Column {
    fn new(column_type: ColumnType, rows: usize) -> Self {
        Self {
            values: Growing::new(Layout::of(column_type), rows),
            validity: NullBufferBuilder::new(rows),
            column_type,
        }
    }

    /// Returns the size of what it added.
    fn add(&mut self, values: &Values<'_>, nulls: Option<&NullBuffer>, picked: &[u32]) -> usize {
        match nulls {
            Some(nulls) => picked.iter().for_each(|&row| self.validity.append(nulls.is_valid(row as usize))),
            None => self.validity.append_n_non_nulls(picked.len()),
        }
        self.values.add(values, picked)
    }

    fn finish(mut self) -> ArrayRef {
        let column = self.values.finish().into_column(self.column_type, self.validity.finish());
        column.expect("the values come from such a column")
    }
}

fn add_picked<T: Copy>(to: &mut Vec<T>, from: &[T], picked: &[u32]) -> usize {
    to.extend(picked.iter().map(|&row| from[row as usize]));
    picked.len() * size_of::<T>()
}

/// Rows of one edge.
pub(super) struct Bin {
    pub rows: usize,
    pub bytes: usize,
    columns: Vec<Column>,
    times: Option<Vec<i64>>,
    /// It ends with the last row that may not be an insert.
    changes: Vec<u8>,
    read_at: Option<Duration>,
}

impl Bin {
    /// An empty bin for rows like these, with room for `rows`.
    pub fn new(deck: &Deck<'_>, rows: usize) -> Self {
        let batch = &deck.rows.batch;
        let columns = batch.columns.iter().map(|column| Column::new(type_of(column), rows));
        let times = batch.times.as_ref().map(|_| Vec::with_capacity(rows));
        Self { rows: 0, bytes: 0, columns: columns.collect(), times, changes: Vec::new(), read_at: None }
    }

    /// Adds some of a deck's rows, and returns their size.
    pub fn add(&mut self, deck: &Deck<'_>, picked: &[u32]) -> usize {
        let (Rows { batch, read_at, .. }, mut bytes) = (deck.rows, picked.len());
        for (column, (values, nulls)) in self.columns.iter_mut().zip(&deck.columns) {
            bytes += column.add(values, *nulls, picked);
        }
        if let (Some(to), Some(times)) = (&mut self.times, &batch.times) {
            bytes += add_picked(to, times, picked);
        }
        if let Some(changes) = &batch.changes {
            self.changes.resize(self.rows, change::INSERT);
            add_picked(&mut self.changes, changes, picked);
        }
        self.read_at = self.read_at.into_iter().chain(*read_at).min();
        (self.rows, self.bytes) = (self.rows + picked.len(), self.bytes + bytes);
        bytes
    }

    pub fn finish(self) -> Rows {
        let Self { rows, columns, times, mut changes, read_at, .. } = self;
        let columns = columns.into_iter().map(Column::finish);
        let changes = (!changes.is_empty()).then(|| {
            changes.resize(rows, change::INSERT);
            changes.into()
        });
        Rows::new(Batch { rows, columns: columns.collect(), times: times.map(Into::into), changes }, read_at)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::*;
    use arrow_schema::DataType;
    use wasmill_api::{Field, UTC};

    use super::*;

    fn rows(numbers: &[Option<i64>], changes: Option<Vec<u8>>) -> Rows {
        let each = || numbers.iter().copied();
        let mut columns: Vec<ArrayRef> = vec![
            Arc::new(each().map(|number| number.map(|number| number > 2)).collect::<BooleanArray>()),
            Arc::new(each().collect::<Int64Array>()),
            Arc::new(each().collect::<TimestampMicrosecondArray>().with_timezone(UTC)),
            Arc::new(each().map(|number| number.map(|number| number as f64)).collect::<Float64Array>()),
            Arc::new(
                each()
                    .map(|number| number.map(i128::from))
                    .collect::<Decimal128Array>()
                    .with_data_type(DataType::Decimal128(9, 2)),
            ),
            Arc::new(each().map(|number| number.map(|number| "é".repeat(number as usize))).collect::<StringArray>()),
            Arc::new(each().map(|number| number.map(i64::to_le_bytes)).collect::<BinaryArray>()),
            Arc::new(each().map(|number| number.map(|number| number as i32)).collect::<Date32Array>()),
            Arc::new(ListArray::from_iter_primitive::<types::Int64Type, _, _>(
                each().map(|number| number.map(|number| (0..number).map(|item| (item != 1).then_some(item)))),
            )),
        ];
        let fields = columns.iter().zip('a'..).map(|(column, name)| Field::new(name, type_of(column)));
        let nulls = each().map(|number| number != Some(5)).collect();
        let all = ColumnType::structure(fields.collect()).unwrap();
        columns.push(Buffers::Struct(columns.clone()).into_column(all, Some(nulls)).unwrap());
        let times = Some(each().map(Option::unwrap_or_default).collect());
        let batch = Batch { rows: numbers.len(), columns, times, changes: changes.map(Into::into) };
        Rows::new(batch.slice(1, numbers.len() - 1), Some(Duration::from_secs(numbers.len() as u64)))
    }

    #[test]
    fn a_bin_gives_the_rows_put_in_it_with_their_types_nulls_times_and_changes() {
        let plain = rows(&[Some(9), Some(1), Some(2), Some(3), Some(4)], None);
        let changed = rows(&[None, Some(5), None, Some(0)], Some(vec![0, 1, 2, 3]));
        let parts = [(&plain, vec![0, 3]), (&changed, vec![0, 1, 2]), (&plain, vec![2])];
        let mut bin = Bin::new(&Deck::new(&plain), 1);
        let sizes = parts.each_ref().map(|(rows, picked)| bin.add(&Deck::new(rows), picked));
        let taken = parts.map(|(rows, picked)| rows.batch.take(&picked.into()).unwrap());
        let (Rows { batch, read_at, .. }, wanted) = (bin.finish(), Batch::concat(&taken).unwrap());
        assert_eq!(sizes, taken.map(|part| part.bytes() - 1));
        assert_eq!((batch.columns, batch.times, batch.changes), (wanted.columns, wanted.times, wanted.changes));
        assert_eq!((batch.rows, read_at), (6, changed.read_at));
    }
}
