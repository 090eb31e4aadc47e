//! The column types that hold all values of a message's fields.

use wasmill_api::config::MAX_COLUMNS;
use wasmill_api::{ColumnType, MAX_NESTING};

use super::schema::{Field, Kind, MessageId, Role, Schema};

/// The columns that a message stands for.
pub fn natural_columns(schema: &Schema, id: MessageId) -> wasmill_api::Schema {
    let column = |field: &Field| wasmill_api::Field::new(&field.name, Natural::new(schema, vec![id]).of(field, 0));
    schema.messages[id].fields.iter().map(column).collect()
}

pub fn natural_type(schema: &Schema, field: &Field) -> ColumnType {
    Natural::new(schema, Vec::new()).of(field, 0)
}

/// The type of one value of a field, if that is read as a scalar. Each decimal has a scale of its own.
pub fn scalar_type(schema: &Schema, kind: Kind) -> Option<ColumnType> {
    Some(match kind {
        Kind::Bool => ColumnType::Bool,
        Kind::Uint64 | Kind::Fixed64 => ColumnType::Decimal { precision: 20, scale: 0 },
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 | Kind::Uint32 | Kind::Fixed32 => ColumnType::Int64,
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => ColumnType::Int64,
        Kind::Float | Kind::Double => ColumnType::Float64,
        Kind::String | Kind::Enum(_) => ColumnType::String,
        Kind::Bytes => ColumnType::Bytes,
        Kind::Message(_) => match schema.role(kind) {
            Role::Timestamp => ColumnType::Timestamp,
            Role::Date => ColumnType::Date,
            Role::Decimal => ColumnType::Decimal { precision: 38, scale: 0 },
            _ => return None,
        },
    })
}

struct Natural<'a> {
    schema: &'a Schema,
    /// The messages around the field in hand.
    within: Vec<MessageId>,
    /// How many more fields are looked at. A few messages that each hold the next twice have millions.
    room: usize,
}

impl<'a> Natural<'a> {
    fn new(schema: &'a Schema, within: Vec<MessageId>) -> Self {
        Self { schema, within, room: MAX_COLUMNS }
    }

    /// What holds itself, or is empty, too deep or too wide for a list or struct, is `json`.
    fn of(&mut self, field: &Field, depth: usize) -> ColumnType {
        let nested = match (field.kind, self.schema.role(field.kind)) {
            _ if field.is_repeated() && depth == MAX_NESTING => None,
            _ if field.is_repeated() => ColumnType::list(self.of(&field.item(), depth + 1)).ok(),
            (_, Role::Decimal) => Some(field.meaning.column_type().unwrap_or(ColumnType::String)),
            (Kind::Message(id), Role::Wrapper) => scalar_type(self.schema, self.schema.messages[id].fields[0].kind),
            (Kind::Message(id), Role::Plain | Role::Entry) => self.structure(id, depth),
            (kind, _) => scalar_type(self.schema, kind),
        };
        nested.unwrap_or(ColumnType::Json)
    }

    fn structure(&mut self, id: MessageId, depth: usize) -> Option<ColumnType> {
        let fields = &self.schema.messages[id].fields;
        self.room =
            self.room.checked_sub(fields.len()).filter(|_| depth < MAX_NESTING && !self.within.contains(&id))?;
        self.within.push(id);
        let fields =
            fields.iter().map(|field| wasmill_api::Field::new(&field.name, self.of(field, depth + 1))).collect();
        self.within.pop();
        ColumnType::structure(fields).ok()
    }
}
