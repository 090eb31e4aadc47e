//! A window step, and the aggregates that the host computes.

use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};
use wasmill_api::{Field, TimeDomain};

use super::{Input, ModuleCall};
use crate::render::{column_names, span};

/// A window step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct WindowSpec<A = Aggregation> {
    /// How time is divided.
    pub shape: WindowShape,
    /// Which time.
    pub domain: TimeDomain,
    /// How long after its end a window still takes rows.
    pub allowed_lateness_micros: i64,
    /// What becomes of late rows if no step reads them.
    #[serde(default)]
    pub late: Late,
    /// What is computed. Never pruned, since it defines the stored accumulators.
    pub aggregation: A,
}

/// What becomes of late rows that no step reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Late {
    /// The first fails the job.
    #[default]
    Fail,
    /// They are counted.
    Drop,
}

/// How a window step divides time. Lengths are above zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub enum WindowShape {
    /// Windows of one size. They tumble when the slide equals the size.
    Hop {
        /// A window's length.
        size_micros: i64,
        /// From one window's start to the next's.
        slide_micros: i64,
        /// From the epoch to some window's start.
        offset_micros: i64,
    },
    /// Runs of rows with no long pause.
    Session {
        /// The longest pause within a session.
        gap_micros: i64,
    },
}

/// What a window computes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Aggregation {
    /// Aggregates that the host computes.
    BuiltIn(Vec<BuiltIn>),
    /// An aggregate in Wasm.
    Module(Box<ModuleCall>),
}

/// One built-in aggregate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BuiltIn {
    /// The result. `count` is int64 and `avg` float64; `sum` of a decimal has the greatest
    /// precision; otherwise it has its argument's type.
    pub field: Field,
    /// Which aggregate.
    pub function: Function,
    /// The argument, an index into [`Input::schema`]. A `count` of rows has none.
    pub column: Option<usize>,
}

/// The built-in aggregates. Each skips nulls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, IntoStaticStr, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Function {
    /// Of rows, or of values of any type.
    Count,
    /// Of int64, float64 or decimal.
    Sum,
    /// Of int64, float64, decimal, timestamp or string.
    Min,
    /// As `Min`.
    Max,
    /// As `Sum`.
    Avg,
}

impl WindowSpec {
    /// The columns of its input that it reads, for pruning to renumber.
    pub(crate) fn columns_read(&mut self) -> Vec<&mut usize> {
        match &mut self.aggregation {
            Aggregation::BuiltIn(all) => all.iter_mut().filter_map(|aggregate| aggregate.column.as_mut()).collect(),
            Aggregation::Module(call) => call.reads[0].iter_mut().collect(),
        }
    }

    /// What it does, in a line.
    pub(crate) fn summary(&self, input: &Input) -> String {
        let mut parts = Vec::new();
        match self.shape {
            WindowShape::Session { gap_micros } => parts.push(format!("session {}", span(gap_micros))),
            WindowShape::Hop { size_micros, slide_micros, offset_micros } => {
                let (size, slide) = (span(size_micros), span(slide_micros));
                parts.push(if size == slide { format!("tumble {size}") } else { format!("hop {size} every {slide}") });
                parts.extend((offset_micros != 0).then(|| format!("offset {}", span(offset_micros))));
            }
        }
        parts.extend((self.domain == TimeDomain::Processing).then(|| "processing time".to_owned()));
        let lateness = self.allowed_lateness_micros;
        parts.extend((lateness > 0).then(|| format!("allowed lateness {}", span(lateness))));
        match &self.aggregation {
            Aggregation::Module(call) => parts.push(call.summary()),
            Aggregation::BuiltIn(all) => parts.extend(all.iter().map(|aggregate| {
                let argument = column_names(input, aggregate.column.as_slice());
                format!("{} = {}({argument})", aggregate.field.name, aggregate.function)
            })),
        }
        parts.join(", ")
    }
}
