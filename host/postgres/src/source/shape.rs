//! What the catalog says of a table's rows, which its changes do not.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::selection::Selection;
use crate::connection::{Connection, Error, Row, literal};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    /// Those that are read, by their names in the job.
    pub columns: BTreeMap<String, Stamp>,
    /// The names that the job no longer reads. Rows may still be stored with them.
    pub former: BTreeSet<String>,
    /// The numbers of the key's columns.
    pub key: BTreeSet<i16>,
    /// No row that the job has passed had a column with a greater number.
    pub width: i16,
    /// The table itself, or its partitions.
    pub leaves: BTreeMap<u32, Leaf>,
    /// Every transaction before this one had ended.
    pub horizon: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub number: i16,
    /// The transaction that last altered the column.
    pub altered: u32,
    /// Those of the enums within its type.
    pub labels: BTreeMap<u32, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leaf {
    /// A truncate or a rewrite gives it another.
    pub file: u32,
    /// The transaction that made it part of the table.
    pub joined: u32,
}

/// One look at the catalog.
#[derive(Default)]
pub struct Sight {
    pub shape: Shape,
    /// The present name of each column.
    pub names: BTreeMap<i16, String>,
    /// An index still keeps the key unique.
    pub has_key: bool,
    /// The columns that were added with a value for the rows before them.
    pub defaulted: BTreeSet<String>,
    /// For each partition, the condition in SQL that a row was written before it joined the table.
    pub brought: BTreeMap<u32, String>,
}

impl Sight {
    pub fn take(connection: &mut Connection, selection: &Selection) -> Result<Self, Error> {
        let mut sight = Self::default();
        let mut stamps = BTreeMap::<i16, Stamp>::new();
        for row in connection.query(&query(selection))? {
            let (number, second) = (row.number(1).unwrap_or(0), row.number(2).unwrap_or(0));
            match row.text(0) {
                "column" => {
                    let stamp = stamps.entry(number).or_default();
                    (stamp.number, stamp.altered) = (number, second);
                    sight.names.insert(number, row.text(3).into());
                }
                "label" => _ = stamps.entry(number).or_default().labels.insert(second, row.text(3).into()),
                "leaf" => sight.add_leaf(&row),
                "default" => _ = sight.defaulted.insert(row.text(3).into()),
                "key" => sight.has_key = true,
                _ => (sight.shape.width, sight.shape.horizon) = (number, second),
            }
        }
        for (column, attribute) in selection.columns.iter().zip(&selection.attributes) {
            let stamp = stamps.get(&attribute.number).cloned().unwrap_or_default();
            sight.shape.columns.insert(column.field.name.clone(), stamp);
        }
        sight.shape.key = selection.key.iter().map(|column| column.number).collect();
        Ok(sight)
    }

    fn add_leaf(&mut self, row: &Row) {
        let [oid, file, joined, command] = [1, 2, 3, 4].map(|column| row.number::<u32>(column).unwrap_or(0));
        self.shape.leaves.insert(oid, Leaf { file, joined });
        // No other transaction has seen a table that this one made.
        let earlier = if row.flag(5) { "false".into() } else { written_before(joined) };
        self.brought.insert(oid, format!("({earlier} OR xmin = '{joined}' AND cmin::text::int8 < {command})"));
    }
}

/// The condition in SQL that a row is of a transaction before this one.
pub fn written_before(transaction: u32) -> String {
    format!("age(xmin) > age('{transaction}'::xid)")
}

/// One statement, so that it sees one moment. It locks no table, as `pg_partition_tree` would.
fn query(selection: &Selection) -> String {
    let table = selection.relation.oid;
    let key = Vec::from_iter(selection.key.iter().map(|column| column.number.to_string())).join(",");
    let key = literal(&format!("{{{key}}}"));
    format!(
        "SET jit = off;
         WITH RECURSIVE tree (part, joined, command) AS (
           SELECT {table}::oid, '0'::xid, '0'::cid
           UNION ALL
           SELECT inhrelid, CASE WHEN age(i.xmin) <= age(joined) THEN i.xmin ELSE joined END,
                  CASE WHEN age(i.xmin) <= age(joined) THEN i.cmin ELSE command END
           FROM tree JOIN pg_class c ON c.oid = part AND relkind = 'p' JOIN pg_inherits i ON inhparent = part
         ), own AS (
           SELECT attnum, attname, atttypid, xmin AS altered FROM pg_attribute
           WHERE attrelid = {table} AND attnum > 0 AND NOT attisdropped
         ), within (number, type) AS (
           SELECT attnum, atttypid FROM own
           UNION
           SELECT number, unnest((SELECT ARRAY[typbasetype, typelem]
                                    || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0)
                                    || ARRAY(SELECT rngsubtype FROM pg_range WHERE rngtypid = type)
                                  FROM pg_type WHERE oid = type))
           FROM within WHERE type >= 16384
         )
         SELECT 'column', attnum::text, altered::text, attname::text, '', false FROM own
         UNION ALL
         SELECT 'label', number::text, e.oid::text, enumlabel::text, '', false FROM within JOIN pg_enum e ON enumtypid = type
         UNION ALL
         SELECT 'leaf', part::text, relfilenode::text, joined::text, command::text,
                (SELECT xmin = joined FROM pg_type WHERE oid = reltype)
         FROM tree JOIN pg_class c ON c.oid = part AND relkind <> 'p'
         UNION ALL
         SELECT DISTINCT 'default', '', '', attname::text, '', false FROM pg_attribute
         WHERE attrelid = ANY (ARRAY(SELECT part FROM tree)) AND atthasmissing
         UNION ALL
         SELECT 'key', '', '', '', '', false FROM pg_index
         WHERE indrelid = {table} AND indisunique AND indimmediate AND indpred IS NULL
           AND (indkey::int2[])[0:indnkeyatts - 1] <@ {key}::int2[]
         UNION ALL
         SELECT 'table', relnatts::text, (txid_snapshot_xmin(txid_current_snapshot()) % 4294967296)::text, '', '', false
         FROM pg_class WHERE oid = {table}"
    )
}
