//! Reads the tree's values as the types that keys demand.

#![expect(missing_docs, reason = "a reader is named for what it reads")]

use std::ops::RangeInclusive;
use std::time::Duration;

use chrono::format::{Item, StrftimeItems};

use super::{Checked, Flaw, Key, MAX_COLUMNS, Name, Node, Place, SECRET, Value, is_variable_name};
use crate::{ObjectUrl, Text, display_size, parse_duration, parse_size, quoted, repeated, suggest};

impl Node {
    /// Says that the value must be something else.
    pub fn must_be(&self, wanted: impl AsRef<str>) -> Flaw {
        match &self.value {
            Value::Unusable(flaw) => flaw.clone(),
            _ => self.place.flaw(format!("{} must be {}", quoted(&self.key), wanted.as_ref())),
        }
    }

    pub fn is_table(&self) -> bool {
        matches!(self.value, Value::Table(_))
    }

    /// The entry of a table whose keys have not been checked.
    pub fn child(&self, key: &str) -> Option<&Node> {
        self.entries().ok()?.iter().find(|entry| &*entry.key == key)
    }

    pub fn string(&self) -> Checked<&str> {
        match (&self.value, &self.untyped) {
            (Value::String(text), _) | (_, Some(text)) => Ok(text),
            _ if self.is_secret() => Err(self
                .must_be("a plain string, since the plan shows it")
                .hint("secrets may stand in `path`, `store`, `config` and `variables`; here use `${VAR}`")),
            _ => Err(self.must_be("a string")),
        }
    }

    pub fn owned_string(&self) -> Checked<String> {
        self.string().map(str::to_owned)
    }

    /// A string that names something, and so is not empty.
    pub fn name(&self) -> Checked<Name> {
        match self.string()? {
            "" => Err(self.must_be("a string that is not empty")),
            text if text.contains('\0') => Err(self.must_be("a string without NUL characters")),
            text => Ok(Name { text: text.to_owned(), place: self.place }),
        }
    }

    /// Distinct names of columns.
    pub fn names(&self) -> Checked<Vec<Name>> {
        let names: Vec<Name> = self.items(MAX_COLUMNS)?.iter().map(Node::name).collect::<Checked<_>>()?;
        match repeated(&names, |name| &name.text) {
            Some(name) => Err(name.place.flaw(format!("{} lists {name} twice", quoted(&self.key)))),
            None => Ok(names),
        }
    }

    /// The columns of a key: at least one.
    pub fn key_columns(&self) -> Checked<Vec<Name>> {
        let names = self.names()?;
        if names.is_empty() { Err(self.must_be("at least one column")) } else { Ok(names) }
    }

    /// Columns of two sides that must be equal: names that both have, or the second's for each of the first's.
    pub fn column_pairs(&self) -> Checked<Vec<(Name, Name)>> {
        if !self.is_table() {
            return Ok(self.key_columns()?.into_iter().map(|name| (name.clone(), name)).collect());
        }
        self.some_entries(MAX_COLUMNS)?.iter().map(|pair| Ok((super::column_name(pair)?, pair.name()?))).collect()
    }

    /// The items of a list. Any other value is a list of one.
    pub fn items(&self, most: usize) -> Checked<&[Node]> {
        match &self.value {
            Value::List(items) if items.len() > most => Err(self.must_be(format!("a list of at most {most} items"))),
            Value::List(items) => Ok(items),
            _ => Ok(std::slice::from_ref(self)),
        }
    }

    /// The entries of a table whose keys the user chooses.
    pub fn entries(&self) -> Checked<&[Node]> {
        match &self.value {
            Value::Table(entries) => Ok(entries),
            _ => Err(self.must_be("a table")),
        }
    }

    /// As [`Self::entries`], with at least one and at most `most`.
    pub fn some_entries(&self, most: usize) -> Checked<&[Node]> {
        let entries = self.entries()?;
        if (1..=most).contains(&entries.len()) {
            return Ok(entries);
        }
        Err(self.must_be(format!("a table of 1 to {most} entries")))
    }

    /// A table that may hold only the keys in `groups`.
    pub fn table(&self, groups: &[&[Key]]) -> Checked<Table<'_>> {
        let known = || groups.iter().flat_map(|group| group.iter().map(|key| key.0));
        match self.entries()?.iter().find(|entry| !known().any(|key| key == &*entry.key)) {
            Some(Node { key, key_place, .. }) => {
                let within = if self.key.is_empty() { String::new() } else { format!(" in {}", quoted(&self.key)) };
                let message = format!("unknown key {}{within}", quoted(key));
                Err(key_place.flaw(message).hint(suggest(key, "keys here", known())))
            }
            None => Ok(Table(self)),
        }
    }

    pub fn boolean(&self) -> Checked<bool> {
        match self.value {
            Value::Bool(flag) => Ok(flag),
            _ => self.retyped().ok_or_else(|| self.must_be("true or false")),
        }
    }

    pub fn integer<T>(&self, range: RangeInclusive<T>) -> Checked<T>
    where
        T: TryFrom<i64> + PartialOrd + std::fmt::Display,
    {
        let number = if let Value::Integer(number) = self.value { Some(number) } else { self.retyped() };
        let number = number.and_then(|number| T::try_from(number).ok()).filter(|number| range.contains(number));
        number.ok_or_else(|| self.must_be(format!("a whole number from {} to {}", range.start(), range.end())))
    }

    pub fn number(&self, range: RangeInclusive<f64>) -> Checked<f64> {
        let number = match self.value {
            Value::Integer(number) => Some(number as f64),
            Value::Float(number) => Some(number),
            _ => self.retyped(),
        };
        let number = number.filter(|number| range.contains(number));
        number.ok_or_else(|| self.must_be(format!("a number from {} to {}", range.start(), range.end())))
    }

    fn retyped<T: std::str::FromStr>(&self) -> Option<T> {
        self.untyped.as_ref()?.trim().parse().ok()
    }

    pub fn duration(&self) -> Checked<Duration> {
        let text = self.string().map_err(|_| self.must_be("a duration in quotes, such as \"10s\""))?;
        parse_duration(text).map_err(|message| self.place.flaw(message))
    }

    /// A duration above zero.
    pub fn period(&self) -> Checked<Duration> {
        let duration = self.duration()?;
        if duration.is_zero() { Err(self.must_be("longer than zero")) } else { Ok(duration) }
    }

    pub fn size(&self, range: RangeInclusive<u64>) -> Checked<u64> {
        let bytes = match (&self.value, self.string()) {
            (Value::Integer(number), _) => u64::try_from(*number).ok(),
            (_, Ok(text)) => Some(parse_size(text).map_err(|message| self.place.flaw(message))?),
            _ => None,
        };
        let (least, most) = (display_size(*range.start()), display_size(*range.end()));
        bytes
            .filter(|bytes| range.contains(bytes))
            .ok_or_else(|| self.must_be(format!("a size from {least} to {most}")))
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Checked<T> {
        let text = self.string()?;
        choices.iter().find(|(name, _)| *name == text).map(|(_, choice)| *choice).ok_or_else(|| {
            let hint = suggest(text, "choices", choices.iter().map(|(name, _)| *name));
            self.place.flaw(format!("{} cannot be {}", quoted(&self.key), quoted(text))).hint(hint)
        })
    }

    /// The variant of `T` that has this name.
    pub fn variant<T: Copy + Into<&'static str> + strum::VariantArray>(&self) -> Checked<T> {
        self.choice(&Vec::from_iter(T::VARIANTS.iter().map(|&variant| (variant.into(), variant))))
    }

    /// What `read` gives, or nothing for `off`.
    pub fn or_off<T>(&self, read: impl Fn(&Self) -> Checked<T>) -> Checked<Option<T>> {
        if self.string().is_ok_and(|text| text == "off") {
            return Ok(None);
        }
        read(self).map(Some).map_err(|flaw| flaw.hint("`off` is allowed too"))
    }

    /// A `strftime` pattern.
    pub fn time_pattern(&self) -> Checked<String> {
        let pattern = self.name()?.text;
        if StrftimeItems::new(&pattern).any(|item| item == Item::Error) {
            return Err(self.must_be("a strftime pattern, such as \"%Y-%m-%d\""));
        }
        Ok(pattern)
    }

    pub fn is_secret(&self) -> bool {
        matches!(self.entries(), Ok([only]) if SECRET.iter().any(|key| key.0 == &*only.key))
    }

    /// A string, or a reference to a secret.
    pub fn text(&self) -> Checked<Text> {
        if !self.is_table() {
            return self.owned_string().map(Text::Plain);
        }
        let table = self.table(&[SECRET])?;
        match (table.get("secret"), table.get("secret-file")) {
            (Some(name), None) if is_variable_name(name.string()?) => Ok(Text::Secret { secret: name.owned_string()? }),
            (Some(name), None) => Err(name.must_be("the name of an environment variable")),
            (None, Some(path)) => Ok(Text::SecretFile { secret_file: path.name()?.text }),
            _ => Err(self.must_be("a string, `{ secret = \"VAR\" }` or `{ secret-file = \"PATH\" }`")),
        }
    }

    /// As [`Self::text`], and not empty. It may be an object store's URL. A `~` would silently name a folder beside the job file.
    pub fn path(&self) -> Checked<Text> {
        if self.is_table() {
            return self.text();
        }
        let path = self.name()?.text;
        let first = path.split('/').next().unwrap_or_default();
        if first == "~" {
            return Err(self.place.flaw("`~` is not expanded in a path").hint("write `${HOME}` in its place"));
        }
        match ObjectUrl::parse(&path).err().filter(|_| ObjectUrl::is_url(&path)) {
            // The line would show what may be a credential.
            Some(wanted) if path.contains(['@', '?']) => {
                Err(Place::Job.flaw(format!("{} must be {wanted}", quoted(&self.key))))
            }
            Some(wanted) => Err(self.must_be(wanted)),
            None => Ok(Text::Plain(path)),
        }
    }

    pub fn json(&self) -> Checked<serde_json::Value> {
        Ok(match &self.value {
            Value::String(text) => text.as_str().into(),
            Value::Integer(number) => (*number).into(),
            Value::Float(number) => (*number).into(),
            Value::Bool(flag) => (*flag).into(),
            Value::List(items) => items.iter().map(Node::json).collect::<Checked<_>>()?,
            Value::Table(entries) => {
                entries.iter().map(|entry| Ok((entry.key.to_string(), entry.json()?))).collect::<Checked<_>>()?
            }
            Value::Unusable(flaw) => return Err(flaw.clone()),
        })
    }
}

/// A duration from the job file, which is short enough to fit.
pub fn micros(duration: Duration) -> i64 {
    duration.as_micros() as i64
}

/// A table whose keys are all known.
#[derive(Clone, Copy)]
pub struct Table<'a>(pub &'a Node);

impl<'a> Table<'a> {
    /// Its own key, which for a step is its name.
    pub fn name(self) -> Name {
        Name { text: self.0.key.to_string(), place: self.0.key_place }
    }

    pub fn get(self, key: &str) -> Option<&'a Node> {
        self.0.child(key)
    }

    pub fn need(self, key: &str) -> Checked<&'a Node> {
        self.get(key).ok_or_else(|| self.0.key_place.flaw(format!("{} needs the key `{key}`", quoted(&self.0.key))))
    }

    /// Reads the key if it is there.
    pub fn read<T>(self, key: &str, reader: impl FnOnce(&'a Node) -> Checked<T>) -> Checked<Option<T>> {
        self.get(key).map(reader).transpose()
    }

    /// Overwrites `default` if the key is there.
    pub fn update<T>(self, key: &str, default: &mut T, reader: impl FnOnce(&'a Node) -> Checked<T>) -> Checked<()> {
        if let Some(value) = self.read(key, reader)? {
            *default = value;
        }
        Ok(())
    }

    /// As [`Self::forbid`], for declared keys.
    pub fn forbid_all<'k>(self, keys: impl IntoIterator<Item = &'k Key>, when: &str) -> Checked<()> {
        keys.into_iter().try_for_each(|key| self.forbid(&[key.0], when))
    }

    /// Refuses each of `keys`, which do not apply `when` something holds.
    pub fn forbid(self, keys: &[&str], when: &str) -> Checked<()> {
        match keys.iter().find_map(|key| self.get(key)) {
            Some(node) => Err(node.key_place.flaw(format!("{} does not apply {when}", quoted(&node.key)))),
            None => Ok(()),
        }
    }
}
