//! A job file as a tree of values that know their place, with variables and overrides applied.

use std::rc::Rc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};
use wasmill_api::config::{Checked, Flaw, Node, Place, Value, is_variable_name};
use wasmill_api::{display_size, quoted};

use crate::JobText;

/// The size of the largest job file.
pub const MAX_JOB_BYTES: usize = 4 << 20;

/// Bounds every recursion over the tree, and over a module's config.
pub(crate) const MAX_DEPTH: usize = 32;

pub(super) fn parse(job: &JobText) -> Checked<Node> {
    if job.text.len() > MAX_JOB_BYTES {
        let message = format!("a job file may be at most {}", display_size(MAX_JOB_BYTES as u64));
        return Err(Place::Job.flaw(message).hint("is this a data file?"));
    }
    let table = DeTable::parse(job.body()).map_err(|error| {
        let place = error.span().map_or(Place::Job, |span| Place::File(span.start));
        place.flaw(format!("not valid TOML: {}", error.message()))
    })?;
    let entries = Converter { job, fixed_place: None }.entries(table.get_ref(), 0)?;
    let mut root = Node::new("".into(), Place::Job, Value::Table(entries));
    for (index, assignment) in job.overrides.iter().enumerate() {
        apply_override(&mut root, assignment, job, Place::Override(index))?;
    }
    Ok(root)
}

struct Converter<'a> {
    job: &'a JobText<'a>,
    /// Stands for every span, when the text is not the file's.
    fixed_place: Option<Place>,
}

impl Converter<'_> {
    fn place<T>(&self, spanned: &Spanned<T>) -> Place {
        self.fixed_place.unwrap_or(Place::File(spanned.span().start))
    }

    fn entries(&self, table: &DeTable, depth: usize) -> Checked<Vec<Node>> {
        let mut entries = Vec::with_capacity(table.len());
        for (key, value) in table {
            let node = self.node(key.get_ref().as_ref().into(), value, depth + 1)?;
            entries.push(Node { key_place: self.place(key), ..node });
        }
        Ok(entries)
    }

    fn node(&self, key: Rc<str>, value: &Spanned<DeValue>, depth: usize) -> Checked<Node> {
        let place = self.place(value);
        if depth > MAX_DEPTH {
            return Err(too_deep(place));
        }
        let out_of_range = || Value::Unusable(place.flaw(format!("the number for {} is out of range", quoted(&key))));
        let value = match value.get_ref() {
            DeValue::String(text) => return Ok(self.string(key, place, text)),
            DeValue::Integer(number) => {
                i64::from_str_radix(number.as_str(), number.radix()).map_or_else(|_| out_of_range(), Value::Integer)
            }
            DeValue::Float(number) => {
                number.as_str().parse().ok().filter(|x: &f64| x.is_finite()).map_or_else(out_of_range, Value::Float)
            }
            DeValue::Boolean(flag) => Value::Bool(*flag),
            DeValue::Datetime(time) => Value::String(time.to_string()),
            DeValue::Array(items) => {
                Value::List(items.iter().map(|item| self.node(key.clone(), item, depth + 1)).collect::<Checked<_>>()?)
            }
            DeValue::Table(table) => Value::Table(self.entries(table, depth)?),
        };
        Ok(Node::new(key, place, value))
    }

    fn string(&self, key: Rc<str>, place: Place, text: &str) -> Node {
        match expand(text, self.job.variable, place) {
            Ok(expanded) => {
                let untyped = (expanded != text).then(|| expanded.clone());
                Node { untyped, ..Node::new(key, place, Value::String(expanded)) }
            }
            Err(flaw) => Node::new(key, place, Value::Unusable(flaw)),
        }
    }
}

fn too_deep(place: Place) -> Flaw {
    place.flaw(format!("tables and lists may be nested at most {MAX_DEPTH} deep"))
}

/// Replaces `${VAR}` and `${VAR:-default}`, once: a value is never expanded in its turn.
fn expand(text: &str, variable: &dyn Fn(&str) -> Option<String>, place: Place) -> Checked<String> {
    let malformed = |message: String| place.flaw(message).hint("write `$${` for a literal `${`");
    let mut expanded = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        expanded += before;
        if before.ends_with('$') {
            expanded.push('{');
            rest = after;
            continue;
        }
        let (inside, after) = after.split_once('}').ok_or_else(|| malformed("`${` has no closing `}`".into()))?;
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        if !is_variable_name(name) {
            return Err(malformed(format!("{} is not the name of a variable", quoted(name))));
        }
        if inside.contains("${") {
            return Err(place.flaw("a variable's default cannot hold another variable"));
        }
        match (variable(name), default) {
            (Some(value), _) if !value.is_empty() || default.is_none() => expanded += &value,
            (_, Some(default)) => expanded += default,
            (_, None) => {
                let hint = format!("set it, or give a default: {}", quoted(&format!("${{{name}:-default}}")));
                return Err(place.flaw(format!("the variable {} is not set", quoted(name))).hint(hint));
            }
        }
        rest = after;
    }
    Ok(expanded + rest)
}

fn apply_override(root: &mut Node, assignment: &str, job: &JobText, place: Place) -> Checked<()> {
    let parts = assignment.split_once('=').and_then(|(path, text)| Some((parse_path(path)?, text)));
    let (path, text) = parts.ok_or_else(|| place.flaw("`--set` takes `path.to.key=value`"))?;
    if path.len() > MAX_DEPTH {
        return Err(too_deep(place));
    }
    let mut node = root;
    for key in &path {
        let Value::Table(entries) = &mut node.value else {
            let message = format!("{} is not a table, so it has no key {}", quoted(&node.key), quoted(key));
            return Err(place.flaw(message).hint("set it as a whole"));
        };
        let index = entries.iter().position(|entry| entry.key == *key).unwrap_or_else(|| {
            entries.push(Node::new(key.clone(), place, Value::Table(Vec::new())));
            entries.len() - 1
        });
        node = &mut entries[index];
    }
    let converter = Converter { job, fixed_place: Some(place) };
    *node = match DeValue::parse(text) {
        Ok(value) => converter.node(node.key.clone(), &value, path.len())?,
        Err(_) => converter.string(node.key.clone(), place, text),
    };
    if matches!(node.value, Value::Integer(_) | Value::Float(_) | Value::Bool(_)) {
        node.untyped = Some(text.to_owned());
    }
    Ok(())
}

/// The parts of a TOML dotted key.
fn parse_path(path: &str) -> Option<Vec<Rc<str>>> {
    let line = format!("{path} = 0");
    let document = DeTable::parse(&line).ok().filter(|_| !path.contains('\n'))?;
    let mut table = document.get_ref();
    let mut keys = Vec::new();
    loop {
        let (key, value) = table.iter().next()?;
        keys.push(key.get_ref().as_ref().into());
        match value.get_ref() {
            DeValue::Table(inner) => table = inner,
            _ => return Some(keys),
        }
    }
}
