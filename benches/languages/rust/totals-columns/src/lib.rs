//! The sample `running-total` on the column API, for a column without nulls.

use wasmill_sdk::{Batch, Column, ColumnOperator, ColumnType, Columns, Result, RowError, Setup, State, export};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    column: String,
}

struct RunningTotal(Column);

#[derive(State, Default)]
struct Totals {
    count: i64,
    total: i64,
}

impl ColumnOperator for RunningTotal {
    type State = Totals;

    fn new(setup: &mut Setup) -> Result<Self> {
        let Config { column } = setup.config()?;
        setup.order_matters();
        for name in ["count", "total", "version"] {
            setup.give_column(name, ColumnType::Int64);
        }
        Ok(Self(setup.read_column::<i64>(&column)?))
    }

    fn process(&mut self, batch: &Batch, states: &mut [Totals]) -> Result<Columns> {
        let (amounts, slots) = (batch.values::<i64>(self.0)?, batch.slots());
        let (mut counts, mut totals) = (vec![0; batch.rows()], vec![0; batch.rows()]);
        for (row, (&amount, &slot)) in amounts.iter().zip(slots.iter()).enumerate() {
            let state = &mut states[slot as usize];
            let overflow = || RowError { row, message: "the total overflows int64".into() };
            state.count += 1;
            state.total = state.total.checked_add(amount).ok_or_else(overflow)?;
            (counts[row], totals[row]) = (state.count, state.total);
        }
        Ok(Columns::for_each_row().with_values(&counts).with_values(&totals).with_values(&vec![1_i64; batch.rows()]))
    }
}

export!(RunningTotal, columns);
