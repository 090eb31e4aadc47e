//! Delimited text.

pub mod cells;
mod header;
mod infer;
mod read;
mod write;

use wasmill_api::config::Kind::*;
use wasmill_api::config::{Checked, Key, MAX_COLUMNS, Node, Table};

use self::write::CsvEncoder;
use crate::{Format, ReadOptions, Reader, Spec, Writer};

impl Format {
    /// It cannot be divided, since a line end may lie in quotes.
    pub const CSV: Self = Self(&Spec {
        name: "csv",
        extensions: &["csv", "tsv", "tab", "psv"],
        keys: KEYS,
        read_keys,
        has_header: true,
        reader: Some(Reader::Text(|name, decoding| Ok(Box::new(read::Csv::new(name, decoding)?)))),
        infer: Some(infer::columns),
        writer: Some(Writer::Text(|it| Box::new(CsvEncoder { schema: it.schema.clone(), for_spreadsheets: false }))),
        ..Spec::NONE
    });

    /// For spreadsheets: no text in it is a formula.
    pub const EXCEL_CSV: Self = Self(&Spec {
        name: "excel-csv",
        extensions: &["csv"],
        has_header: true,
        writer: Some(Writer::Text(|it| Box::new(CsvEncoder { schema: it.schema.clone(), for_spreadsheets: true }))),
        ..Spec::NONE
    });
}

const KEYS: &[Key] = &[
    Key("delimiter", Text, "Between CSV cells"),
    Key("header", List(&Text), "The names of the columns of a CSV file without a header line"),
    Key("nulls", List(&Text), "More CSV cells that mean null"),
    Key("quotes", OneOf("doubled backslash none"), "How a quote is written within a quoted CSV cell"),
    Key("quoted-empty", OneOf("null string"), "What a CSV cell of two quotes is"),
    Key("trim", Flag, "Drops padding around CSV cells, and rows of only empty cells"),
];

fn read_keys(step: Table, options: &mut ReadOptions) -> Checked<()> {
    let strings = |node: &Node| node.items(MAX_COLUMNS)?.iter().map(Node::owned_string).collect();
    options.delimiter = step.read("delimiter", delimiter)?;
    options.header = step.read("header", |node| header(node).and_then(strings))?;
    options.quotes = step.read("quotes", Node::variant)?;
    options.quoted_empty = step.read("quoted-empty", Node::variant)?;
    options.trim = step.read("trim", Node::boolean)?;
    step.update("nulls", &mut options.nulls, strings)
}

fn header(node: &Node) -> Checked<&Node> {
    if node.boolean().is_ok() || node.items(MAX_COLUMNS)?.is_empty() {
        let flaw = node.must_be("a list of the names of all the file's columns");
        return Err(flaw.hint("leave it out if the file has a header line"));
    }
    Ok(node)
}

fn delimiter(node: &Node) -> Checked<char> {
    match node.string()?.as_bytes() {
        [byte] if !b"\"\r\n".contains(byte) => Ok(char::from(*byte)),
        _ => Err(node.must_be("one ASCII character other than a quote or a line end").hint("a tab is \"\\t\"")),
    }
}
