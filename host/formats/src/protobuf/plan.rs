//! Which fields of a message give which columns, and how.

use std::collections::BTreeMap;

use wasmill_api::{ColumnType, SourceColumn, field_spelling};

use super::schema::{Field, Kind, MAX_DEPTH, Message, MessageId, Role, Schema};
use super::types::{natural_type, scalar_type};
use super::wire::Wanted;
use crate::names::{Names, path_in_data, quote};
use crate::value::scalar::converts;

/// How a message gives some columns, or the parts of a struct.
pub struct Plan {
    pub message: MessageId,
    pub wanted: Wanted,
    pub reads: Vec<Read>,
}

pub struct Read {
    pub field: Field,
    pub slot: usize,
    pub target: Target,
}

/// What a field gives. A number is the place of a column.
pub enum Target {
    Value(usize, Take),
    /// A list of its values.
    Items(usize, Take),
    /// All its values, as one array or object.
    Json(usize),
    /// The fields of its message give columns.
    Within(Plan),
}

/// How one value of a field becomes one of a column.
pub enum Take {
    /// An integer of 64 bits, as it is.
    Word,
    /// Text or bytes, as they are.
    Raw,
    Scalar,
    /// The name of a value of this enum.
    Name(usize),
    Json,
    Struct(Plan),
    /// A message as its only field.
    Sole(Plan),
}

/// A column, or a part of one, that is looked for in a message.
struct Want<'a> {
    place: usize,
    /// The names that lead to it from there.
    path: &'a [&'a str],
    column_type: ColumnType,
    /// What an error calls it.
    label: String,
}

pub struct Planner<'a> {
    schema: &'a Schema,
    /// Why the first column or part that no field gives is null.
    pub absent: Option<String>,
}

/// The place of the field that a column's name means, if there is one.
pub fn find_field(message: &Message, names: &Names<'_>, name: &str) -> Result<Result<usize, String>, String> {
    match *names.matches(name) {
        [] => Ok(Err(format!("{} has no field {}{}", message.name, quote(name), names.nearest(name)))),
        [place] => Ok(Ok(place)),
        _ => Err(format!("{} matches two fields of {}; spell its name exactly", quote(name), message.name)),
    }
}

pub fn field_names(message: &Message) -> Names<'_> {
    Names::new(message.fields.iter().map(|field| &field.name))
}

impl<'a> Planner<'a> {
    pub fn new(schema: &'a Schema) -> Self {
        Self { schema, absent: None }
    }

    /// An error says why the message cannot give these columns.
    pub fn columns(&mut self, message: MessageId, columns: &[SourceColumn]) -> Result<Plan, String> {
        let paths: Vec<Vec<&str>> = columns.iter().map(path_in_data).collect();
        let wants = columns.iter().zip(&paths).enumerate().map(|(place, (column, path))| Want {
            place,
            path,
            column_type: column.field.column_type,
            label: column.name_in_data().into(),
        });
        self.plan(message, wants.collect(), 0)
    }

    /// As [`Self::columns`], for one that is all of the message.
    pub fn whole(&mut self, message: MessageId, column: &SourceColumn) -> Result<Take, String> {
        match (
            self.take(&Field::whole(message), column.field.column_type, &column.field.name, 0),
            column.field.column_type,
        ) {
            (Err(_), ColumnType::String) => Ok(Take::Json),
            (take, _) => take,
        }
    }

    fn plan(&mut self, id: MessageId, wants: Vec<Want<'_>>, depth: usize) -> Result<Plan, String> {
        let message = &self.schema.messages[id];
        let (names, mut targets, mut deeper) = (field_names(message), Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for want in wants {
            if depth == MAX_DEPTH {
                return Err(format!("column {} lies more than {MAX_DEPTH} messages deep", quote(&want.label)));
            }
            let place = match find_field(message, &names, want.path[0])? {
                Ok(place) => place,
                Err(why) => {
                    self.absent.get_or_insert(why);
                    continue;
                }
            };
            let field = &message.fields[place];
            match (&want.path[1..], field.kind) {
                ([], _) => targets.push((place, self.target(field, &want, depth)?)),
                (path, Kind::Message(inner)) if !field.is_repeated() => {
                    deeper.entry((place, inner)).or_default().push(Want { path, ..want });
                }
                _ => return Err(format!("{} has no fields, but `from` is {}", quote(&field.name), quote(&want.label))),
            }
        }
        for ((place, inner), wants) in deeper {
            targets.push((place, Target::Within(self.plan(inner, wants, depth + 1)?)));
        }
        let wanted = Wanted::new(&message.fields, targets.iter().map(|(place, _)| *place));
        let read = |(place, target): (usize, Target)| {
            let field = message.fields[place].clone();
            Read { slot: wanted.slot(field.number).expect("it is wanted"), field, target }
        };
        Ok(Plan { message: id, reads: targets.into_iter().map(read).collect(), wanted })
    }

    fn target(&mut self, field: &Field, want: &Want<'_>, depth: usize) -> Result<Target, String> {
        let Want { place, column_type, ref label, .. } = *want;
        Ok(match column_type {
            _ if !field.is_repeated() => Target::Value(place, self.take(field, column_type, label, depth)?),
            ColumnType::List(item) => {
                Target::Items(place, self.take(&field.item(), *item, &format!("{label}[]"), depth)?)
            }
            ColumnType::Json => Target::Json(place),
            _ => return Err(self.misfit(field, column_type, label)),
        })
    }

    fn take(&mut self, field: &Field, declared: ColumnType, label: &str, depth: usize) -> Result<Take, String> {
        let schema = self.schema;
        Ok(match (field.kind, declared) {
            (Kind::Int64 | Kind::Sfixed64, ColumnType::Int64) | (Kind::Double, ColumnType::Float64) => Take::Word,
            (Kind::String, ColumnType::String) | (Kind::String | Kind::Bytes, ColumnType::Bytes) => Take::Raw,
            (Kind::Enum(id), ColumnType::String) => Take::Name(id),
            (Kind::Enum(_), ColumnType::Int64) => Take::Scalar,
            (Kind::Enum(_) | Kind::Message(_), ColumnType::Json) => Take::Json,
            (Kind::Enum(_), _) => return Err(self.misfit(field, declared, label)),
            (Kind::Message(id), ColumnType::Struct(parts)) => {
                let paths: Vec<[&str; 1]> = parts.iter().map(|part| [&*part.name]).collect();
                let wants = parts.iter().zip(&paths).enumerate().map(|(place, (part, path))| {
                    let label = format!("{label}.{}", field_spelling(&part.name));
                    Want { place, path, column_type: part.column_type, label }
                });
                Take::Struct(self.plan(id, wants.collect(), depth + 1)?)
            }
            (kind, _) if scalar_type(schema, kind).is_some_and(|natural| converts(natural, declared)) => Take::Scalar,
            (Kind::Message(id), _)
                if let [sole] = &schema.messages[id].fields[..]
                    && schema.role(field.kind) != Role::Collection =>
            {
                let want = Want { place: 0, path: &[&sole.name], column_type: declared, label: label.into() };
                Take::Sole(self.plan(id, vec![want], depth + 1).map_err(|_| self.misfit(field, declared, label))?)
            }
            _ => return Err(self.misfit(field, declared, label)),
        })
    }

    fn misfit(&self, field: &Field, declared: ColumnType, label: &str) -> String {
        let (held, natural) = (self.schema.field_type_name(field), natural_type(self.schema, field));
        format!("column {} holds {held}, not {declared}; declare it as {natural}", quote(label))
    }
}
