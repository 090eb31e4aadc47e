//! From a logical expression to one that runs, and that fails where DataFusion's would wrap around.
//!
//! DataFusion's optimizer is not used, since it folds constants with the wrapping operators.

use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Schema, TimeUnit};
use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion, TreeNodeRewriter};
use datafusion_common::{DataFusionError, Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion_expr::execution_props::ExecutionProps;
use datafusion_expr::expr::{Between, BinaryExpr, Case, Cast, ScalarFunction, TryCast};
use datafusion_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion_expr::{Expr, ExprSchemable, Operator, binary_expr, cast, lit};
use datafusion_optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use datafusion_physical_expr::{PhysicalExpr, create_physical_expr, expressions};
use wasmill_api::{ColumnType, arrow_type, quoted};

use crate::types::{Scope, holding};
use crate::vocabulary::JSON_FIELD;
use crate::{cause, floats, functions, groups, json, times, zones};

/// `coalesce` and `between` repeat their arguments, so nesting them doubles the work each time.
const MAX_NODES: usize = 20_000;
const MAX_PADDING: i64 = 4096;

/// Deals with the casts that differ only in how they were written. One to `json` becomes a call, which checks the text.
pub(crate) fn written_casts(expr: Expr, scope: Scope<'_>) -> Result<Expr> {
    let call = |function: json::Function, text: Box<Expr>| Ok(Transformed::yes(function.udf().call(vec![*text])));
    let rewritten = expr.transform_up(|expr| match expr {
        Expr::Cast(Cast { expr, field }) if field.name() == JSON_FIELD => call(json::Function::Cast, expr),
        Expr::TryCast(TryCast { expr, field }) if field.name() == JSON_FIELD => call(json::Function::TryCast, expr),
        other => zones::check_direction(&other, scope).map(|()| Transformed::no(other)),
    });
    Ok(rewritten?.data)
}

/// Gives every operator and function the types that it takes, and works out what is constant.
pub(crate) fn settle(expr: Expr, scope: Scope<'_>) -> Result<Expr> {
    Ok(expr.transform_up(|expr| Ok(Transformed::yes(settle_node(expr, scope)?)))?.data)
}

pub(crate) fn physical(expr: &Expr, scope: Scope<'_>) -> Result<Arc<dyn PhysicalExpr>> {
    let planned =
        create_physical_expr(expr, scope.schema, &ExecutionProps::new(), &PhysicalPlanningContext::default())?;
    let checked = planned.transform_up(|node| {
        Ok(match node.downcast_ref::<expressions::BinaryExpr>() {
            Some(binary) => Transformed::yes(Arc::new(binary.clone().with_fail_on_overflow(true)) as _),
            None => Transformed::no(node),
        })
    });
    Ok(checked?.data)
}

/// Its children are settled.
fn settle_node(expr: Expr, scope: Scope<'_>) -> Result<Expr> {
    check(&expr, scope)?;
    let binary = |left, op, right| settle_node(binary_expr(left, op, right), scope);
    let expr = match expr {
        Expr::Negative(value) if value.get_type(scope.schema)?.is_integer() => {
            binary_expr(lit(0i64), Operator::Minus, *value)
        }
        Expr::Between(Between { expr, negated, low, high }) => {
            let within = binary((*expr).clone(), Operator::GtEq, *low)?.and(binary(*expr, Operator::LtEq, *high)?);
            if negated { !within } else { within }
        }
        Expr::Case(Case { expr: Some(value), when_then_expr, else_expr }) => {
            let branch =
                |(when, then): (Box<Expr>, _)| Ok((Box::new(binary((*value).clone(), Operator::Eq, *when)?), then));
            Expr::Case(Case::new(None, when_then_expr.into_iter().map(branch).collect::<Result<_>>()?, else_expr))
        }
        Expr::ScalarFunction(call) => rewrite_call(call, scope)?,
        other => other,
    };
    let expr = times::with_intervals(floats::prefer_floats(expr, scope)?, scope)?;
    let coerced = TypeCoercionRewriter::new(scope.schema).f_up(expr.clone()).and_then(|coerced| {
        coerced.data.get_type(scope.schema)?;
        Ok(coerced.data)
    });
    let coerced = times::keep_microseconds(coerced.map_err(|error| mismatch(&expr, scope).unwrap_or(error))?, scope)?;
    let expr = match fold_children(floats::order_nans(fold_children(coerced, scope)?, scope)?, scope)? {
        // It has no other implementation.
        Expr::ScalarFunction(ScalarFunction { func, args }) if func.name() == "coalesce" => {
            let context = SimplifyContext::builder().with_schema(Arc::new(scope.schema.clone())).build();
            match func.simplify(args, &context)? {
                ExprSimplifyResult::Simplified(case) => case,
                ExprSimplifyResult::Original(args) => func.call(args),
            }
        }
        other => other,
    };
    let mut nodes = 0;
    expr.apply(|_| {
        nodes += 1;
        if nodes > MAX_NODES {
            plan_err!("the expression is too large; split it among columns")
        } else {
            Ok(TreeNodeRecursion::Continue)
        }
    })?;
    try_constants(&expr, scope)?;
    fold(widen(expr, scope)?, scope)
}

/// Puts another call in the place of one whose result would differ from SQL's.
fn rewrite_call(mut call: ScalarFunction, scope: Scope<'_>) -> Result<Expr> {
    match (call.func.name(), &mut call.args[..]) {
        ("regexp_match", arguments) => return groups::regexp_match(arguments),
        // To the regex crate `$` starts a group's name.
        ("regexp_replace", [_, _, replacement, ..]) => {
            let escaped = datafusion_functions::string::replace().call(vec![replacement.clone(), lit("$"), lit("$$")]);
            *replacement = settle_node(escaped, scope)?;
        }
        ("floor" | "ceil" | "trunc", [number]) if number.get_type(scope.schema)?.is_integer() => {
            return Ok(number.clone());
        }
        _ => {}
    }
    times::rewrite_call(call, scope, &|part| settle_node(part, scope))
}

/// Refuses what DataFusion would take, with a result that nobody meant.
fn check(expr: &Expr, scope: Scope<'_>) -> Result<()> {
    let is_json = |expr: &Expr| scope.declared_type(expr) == Some(ColumnType::Json);
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, right, .. }) if is_json(left) != is_json(right) => compared_json(),
        Expr::InList(list) if is_json(&list.expr) => compared_json(),
        Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field })
            if field.data_type().is_temporal() && expr.get_type(scope.schema)?.is_numeric() =>
        {
            plan_err!("a number needs a unit to be a time; use `to_timestamp` for seconds, or `to_timestamp_millis`")
        }
        Expr::ScalarFunction(ScalarFunction { func, args }) if matches!(func.name(), "lpad" | "rpad") => {
            match args.get(1).and_then(Expr::as_literal) {
                Some(ScalarValue::Int64(Some(0..=MAX_PADDING))) => Ok(()),
                _ => plan_err!("the length for `{}` must be a constant, at most {MAX_PADDING}", func.name()),
            }
        }
        _ => Ok(()),
    }
}

fn compared_json() -> Result<()> {
    plan_err!("a json value still has its quotes; take text from it with `->>`, and cast that if need be")
}

/// Says in the job file's words that an operator or function does not take such types.
fn mismatch(expr: &Expr, scope: Scope<'_>) -> Option<DataFusionError> {
    let name = |expr: &Expr| {
        let arrow_type = expr.get_type(scope.schema).ok()?;
        let other = || if arrow_type.is_null() { "null" } else { "interval" }.to_owned();
        Some(scope.type_of(expr).ok()?.map_or_else(other, |known| known.to_string()))
    };
    Some(match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            plan_datafusion_err!(
                "{} does not take {} and {}",
                quoted(&op.to_string().to_lowercase()),
                name(left)?,
                name(right)?
            )
        }
        Expr::ScalarFunction(ScalarFunction { func, args }) => {
            let (types, function) = (args.iter().map(name).collect::<Option<Vec<_>>>()?, functions::spelling(func));
            plan_datafusion_err!("{} does not take ({})", quoted(function), types.join(", "))
        }
        Expr::Like(like) => {
            plan_datafusion_err!("`like` does not take {} and {}", name(&like.expr)?, name(&like.pattern)?)
        }
        _ => return None,
    })
}

/// Casts a narrower number or another kind of text to its column type, so that nothing overflows early.
fn widen(expr: Expr, scope: Scope<'_>) -> Result<Expr> {
    let found = expr.get_type(scope.schema)?;
    let wanted = match &found {
        DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Microsecond, zone.clone()),
        DataType::UInt64 if expr.as_literal().is_some() => DataType::Decimal128(20, 0),
        other if !other.is_nested() => holding(other).map_or_else(|| found.clone(), arrow_type),
        _ => return Ok(expr),
    };
    Ok(if wanted == found { expr } else { cast(fold(expr, scope)?, wanted) })
}

/// Folds what has been put around constant children.
fn fold_children(expr: Expr, scope: Scope<'_>) -> Result<Expr> {
    Ok(expr.map_children(|child| Ok(Transformed::yes(fold(child, scope)?)))?.data)
}

fn fold(expr: Expr, scope: Scope<'_>) -> Result<Expr> {
    let mut is_constant = !matches!(expr, Expr::Column(_) | Expr::Literal(..)) && !expr.is_volatile_node();
    expr.apply_children(|child| {
        is_constant &= child.as_literal().is_some();
        Ok(TreeNodeRecursion::Continue)
    })?;
    if is_constant { Ok(lit(evaluate(&expr, scope)?)) } else { Ok(expr) }
}

fn evaluate(constant: &Expr, scope: Scope<'_>) -> Result<ScalarValue> {
    let options = RecordBatchOptions::new().with_row_count(Some(1));
    let row = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &options)?;
    ScalarValue::try_from_array(&physical(constant, scope)?.evaluate(&row)?.into_array(1)?, 0)
}

/// Finds a bad pattern, unit or zone now, by a call on a harmless value. Later it would fail every row.
fn try_constants(expr: &Expr, scope: Scope<'_>) -> Result<()> {
    let Expr::ScalarFunction(ScalarFunction { func, args }) = expr else { return Ok(()) };
    let Some(data) = functions::data_argument(func.name()).filter(|&data| data < args.len()) else { return Ok(()) };
    let mut args = args.clone();
    args[data] = lit(ScalarValue::new_default(&args[data].get_type(scope.schema)?)?);
    if args.iter().all(|argument| argument.as_literal().is_some()) {
        let call = evaluate(&func.call(args), scope);
        call.map_err(|error| plan_datafusion_err!("{}: {}", quoted(functions::spelling(func)), cause(&error)))?;
    }
    Ok(())
}
