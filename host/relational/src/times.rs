//! Times and intervals, where DataFusion's would surprise.
//!
//! A timestamp in UTC is an instant. One without a zone is what a clock reads, which only `at time zone` and dates give.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{DurationMicrosecondType, Int64Type, IntervalMonthDayNanoType, TimestampMicrosecondType};
use arrow_array::{ArrayRef, TimestampMicrosecondArray};
use arrow_schema::{DataType, IntervalUnit, TimeUnit};
use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_common::{Result, exec_datafusion_err, plan_err};
use datafusion_expr::expr::{Cast, ScalarFunction};
use datafusion_expr::{
    ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, cast, lit,
};
use datafusion_functions::{datetime, math};
use wasmill_api::{ColumnType, Zone, arrow_type, quoted};

use crate::functions::{CONFIG, on_column};
use crate::types::{Scope, text_of};

const READING: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
const SPAN: DataType = DataType::Duration(TimeUnit::Microsecond);
const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;

fn instant() -> DataType {
    arrow_type(ColumnType::Timestamp)
}

/// `at time zone`, which turns an instant into a reading and a reading into an instant; or `from_local`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Zoned {
    is_from_local: bool,
    signature: Signature,
}

impl Zoned {
    /// What `at time zone` is rewritten to. A job file can call nothing of this name.
    pub const OPERATOR: &str = "at time zone";

    pub fn udf(is_from_local: bool) -> Arc<ScalarUDF> {
        Arc::new(ScalarUDF::new_from_impl(Self { is_from_local, signature: Signature::any(2, Volatility::Immutable) }))
    }
}

impl ScalarUDFImpl for Zoned {
    fn name(&self) -> &str {
        if self.is_from_local { "from_local" } else { Self::OPERATOR }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        match arguments {
            [DataType::Timestamp(_, Some(_)), DataType::Utf8] if !self.is_from_local => Ok(READING),
            [DataType::Timestamp(..) | DataType::Date32, DataType::Utf8] => Ok(instant()),
            _ => plan_err!("{} takes a timestamp or date, and a zone's name", quoted(self.name())),
        }
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let times = call.args[0].to_array(call.number_rows)?;
        let times = if *times.data_type() == DataType::Date32 { arrow_cast::cast(&times, &READING)? } else { times };
        let names = call.args[1].to_array(call.number_rows)?;
        let shift = if *call.return_type() == READING { Zone::local } else { Zone::instant };
        let mut last: Option<(&str, Zone)> = None;
        let rows = times.as_primitive::<TimestampMicrosecondType>().iter().zip(names.as_string::<i32>());
        let shifted = rows.map(|(time, name)| {
            let Some((time, name)) = time.zip(name) else { return Ok(None) };
            let zone = match last {
                Some((known, zone)) if known == name => zone,
                _ => last.insert((name, name.parse().map_err(|message| exec_datafusion_err!("{message}"))?)).1,
            };
            Ok(Some(shift(zone, time)))
        });
        let shifted: TimestampMicrosecondArray = shifted.collect::<Result<_>>()?;
        Ok(ColumnarValue::Array(Arc::new(shifted.with_data_type(call.return_type().clone()))))
    }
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
        ("to_unixtime", _, [_]) => {
            let seconds = |column: &ArrayRef| {
                let times = column.as_primitive::<TimestampMicrosecondType>();
                Arc::new(times.unary::<_, Int64Type>(|time| time.div_euclid(SECOND))) as ArrayRef
            };
            on_column("seconds", instant(), DataType::Int64, seconds).call(args)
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

fn is_interval(arrow_type: &DataType) -> bool {
    matches!(*arrow_type, SPAN | INTERVAL)
}

/// In microseconds. A month counts as 30 days.
fn length(interval: Expr, found: &DataType) -> Expr {
    let micros = |column: &ArrayRef| -> ArrayRef {
        match column.as_primitive_opt::<IntervalMonthDayNanoType>() {
            Some(intervals) => Arc::new(intervals.unary::<_, Int64Type>(|it| {
                (i64::from(it.months) * 30 + i64::from(it.days))
                    .saturating_mul(DAY)
                    .saturating_add(it.nanoseconds / 1000)
            })),
            None => Arc::new(column.as_primitive::<DurationMicrosecondType>().reinterpret_cast::<Int64Type>()),
        }
    };
    let (interval, found) =
        if is_interval(found) { (interval, found.clone()) } else { (cast(interval, INTERVAL), INTERVAL) };
    on_column("length", found, DataType::Int64, micros).call(vec![interval])
}

/// Has a comparison of intervals go by their lengths, where Arrow's goes by months, then days, then the rest. And makes
/// a date beside an interval its midnight, where Arrow would drop the interval's hours.
pub(crate) fn with_intervals(expr: Expr, scope: Scope<'_>) -> Result<Expr> {
    let mut has_interval = false;
    expr.apply_children(|child| {
        has_interval |= is_interval(&child.get_type(scope.schema)?);
        Ok(TreeNodeRecursion::Continue)
    })?;
    let compares = match &expr {
        Expr::BinaryExpr(binary) if has_interval => !binary.op.is_numerical_operators(),
        Expr::InList(_) if has_interval => true,
        _ => return Ok(expr),
    };
    let lengths = expr.map_children(|child| match child.get_type(scope.schema)? {
        DataType::Date32 if !compares => Ok(Transformed::yes(cast(child, READING))),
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

/// Refuses `at time zone` on a time that was just read from text, which may be an instant or a clock's reading.
pub(crate) fn check_direction(expr: &Expr, scope: Scope<'_>) -> Result<()> {
    let Expr::ScalarFunction(ScalarFunction { func, args }) = expr else { return Ok(()) };
    let text = match args.first().filter(|_| func.name() == Zoned::OPERATOR) {
        Some(Expr::Cast(cast)) if cast.field.name() != crate::vocabulary::INSTANT_FIELD => Some(&*cast.expr),
        Some(Expr::TryCast(cast)) if cast.field.name() != crate::vocabulary::INSTANT_FIELD => Some(&*cast.expr),
        Some(Expr::ScalarFunction(call)) if call.name().starts_with("to_timestamp") => call
            .args
            .first()
            .filter(|_| !call.args.iter().filter_map(text_of).any(|it| it.contains("%z") || it.contains("%:z"))),
        _ => None,
    };
    match text {
        Some(text)
            if text.get_type(scope.schema)? == DataType::Utf8
                && args[0].get_type(scope.schema)? != DataType::Date32 =>
        {
            plan_err!(
                "text may be an instant or a local time; for a local time write `from_local(TIME, ZONE)`, and for an \
             instant cast it to `timestamptz`"
            )
        }
        _ => Ok(()),
    }
}
