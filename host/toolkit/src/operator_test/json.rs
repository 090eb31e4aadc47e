//! Looks into the JSON of expected and given values. Numbers stay text, since a decimal has more digits than a double.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::Value;
use serde_json::value::RawValue;
use wasmill_api::{ColumnType, Field};

fn items(text: &str) -> Option<Vec<&RawValue>> {
    serde_json::from_str(text).ok()
}

fn members(text: &str) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(text).ok()
}

/// A value as the host wrote it, with the spaces and the order of keys taken out of any `json` within it.
pub(super) fn normalize(column_type: ColumnType, text: &str) -> String {
    let normal = match column_type {
        ColumnType::Json => serde_json::from_str(text).ok().map(|mut value: Value| {
            value.sort_all_objects();
            value.to_string()
        }),
        ColumnType::List(item) => {
            items(text).map(|items| format!("[{}]", items.iter().map(|text| normalize(*item, text.get())).join(", ")))
        }
        ColumnType::Struct(fields) => members(text).map(|members| {
            let member = |Field { name, column_type }: &Field| {
                let text = members.get(name).map_or("null", |text| text.get());
                format!("{}: {}", Value::from(&name[..]), normalize(*column_type, text))
            };
            format!("{{{}}}", fields.iter().map(member).join(", "))
        }),
        _ => None,
    };
    normal.unwrap_or_else(|| text.to_owned())
}

/// A decoder passes over a field that its struct lacks, so a misspelled one would be expected of nothing.
pub(super) fn check_fields(column_type: ColumnType, value: &RawValue) -> Result<(), String> {
    match column_type {
        ColumnType::List(item) => {
            items(value.get()).into_iter().flatten().try_for_each(|value| check_fields(*item, value))
        }
        ColumnType::Struct(fields) => members(value.get()).into_iter().flatten().try_for_each(|(name, value)| {
            let field = fields.iter().find(|field| field.name == name);
            check_fields(
                field.ok_or_else(|| format!("there is no field {name:?} in {column_type}"))?.column_type,
                value,
            )
        }),
        _ => Ok(()),
    }
}
