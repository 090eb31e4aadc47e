//! The aggregate that both versions share.

use wasmill_sdk::prelude::*;

#[derive(Row)]
pub struct Reading {
    value: Option<i64>,
}

#[derive(Row)]
pub struct Summary {
    count: i64,
    spread: Option<i64>,
}

#[derive(State, Default)]
pub struct Range {
    count: i64,
    least: i64,
    greatest: i64,
}

pub struct Spread<const VERSION: u32>;

impl<const VERSION: u32> Aggregate for Spread<VERSION> {
    type In<'a> = Reading;
    type Out<'a> = Summary;
    type Accumulator = Range;

    fn new(setup: &mut Setup) -> Result<Self> {
        if VERSION == 2 {
            let migrate = |old: Range| Ok(Range { count: old.count + 100, ..old });
            setup.state(StateOptions::new().version(2).migrates(1, migrate));
        }
        Ok(Self)
    }

    fn add(&self, range: &mut Range, row: Reading) -> Result {
        match row.value {
            Some(13) => Err("unlucky".into()),
            Some(value) => self.merge(range, Range { count: 1, least: value, greatest: value }),
            None => Ok(()),
        }
    }

    fn merge(&self, range: &mut Range, other: Range) -> Result {
        if range.count == 0 {
            *range = other;
        } else if other.count > 0 {
            range.count += other.count;
            range.least = range.least.min(other.least);
            range.greatest = range.greatest.max(other.greatest);
        }
        Ok(())
    }

    fn finish(&self, range: &Range) -> Result<Summary> {
        Ok(Summary { count: range.count, spread: (range.count > 0).then(|| range.greatest - range.least) })
    }
}
