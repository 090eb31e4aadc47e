//! Turns stored lists, maps and records into lists and structs, one part at a time.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StructArray, UnionArray, new_null_array};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field, Fields, UnionFields};
use wasmill_api::{Buffers, ColumnType, Fault, arrow_type, items_within};

use super::convert::{Errors, converted, refuse};
use super::types::misfit;
use crate::names::Names;
use crate::value::Column;

/// As [`converted`], for a list or struct. Absent unless the array has parts too.
pub fn by_parts(
    array: &ArrayRef,
    nulls: Option<&NullBuffer>,
    column: &mut Column,
    errors: &mut Errors,
) -> Result<Option<ArrayRef>, Fault> {
    let buffers = match (array.data_type(), column.column_type) {
        (DataType::List(item), ColumnType::List(_)) => {
            let lists = array.as_list::<i32>();
            items(item, lists.offsets(), lists.values(), nulls, &mut column.nest.parts[0], errors)?
        }
        (DataType::Map(entry, _), ColumnType::List(_)) => {
            let (offsets, entries) = (array.as_map().offsets(), Arc::new(array.as_map().entries().clone()) as ArrayRef);
            items(entry, offsets, &entries, nulls, &mut column.nest.parts[0], errors)?
        }
        (DataType::Struct(_), ColumnType::Struct(_)) => fields(array.as_struct(), nulls, column, errors)?,
        (DataType::Union(kinds, _), _) => return branches(kinds, array.as_union(), nulls, column, errors).map(Some),
        _ => return Ok(None),
    };
    buffers.into_column(column.column_type, nulls.cloned()).map(Some).map_err(Fault::lasting)
}

fn items(
    field: &Field,
    offsets: &OffsetBuffer<i32>,
    items: &ArrayRef,
    nulls: Option<&NullBuffer>,
    column: &mut Column,
    errors: &mut Errors,
) -> Result<Buffers, Fault> {
    let mut inner = Vec::new();
    let items = converted(field, &items_within(offsets, items), None, column, &mut inner)?;
    let offsets = if offsets[0] == 0 { offsets.clone() } else { OffsetBuffer::from_lengths(offsets.lengths()) };
    for (item, unfit) in inner {
        let row = offsets.partition_point(|&start| start as usize <= item) - 1;
        if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
            errors.push((row, unfit.in_item(item - offsets[row] as usize)));
        }
    }
    Ok(Buffers::List(offsets, items))
}

fn fields(
    stored: &StructArray,
    nulls: Option<&NullBuffer>,
    column: &mut Column,
    errors: &mut Errors,
) -> Result<Buffers, Fault> {
    let names = field_names(stored.fields());
    let field = |part: &mut Column| {
        let Some(place) = names.find(&part.name).map_err(Fault::lasting)? else {
            return Ok(new_null_array(&arrow_type(part.column_type), stored.len()));
        };
        let mut inner = Vec::new();
        let values = converted(&stored.fields()[place], stored.column(place), nulls, part, &mut inner)?;
        errors.extend(inner.into_iter().map(|(row, unfit)| (row, unfit.in_field(&part.name))));
        Ok(values)
    };
    column.nest.parts.iter_mut().map(field).collect::<Result<_, Fault>>().map(Buffers::Struct)
}

/// Converts each branch whole, and picks the rows from those. Avro's unions are dense, so no value is spare.
fn branches(
    kinds: &UnionFields,
    union: &UnionArray,
    nulls: Option<&NullBuffer>,
    column: &mut Column,
    errors: &mut Errors,
) -> Result<ArrayRef, Fault> {
    // The first part is a null, which is also what a value that does not fit becomes.
    let mut parts = vec![new_null_array(&arrow_type(column.column_type), 1)];
    let mut picks = vec![(0, 0); union.len()];
    for (id, kind) in kinds.iter() {
        let (values, mut inner) = (union.child(id), Vec::new());
        let fits = misfit(kind, column.column_type).is_none();
        if fits {
            parts.push(converted(kind, values, None, column, &mut inner)?);
            inner.sort_by_key(|&(place, _)| place);
        }
        for row in (0..union.len()).filter(|&row| union.type_id(row) == id && nulls.is_none_or(|it| it.is_valid(row))) {
            let place = union.value_offset(row);
            match inner.get(inner.partition_point(|&(bad, _)| bad < place)) {
                _ if !fits => errors.push((row, refuse(column, kind, values, place, "is not of this type"))),
                Some((bad, unfit)) if *bad == place => errors.push((row, unfit.clone())),
                _ => picks[row] = (parts.len() - 1, place),
            }
        }
    }
    Ok(arrow_select::interleave::interleave(&Vec::from_iter(parts.iter().map(AsRef::as_ref)), &picks)?)
}

pub fn field_names(fields: &Fields) -> Names<'_> {
    Names::new(fields.iter().map(|field| field.name()))
}
