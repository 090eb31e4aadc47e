//! A writer's schema, parsed within limits, and the plain form of it that arrow-avro is given.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Map, Value, json};
use wasmill_api::MAX_NESTING;

use crate::decoding::VALUE_BYTES;
use crate::names::quote;
use crate::value::meaning::{ITEMS, Meaning, Meanings};

pub const MAX_SCHEMA_BYTES: usize = 4 << 20;
/// Bounds every recursion over a schema or a record.
pub const MAX_DEPTH: usize = 64;
/// In the fields that are read, with each use of a named type counted anew.
const MAX_TYPES: usize = 10_000;
/// In the fields that are read. It allows for the deepest column, with a union around each of its parts.
const MAX_READ_DEPTH: usize = 2 * MAX_NESTING + 1;
/// How deep the meanings of a type that holds itself are looked for.
const MAX_MEANT_DEPTH: usize = 4;
/// Arrow numbers a union's branches with an `i8`.
const MAX_BRANCHES: usize = 127;
/// The most that Arrow's decimals hold.
const MAX_PRECISION: u64 = 76;

/// The name of the one field of a schema that is not a record.
pub const SOLE_FIELD: &str = "value";

/// An index into [`Schema::types`].
pub type TypeId = usize;

pub enum Kind {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Fixed(usize),
    Enum(Vec<String>),
    Array(TypeId),
    Map(TypeId),
    Union(Vec<TypeId>),
    Record(Vec<(String, TypeId)>),
}

pub enum Logical {
    Decimal {
        precision: u64,
        scale: u64,
    },
    /// A date, a time or a UUID.
    Named(&'static str),
}

pub struct Type {
    pub kind: Kind,
    pub logical: Option<Logical>,
    /// What a null of this type costs in Arrow, which keeps room for each of its parts.
    pub null_bytes: usize,
    /// What it stands for, by Kafka Connect's name for it or else by its logical type.
    pub meaning: Meaning,
    /// Of a record: each field's default, as JSON.
    pub defaults: Vec<Option<String>>,
}

pub struct Schema {
    pub types: Arc<[Type]>,
    pub root: TypeId,
    /// Of the record at the top.
    pub fields: Vec<(String, TypeId)>,
}

impl Schema {
    /// Parses the last of `texts`. Those before it define names that it may use.
    pub fn parse(texts: &[impl AsRef<[u8]>]) -> Result<Self, String> {
        let (mut parser, mut root) = (Parser::default(), None);
        for text in texts {
            let json = serde_json::from_slice(text.as_ref()).map_err(|error| format!("it is not JSON: {error}"))?;
            root = Some(parser.parse(&json, "", 0)?);
        }
        Ok(Self::at(parser.types.into(), root.ok_or("it is empty")?, false))
    }

    /// The schema of one of `types`. With `is_wrapped` even a record counts as a single field.
    pub fn at(types: Arc<[Type]>, root: TypeId, is_wrapped: bool) -> Self {
        let fields = match &types[root].kind {
            Kind::Record(fields) if !is_wrapped => fields.clone(),
            _ => vec![(SOLE_FIELD.to_owned(), root)],
        };
        Self { types, root, fields }
    }

    /// Confluent's serializers write such a value as it is, without its length.
    pub fn is_bare_bytes(&self) -> bool {
        matches!(&self.types[self.root], Type { kind: Kind::Bytes, meaning: Meaning::Plain, .. })
    }

    /// Those of its fields, through records, arrays and unions. The bounds are for a type that holds itself.
    pub fn meanings(&self) -> Meanings {
        let (mut meanings, mut pending) = (Vec::new(), vec![(Vec::new(), Vec::new(), self.root)]);
        for _ in 0..MAX_TYPES * 10 {
            let Some((path, outer, id)) = pending.pop() else { break };
            let is_endless = outer.len() > MAX_DEPTH || (path.len() > MAX_MEANT_DEPTH && outer.contains(&id));
            let part = |key: Option<&str>, part: TypeId| {
                (Vec::from_iter(path.iter().cloned().chain(key.map(str::to_owned))), [&outer[..], &[id]].concat(), part)
            };
            match &self.types[id] {
                Type { meaning, .. } if *meaning != Meaning::Plain => meanings.push((path, *meaning)),
                _ if is_endless || pending.len() > MAX_TYPES * 10 => {}
                Type { kind: Kind::Union(branches), .. } => pending.extend(branches.iter().map(|&id| part(None, id))),
                Type { kind: Kind::Record(fields), .. } => {
                    pending.extend(fields.iter().map(|(name, id)| part(Some(name), *id)));
                }
                Type { kind: Kind::Array(items), .. } => pending.push(part(Some(ITEMS), *items)),
                _ => {}
            }
        }
        meanings
    }

    /// The schema of a record of only the `wanted` fields, in which no name is used twice.
    pub fn plain(&self, wanted: &[bool]) -> Result<String, String> {
        let (mut fields, mut count) = (Vec::new(), 0);
        for ((name, id), _) in self.fields.iter().zip(wanted).filter(|(_, wanted)| **wanted) {
            let plain = self.expand(*id, 0, &mut count).map_err(|why| format!("the field {} {why}", quote(name)))?;
            fields.push(json!({"name": name, "type": plain}));
        }
        Ok(json!({"type": "record", "name": "t0", "fields": fields}).to_string())
    }

    fn expand(&self, id: TypeId, depth: usize, count: &mut usize) -> Result<Value, String> {
        *count += 1;
        // A level takes up to three in JSON, whose parser stops at 128.
        if depth > MAX_READ_DEPTH || *count > MAX_TYPES {
            return Err(format!("holds itself, or more than {MAX_READ_DEPTH} levels or {MAX_TYPES} types"));
        }
        // arrow-avro takes these, and then fails on a record in which they are null.
        let is_union = |id: &TypeId| matches!(self.types[*id].kind, Kind::Union(_));
        match &self.types[id].kind {
            Kind::Enum(symbols) if symbols.is_empty() => return Err("has an enum without symbols".into()),
            Kind::Union(branches) if branches.is_empty() => return Err("has a union without branches".into()),
            Kind::Union(branches) if branches.iter().any(is_union) => {
                return Err("has a union directly within a union, which Avro forbids".into());
            }
            _ => {}
        }
        let name = format!("t{count}");
        if let Kind::Enum(symbols) = &self.types[id].kind {
            *count += symbols.iter().map(|symbol| symbol.len() + 1).sum::<usize>() / 64;
        }
        let mut inner = |id: &TypeId| self.expand(*id, depth + 1, count);
        let mut plain = match &self.types[id].kind {
            // arrow-avro fails on a null within another type, unless a union holds it, and cannot count values of
            // no size. These forms take a zero byte, which is added at the walk's `gaps`.
            Kind::Null if depth > 0 => json!(["null"]),
            Kind::Fixed(0) => json!("bytes"),
            Kind::Null => json!("null"),
            Kind::Boolean => json!("boolean"),
            Kind::Int => json!("int"),
            Kind::Long => json!("long"),
            Kind::Float => json!("float"),
            Kind::Double => json!("double"),
            Kind::Bytes => json!("bytes"),
            Kind::String => json!("string"),
            Kind::Fixed(size) => json!({"type": "fixed", "name": name, "size": size}),
            Kind::Enum(symbols) => json!({"type": "enum", "name": name, "symbols": symbols}),
            Kind::Array(items) => json!({"type": "array", "items": inner(items)?}),
            Kind::Map(values) => json!({"type": "map", "values": inner(values)?}),
            Kind::Union(branches) => {
                let is_null = |id: &TypeId| matches!(self.types[*id].kind, Kind::Null);
                let branch = |id| if is_null(id) { Ok(json!("null")) } else { inner(id) };
                branches.iter().map(branch).collect::<Result<_, _>>()?
            }
            Kind::Record(fields) => {
                let field = |(name, id): &(String, TypeId)| Ok(json!({"name": name, "type": inner(id)?}));
                json!({"type": "record", "name": name, "fields": fields.iter().map(field).collect::<Result<Value, String>>()?})
            }
        };
        let Some(logical) = &self.types[id].logical else { return Ok(plain) };
        if plain.is_string() {
            plain = json!({"type": plain});
        }
        match *logical {
            Logical::Named(name) => plain["logicalType"] = name.into(),
            Logical::Decimal { precision, scale } => {
                (plain["logicalType"], plain["precision"], plain["scale"]) =
                    (json!("decimal"), json!(precision), json!(scale));
            }
        }
        Ok(plain)
    }
}

#[derive(Default)]
struct Parser {
    types: Vec<Type>,
    named: HashMap<String, TypeId>,
}

impl Parser {
    fn parse(&mut self, json: &Value, namespace: &str, depth: usize) -> Result<TypeId, String> {
        if depth > MAX_DEPTH {
            return Err(format!("it is nested more than {MAX_DEPTH} levels deep"));
        }
        let (object, name) = match json {
            Value::String(name) => (&Map::new(), name),
            Value::Array(branches) if branches.len() > MAX_BRANCHES => {
                return Err(format!("a union has more than {MAX_BRANCHES} branches"));
            }
            Value::Array(branches) => {
                let branches = branches.iter().map(|branch| self.parse(branch, namespace, depth + 1));
                let kind = Kind::Union(branches.collect::<Result<_, _>>()?);
                return Ok(self.add(kind, &Map::new()));
            }
            Value::Object(object) => match need(object, "type")? {
                Value::String(name) => (object, name),
                inner => return self.parse(inner, namespace, depth + 1),
            },
            _ => return Err("a type is not a name, a list or an object".to_owned()),
        };
        let kind = match name.as_str() {
            "null" => Kind::Null,
            "boolean" => Kind::Boolean,
            "int" => Kind::Int,
            "long" => Kind::Long,
            "float" => Kind::Float,
            "double" => Kind::Double,
            "bytes" => Kind::Bytes,
            "string" => Kind::String,
            "array" => Kind::Array(self.parse(need(object, "items")?, namespace, depth + 1)?),
            "map" => Kind::Map(self.parse(need(object, "values")?, namespace, depth + 1)?),
            "record" | "error" | "enum" | "fixed" if json.is_object() => {
                return self.define(name, object, namespace, depth);
            }
            _ => {
                let found = self.named.get(&full_name(name, namespace)).or(self.named.get(name));
                return found.copied().ok_or_else(|| format!("the type {} is not defined", quote(name)));
            }
        };
        Ok(self.add(kind, object))
    }

    /// The name is known before the fields are parsed, since they may use it.
    fn define(
        &mut self,
        kind: &str,
        object: &Map<String, Value>,
        namespace: &str,
        depth: usize,
    ) -> Result<TypeId, String> {
        let has_own = object.get("namespace").is_some_and(Value::is_string);
        let name = full_name(text(object, "name")?, if has_own { text(object, "namespace")? } else { namespace });
        let id = self.add(Kind::Null, &Map::new());
        self.named.insert(name.clone(), id);
        let kind = match kind {
            "fixed" => {
                let size = need(object, "size")?.as_u64().filter(|size| *size <= MAX_SCHEMA_BYTES as u64);
                Kind::Fixed(size.ok_or("a fixed `size` is not from 0 to 4 MiB")? as usize)
            }
            "enum" => {
                let symbols = list(object, "symbols")?.iter().map(|symbol| symbol.as_str().map(str::to_owned));
                Kind::Enum(symbols.collect::<Option<_>>().ok_or("an enum's symbol is not a string")?)
            }
            _ => {
                let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
                let mut field = |field: &Value| {
                    let field = field.as_object().ok_or("a record's field is not an object")?;
                    Ok((text(field, "name")?.to_owned(), self.parse(need(field, "type")?, namespace, depth + 1)?))
                };
                Kind::Record(list(object, "fields")?.iter().map(&mut field).collect::<Result<_, String>>()?)
            }
        };
        let fields = object.get("fields").and_then(Value::as_array).into_iter().flatten();
        let defaults = fields.map(|field| field.get("default").map(Value::to_string)).collect();
        self.types[id] = Type { defaults, ..self.describe(kind, object) };
        Ok(id)
    }

    fn add(&mut self, kind: Kind, object: &Map<String, Value>) -> TypeId {
        self.types.push(self.describe(kind, object));
        self.types.len() - 1
    }

    fn describe(&self, kind: Kind, object: &Map<String, Value>) -> Type {
        let with = |sum: usize, id: TypeId| sum.saturating_add(self.types[id].null_bytes);
        let null_bytes = match &kind {
            Kind::Fixed(size) => VALUE_BYTES + size,
            Kind::Union(branches) => branches.iter().copied().fold(0, with),
            Kind::Record(fields) => fields.iter().map(|(_, id)| *id).fold(VALUE_BYTES, with),
            _ => VALUE_BYTES,
        };
        Type { logical: logical(&kind, object), kind, null_bytes, meaning: meaning(object), defaults: Vec::new() }
    }
}

/// As the specification says, a logical type that is unknown or not valid leaves the type beneath it.
fn logical(kind: &Kind, object: &Map<String, Value>) -> Option<Logical> {
    let name = object.get("logicalType")?.as_str()?;
    let names: &[&'static str] = match kind {
        Kind::Int => &["date"],
        Kind::Long => &[
            "timestamp-millis",
            "timestamp-micros",
            "timestamp-nanos",
            "local-timestamp-millis",
            "local-timestamp-micros",
            "local-timestamp-nanos",
        ],
        Kind::Bytes | Kind::Fixed(1..=32) if name == "decimal" => {
            let precision = object.get("precision")?.as_u64()?;
            let scale = object.get("scale").map_or(Some(0), Value::as_u64)?;
            let fitting = if let Kind::Fixed(size) = kind {
                ((8 * size - 1) as f64 * 2f64.log10()) as u64
            } else {
                MAX_PRECISION
            };
            return ((1..=fitting).contains(&precision) && scale <= precision)
                .then_some(Logical::Decimal { precision, scale });
        }
        Kind::Fixed(16) => &["uuid"],
        _ => &[],
    };
    names.iter().find(|known| **known == name).map(|name| Logical::Named(name))
}

fn meaning(object: &Map<String, Value>) -> Meaning {
    let number = |own: &str, connects: &str| {
        let by_connect = || object.get("connect.parameters")?[connects].as_str()?.parse().ok();
        object.get(own).and_then(Value::as_i64).or_else(by_connect)
    };
    let (scale, precision) = (number("scale", "scale"), number("precision", "connect.decimal.precision"));
    let names = ["connect.name", "logicalType"].into_iter().filter_map(|key| object.get(key)?.as_str());
    let mut meanings = names.map(|name| Meaning::named(name, scale, precision));
    meanings.find(|meaning| *meaning != Meaning::Plain).unwrap_or_default()
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") }
}

fn need<'a>(object: &'a Map<String, Value>, key: &str) -> Result<&'a Value, String> {
    object.get(key).ok_or_else(|| format!("a type or field lacks `{key}`"))
}

/// A name. It is copied at each use, so it is bounded.
fn text<'a>(object: &'a Map<String, Value>, key: &str) -> Result<&'a str, String> {
    let text = need(object, key)?.as_str().filter(|text| text.len() <= 1024);
    text.ok_or_else(|| format!("a `{key}` is not a string of at most 1,024 bytes"))
}

fn list<'a>(object: &'a Map<String, Value>, key: &str) -> Result<&'a Vec<Value>, String> {
    need(object, key)?.as_array().ok_or_else(|| format!("`{key}` is not a list"))
}
