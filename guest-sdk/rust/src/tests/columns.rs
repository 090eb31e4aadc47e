use std::borrow::Cow;

use crate::columns::cast;
use crate::testing::{Feed, Harness};
use crate::{Batch, Column, ColumnOperator, ColumnType, Columns, Result, Row, Setup};

/// Keeps rows with a positive `n`, adding their key's sum. An `n` of 99 makes it give a short column.
struct Sum(Column);

impl ColumnOperator for Sum {
    type State = i64;

    fn new(setup: &mut Setup) -> Result<Self> {
        setup.give_column("sum", ColumnType::Int64);
        setup.give_column("even", ColumnType::Bool);
        Ok(Self(setup.read_column::<i64>("n")?))
    }

    fn process(&mut self, batch: &Batch, states: &mut [i64]) -> Result<Columns> {
        let (values, mut parents, mut sums) = (batch.values::<i64>(self.0)?, Vec::new(), Vec::new());
        for (row, (&n, &slot)) in (0..).zip(values.iter().zip(batch.slots().iter())).filter(|(_, (n, _))| **n > 0) {
            states[slot as usize] += n;
            parents.push(row);
            sums.push(states[slot as usize]);
        }
        let even = batch.iter::<i64>(self.0)?.filter(|&n| n > 0 && n != 99).map(|n| n % 2 == 0);
        Ok(Columns::for_parents(parents).with_values(&sums).with(even))
    }
}

#[derive(Row)]
struct Item {
    key: bool,
    n: Option<i64>,
}

#[derive(Row)]
struct Summed {
    n: i64,
    sum: i64,
    even: bool,
}

#[test]
fn columns_carry_state_and_a_null_or_a_short_column_fails_only_its_row() -> Result {
    let mut step = Harness::for_columns::<Sum>("{}", Feed::of::<Item>().key_by(&["key"]))?;
    let out = step.push([Some(1), Some(-5), None, Some(99), Some(2)].map(|n| Item { key: true, n }));
    let rows: Vec<_> = out.main.rows::<Summed>().iter().map(|row| (row.n, row.sum, row.even)).collect();
    assert_eq!(rows, [(1, 1, false), (2, 3, true)]);
    assert_eq!(out.errors.iter().map(|error| error.index).collect::<Vec<_>>(), [2, 3]);
    Ok(())
}

#[test]
fn a_buffer_is_borrowed_when_aligned_and_copied_when_not() {
    let bytes = [1_u8; 32];
    let aligned = bytes.as_ptr().align_offset(8);
    for (start, is_borrowed) in [(aligned, true), (aligned + 1, false)] {
        let values = cast::<i64>(&bytes[start..start + 16]);
        assert_eq!(*values, [0x0101_0101_0101_0101; 2]);
        assert_eq!(matches!(values, Cow::Borrowed(_)), is_borrowed);
    }
}

/// Gives `text` again, as `copy`.
struct Duplicate(Column);

impl ColumnOperator for Duplicate {
    type State = ();

    fn new(setup: &mut Setup) -> Result<Self> {
        setup.give_column("copy", ColumnType::String);
        Ok(Self(setup.read_column::<Option<&str>>("text")?))
    }

    fn process(&mut self, batch: &Batch, _: &mut [()]) -> Result<Columns> {
        Ok(Columns::for_each_row().with_copy(batch, self.0))
    }
}

#[test]
fn a_copied_column_keeps_its_values_and_nulls() -> Result {
    #[derive(Row)]
    struct Text<'a>(#[column("text")] Option<&'a str>);
    #[derive(Row, Debug, PartialEq)]
    struct Copied<'a>(#[column("copy")] Option<&'a str>);

    let texts = [Some("é"), None, Some(""), Some("last")];
    let mut step = Harness::for_columns::<Duplicate>("{}", Feed::of::<Text>())?;
    assert_eq!(step.push(texts.map(Text)).rows::<Copied>(), texts.map(Copied));
    Ok(())
}
