//! The sample `threshold` on the column API, for an int64 column without nulls.

use wasmill_sdk::{Batch, Column, ColumnOperator, Columns, Result, Setup, export};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    column: String,
    above: i64,
}

struct Filter {
    column: Column,
    above: i64,
}

impl ColumnOperator for Filter {
    type State = ();

    fn new(setup: &mut Setup) -> Result<Self> {
        let Config { column, above } = setup.config()?;
        setup.takes_retractions();
        Ok(Self { column: setup.read_column::<i64>(&column)?, above })
    }

    fn process(&mut self, batch: &Batch, _: &mut [()]) -> Result<Columns> {
        let (mut parents, mut kept) = (vec![0; batch.rows()], 0);
        // Without a branch, as the outcome is hard to predict.
        for (row, &value) in batch.values::<i64>(self.column)?.iter().enumerate() {
            parents[kept] = row as u32;
            kept += usize::from(value > self.above);
        }
        parents.truncate(kept);
        Ok(Columns::for_parents(parents))
    }
}

export!(Filter, columns);
