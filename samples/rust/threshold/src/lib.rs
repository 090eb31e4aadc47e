//! Keeps the rows whose `column`, an int64 or a float64, is greater than `above`. Drops nulls.

use wasmill_sdk::prelude::*;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Threshold {
    column: String,
    above: Number,
}

#[derive(Row)]
struct Reading {
    value: Option<Number>,
}

impl Operator for Threshold {
    type In<'a> = Reading;
    type Out<'a> = ();
    type State = ();

    fn new(setup: &mut Setup) -> Result<Self> {
        let threshold: Self = setup.config()?;
        setup.bind("value", &threshold.column);
        // A retraction passes exactly when the row that it withdraws did.
        setup.takes_retractions();
        Ok(threshold)
    }

    fn process(&mut self, row: Reading, _: &mut (), cx: &mut Context<Self>) -> Result {
        cx.emit_if(row.value.is_some_and(|value| value > self.above), ());
        Ok(())
    }
}

export!(Threshold);

#[cfg(test)]
mod tests;
