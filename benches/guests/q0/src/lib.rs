//! Nexmark q0: gives back the columns of each bid as they came.

use wasmill_sdk::prelude::*;
use wasmill_sdk::{Batch, Column, ColumnOperator, Columns, Field};

struct PassThrough([Column; 5]);

fn pass<F: Field<'static>>(setup: &mut Setup, name: &str) -> Result<Column> {
    setup.give_column(name, F::TYPE);
    setup.read_column::<F>(name)
}

impl ColumnOperator for PassThrough {
    type State = ();

    fn new(setup: &mut Setup) -> Result<Self> {
        Ok(Self([
            pass::<i64>(setup, "auction")?,
            pass::<i64>(setup, "bidder")?,
            pass::<i64>(setup, "price")?,
            pass::<Timestamp>(setup, "date_time")?,
            pass::<&str>(setup, "extra")?,
        ]))
    }

    fn process(&mut self, batch: &Batch, _: &mut [()]) -> Result<Columns> {
        Ok(self.0.iter().fold(Columns::for_each_row(), |output, &column| output.with_copy(batch, column)))
    }
}

export!(PassThrough, columns);
