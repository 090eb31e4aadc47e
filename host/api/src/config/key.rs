//! Declares the keys of a table. The same lists refuse unknown keys and make the JSON Schema.

/// A key's name, the kind of its value, and what it means.
#[derive(Clone, Copy)]
pub struct Key(pub &'static str, pub Kind, pub &'static str);

/// As much of a key's value as an editor checks.
#[derive(Clone, Copy)]
pub enum Kind {
    /// A string.
    Text,
    /// A string, or a reference to a secret.
    Secret,
    /// A whole number.
    Count,
    /// Any number.
    Number,
    /// True or false.
    Flag,
    /// A length of time, or `off`.
    Time,
    /// A length of time, or a number of weeks or months.
    Period,
    /// A number of bytes.
    Size,
    /// One of these words, which have spaces between them.
    OneOf(&'static str),
    /// One of the words that a function gives.
    Named(fn() -> Vec<&'static str>),
    /// A list, or one of its items alone.
    List(&'static Kind),
    /// A table whose keys the user chooses.
    Map(&'static Kind),
    /// Any table.
    Object,
    /// A table of these groups of keys.
    Keys(&'static [&'static [Key]]),
    /// Any of these.
    Either(&'static [Kind]),
}

/// The keys of a reference to a secret.
pub const SECRET: &[Key] = &[
    Key("secret", Kind::Text, "The environment variable that holds the value"),
    Key("secret-file", Kind::Text, "The file that holds the value"),
];
