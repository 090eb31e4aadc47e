//! An aggregate step, and the aggregates that the host computes.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;
use wasmill_api::Field;

use super::Input;
use crate::render::column_names;

/// An aggregate step.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct AggregateSpec {
    /// What is computed. Never pruned, since it defines the stored accumulators.
    pub aggregates: Vec<BuiltIn>,
    /// For `first` and `last` of a changelog, the columns that with the key tell which row a retraction takes back.
    pub identity: Option<Vec<usize>>,
}

/// One built-in aggregate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BuiltIn {
    /// The result.
    pub field: Field,
    /// Which aggregate.
    pub function: Function,
    /// The argument, an index into [`Input::schema`]. A `count` of rows has none.
    pub column: Option<usize>,
}

/// The built-in aggregates. Each skips nulls.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "snake_case")]
pub enum Function {
    /// Of rows, or of values of any type.
    Count,
    /// Of int64, float64 or decimal.
    Sum,
    /// Of int64, float64, decimal, timestamp, date or string.
    Min,
    /// As `Min`.
    Max,
    /// As `Sum`.
    Avg,
    /// Of values of any type.
    #[strum(serialize = "count")]
    CountDistinct,
    /// As `CountDistinct`.
    ApproxCountDistinct,
    /// The value that this share of the values, from 0 to 1, is below. As `Sum`.
    ApproxPercentile(f64),
    /// Of a sample. As `Sum`.
    Stddev,
    /// The value with the earliest time, of any type.
    First,
    /// That with the latest.
    Last,
}

impl Function {
    /// What a job file calls it.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Its call on an argument, as a job file spells that.
    pub fn call(self, argument: &str) -> String {
        match self {
            Self::CountDistinct => format!("count(distinct {argument})"),
            Self::ApproxPercentile(share) => format!("{}({argument}, {share})", self.name()),
            _ => format!("{}({argument})", self.name()),
        }
    }
}

impl AggregateSpec {
    /// The columns of its input that it reads, for pruning to renumber.
    pub(crate) fn columns_read(&mut self) -> Vec<&mut usize> {
        built_in_columns(&mut self.aggregates, &mut self.identity)
    }

    /// What it does, in a line.
    pub(crate) fn summary(&self, input: &Input) -> String {
        Vec::from_iter(summaries(&self.aggregates, input)).join(", ")
    }
}

pub(super) fn built_in_columns<'a>(all: &'a mut [BuiltIn], identity: &'a mut Option<Vec<usize>>) -> Vec<&'a mut usize> {
    all.iter_mut().filter_map(|aggregate| aggregate.column.as_mut()).chain(identity.iter_mut().flatten()).collect()
}

pub(super) fn summaries(all: &[BuiltIn], input: &Input) -> impl Iterator<Item = String> {
    all.iter().map(|it| format!("{} = {}", it.field.name, it.function.call(&column_names(input, it.column.as_slice()))))
}
