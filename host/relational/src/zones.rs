//! `at time zone` and `from_local`.

use std::sync::Arc;

use arrow_array::TimestampMicrosecondArray;
use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use arrow_schema::DataType;
use datafusion_common::{Result, exec_datafusion_err, plan_err};
use datafusion_expr::expr::ScalarFunction;
use datafusion_expr::{
    ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use wasmill_api::{Zone, quoted};

use crate::times::{READING, instant};
use crate::types::{Scope, text_of};
use crate::vocabulary::INSTANT_FIELD;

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

/// Refuses `at time zone` on a time that was just read from text, which may be an instant or a clock's reading.
pub(crate) fn check_direction(expr: &Expr, scope: Scope<'_>) -> Result<()> {
    let Expr::ScalarFunction(ScalarFunction { func, args }) = expr else { return Ok(()) };
    let text = match args.first().filter(|_| func.name() == Zoned::OPERATOR) {
        Some(Expr::Cast(cast)) if cast.field.name() != INSTANT_FIELD => Some(&*cast.expr),
        Some(Expr::TryCast(cast)) if cast.field.name() != INSTANT_FIELD => Some(&*cast.expr),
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
