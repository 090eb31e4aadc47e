//! A window step.

mod calendar;

use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};
use wasmill_api::TimeDomain;

pub use self::calendar::Calendar;
pub(crate) use self::calendar::DAY_MICROS;
use super::aggregate::{built_in_columns, summaries};
use super::{BuiltIn, Input, ModuleCall};
use crate::render::span;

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
    /// Over a changelog, the columns that with the key tell which row a retraction takes back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<Vec<usize>>,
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
    /// The same by a calendar.
    Calendar(Calendar),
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

impl WindowSpec {
    /// The columns of its input that it reads, for pruning to renumber.
    pub(crate) fn columns_read(&mut self) -> Vec<&mut usize> {
        match &mut self.aggregation {
            Aggregation::BuiltIn(all) => built_in_columns(all, &mut self.identity),
            Aggregation::Module(call) => call.reads[0].iter_mut().collect(),
        }
    }

    /// What it does, in a line.
    pub(crate) fn summary(&self, input: &Input) -> String {
        let hops = |size: String, slide: String, offset_micros: i64| {
            let lengths = if size == slide { format!("tumble {size}") } else { format!("hop {size} every {slide}") };
            std::iter::once(lengths).chain((offset_micros != 0).then(|| format!("offset {}", span(offset_micros))))
        };
        let mut parts: Vec<String> = match self.shape {
            WindowShape::Session { gap_micros } => vec![format!("session {}", span(gap_micros))],
            WindowShape::Hop { size_micros, slide_micros, offset_micros } => {
                hops(span(size_micros), span(slide_micros), offset_micros).collect()
            }
            WindowShape::Calendar(it) => hops(it.spell(it.size), it.spell(it.slide), it.offset_micros)
                .chain([format!("in {}", it.zone)])
                .collect(),
        };
        parts.extend((self.domain == TimeDomain::Processing).then(|| "processing time".to_owned()));
        let lateness = self.allowed_lateness_micros;
        parts.extend((lateness > 0).then(|| format!("allowed lateness {}", span(lateness))));
        match &self.aggregation {
            Aggregation::Module(call) => parts.push(call.summary()),
            Aggregation::BuiltIn(all) => parts.extend(summaries(all, input)),
        }
        parts.join(", ")
    }
}
