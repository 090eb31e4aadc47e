//! Makes floats behave as they do in SQL.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_schema::DataType;
use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_common::{DataFusionError, Result};
use datafusion_expr::{Expr, ExprSchemable, cast};

use crate::functions::on_column;
use crate::types::Scope;

/// Where a float meets a decimal, DataFusion makes both decimals, which fails on large floats and rounds small ones.
pub(crate) fn prefer_floats(expr: Expr, scope: Scope<'_>) -> Result<Expr> {
    let number = |child: &Expr| {
        Ok::<_, DataFusionError>(match child.get_type(scope.schema)? {
            DataType::List(item) => (item.data_type().clone(), DataType::new_list(DataType::Float64, true)),
            plain => (plain, DataType::Float64),
        })
    };
    let mut has_float = false;
    expr.apply_children(|child| {
        has_float |= number(child)?.0.is_floating();
        Ok(TreeNodeRecursion::Continue)
    })?;
    if !has_float || matches!(&expr, Expr::ScalarFunction(call) if call.name() == "named_struct") {
        return Ok(expr);
    }
    let floated = expr.map_children(|child| {
        let (found, float) = number(&child)?;
        Ok(Transformed::yes(if found.is_decimal() { cast(child, float) } else { child }))
    });
    Ok(floated?.data)
}

/// Arrow puts a NaN at either end of its order, by a sign that differs between processors. Here each is greatest, and the two zeros are one.
pub(crate) fn order_nans(expr: Expr, scope: Scope<'_>) -> Result<Expr> {
    let compares = match &expr {
        Expr::BinaryExpr(binary) => !binary.op.is_numerical_operators(),
        Expr::InList(_) => true,
        Expr::ScalarFunction(call) => matches!(call.name(), "greatest" | "least" | "nullif"),
        _ => false,
    };
    let one_nan = on_column("one_nan", DataType::Float64, DataType::Float64, |column| Ok(one_nan(column)));
    let ordered = expr.map_children(|child| {
        let is_float = compares && child.get_type(scope.schema)? == DataType::Float64;
        Ok(Transformed::yes(if is_float { one_nan.call(vec![child]) } else { child }))
    });
    Ok(ordered?.data)
}

fn one_nan(column: &ArrayRef) -> ArrayRef {
    let floats = column.as_primitive::<Float64Type>();
    // Without an early exit the search is vectorised.
    if !floats.values().iter().fold(false, |found, float| found | float.is_nan() | (float.to_bits() == 1 << 63)) {
        return column.clone();
    }
    Arc::new(floats.unary::<_, Float64Type>(|float| if float.is_nan() { f64::NAN } else { float + 0.0 }))
}
