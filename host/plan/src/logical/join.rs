//! A join step.

use itertools::Itertools;
use serde::Serialize;
use strum::{Display, IntoStaticStr, VariantArray};
use wasmill_api::Changes;

use super::{Late, Origin, Port, Step};
use crate::render::span;

/// A join step. Its inputs are the left, then the right, each keyed by its columns of `on`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct JoinSpec {
    /// Which rows of a key match.
    pub form: JoinForm,
    /// Which rows are given without a match.
    pub join_type: JoinType,
    /// What becomes of late rows if no step reads them.
    pub late: Late,
    /// For each input, the columns that `select` names. They are stored whether or not a later step reads them, so that
    /// later steps can change.
    pub selected: [Vec<usize>; 2],
}

/// Which rows of a key match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub enum JoinForm {
    /// Those that are near each other in time. Neither length is negative.
    Within {
        /// How much earlier than the left's the right's time may be.
        before_micros: i64,
        /// How much later.
        after_micros: i64,
    },
    /// A left row, and the right's latest version at or before its time.
    AsOf,
    /// All that the two tables hold.
    Tables,
}

/// Which rows a join gives without a match.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Display, IntoStaticStr, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum JoinType {
    /// None.
    #[default]
    Inner,
    /// The left's.
    Left,
    /// Those of both sides.
    Full,
}

impl JoinSpec {
    /// The index of the left input.
    pub const LEFT: usize = 0;
    /// The index of the right input.
    pub const RIGHT: usize = 1;

    /// Whether it goes by event time.
    pub fn is_timed(&self) -> bool {
        self.form != JoinForm::Tables
    }

    /// Whether a row of this input is given although it has no match.
    pub fn is_outer(&self, input: usize) -> bool {
        self.join_type == JoinType::Full || (self.join_type == JoinType::Left && input == Self::LEFT)
    }

    /// What becomes of late rows that no step reads. Absent unless it goes by event time.
    pub fn late(&self) -> Option<Late> {
        self.is_timed().then_some(self.late)
    }

    /// The columns that it stores of an input's rows, beside the key. They are in the order of their names, so that
    /// it does not matter where in the input they are.
    pub fn stored_columns(&self, step: &Step, input: usize) -> Vec<usize> {
        let origins = step.output(Port::Main).into_iter().flat_map(|output| &output.origins);
        let columns = columns_of(input, origins).chain(self.selected[input].iter().copied());
        columns.sorted_by_key(|&column| &step.inputs[input].schema[column].name).dedup().collect()
    }

    /// What a checkpoint compares before it gives the step its state.
    pub fn layout(&self, step: &Step) -> Vec<(&'static str, String)> {
        let form = match self.form {
            JoinForm::Within { before_micros, after_micros } => {
                format!("within {before_micros}us before and {after_micros}us after")
            }
            JoinForm::AsOf => "as of".into(),
            JoinForm::Tables => "tables".into(),
        };
        let row = |side: usize| {
            let input = &step.inputs[side];
            let fields = self.stored_columns(step, side).into_iter().map(|column| &input.schema[column]);
            let columns = fields.map(|field| format!("{} {}", field.name, field.column_type)).join(", ");
            // A table that has retractions keeps its rows in another order.
            let retracts = self.form == JoinForm::Tables && input.changes != Changes::InsertOnly;
            format!("({columns}){}", if retracts { " with retractions" } else { "" })
        };
        let (left, right) = (row(Self::LEFT), row(Self::RIGHT));
        vec![("form", form), ("type", self.join_type.to_string()), ("left row", left), ("right row", right)]
    }

    /// The columns of an input that it reads, beside the key and its outputs' origins, for pruning to renumber.
    pub(crate) fn columns_read(&mut self, input: usize) -> Vec<&mut usize> {
        self.selected[input].iter_mut().collect()
    }

    /// What it does, in a line.
    pub(crate) fn summary(&self, step: &Step) -> String {
        let [left, right] = [Self::LEFT, Self::RIGHT].map(|side| step.inputs[side].key_fields());
        let pairs = left.iter().zip(&right).map(|(left, right)| (&left.name, &right.name));
        let on = pairs
            .map(|(left, right)| if left == right { left.clone() } else { format!("{left} = {right}") })
            .join(", ");
        let form = match self.form {
            JoinForm::Within { before_micros, after_micros } => {
                format!("from {} before to {} after", span(before_micros), span(after_micros))
            }
            JoinForm::AsOf => "as of the left's time".into(),
            JoinForm::Tables => "as tables".into(),
        };
        format!("{} join on {on}, {form}", self.join_type)
    }

    /// What it keeps.
    pub(crate) fn state(&self) -> &'static str {
        match self.form {
            JoinForm::Within { .. } => "rows that may yet match",
            JoinForm::AsOf => "waiting rows and each key's versions",
            JoinForm::Tables => "every row of both tables",
        }
    }
}

/// The columns of one input that are among these origins.
pub(crate) fn columns_of<'a>(input: usize, origins: impl Iterator<Item = &'a Origin>) -> impl Iterator<Item = usize> {
    origins.filter_map(move |origin| match *origin {
        Origin::Of(side, column) if side == input => Some(column),
        _ => None,
    })
}
