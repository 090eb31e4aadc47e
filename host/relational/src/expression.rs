//! One expression, ready to run.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Schema, SchemaRef};
use datafusion_common::{DFSchema, Result};
use datafusion_expr::{Expr, ExprSchemable};
use datafusion_physical_expr::PhysicalExpr;
use datafusion_sql::sqlparser::ast::{self, Visit, Visitor};
use wasmill_api::{ColumnType, Field, arrow_field, arrow_type};
use wasmill_plan::Parts;

use crate::parse::start_of;
use crate::types::{Scope, note_reads};
use crate::{Slip, arrays, cause, lower, vocabulary};

pub(crate) struct Expression {
    pub result: ColumnType,
    /// What it reads of each column, by name.
    pub reads: BTreeMap<String, Parts>,
    physical: Arc<dyn PhysicalExpr>,
    schema: SchemaRef,
    arrow_result: DataType,
}

impl Expression {
    /// `tree` is parsed from `text`, and names the columns `fields`.
    pub fn new(text: &str, tree: &ast::Expr, fields: &[Field]) -> Result<Self, Slip> {
        let schema = Arc::new(Schema::new(Vec::from_iter(fields.iter().map(arrow_field))));
        let slip = |error| Slip::new(0, cause(&error));
        let scope = Scope { fields, schema: &DFSchema::try_from(schema.clone()).map_err(slip)? };
        let (written, settled, physical) = compile(tree, scope).map_err(|error| {
            let mut search = Search { scope, message: cause(&error) };
            let culprit = tree.visit(&mut search).break_value();
            Slip::new(culprit.map_or(0, |culprit| start_of(text, &culprit)), search.message)
        })?;
        let found = settled.get_type(scope.schema).map_err(slip)?;
        let result =
            scope.declared_type(&written).or(crate::types::holding(&found)).ok_or_else(|| no_column(&found))?;
        let mut reads = BTreeMap::new();
        note_reads(&written, Parts::Whole, &mut reads);
        Ok(Self { result, reads, physical, schema, arrow_result: arrow_type(result) })
    }

    /// `columns` are those of its fields.
    pub fn evaluate(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?;
        arrays::conform(self.physical.evaluate(&batch)?.into_array(rows)?, &self.arrow_result)
    }
}

/// The expression as written, as it runs, and its code.
fn compile(tree: &ast::Expr, scope: Scope<'_>) -> Result<(Expr, Expr, Arc<dyn PhysicalExpr>)> {
    let written = lower::written_casts(vocabulary::plan(tree, scope)?, scope)?;
    let settled = lower::settle(written.clone(), scope)?;
    let physical = lower::physical(&settled, scope)?;
    Ok((written, settled, physical))
}

fn no_column(found: &DataType) -> Slip {
    match found {
        DataType::Duration(_) | DataType::Interval(_) => Slip::new(0, "no column holds an interval")
            .hint("take its seconds, as in `extract(epoch from finished - started)`"),
        _ => Slip::new(0, format!("no column holds this result, whose type is {found}"))
            .hint("give it a type, as in `cast(null as string)`"),
    }
}

/// Finds the smallest part that has the mistake by itself.
struct Search<'a> {
    scope: Scope<'a>,
    message: String,
}

impl Visitor for Search<'_> {
    type Break = ast::Expr;

    fn post_visit_expr(&mut self, part: &ast::Expr) -> ControlFlow<ast::Expr> {
        match compile(part, self.scope) {
            Err(error) if cause(&error) == self.message => ControlFlow::Break(part.clone()),
            _ => ControlFlow::Continue(()),
        }
    }
}
