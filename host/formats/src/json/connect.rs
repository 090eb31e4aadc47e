//! The envelope that Kafka Connect puts around JSON by default: an object of `schema` and `payload`.

use jiter::Jiter;
use serde_json::Value;

use crate::value::meaning::{ITEMS, Meaning, Meanings};

/// What Connect's older releases write for a tombstone.
pub const NO_VALUE: &[u8] = br#"{"schema":null,"payload":null}"#;

#[derive(Default)]
pub struct Envelope {
    /// All that came before the last payload. A schema is mostly the last one, and is larger than its payload.
    lead: Vec<u8>,
    schema: Vec<u8>,
    pub meanings: Meanings,
}

impl Envelope {
    /// The payload, if the record is an envelope; and whether its schema is another than the last one's.
    pub fn open<'a>(&mut self, record: &'a [u8]) -> Option<(&'a [u8], bool)> {
        // Comparing no bytes at an empty vector's address is slow with AVX-512.
        if !self.lead.is_empty()
            && let Some(rest) = record.strip_prefix(&self.lead[..])
        {
            return Some((rest.trim_ascii_end().strip_suffix(b"}")?.trim_ascii(), false));
        }
        let mut json = Jiter::new(record).with_allow_inf_nan();
        let value = |json: &mut Jiter<'a>| {
            let start = json.peek().map(|_| json.current_index()).ok()?;
            json.next_skip().map(|()| start..json.current_index()).ok()
        };
        let is_schema_first = match json.next_object().ok()?? {
            "schema" => true,
            "payload" => false,
            _ => return None,
        };
        let first = value(&mut json)?;
        json.next_key().ok()?.filter(|key| *key == if is_schema_first { "payload" } else { "schema" })?;
        let second = value(&mut json)?;
        (json.next_key().ok()?.is_none() && json.finish().is_ok()).then_some(())?;
        let (schema, payload) = if is_schema_first { (first, second) } else { (second, first) };
        let is_new = record[schema.clone()] != self.schema;
        if is_new {
            let parsed: Value = serde_json::from_slice(&record[schema.clone()]).ok()?;
            (parsed.is_null() || parsed["type"].is_string()).then_some(())?;
            (self.schema, self.meanings) = (record[schema].to_vec(), Vec::new());
            gather(&parsed, &mut Vec::new(), &mut self.meanings);
        }
        self.lead = if is_schema_first { record[..payload.start].to_vec() } else { Vec::new() };
        Some((&record[payload], is_new))
    }
}

fn gather(schema: &Value, path: &mut Vec<String>, meanings: &mut Meanings) {
    let number = |name: &str| schema["parameters"][name].as_str()?.parse().ok();
    let name = schema["name"].as_str().unwrap_or_default();
    match Meaning::named(name, number("scale"), number("connect.decimal.precision")) {
        Meaning::Plain if schema["type"] == "bytes" => return meanings.push((path.clone(), Meaning::Bytes)),
        Meaning::Plain => {}
        meaning => return meanings.push((path.clone(), meaning)),
    }
    let fields = schema["fields"].as_array().into_iter().flatten();
    let fields = fields.map(|field| (field["field"].as_str().unwrap_or_default(), field));
    for (key, part) in fields.chain(schema.get("items").map(|items| (ITEMS, items))) {
        path.push(key.to_owned());
        gather(part, path, meanings);
        path.pop();
    }
}

/// Whether these paths of a job's columns name the envelope's own parts, so that it is not to be opened. They are
/// those of all the declared columns, so that pruning one changes no other's value.
pub fn is_named(paths: Vec<Vec<&str>>) -> bool {
    // Beside other fields, a plain `payload` is the row's own, as in an outbox table.
    let is_outer = |path: &Vec<&str>| matches!(path[0], "schema" | "payload");
    paths.iter().any(|path| is_outer(path) && (path.len() > 1 || paths.iter().all(is_outer)))
}
