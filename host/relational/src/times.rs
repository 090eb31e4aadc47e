//! Times and intervals, where DataFusion's would surprise.
//!
//! A timestamp in UTC is an instant. One without a zone is what a clock reads, which only `at time zone` and dates give.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{DurationMicrosecondType, Int64Type, IntervalMonthDayNanoType, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef, make_array};
use arrow_schema::{DataType, IntervalUnit, TimeUnit};
use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_common::{Result, ScalarValue, exec_datafusion_err, plan_datafusion_err, plan_err};
use datafusion_expr::expr::{Cast, ScalarFunction};
use datafusion_expr::{Expr, ExprSchemable, cast, lit};
use datafusion_functions::{datetime, math};
use wasmill_api::text::TimeFormat;
use wasmill_api::{ColumnType, arrow_type, quoted};

use crate::functions::{CONFIG, on_column};
use crate::types::{Scope, text_of};

pub(crate) const READING: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
const SPAN: DataType = DataType::Duration(TimeUnit::Microsecond);
const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
const SECOND: i64 = 1_000_000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

pub(crate) fn instant() -> DataType {
    arrow_type(ColumnType::Timestamp)
}

/// Rewrites a call whose arguments are settled. Each new part goes through `settle`.
pub(crate) fn rewrite_call(
    call: ScalarFunction,
    scope: Scope<'_>,
    settle: &dyn Fn(Expr) -> Result<Expr>,
) -> Result<Expr> {
    let ScalarFunction { func, mut args } = call;
    let types = args.iter().map(|argument| argument.get_type(scope.schema)).collect::<Result<Vec<_>>>()?;
    let has_patterns = matches!(func.name(), "to_char" | "to_date") || func.name().starts_with("to_timestamp");
    if let Some(pattern) = args.iter().skip(1).filter_map(text_of).find(|it| has_patterns && !it.contains('%')) {
        return plan_err!("the pattern {} has no `%`; write it as for strftime, such as '%Y-%m-%d'", quoted(pattern));
    }
    let unit = match func.name() {
        "to_timestamp" => Some(SECOND),
        "to_timestamp_millis" => Some(1000),
        "to_timestamp_micros" => Some(1),
        _ => None,
    };
    Ok(match (func.name(), unit, &types[..]) {
        (_, Some(unit), [number]) if number.is_numeric() => {
            let micros = settle(args.remove(0) * lit(unit))?;
            let micros = if number.is_integer() { micros } else { settle(math::round().call(vec![micros]))? };
            cast(settle(cast(micros, DataType::Int64))?, instant())
        }
        (_, Some(_), [_]) => cast(args.remove(0), instant()),
        (_, Some(_), _) => cast(datetime::to_timestamp_micros(&CONFIG).call(args), instant()),
        ("to_unixtime", _, [_]) => counted(args.remove(0), instant(), DataType::Int64, |time| time.div_euclid(SECOND)),
        ("to_char", _, [DataType::Timestamp(..) | DataType::Date32, _]) if let Some(pattern) = text_of(&args[1]) => {
            spelled(&args[0], pattern)?
        }
        // DataFusion would look each time up in the calendar, and in the zone UTC.
        ("date_part" | "date_trunc", _, [_, time @ DataType::Timestamp(..)]) => {
            let (unit, value, own) = (text_of(&args[0]).map(str::to_lowercase), args[1].clone(), time.clone());
            match (func.name(), unit.as_deref()) {
                ("date_part", Some("hour")) => counted(value, own, DataType::Int64, |time| time.rem_euclid(DAY) / HOUR),
                ("date_part", Some("minute")) => {
                    counted(value, own, DataType::Int64, |time| time.rem_euclid(HOUR) / MINUTE)
                }
                ("date_part", _) => func.call(vec![args.remove(0), cast(value, READING)]),
                (_, Some("day")) => counted(value, own.clone(), own, start_of::<DAY>),
                (_, Some("hour")) => counted(value, own.clone(), own, start_of::<HOUR>),
                (_, Some("minute")) => counted(value, own.clone(), own, start_of::<MINUTE>),
                _ => func.call(args),
            }
        }
        ("date_part", _, [_, SPAN | INTERVAL]) => match text_of(&args[0]).map(str::to_lowercase).as_deref() {
            Some("epoch") => cast(length(args.remove(1), &types[1]), DataType::Float64) / lit(SECOND as f64),
            _ => return plan_err!("only `epoch`, its seconds, can be taken from an interval"),
        },
        ("greatest" | "least" | "nullif", _, types) if types.iter().any(is_interval) => {
            return plan_err!(
                "{} takes no interval; take its seconds, with `extract(epoch from ...)`",
                quoted(func.name())
            );
        }
        _ => func.call(args),
    })
}

fn start_of<const UNIT: i64>(time: i64) -> i64 {
    time.saturating_sub(time.rem_euclid(UNIT))
}

/// A function of the microseconds of `time`, which has the type `from`.
fn counted<F: Fn(i64) -> i64 + Copy + Send + Sync + 'static>(
    time: Expr,
    from: DataType,
    to: DataType,
    work: F,
) -> Expr {
    let result = to.clone();
    let on_times = move |column: &ArrayRef| {
        let numbers = column.as_primitive::<TimestampMicrosecondType>().unary::<_, Int64Type>(work);
        Ok(make_array(numbers.into_data().into_builder().data_type(result.clone()).build()?))
    };
    on_column("of_time", from, to, on_times).call(vec![time])
}

/// `to_char`. It spells a time only if the row before had another text.
fn spelled(time: &Expr, pattern: &str) -> Result<Expr> {
    let format = TimeFormat::new(pattern, None)
        .ok_or_else(|| plan_datafusion_err!("{} is not a strftime pattern", quoted(pattern)))?;
    let spell = move |column: &ArrayRef| -> Result<ArrayRef> {
        let (mut texts, mut period, mut text) =
            (StringBuilder::with_capacity(column.len(), column.len() * 10), 0..0, String::new());
        for time in column.as_primitive::<TimestampMicrosecondType>() {
            if let Some(time) = time.filter(|time| !period.contains(time)) {
                text = format.spell(time, 0).ok_or_else(|| exec_datafusion_err!("the time is beyond the calendar"))?;
                let start = time - time.rem_euclid(format.period_micros);
                period = start..start + format.period_micros;
            }
            texts.append_option(time.map(|_| &text));
        }
        Ok(Arc::new(texts.finish()))
    };
    Ok(on_column("to_text", READING, DataType::Utf8, spell).call(vec![cast(time.clone(), READING)]))
}

fn is_interval(arrow_type: &DataType) -> bool {
    matches!(*arrow_type, SPAN | INTERVAL)
}

/// In microseconds. A month counts as 30 days.
fn length(interval: Expr, found: &DataType) -> Expr {
    let micros = |column: &ArrayRef| -> Result<ArrayRef> {
        Ok(match column.as_primitive_opt::<IntervalMonthDayNanoType>() {
            Some(intervals) => Arc::new(intervals.unary::<_, Int64Type>(|it| {
                (i64::from(it.months) * 30 + i64::from(it.days))
                    .saturating_mul(DAY)
                    .saturating_add(it.nanoseconds / 1000)
            })),
            None => Arc::new(column.as_primitive::<DurationMicrosecondType>().reinterpret_cast::<Int64Type>()),
        })
    };
    let (interval, found) =
        if is_interval(found) { (interval, found.clone()) } else { (cast(interval, INTERVAL), INTERVAL) };
    on_column("length", found, DataType::Int64, micros).call(vec![interval])
}

/// That of a constant interval without months.
fn fixed_length(interval: &Expr) -> Option<i64> {
    let ScalarValue::IntervalMonthDayNano(Some(interval)) = interval.as_literal()? else { return None };
    i64::from(interval.days).checked_mul(DAY)?.checked_add(interval.nanoseconds / 1000).filter(|_| interval.months == 0)
}

/// Has a comparison of intervals go by their lengths, where Arrow's goes by months, then days, then the rest. And makes
/// a date beside an interval its midnight, where Arrow would drop the interval's hours.
pub(crate) fn with_intervals(expr: Expr, scope: Scope<'_>) -> Result<Expr> {
    let (mut has_interval, mut has_time) = (false, false);
    expr.apply_children(|child| {
        let found = child.get_type(scope.schema)?;
        has_interval |= is_interval(&found);
        has_time |= matches!(found, DataType::Timestamp(..));
        Ok(TreeNodeRecursion::Continue)
    })?;
    let compares = match &expr {
        Expr::BinaryExpr(binary) if has_interval => !binary.op.is_numerical_operators(),
        Expr::InList(_) if has_interval => true,
        _ => return Ok(expr),
    };
    let lengths = expr.map_children(|child| match child.get_type(scope.schema)? {
        DataType::Date32 if !compares => Ok(Transformed::yes(cast(child, READING))),
        // Days are of one length in UTC, and adding a length needs no calendar.
        INTERVAL
            if !compares
                && has_time
                && let Some(micros) = fixed_length(&child) =>
        {
            Ok(Transformed::yes(lit(ScalarValue::DurationMicrosecond(Some(micros)))))
        }
        _ if !compares => Ok(Transformed::no(child)),
        found @ (SPAN | INTERVAL | DataType::Utf8 | DataType::Null) => Ok(Transformed::yes(length(child, &found))),
        _ => plan_err!("an interval compares only with another, such as `interval '5 minutes'`"),
    });
    Ok(lengths?.data)
}

/// Coercion prefers nanoseconds, which end in 2262.
pub(crate) fn keep_microseconds(coerced: Expr, scope: Scope<'_>) -> Result<Expr> {
    let kept = coerced.map_children(|child| {
        let DataType::Timestamp(TimeUnit::Nanosecond, zone) = child.get_type(scope.schema)? else {
            return Ok(Transformed::no(child));
        };
        let child = if let Expr::Cast(Cast { expr, .. }) = child { *expr } else { child };
        Ok(Transformed::yes(cast(child, DataType::Timestamp(TimeUnit::Microsecond, zone))))
    });
    Ok(kept?.data)
}
