//! Types as job files, manifests and checkpoints spell them.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use super::{ColumnType, Field, MAX_DECIMAL_PRECISION, MAX_NESTING, too_deep};
use crate::quoted;

const PLAIN: [(&str, ColumnType); 8] = [
    ("bool", ColumnType::Bool),
    ("int64", ColumnType::Int64),
    ("float64", ColumnType::Float64),
    ("timestamp", ColumnType::Timestamp),
    ("date", ColumnType::Date),
    ("string", ColumnType::String),
    ("bytes", ColumnType::Bytes),
    ("json", ColumnType::Json),
];

fn is_bare(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// A field's name within a type: bare if it can be, and otherwise a JSON string.
pub fn field_spelling(name: &str) -> Cow<'_, str> {
    if name.chars().all(is_bare) { name.into() } else { serde_json::Value::from(name).to_string().into() }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::List(item) => write!(f, "list<{item}>"),
            Self::Struct(fields) => {
                let field = |field: &Field| format!("{}: {}", field_spelling(&field.name), field.column_type);
                write!(f, "struct<{}>", Vec::from_iter(fields.iter().map(field)).join(", "))
            }
            _ => f.pad(PLAIN.iter().find(|(_, plain)| plain == self).ok_or(fmt::Error)?.0),
        }
    }
}

impl FromStr for ColumnType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parser = Parser { rest: text };
        let parsed = parser.column_type(0)?;
        if parser.rest.is_empty() { Ok(parsed) } else { Err(parser.expected("the end of the type")) }
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn column_type(&mut self, depth: usize) -> Result<ColumnType, String> {
        let start = self.rest;
        match self.word() {
            "list" | "struct" if depth == MAX_NESTING => Err(too_deep()),
            "list" => {
                self.need('<', "`<`, as in list<string>")?;
                let item = self.column_type(depth + 1)?;
                self.need('>', "`>`")?;
                ColumnType::list(item)
            }
            "struct" => {
                self.need('<', "`<`, as in struct<id: int64, name: string>")?;
                let mut fields = vec![self.field(depth + 1)?];
                while self.takes(',') {
                    fields.push(self.field(depth + 1)?);
                }
                self.need('>', "`,` or `>`")?;
                ColumnType::structure(fields)
            }
            "decimal" => self.decimal().ok_or_else(|| {
                let text = start.split_inclusive(')').next().unwrap_or_default();
                format!(
                    "{text:?} is not a valid decimal; write decimal(p,s) with p from 1 to {MAX_DECIMAL_PRECISION} and s \
                     at most p"
                )
            }),
            word => PLAIN.iter().find(|(name, _)| *name == word).map(|(_, plain)| *plain).ok_or_else(|| {
                format!(
                    "unknown type {:?}; the types are bool, int64, float64, decimal(p,s), timestamp, date, string, \
                     bytes, json, list<TYPE> and struct<NAME: TYPE, ...>",
                    if depth == 0 { start } else { word }
                )
            }),
        }
    }

    fn decimal(&mut self) -> Option<ColumnType> {
        let precision = self.takes('(').then(|| self.word().parse().ok())??;
        let scale = self.takes(',').then(|| self.word().parse().ok())??;
        let is_valid = self.takes(')') && (1..=MAX_DECIMAL_PRECISION).contains(&precision) && scale <= precision;
        is_valid.then_some(ColumnType::Decimal { precision, scale })
    }

    fn field(&mut self, depth: usize) -> Result<Field, String> {
        let name = match self.word() {
            "" => {
                let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
                let name = strings.next().and_then(Result::ok).ok_or_else(|| self.expected("a field's name"))?;
                self.rest = &self.rest[strings.byte_offset()..];
                name
            }
            bare => bare.to_owned(),
        };
        self.need(':', "`:` after a field's name, which needs double quotes unless it is letters, digits and `_`")?;
        Ok(Field::new(name, self.column_type(depth)?))
    }

    fn word(&mut self) -> &'a str {
        let (text, word) = (self.rest.trim_start(), |text: &str| text.find(|it| !is_bare(it)).unwrap_or(text.len()));
        let (word, rest) = text.split_at(word(text));
        self.rest = rest;
        word
    }

    fn takes(&mut self, mark: char) -> bool {
        self.rest.trim_start().strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    fn need(&mut self, mark: char, wanted: &str) -> Result<(), String> {
        if self.takes(mark) { Ok(()) } else { Err(self.expected(wanted)) }
    }

    fn expected(&self, wanted: &str) -> String {
        match self.rest.trim() {
            "" => format!("the type ends where it needs {wanted}"),
            rest => format!("the type has {} where it needs {wanted}", quoted(rest)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<String, String> {
        text.parse::<ColumnType>().map(|parsed| parsed.to_string())
    }

    #[test]
    fn a_type_is_spelled_one_way_whatever_its_spaces() {
        let spelled = r#"list<struct<id: int64, "a \"b\", c>": list<decimal(9,2)>, 1st: date>>"#;
        assert_eq!(parse(spelled).unwrap(), spelled);
        assert_eq!(
            parse(r#"list < struct<"id":int64 ,"a \"b\", c>" : list<decimal( 9, 2 )>,1st:date> >"#),
            parse(spelled)
        );
    }

    #[test]
    fn a_mistake_in_a_type_is_named() {
        let nested = |depth| format!("{}bool{}", "list<".repeat(depth), ">".repeat(depth));
        assert!(parse(&nested(MAX_NESTING)).is_ok());
        let wide = format!("struct<{}>", Vec::from_iter((0..4097).map(|it| format!("f{it}: bool"))).join(","));
        for (text, words) in [
            ("list<int>", "unknown type \"int\""),
            ("list", "ends where it needs `<`"),
            ("list<bool", "ends where it needs `>`"),
            ("list<bool>>", "has `>` where it needs the end"),
            ("struct<>", "a field's name"),
            ("struct<a b: bool>", "needs double quotes"),
            ("struct<a: bool, a: date>", "two fields named `a`"),
            ("struct<\"\": bool>", "each needs a name"),
            ("list<decimal(2,3)>", "\"decimal(2,3)\" is not a valid decimal"),
            (&nested(100_000), "at most 16 deep"),
            (&wide, "at most 4096 fields"),
        ] {
            assert!(parse(text).unwrap_err().contains(words), "{:?}", parse(text));
        }
    }
}
