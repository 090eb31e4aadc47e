//! The `.proto` that a sink makes of its columns.
//!
//! Readers go by a field's number, so each keeps the one that it has in the subject's latest schema, and none is used again.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use wasmill_api::{ColumnType, Field};

use super::schema::{Message, Schema};
use crate::names::check_identifier;

const PACKAGE: &str = "wasmill";
/// The field of a message that stands for a list within a list.
const ITEMS: &str = "items";

/// The text of a file with one message. `earlier` is the subject's latest schema.
pub fn derive(name: &str, columns: &[Field], earlier: Option<&Schema>) -> Result<String, String> {
    let mut deriver = Deriver { earlier, imports: BTreeSet::new() };
    let message = deriver.message(&format!("{PACKAGE}.{name}"), columns, "")?;
    let imports: String = deriver.imports.iter().map(|file| format!("import \"{file}\";\n")).collect();
    Ok(format!("syntax = \"proto3\";\npackage {PACKAGE};\n{imports}\n{message}"))
}

struct Deriver<'a> {
    earlier: Option<&'a Schema>,
    imports: BTreeSet<&'static str>,
}

/// The type of one value of a column's field, and the file that declares it.
fn type_name(column_type: ColumnType, message: &str, number: u32) -> (String, Option<&'static str>) {
    let (name, file) = match column_type {
        ColumnType::Bool => ("bool", None),
        ColumnType::Int64 => ("int64", None),
        ColumnType::Float64 => ("double", None),
        ColumnType::String | ColumnType::Json => ("string", None),
        ColumnType::Bytes => ("bytes", None),
        ColumnType::Decimal { .. } => ("confluent.type.Decimal", Some("confluent/type/decimal.proto")),
        ColumnType::Timestamp => ("google.protobuf.Timestamp", Some("google/protobuf/timestamp.proto")),
        ColumnType::Date => ("google.type.Date", Some("google/type/date.proto")),
        ColumnType::List(_) => return (format!("{message}.List{number}"), None),
        ColumnType::Struct(_) => return (format!("{message}.Struct{number}"), None),
    };
    (name.into(), file)
}

impl<'a> Deriver<'a> {
    fn earlier(&self, name: &str) -> Option<&'a Message> {
        self.earlier?.messages.iter().find(|message| message.name == name)
    }

    /// The field that a column has had, unless its type was another.
    fn kept(&self, message: &Message, column: &Field, value: ColumnType) -> Option<u32> {
        let field = &message.fields[*message.places.get(&column.name)?];
        let is_same = field.is_repeated() == (value != column.column_type)
            && self.earlier?.type_name(field.kind) == type_name(value, &message.name, field.number).0;
        is_same.then_some(field.number)
    }

    /// `name` is its full one.
    fn message(&mut self, name: &str, columns: &[Field], indent: &str) -> Result<String, String> {
        let (earlier, inner) = (self.earlier(name), format!("{indent}  "));
        let (mut last, mut numbers) = (earlier.map_or(0, |it| it.last_number), BTreeSet::new());
        let (mut fields, mut nested) = (String::new(), BTreeMap::new());
        for column in columns {
            check_identifier("Protobuf", &column.name)?;
            let value = if let ColumnType::List(item) = column.column_type { *item } else { column.column_type };
            let number = earlier.and_then(|earlier| self.kept(earlier, column, value)).unwrap_or_else(|| {
                last += 1;
                last
            });
            numbers.insert(number);
            let (own, file) = type_name(value, name, number);
            self.imports.extend(file);
            let mut options = String::new();
            match value {
                ColumnType::Struct(parts) => _ = nested.insert(own.clone(), self.message(&own, &parts, &inner)?),
                ColumnType::List(_) => {
                    _ = nested.insert(own.clone(), self.message(&own, &[Field::new(ITEMS, value)], &inner)?)
                }
                ColumnType::Decimal { precision, scale } => {
                    self.imports.insert("confluent/meta.proto");
                    let params = [("precision", precision), ("scale", scale)]
                        .map(|(key, value)| format!("{{ key: \"{key}\", value: \"{value}\" }}"));
                    options = format!(" [(confluent.field_meta) = {{ params: [{}] }}]", params.join(", "));
                }
                _ => {}
            }
            let label = match own.contains('.') {
                true if value != column.column_type => "repeated .",
                false if value != column.column_type => "repeated ",
                true => ".",
                false => "optional ",
            };
            fields += &format!("{inner}{label}{own} {} = {number}{options};\n", column.name);
        }
        // A registry lets a field go, but not a message.
        for gone in
            self.earlier.zip(earlier).into_iter().flat_map(|(all, it)| it.nested.iter().map(|&id| &all.messages[id]))
        {
            if !nested.contains_key(&gone.name) {
                nested.insert(gone.name.clone(), self.message(&gone.name, &[], &inner)?);
            }
        }
        let nested: String = nested.into_values().collect();
        let bounds = [0].into_iter().chain(numbers).chain([last + 1]);
        for (before, after) in bounds.tuple_windows().filter(|(before, after)| before + 1 < *after) {
            let rest = if before + 2 < after { format!(" to {}", after - 1) } else { String::new() };
            fields += &format!("{inner}reserved {}{rest};\n", before + 1);
        }
        Ok(format!("{indent}message {} {{\n{fields}{nested}{indent}}}\n", name.rsplit('.').next().unwrap_or(name)))
    }
}
