//! What the target in `fuzz/` calls, and a seeded test too.

use std::sync::Arc;

use wasmill_api::{ColumnType, change};

use super::changes::Decoder;
use super::output::{Piece, Rows};
use super::pgoutput::Parser;
use super::position::Position;
use super::selection::{Gives, Selection};
use super::snapshot::Lines;
use crate::catalog::{Attribute, Relation};
use crate::types;

/// The table of every input. Its columns are named `a` to `h`, and the first is its key.
pub(super) fn selection(gives: Gives) -> Selection {
    // int8, text, numeric(9,2), timestamptz, bytea, jsonb, float8[] and text[][].
    let types = [(20, 0), (25, 0), (1700, 0), (1184, 0), (17, 0), (3802, 0), (701, 1), (25, 2)];
    let attribute = |(letter, (type_oid, lists)): (u8, (u32, usize))| {
        let (spelling, item) = types::of_builtin(type_oid, (9 << 16) + 2 + 4);
        Attribute {
            name: char::from(letter).into(),
            number: letter.into(),
            type_oid,
            type_name: String::new(),
            not_null: false,
            has_default: false,
            identity: None,
            is_generated: false,
            collation: None,
            spelling,
            column_type: (0..lists).fold(item, |item, _| ColumnType::list(item).expect("it is shallow")),
        }
    };
    let columns = Vec::from_iter((b'a'..).zip(types).map(attribute));
    let fields = columns.iter().map(|column| column.field().into()).collect();
    let relation =
        Relation { oid: 1, name: "t".into(), kind: b'r', columns, primary_key: vec![0], unique_key: vec![0] };
    Selection::of(Arc::new(relation), fields, gives).expect("it has these columns")
}

/// Decodes the plugin's messages from `position` on, up to the first that is damaged.
pub(super) fn decode(selection: &Selection, messages: &[&[u8]], position: Position) -> Piece {
    let mut rows = Rows::new(selection, position).expect("its columns are valid");
    let (mut decoder, mut parser) = (Decoder::new(selection), Parser::default());
    for message in messages {
        let payload = [&[b'w'; 25], *message].concat();
        if parser.parse(&payload).and_then(|message| decoder.apply(message, None, &mut rows)).is_err() {
            break;
        }
    }
    whole(&mut rows)
}

fn whole(rows: &mut Rows) -> Piece {
    let piece = rows.finish().expect("a refused row leaves nothing behind");
    let batch = &piece.batch;
    assert!(batch.columns.iter().all(|column| column.len() == batch.rows && column.to_data().validate_full().is_ok()));
    assert!(batch.changes.as_ref().is_none_or(|changes| changes.len() == batch.rows));
    let is_first_half = |row: &usize| batch.change(*row) == change::UPDATE_BEFORE;
    assert!((0..batch.rows).filter(is_first_half).all(|row| batch.change(row + 1) == change::UPDATE_AFTER));
    piece
}

/// `data` is a byte that picks the kind of output, and then messages with a `|` between them. Every batch must be valid,
/// and a stream that is cut after any message must give the same number of records when it is sent again.
pub fn pgoutput(data: &[u8]) {
    let [kind, rest @ ..] = data else { return };
    let selection = selection([Gives::Table, Gives::Upserts, Gives::Changelog][usize::from(*kind) % 3]);
    let messages = Vec::from_iter(rest.split(|&byte| byte == b'|'));
    let records = |piece: &Piece| piece.batch.rows + piece.rejects.len();
    let all = decode(&selection, &messages, Position::default());
    let is_one_transaction = messages.iter().filter(|it| matches!(it.first(), Some(b'B' | b'C'))).count() == 1;
    if is_one_transaction {
        let first = decode(&selection, &messages[..usize::from(*kind) % messages.len()], Position::default());
        let rest = decode(&selection, &messages, first.position.clone());
        assert_eq!((records(&first) + records(&rest), rest.position), (records(&all), all.position));
    }
    let mut rows = Rows::new(&selection, Position::default()).expect("its columns are valid");
    let mut lines = Lines::new(&selection);
    _ = messages.iter().try_for_each(|line| lines.push(&[*line, b"\n\t\t\t\t\t\t\t"].concat(), &mut rows));
    whole(&mut rows);
}
