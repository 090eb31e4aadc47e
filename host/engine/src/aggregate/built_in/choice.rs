//! Which code computes each aggregate.

use std::cmp::Ordering;

use arrow_array::types::{Date32Type, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType};
use wasmill_api::ColumnType;
use wasmill_plan::{BuiltIn, Function};

use super::best::Best;
use super::distinct::Distinct;
use super::extreme::{Extreme, TextExtreme};
use super::members::Members;
use super::moments::Moments;
use super::seen::Seen;
use super::sketches::{Cardinality, Percentile};
use super::total::{Count, Total};
use super::{Fold, Folding, States, Usage};
use crate::aggregate::sets::Tag;

/// Whether an aggregate needs each of its values, and not only a summary.
pub(super) fn keeps_values(function: Function, retracts: bool) -> bool {
    use Function::{ApproxCountDistinct, CountDistinct, First, Last, Max, Min};
    function == CountDistinct || (retracts && matches!(function, ApproxCountDistinct | Min | Max | First | Last))
}

pub(super) fn folding(spec: &BuiltIn, argument: Option<ColumnType>, tag: Tag, usage: Usage) -> Box<dyn Folding> {
    use ColumnType::{Date, Decimal, Float64, Int64, String, Timestamp};
    use Function::{ApproxCountDistinct, ApproxPercentile, Avg, CountDistinct, First, Last, Max, Min, Stddev, Sum};
    fn boxed(fold: impl Fold + 'static) -> Box<dyn Folding> {
        Box::new(States(fold, Vec::new()))
    }
    let function = spec.function;
    let Some(argument) = argument.filter(|_| function != Function::Count) else { return boxed(Count) };
    let wanted = if matches!(function, Max | Last) { Ordering::Greater } else { Ordering::Less };
    let best = Best { wanted, argument, by_time: matches!(function, First | Last) };
    if keeps_values(function, usage.retracts) {
        return match function {
            CountDistinct if usage.is_running && !usage.retracts => Box::new(Seen::new(tag)),
            CountDistinct | ApproxCountDistinct => {
                Box::new(Members::new(Distinct { argument, reach: usage.reach }, tag, usage.retracts))
            }
            _ => Box::new(Members::new(best, tag, usage.retracts)),
        };
    }
    match (function, argument) {
        (Sum | Avg, Int64) => boxed(Total::<Int64Type>::new(spec, 0, usage.is_running)),
        (Sum | Avg, Float64) if !usage.retracts => boxed(Total::<Float64Type>::new(spec, 0, false)),
        (Sum | Avg, Decimal { scale, .. }) => boxed(Total::<Decimal128Type>::new(spec, scale, usage.is_running)),
        (Sum | Avg | Stddev, _) => boxed(Moments { function, argument }),
        (Min | Max, Int64) => boxed(Extreme::<Int64Type>::new(wanted)),
        (Min | Max, Float64) => boxed(Extreme::<Float64Type>::new(wanted)),
        (Min | Max, Decimal { .. }) => boxed(Extreme::<Decimal128Type>::new(wanted)),
        (Min | Max, Timestamp) => boxed(Extreme::<TimestampMicrosecondType>::new(wanted)),
        (Min | Max, Date) => boxed(Extreme::<Date32Type>::new(wanted)),
        (Min | Max, String) => boxed(TextExtreme(wanted)),
        (First | Last, _) => boxed(best),
        (ApproxCountDistinct, _) => boxed(Cardinality),
        (ApproxPercentile(share), _) => boxed(Percentile { share, argument, retracts: usage.retracts }),
        _ => unreachable!("the planner checks the type of each aggregate's argument"),
    }
}
