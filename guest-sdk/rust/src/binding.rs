//! Matches a field to the column that it reads, down through lists and structs.

use std::cell::RefCell;

use crate::ColumnType;
use crate::field::FieldSpec;
use crate::view::ColumnView;

/// How a field reads a column, or part of one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Binding {
    /// The name of a struct's field.
    name: &'static str,
    /// The column's own type, which may hold more than the field reads.
    pub column_type: ColumnType,
    nullable: bool,
    /// Where its buffers start among those of the list or struct that holds it.
    pub first_buffer: usize,
    /// A list's item, or the fields that are read of a struct, in the reader's order.
    pub parts: &'static [Binding],
}

impl Binding {
    /// The error says why `field` cannot read `column`.
    pub fn new(field: &FieldSpec, column: &str, given: ColumnType) -> Result<Self, String> {
        Self::within(field, given, 0, (column, "")).map_err(|detail| field.mismatch(column, given) + &detail)
    }

    fn within(
        field: &FieldSpec,
        given: ColumnType,
        first_buffer: usize,
        (column, path): (&str, &str),
    ) -> Result<Self, String> {
        if !field.suits(given) {
            return Err(if path.is_empty() { String::new() } else { format!("; they differ at `{column}{path}`") });
        }
        let offered = given.parts();
        let bind = |part: &FieldSpec| {
            let step = if matches!(given, ColumnType::List(_)) { "[]".into() } else { format!(".{}", part.name) };
            let found = offered.iter().find(|(name, ..)| *name == part.name);
            let &(_, given, first_buffer) = found.ok_or_else(|| format!("; there is no `{column}{path}{step}`"))?;
            Self::within(part, given, first_buffer, (column, &format!("{path}{step}")))
        };
        let parts = keep(field.parts.iter().map(bind).collect::<Result<_, _>>()?);
        Ok(Self { name: field.name, column_type: given, nullable: field.nullable, first_buffer, parts })
    }

    /// The first row with a null that the field cannot hold, and the message for it.
    pub fn first_bad_null(&self, view: &ColumnView<'_>, column: &str, rows: usize) -> Option<(usize, String)> {
        let (row, path) = match self.refuses_inner_nulls(view) {
            true => (0..rows).find_map(|row| Some((row, self.bad_null(view, row)?)))?,
            false => ((!self.nullable).then(|| view.first_null(rows))??, String::new()),
        };
        Some((row, null_message(column, &path)))
    }

    /// Whether some part has a null and takes none. It may yet lie under a null, where it means nothing.
    fn refuses_inner_nulls(&self, view: &ColumnView<'_>) -> bool {
        self.parts.iter().enumerate().any(|(index, part)| {
            let view = view.part(index);
            (!part.nullable && view.may_have_nulls()) || part.refuses_inner_nulls(&view)
        })
    }

    /// The way from a row's value to its first null that the field cannot hold.
    fn bad_null(&self, view: &ColumnView<'_>, row: usize) -> Option<String> {
        if !view.has_value(row) {
            return (!self.nullable).then(String::new);
        }
        if let (ColumnType::List(_), [item]) = (self.column_type, self.parts) {
            let (items, mut rows) = (view.part(0), view.range(row).enumerate());
            return rows.find_map(|(index, row)| item.bad_null(&items, row).map(|path| format!("[{index}]{path}")));
        }
        self.parts.iter().enumerate().find_map(|(index, field)| {
            field.bad_null(&view.part(index), row).map(|path| format!(".{}{path}", field.name))
        })
    }
}

#[cold]
#[inline(never)]
pub(crate) fn null_message(column: &str, path: &str) -> String {
    format!("column {:?} is null, and the operator needs a value there", [column, path].concat())
}

/// Views outlive whatever made their bindings, so those are never freed. Equal ones are kept once, since a
/// column operator asks for them in every call.
fn keep(parts: Vec<Binding>) -> &'static [Binding] {
    thread_local!(static KEPT: RefCell<Vec<&'static [Binding]>> = const { RefCell::new(Vec::new()) });
    if parts.is_empty() {
        return &[];
    }
    KEPT.with_borrow_mut(|kept| {
        kept.iter().copied().find(|earlier| **earlier == *parts).unwrap_or_else(|| {
            kept.push(parts.leak());
            kept[kept.len() - 1]
        })
    })
}
