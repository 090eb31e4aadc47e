//! Takes a retraction out of the windows in which its row was counted, whatever time it has itself.

use wasmill_api::text::row_json;
use wasmill_api::{Batch, Fault};
use wasmill_plan::Port;

use super::{Tried, WindowOperator};
use crate::aggregate::Entered;
use crate::context::{Context, late, quote};

impl WindowOperator {
    /// As [`Self::try_rows`], for a changelog.
    pub(super) fn try_changes(&mut self, batch: &Batch, cx: &mut Context) -> Result<Option<Tried>, Fault> {
        // A row that changes a fired window ends a call, so there is no use in entering those after it.
        let until = if self.state.results.is_some() { cx.clocks.watermark } else { i64::MIN };
        let columns = [&self.key_columns[..], self.identity.as_deref().unwrap_or_default()];
        let entered = match self.ledger.enter(batch, columns, until, &mut self.state.sets) {
            Ok(Entered::Rows(entered)) => entered,
            Ok(Entered::Unknown) => return dispose_unknown(batch.slice(0, 1), cx).map(|()| Some((1, Ok(())))),
            Err(error) => return Ok(Some((1, Err(error)))),
        };
        self.uncounted.clear();
        let tried = self.try_rows(&entered, entered.rows, cx)?;
        let (taken, skipped) =
            if let Some((rows, Ok(()))) = tried { (rows, &self.uncounted[..]) } else { (0, &[][..]) };
        self.ledger.withdraw(taken, skipped, &mut self.state.sets)?;
        Ok(tried)
    }
}

/// A row is forgotten when its last window closes, so a retraction of one that is not known is late.
fn dispose_unknown(row: Batch, cx: &mut Context) -> Result<(), Fault> {
    if cx.step.output(Port::Late).is_some() || cx.step.drops_late_rows() {
        return late::dispose(row, cx.clocks.watermark, cx.clocks.watermark, cx);
    }
    let (name, schema) = (&cx.step.name, &cx.step.inputs[0].schema);
    let shown = match cx.is_sensitive() {
        true => "The row is withheld because the job is sensitive.".to_owned(),
        false => format!("The row, in the columns that the job uses: {}", quote(&row_json(schema, &row.columns, 0))),
    };
    Err(Fault::lasting(format!(
        "a row that no open window holds has been retracted: its windows have closed, or it was never counted\n\
         {shown}\n\
         To go on, do one of these and run the job again:\n\
         - to keep windows open for such changes, raise `allowed-lateness`, and start over with --fresh\n\
         - to set them aside, add a sink with input = \"{name}.late\"\n\
         - to drop and count them, set late = \"drop\" on the step or the job"
    )))
}
