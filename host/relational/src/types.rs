//! The column type of an expression, and the parts of columns that it reads.

use std::collections::BTreeMap;

use arrow_schema::DataType;
use datafusion_common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion_common::{DFSchema, Result};
use datafusion_expr::expr::ScalarFunction;
use datafusion_expr::{Expr, ExprSchemable};
use wasmill_api::{ColumnType, Field, column_type};
use wasmill_plan::Parts;

use crate::json;

/// Functions whose result has the type of their first argument.
const PICKING: [&str; 5] = ["nullif", "array_slice", "array_distinct", "array_sort", "array_append"];

/// The columns that an expression names.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub fields: &'a [Field],
    pub schema: &'a DFSchema,
}

/// The column type that holds every value of an Arrow type, if there is one.
pub(crate) fn holding(arrow_type: &DataType) -> Option<ColumnType> {
    match arrow_type {
        _ if arrow_type.is_integer() => Some(ColumnType::Int64),
        _ if arrow_type.is_floating() => Some(ColumnType::Float64),
        DataType::Utf8View | DataType::LargeUtf8 => Some(ColumnType::String),
        DataType::BinaryView | DataType::LargeBinary | DataType::FixedSizeBinary(_) => Some(ColumnType::Bytes),
        DataType::Timestamp(..) => Some(ColumnType::Timestamp),
        DataType::List(item) | DataType::LargeList(item) => ColumnType::list(holding(item.data_type())?).ok(),
        DataType::Struct(fields) => {
            let fields = fields.iter().map(|field| Some(Field::new(field.name(), holding(field.data_type())?)));
            ColumnType::structure(fields.collect::<Option<_>>()?).ok()
        }
        _ => column_type(arrow_type),
    }
}

/// The text of a literal.
pub(crate) fn text_of(expr: &Expr) -> Option<&str> {
    expr.as_literal()?.try_as_str()?
}

impl Scope<'_> {
    /// Absent for what no column holds, as an interval.
    pub fn type_of(&self, expr: &Expr) -> Result<Option<ColumnType>> {
        match self.declared_type(expr) {
            Some(declared) => Ok(Some(declared)),
            None => Ok(holding(&expr.get_type(self.schema)?)),
        }
    }

    /// Arrow does not tell `json` from `string`, so this follows values from the columns that they are taken from.
    pub fn declared_type(&self, expr: &Expr) -> Option<ColumnType> {
        let (func, args) = match expr {
            Expr::Column(column) => return Some(self.fields.iter().find(|it| it.name == column.name)?.column_type),
            Expr::Cast(cast) if *cast.field.data_type() == DataType::Utf8 => return Some(ColumnType::String),
            Expr::Case(case) => {
                return self.common_type(
                    case.when_then_expr.iter().map(|(_, then)| then).chain(&case.else_expr).map(|it| &**it),
                );
            }
            Expr::ScalarFunction(ScalarFunction { func, args }) => (func, args),
            _ => return None,
        };
        match func.name() {
            "get_field" => field_of(self.declared_type(args.first()?)?, text_of(args.get(1)?)?),
            "array_element" => {
                if let ColumnType::List(item) = self.declared_type(args.first()?)? {
                    Some(*item)
                } else {
                    None
                }
            }
            "named_struct" => {
                let field = |pair: &[Expr]| Some(Field::new(text_of(&pair[0])?, self.type_of(&pair[1]).ok()??));
                ColumnType::structure(args.chunks_exact(2).map(field).collect::<Option<_>>()?).ok()
            }
            "make_array" => ColumnType::list(self.common_type(args)?).ok(),
            "coalesce" | "array_concat" => self.common_type(args),
            name if PICKING.contains(&name) => {
                let first = self.declared_type(args.first()?)?;
                let is_kept = holding(&wasmill_api::arrow_type(first)) == holding(&expr.get_type(self.schema).ok()?);
                (is_kept && (name != "array_append" || self.declared_type(args.get(1)?) == Some(ColumnType::Json)))
                    .then_some(first)
            }
            _ => json::Function::of(func).map(json::Function::result),
        }
    }

    fn common_type<'a>(&self, choices: impl IntoIterator<Item = &'a Expr>) -> Option<ColumnType> {
        let choices = choices.into_iter().filter(|choice| choice.as_literal().is_none_or(|value| !value.is_null()));
        let mut types = choices.map(|choice| self.declared_type(choice));
        let first = types.next()?;
        types.all(|other| other == first).then_some(first)?
    }
}

pub(crate) fn field_of(parent: ColumnType, name: &str) -> Option<ColumnType> {
    let ColumnType::Struct(fields) = parent else { return None };
    fields.iter().find(|field| field.name == name).map(|field| field.column_type)
}

/// Adds to `reads` what is read of each column, if `wanted` is read of the result.
pub(crate) fn note_reads(expr: &Expr, wanted: Parts, reads: &mut BTreeMap<String, Parts>) {
    match expr {
        Expr::Column(column) => return reads.entry(column.name.clone()).or_insert(Parts::NONE).add(&wanted),
        Expr::ScalarFunction(ScalarFunction { func, args }) => match (func.name(), &args[..]) {
            ("get_field", [parent, name]) if let Some(name) = text_of(name) => {
                return note_reads(parent, wanted.within(name), reads);
            }
            ("array_element", [list, index]) => {
                note_reads(index, Parts::Whole, reads);
                return note_reads(list, wanted, reads);
            }
            ("array_length", [list]) => return note_reads(list, Parts::NONE, reads),
            _ => {}
        },
        _ => {}
    }
    _ = expr.apply_children(|child| {
        note_reads(child, Parts::Whole, reads);
        Ok(TreeNodeRecursion::Continue)
    });
}
