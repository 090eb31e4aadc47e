//! Runs operators natively, under plain `cargo test`.
//!
//! Describe each input with a [`Feed`], push rows through a [`Harness`], and read the [`Outcome`].
//! A misuse of the harness itself, such as rows of the wrong type, panics.

mod harness;
mod outcome;
pub(crate) mod recorder;
mod store;
mod table;

pub use harness::Harness;
pub use outcome::{Outcome, Output, Rejected};
pub use recorder::Telemetry;
pub use table::Feed;

use crate::aggregate::RowAggregator;
use crate::bindings::wire::Failure;
use crate::builder::{bytes_column, index_buffer};
use crate::{Aggregate, Change, Result, Row};
use table::{Record, decode, project};

/// The one row that an [`Aggregate`] gives for a window made of these panes.
///
/// Each pane has its own accumulator, which is stored and read back after every row. They are then
/// merged and finished. Any failure is the error.
pub fn aggregate<'a, A: Aggregate, R: Row<'a>>(config: &str, panes: &[&[R]]) -> Result<Output> {
    let feed = Feed::of::<R::Static>();
    let aggregator = RowAggregator::<A>::open(config, &[feed.describe()])?;
    let (layout, message) = (aggregator.layout(), |failure: Failure| failure.message);
    let no_rows = project(&feed.schema, &[], &layout.inputs[0].columns);
    let mut accumulators =
        aggregator.add(0, &no_rows, &[], &bytes_column(panes.iter().map(|_| None))).map_err(message)?;
    for (slot, pane) in (0_u32..).zip(panes) {
        for row in *pane {
            let columns = project(&feed.schema, &[feed.record(Change::Insert, row)], &layout.inputs[0].columns);
            accumulators = aggregator.add(1, &columns, &slot.to_le_bytes(), &accumulators).map_err(message)?;
        }
    }
    let merged = aggregator.merge(&accumulators, &index_buffer(panes.iter().map(|_| 0)), 1).map_err(message)?;
    let types = || layout.outputs[0].types.iter().copied();
    let cells = decode(&aggregator.finish(&merged).map_err(message)?, types(), 0);
    let names = layout.manifest.outputs[0].fields.iter().map(|field| field.name.clone());
    Ok(Output::new(names.zip(types()).collect(), vec![Record { cells, ..Record::default() }]))
}
