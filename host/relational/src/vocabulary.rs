//! What DataFusion's planner is told of functions, operators and the names of types.

use std::sync::Arc;

use arrow_schema::{DataType, FieldRef};
use datafusion_common::config::ConfigOptions;
use datafusion_common::{DFSchema, Result, TableReference, not_impl_err, plan_err};
use datafusion_expr::planner::{
    ContextProvider, ExprPlanner, PlannerResult, RawBinaryExpr, RawFieldAccessExpr, TypePlanner,
};
use datafusion_expr::{AggregateUDF, Expr, GetFieldAccess, HigherOrderUDF, ScalarUDF, TableSource, WindowUDF, lit};
use datafusion_functions::core::planner::CoreFunctionPlanner;
use datafusion_functions::datetime::planner::DatetimeFunctionPlanner;
use datafusion_functions::unicode::planner::UnicodeFunctionPlanner;
use datafusion_functions_nested::planner::{FieldAccessPlanner, NestedFunctionPlanner};
use datafusion_sql::planner::{ParserOptions, PlannerContext, SqlToRel};
use datafusion_sql::sqlparser::ast::{self, BinaryOperator, ExactNumberInfo, TimezoneInfo};
use wasmill_api::{ColumnType, Field, arrow_type, quoted, suggest};

use crate::functions::{self, CONFIG};
use crate::json;
use crate::types::{Scope, field_of};

/// The logical form of `tree`, before any coercion.
pub(crate) fn plan(tree: &ast::Expr, scope: Scope<'_>) -> Result<Expr> {
    let vocabulary = Vocabulary(vec![
        Arc::new(Operators(scope.fields.to_vec())),
        Arc::new(CoreFunctionPlanner::default()),
        Arc::new(NestedFunctionPlanner),
        Arc::new(FieldAccessPlanner),
        Arc::new(DatetimeFunctionPlanner),
        Arc::new(UnicodeFunctionPlanner),
    ]);
    let options = ParserOptions::new()
        .with_parse_float_as_decimal(true)
        .with_enable_ident_normalization(false)
        .with_map_string_types_to_utf8view(false);
    SqlToRel::new_with_options(&vocabulary, options).sql_to_expr(tree.clone(), scope.schema, &mut PlannerContext::new())
}

struct Vocabulary(Vec<Arc<dyn ExprPlanner>>);

impl ContextProvider for Vocabulary {
    fn get_table_source(&self, _: TableReference) -> Result<Arc<dyn TableSource>> {
        not_impl_err!("an expression has no tables")
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.0
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(TypeNames))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        functions::find(name)
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, _: &str) -> Option<Arc<AggregateUDF>> {
        None
    }

    fn get_window_meta(&self, _: &str) -> Option<Arc<WindowUDF>> {
        None
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        &CONFIG
    }

    fn udf_names(&self) -> Vec<String> {
        functions::names().map(str::to_owned).collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udwf_names(&self) -> Vec<String> {
        Vec::new()
    }
}

/// The job file's names of types, and SQL's for the same.
#[derive(Debug)]
struct TypeNames;

/// The names of the fields of casts to `timestamptz` and to `json`.
pub(crate) const INSTANT_FIELD: &str = "instant";
pub(crate) const JSON_FIELD: &str = "json";

impl TypePlanner for TypeNames {
    fn plan_type_field(&self, name: &ast::DataType) -> Result<Option<FieldRef>> {
        use ast::DataType::*;
        let field = |name, arrow_type| Ok(Some(Arc::new(arrow_schema::Field::new(name, arrow_type, true))));
        let column_type = match name {
            Int64 | Int(_) | Integer(_) | BigInt(_) | SmallInt(_) | Int4(_) | Int8(_) => ColumnType::Int64,
            Float64 | Float(_) | Real | Double(_) | DoublePrecision | Float8 => ColumnType::Float64,
            Timestamp(_, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => {
                return field(INSTANT_FIELD, arrow_type(ColumnType::Timestamp));
            }
            Timestamp(..) => ColumnType::Timestamp,
            JSON | JSONB => return field(JSON_FIELD, DataType::Utf8),
            Decimal(ExactNumberInfo::None) | Numeric(ExactNumberInfo::None) => {
                return plan_err!("a decimal needs its digits, as in `decimal(12,2)`");
            }
            Custom(name, _) => return plan_err!("unknown type {}", quoted(&name.to_string())),
            _ => return Ok(None),
        };
        field("", arrow_type(column_type))
    }
}

/// Checks fields, and plans the operators that DataFusion lacks.
#[derive(Debug)]
struct Operators(Vec<Field>);

impl ExprPlanner for Operators {
    fn plan_binary_op(&self, raw: RawBinaryExpr, _: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator::*;
        let RawBinaryExpr { op, left, right } = raw;
        Ok(PlannerResult::Planned(match op {
            Arrow => json::Function::Part.udf().call(vec![left, right]),
            LongArrow => json::Function::Text.udf().call(vec![left, right]),
            PGRegexMatch | PGRegexNotMatch | PGRegexIMatch | PGRegexNotIMatch => {
                let flags = matches!(op, PGRegexIMatch | PGRegexNotIMatch).then(|| lit("i"));
                let matches =
                    datafusion_functions::regex::regexp_like().call([left, right].into_iter().chain(flags).collect());
                if matches!(op, PGRegexMatch | PGRegexIMatch) { matches } else { !matches }
            }
            PGExp => return plan_err!("there is no `^`; write `power(x, y)`"),
            _ => return Ok(PlannerResult::Original(RawBinaryExpr { op, left, right })),
        }))
    }

    fn plan_field_access(
        &self,
        raw: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        let Some(parent) = (Scope { fields: &self.0, schema }).type_of(&raw.expr)? else {
            return Ok(PlannerResult::Original(raw));
        };
        let name =
            if let GetFieldAccess::NamedStructField { name } = &raw.field_access { name.try_as_str() } else { None };
        match (parent, name.flatten()) {
            (ColumnType::Struct(fields), Some(name)) if field_of(parent, name).is_none() => {
                let hint = suggest(name, "fields", fields.iter().map(|field| &*field.name));
                plan_err!("unknown field {}; {hint}", quoted(name))
            }
            (ColumnType::Struct(_), Some(_)) | (ColumnType::List(_), None) => Ok(PlannerResult::Original(raw)),
            (ColumnType::List(_), Some(name)) => {
                plan_err!("a list has no field {}; take one item with `[1]`, or `unnest` it", quoted(name))
            }
            (ColumnType::Json, _) => {
                plan_err!("look into a json value with `->> 'name'` for text, or `-> 'name'` for json")
            }
            (_, Some(name)) => plan_err!("a {parent} has no field {}", quoted(name)),
            (_, None) => plan_err!("a {parent} has no items"),
        }
    }
}
