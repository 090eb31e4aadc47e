//! What reading and writing need of a file's descriptors, in a form that is quick to use.

use std::collections::HashMap;

use prost::encoding::WireType;
use prost_reflect::{DescriptorPool, EnumDescriptor, FieldDescriptor, MapKey, MessageDescriptor, Value};

use super::compile::Compiled;
use super::wire::{Wanted, zigzag};
use crate::registry::{Language, SchemaText, WriterSchema};
use crate::value::meaning::Meaning;

/// Bounds every recursion over a schema or a message.
pub const MAX_DEPTH: usize = 64;

/// An index into [`Schema::messages`].
pub type MessageId = usize;

pub struct Schema {
    pub messages: Vec<Message>,
    pub enums: Vec<Enum>,
    /// The messages at the top of the file itself, in order.
    pub tops: Vec<MessageId>,
}

pub struct Message {
    /// With its package.
    pub name: String,
    /// By number.
    pub fields: Vec<Field>,
    pub places: HashMap<String, usize>,
    /// All of its fields, each in the slot of its place.
    pub all: Wanted,
    pub role: Role,
    /// The messages that it declares, in order.
    pub nested: Vec<MessageId>,
    /// The greatest number that it uses or reserves.
    pub last_number: u32,
}

/// What a message stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// A key and a value of a map.
    Entry,
    Timestamp,
    Date,
    Decimal,
    /// Its one field.
    Wrapper,
    /// Any JSON value.
    Value,
    /// A JSON object or array, which is its one field.
    Collection,
}

#[derive(Clone)]
pub struct Field {
    pub name: String,
    pub number: u32,
    pub kind: Kind,
    pub shape: Shape,
    /// Of one value.
    pub wire: WireType,
    /// The place of the first field of its oneof.
    pub oneof: Option<usize>,
    /// What the file says that it is when unset: a number as on the wire, or bytes.
    pub default: Option<(u64, Box<[u8]>)>,
    /// The precision and scale that the options of a decimal state.
    pub meaning: Meaning,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// Unset, it is zero or empty.
    Implicit,
    Optional,
    Required,
    Repeated,
    /// Repeated, and written in one run.
    Packed,
    Map,
}

#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Bool,
    Int32,
    Sint32,
    Sfixed32,
    Uint32,
    Fixed32,
    Int64,
    Sint64,
    Sfixed64,
    Uint64,
    Fixed64,
    Float,
    Double,
    String,
    Bytes,
    /// An index into [`Schema::enums`].
    Enum(usize),
    Message(MessageId),
}

pub struct Enum {
    pub name: String,
    /// By number, with the first of its names.
    names: Vec<(i32, String)>,
    pub numbers: HashMap<String, i32>,
}

impl WriterSchema for Schema {
    const LANGUAGE: Language = Language::Protobuf;
}

impl Schema {
    /// The last of `texts`, which may import the others.
    pub fn parse(texts: &[SchemaText]) -> Result<Self, String> {
        Compiled::of_texts(texts).map(|compiled| Self::new(&compiled))
    }

    pub(super) fn new(compiled: &Compiled) -> Self {
        let pool = compiled.file.parent_pool();
        let ids = Ids::new(pool);
        Self {
            messages: pool.all_messages().map(|message| Message::new(&message, &ids)).collect(),
            enums: pool.all_enums().map(|it| Enum::new(&it)).collect(),
            tops: compiled.file.messages().map(|message| ids.0[message.full_name()]).collect(),
        }
    }

    /// The one that Confluent's message indexes lead to.
    #[inline]
    pub fn message_at(&self, indexes: &[usize]) -> Option<MessageId> {
        let (first, rest) = indexes.split_first()?;
        let found =
            rest.iter().try_fold(*self.tops.get(*first)?, |id, &index| self.messages[id].nested.get(index).copied());
        found.filter(|&id| self.messages[id].role != Role::Entry)
    }

    pub fn role(&self, kind: Kind) -> Role {
        if let Kind::Message(id) = kind { self.messages[id].role } else { Role::Plain }
    }

    /// As a `.proto` spells it.
    pub fn type_name(&self, kind: Kind) -> String {
        match kind {
            Kind::Message(id) => self.messages[id].name.clone(),
            Kind::Enum(id) => self.enums[id].name.clone(),
            plain => plain.to_string(),
        }
    }

    /// Likewise, for all of a field's values.
    pub fn field_type_name(&self, field: &Field) -> String {
        match (field.shape, field.kind) {
            (Shape::Map, Kind::Message(id)) if let [key, value] = &self.messages[id].fields[..] => {
                format!("map<{}, {}>", self.type_name(key.kind), self.type_name(value.kind))
            }
            (_, kind) if field.is_repeated() => format!("repeated {}", self.type_name(kind)),
            (_, kind) => self.type_name(kind),
        }
    }
}

/// The place of each message and enum, which cannot share a name.
struct Ids(HashMap<String, usize>);

impl Ids {
    fn new(pool: &DescriptorPool) -> Self {
        let messages = pool.all_messages().map(|it| it.full_name().to_owned()).zip(0..);
        Self(messages.chain(pool.all_enums().map(|it| it.full_name().to_owned()).zip(0..)).collect())
    }
}

impl Message {
    fn new(message: &MessageDescriptor, ids: &Ids) -> Self {
        let mut oneofs = HashMap::new();
        let field = |(place, field): (usize, FieldDescriptor)| {
            let oneof = field.containing_oneof().filter(|oneof| oneof.fields().len() > 1);
            Field {
                oneof: oneof.map(|it| *oneofs.entry(it.name().to_owned()).or_insert(place)),
                ..Field::new(&field, ids)
            }
        };
        let mut fields: Vec<Field> = message.fields().enumerate().map(field).collect();
        let role = role(message, &fields);
        if role == Role::Entry {
            fields.iter_mut().for_each(|field| field.shape = Shape::Implicit);
        }
        let reserved = message.reserved_ranges().map(|range| range.end.saturating_sub(1));
        Self {
            name: message.full_name().into(),
            places: fields.iter().map(|field| field.name.clone()).zip(0..).collect(),
            all: Wanted::new(&fields, 0..fields.len()),
            role,
            nested: message.child_messages().map(|child| ids.0[child.full_name()]).collect(),
            last_number: fields.iter().map(|field| field.number).chain(reserved).max().unwrap_or(0),
            fields,
        }
    }

    /// Whether a job means it by `name`, which may leave out the package.
    #[inline]
    pub fn is_called(&self, name: &str) -> bool {
        self.name.strip_suffix(name.trim_start_matches('.')).is_some_and(|lead| lead.is_empty() || lead.ends_with('.'))
    }
}

fn is_entry(message: &MessageDescriptor) -> bool {
    let is_key = |kind: prost_reflect::Kind| {
        use prost_reflect::Kind::{Bytes, Double, Enum, Float, Message};
        !matches!(kind, Bytes | Double | Enum(_) | Float | Message(_))
    };
    let fields = message.fields().map(|it| (it.number(), it.is_list() || it.is_map()));
    message.is_map_entry() && fields.eq([(1, false), (2, false)]) && is_key(message.map_entry_key_field().kind())
}

/// A schema may bring its own file of a known name, so the fields must be the known ones too.
fn role(message: &MessageDescriptor, fields: &[Field]) -> Role {
    let has = |kinds: &[Kind]| {
        let own = fields.iter().map(|field| (field.number, field.kind, field.is_repeated()));
        own.eq(kinds.iter().zip(1..).map(|(&kind, number)| (number, kind, false)))
    };
    let file = message.parent_file();
    match (file.name(), message.full_name()) {
        _ if is_entry(message) => Role::Entry,
        ("google/protobuf/timestamp.proto", _) => Role::Timestamp,
        ("google/protobuf/wrappers.proto", _) => Role::Wrapper,
        ("google/protobuf/struct.proto", "google.protobuf.Value") => Role::Value,
        ("google/protobuf/struct.proto", _) => Role::Collection,
        (_, "google.type.Date") if has(&[Kind::Int32; 3]) => Role::Date,
        (_, "google.type.Decimal") if has(&[Kind::String]) => Role::Wrapper,
        (_, "confluent.type.Decimal") if has(&[Kind::Bytes, Kind::Uint32, Kind::Int32]) => Role::Decimal,
        _ => Role::Plain,
    }
}

impl Field {
    fn new(field: &FieldDescriptor, ids: &Ids) -> Self {
        use prost_reflect::Kind as Theirs;
        let theirs = field.kind();
        let kind = match &theirs {
            Theirs::Bool => Kind::Bool,
            Theirs::Int32 => Kind::Int32,
            Theirs::Sint32 => Kind::Sint32,
            Theirs::Sfixed32 => Kind::Sfixed32,
            Theirs::Uint32 => Kind::Uint32,
            Theirs::Fixed32 => Kind::Fixed32,
            Theirs::Int64 => Kind::Int64,
            Theirs::Sint64 => Kind::Sint64,
            Theirs::Sfixed64 => Kind::Sfixed64,
            Theirs::Uint64 => Kind::Uint64,
            Theirs::Fixed64 => Kind::Fixed64,
            Theirs::Float => Kind::Float,
            Theirs::Double => Kind::Double,
            Theirs::String => Kind::String,
            Theirs::Bytes => Kind::Bytes,
            Theirs::Enum(it) => Kind::Enum(ids.0[it.full_name()]),
            Theirs::Message(it) => Kind::Message(ids.0[it.full_name()]),
        };
        let shape = match theirs.as_message() {
            Some(entry) if field.is_map() && is_entry(entry) => Shape::Map,
            _ if field.is_packed() => Shape::Packed,
            _ if field.is_list() || field.is_map() => Shape::Repeated,
            _ if field.is_required() => Shape::Required,
            _ if field.supports_presence() => Shape::Optional,
            _ => Shape::Implicit,
        };
        let has_default = shape == Shape::Optional && field.field_descriptor_proto().default_value.is_some();
        let is_decimal = theirs.as_message().is_some_and(|it| it.full_name() == "confluent.type.Decimal");
        Self {
            name: field.name().into(),
            number: field.number(),
            kind,
            shape,
            wire: if field.is_group() && theirs.as_message().is_some() {
                WireType::StartGroup
            } else {
                theirs.wire_type()
            },
            oneof: None,
            // Which member of a oneof is set would be lost if the others had values.
            default: (has_default && field.containing_oneof().is_none()).then(|| on_wire(kind, &field.default_value())),
            meaning: is_decimal.then(|| stated_decimal(field)).flatten().unwrap_or_default(),
        }
    }

    /// One that stands for a whole message.
    pub fn whole(id: MessageId) -> Self {
        let (kind, shape, wire) = (Kind::Message(id), Shape::Optional, WireType::LengthDelimited);
        Self { name: String::new(), number: 1, kind, shape, wire, oneof: None, default: None, meaning: Meaning::Plain }
    }

    /// One that stands for each of its values.
    pub fn item(&self) -> Self {
        Self { shape: Shape::Required, ..self.clone() }
    }

    #[inline]
    pub fn is_repeated(&self) -> bool {
        matches!(self.shape, Shape::Repeated | Shape::Packed | Shape::Map)
    }
}

fn on_wire(kind: Kind, value: &Value) -> (u64, Box<[u8]>) {
    let signed = |value: i64| if matches!(kind, Kind::Sint32 | Kind::Sint64) { zigzag(value) } else { value as u64 };
    let word = match *value {
        Value::String(ref text) => return (0, text.as_bytes().into()),
        Value::Bytes(ref bytes) => return (0, bytes[..].into()),
        Value::Bool(value) => value.into(),
        Value::I32(value) | Value::EnumNumber(value) => signed(value.into()),
        Value::I64(value) => signed(value),
        Value::U32(value) => value.into(),
        Value::U64(value) => value,
        Value::F32(value) => value.to_bits().into(),
        Value::F64(value) => value.to_bits(),
        Value::Message(_) | Value::List(_) | Value::Map(_) => 0,
    };
    (word, Box::default())
}

/// As Kafka Connect's converter states it.
fn stated_decimal(field: &FieldDescriptor) -> Option<Meaning> {
    let (options, extension) = (field.options(), field.parent_pool().get_extension_by_name("confluent.field_meta")?);
    let meta = options.extensions().find(|(it, _)| *it == extension)?.1;
    let params = meta.as_message()?.get_field_by_name("params")?;
    let number = |name: &str| params.as_map()?.get(&MapKey::String(name.into()))?.as_str()?.parse().ok();
    Some(Meaning::named("decimal", Some(number("scale")?), number("precision")))
}

impl Enum {
    fn new(values: &EnumDescriptor) -> Self {
        let declared = values.enum_descriptor_proto().value.iter();
        let mut names: Vec<(i32, String)> = declared.map(|it| (it.number(), it.name().to_owned())).collect();
        let numbers = names.iter().map(|(number, name)| (name.clone(), *number)).collect();
        names.sort_by_key(|(number, _)| *number);
        names.dedup_by_key(|(number, _)| *number);
        Self { name: values.full_name().into(), names, numbers }
    }

    /// A number that has no name stands for itself.
    #[inline]
    pub fn spell<'a>(&'a self, number: i32, digits: &'a mut itoa::Buffer) -> &'a str {
        let found = self.names.binary_search_by_key(&number, |(number, _)| *number);
        found.map_or_else(|_| digits.format(number), |place| &self.names[place].1)
    }
}
