//! What a format declares.

use std::ops::Range;

use serde::{Serialize, Serializer};
use wasmill_api::config::{Checked, Key, Node, Table};
use wasmill_api::{ColumnType, Fault, Helpers, Schema, SplitReader};

use crate::messages::{FieldReader, MessageDecoding, MessageEncoder, MessageEncoding};
use crate::text::RecordDecoder;
use crate::{Compression, Container, DataFile, Decoding, FORMATS, Footer, ReadOptions, SinkSchema, TextEncoder};

/// How the records of a file, or the messages of a topic, are spelled.
#[derive(Clone, Copy, derive_more::Debug, derive_more::Deref)]
#[debug("{}", _0.name)]
#[deref(forward)]
pub struct Format(pub(crate) &'static Spec);

type Made<T> = Result<Box<T>, Fault>;
type Infer = fn(&dyn DataFile, Decoding) -> Result<Schema, Fault>;
type OpenContainer = fn(&dyn DataFile, &Decoding, Range<u64>, Option<&[u8]>) -> Made<dyn SplitReader>;
type MakeDecoder = fn(&MessageDecoding<'_>) -> Made<dyn FieldReader>;
type MakeEncoder = fn(&MessageEncoding<'_>) -> Made<dyn MessageEncoder>;

pub struct Spec {
    /// The value of `format`.
    pub name: &'static str,
    /// What plans store, where that differs.
    pub stored_name: Option<&'static str>,
    /// What it is called where a record is not a line, if not by its name alone.
    pub message_name: Option<&'static str>,
    /// Stands for it in a file's stored position.
    pub number: u8,
    /// Sinks give their files the first. A source takes any for this format, unless an earlier one has it too.
    pub extensions: &'static [&'static str],
    /// The keys that only a source of this format has.
    pub keys: &'static [Key],
    pub read_keys: fn(Table<'_>, &mut ReadOptions) -> Checked<()>,
    /// A record is the value of one column, by default this one.
    pub sole_column: Option<(&'static str, ColumnType)>,
    /// Its records say what has changed.
    pub has_changes: bool,
    /// A file names its columns before its first record.
    pub has_header: bool,
    /// `split-size` may divide a file.
    pub is_divisible: bool,
    /// A message needs a schema from outside: that of a registry, or for Protobuf a file.
    pub needs_registry: bool,
    pub reader: Option<Reader>,
    pub(crate) infer: Option<Infer>,
    pub writer: Option<Writer>,
    pub decoder: Option<MakeDecoder>,
    pub encoder: Option<MakeEncoder>,
}

/// How a file is read.
#[derive(Clone, Copy)]
pub enum Reader {
    /// As records that end with a line. It is given the file's name.
    Text(fn(&str, &Decoding) -> Made<dyn RecordDecoder>),
    /// By a reader of its own, which is given the split's bytes and position.
    Container(OpenContainer),
}

/// How a file is written.
#[derive(Clone, Copy)]
pub enum Writer {
    Text(fn(&SinkSchema) -> Box<dyn TextEncoder>),
    /// One that has a footer cannot be appended to.
    Container(fn(&SinkSchema, Option<Compression>, &Helpers) -> Made<dyn Container>, Option<Footer>),
}

impl Spec {
    /// One that can do nothing, for others to start from.
    pub(crate) const NONE: Self = Self {
        name: "",
        stored_name: None,
        message_name: None,
        number: 0,
        extensions: &[],
        keys: &[],
        read_keys: |_, _| Ok(()),
        sole_column: None,
        has_changes: false,
        has_header: false,
        is_divisible: false,
        needs_registry: false,
        reader: None,
        infer: None,
        writer: None,
        decoder: None,
        encoder: None,
    };
}

impl Format {
    /// The one that `node` names, among those that `fit`.
    pub fn read(node: &Node, fit: impl Fn(&Spec) -> bool) -> Checked<Self> {
        node.choice(&Vec::from_iter(FORMATS.iter().filter(|it| fit(it)).map(|&it| (it.name, it))))
    }

    /// As [`Self::read`], for messages.
    pub fn read_for_messages(node: &Node, fit: impl Fn(&Spec) -> bool) -> Checked<Self> {
        let names = |&format: &Self| format.names().map(move |name| (name, format));
        node.choice(&Vec::from_iter(FORMATS.iter().filter(|it| fit(it)).flat_map(names)))
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.message_name.into_iter().chain([self.name])
    }

    /// The one that an extension stands for.
    pub fn of_extension(extension: &str) -> Option<Self> {
        FORMATS.iter().copied().find(|it| it.reader.is_some() && it.extensions.contains(&extension))
    }

    /// The one that a [`Spec::number`] stands for.
    pub fn of_number(number: u8) -> Option<Self> {
        FORMATS.iter().copied().find(|it| it.reader.is_some() && it.number == number)
    }

    /// Whether its files are other than lines of text.
    pub fn is_container(self) -> bool {
        matches!(self.reader, Some(Reader::Container(_)))
    }

    pub fn footer(self) -> Option<Footer> {
        if let Some(Writer::Container(_, footer)) = self.writer { footer } else { None }
    }

    /// Its name at the start of a sentence.
    pub fn title(self) -> String {
        let name = self.stored_name.unwrap_or(self.name);
        name[..1].to_uppercase() + &name[1..]
    }
}

impl PartialEq for Format {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Serialize for Format {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.stored_name.unwrap_or(self.name).serialize(serializer)
    }
}
