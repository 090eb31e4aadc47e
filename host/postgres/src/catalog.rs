//! What the server's catalog says of a table.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use wasmill_api::config::{Checked, Key, Kind, Table};
use wasmill_api::{ColumnType, Fault, Field, nearest, quoted};

use crate::connection::{Connection, Error, Row, Url, literal};
use crate::types::{self, Spelling};

pub const TABLE: Key = Key("table", Kind::Text, "The table's name as in SQL, such as public.orders");

/// A table, or something that is read like one.
#[derive(Clone, Debug, PartialEq)]
pub struct Relation {
    pub oid: u32,
    /// With its schema, and quoted where SQL needs that.
    pub name: String,
    /// `pg_class.relkind`.
    pub kind: u8,
    pub columns: Vec<Attribute>,
    /// Indices into `columns`, in the order of the index.
    pub primary_key: Vec<usize>,
    /// Likewise, the columns that tell its rows apart at every moment: those of its primary key, or else of a unique
    /// index without nulls.
    pub unique_key: Vec<usize>,
}

/// One of its columns.
#[derive(Clone, Debug, PartialEq)]
pub struct Attribute {
    pub name: String,
    /// It stays when the column is renamed.
    pub number: i16,
    pub type_oid: u32,
    /// As SQL spells it, with its modifier.
    pub type_name: String,
    pub not_null: bool,
    pub has_default: bool,
    /// `a` for always, `d` for by default.
    pub identity: Option<u8>,
    pub is_generated: bool,
    /// As SQL spells it.
    pub collation: Option<String>,
    pub spelling: Spelling,
    pub column_type: ColumnType,
}

impl Attribute {
    pub fn field(&self) -> Field {
        Field::new(&self.name, self.column_type)
    }

    fn of(row: &Row) -> Self {
        let (spelling, item) = types::of_builtin(row.number(9).unwrap_or(0), row.number(10).unwrap_or(-1));
        let lists = (0..row.number(11).unwrap_or(0)).try_fold(item, |item, _: u32| ColumnType::list(item));
        Self {
            name: row.text(0).into(),
            number: row.number(1).unwrap_or(0),
            type_oid: row.number(2).unwrap_or(0),
            type_name: row.text(3).into(),
            not_null: row.flag(4),
            has_default: row.flag(5),
            identity: row.text(6).bytes().next(),
            is_generated: row.flag(7),
            collation: row.get(8).map(String::from),
            spelling,
            column_type: lists.unwrap_or(ColumnType::String),
        }
    }
}

impl Relation {
    /// `table` is spelled as in SQL.
    pub fn read(connection: &mut Connection, table: &str) -> Result<Self, Error> {
        let found = connection.query(&format!(
            "SELECT c.oid, format('%I.%I', nspname, relname), relkind
             FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
             WHERE c.oid = to_regclass({}) AND relkind IN ('r', 'p', 'v', 'm', 'f')",
            literal(table)
        ));
        let found = match found {
            Err(error) if error.is("42501") => return Err(closed_schema(connection, table)?.unwrap_or(error)),
            found => found?,
        };
        let Some(found) = found.first() else { return Err(missing(connection, table)?) };
        let oid = found.number(0).unwrap_or(0);
        let columns = Vec::from_iter(connection.query(&columns_query(oid))?.iter().map(Attribute::of));
        let indexes = connection.query(&format!(
            "SELECT array_to_string((indkey::int2[])[0:indnkeyatts - 1], ' '), indisprimary, indimmediate FROM pg_index
             WHERE indrelid = {oid} AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
             ORDER BY indisprimary DESC, indisreplident DESC, indexrelid"
        ))?;
        let key_of = |index: &Row| {
            let place = |number: &str| columns.iter().position(|column| Ok(column.number) == number.parse());
            index.text(0).split(' ').filter_map(place).collect::<Vec<usize>>()
        };
        let mut immediate = indexes.iter().filter(|index| index.flag(2)).map(key_of);
        Ok(Self {
            oid,
            name: found.text(1).into(),
            kind: found.text(2).bytes().next().unwrap_or(b'r'),
            primary_key: indexes.iter().find(|index| index.flag(1)).map(key_of).unwrap_or_default(),
            unique_key: immediate.find(|key| key.iter().all(|&at| columns[at].not_null)).unwrap_or_default(),
            columns,
        })
    }

    pub fn column(&self, name: &str) -> Option<&Attribute> {
        self.columns.iter().find(|column| column.name == name)
    }
}

/// Follows each column's type through domains and arrays, down to one that is neither.
fn columns_query(table: u32) -> String {
    format!(
        "WITH RECURSIVE part (number, type, modifier, lists, depth) AS (
           SELECT attnum, atttypid, atttypmod, 0, 0 FROM pg_attribute
           WHERE attrelid = {table} AND attnum > 0 AND NOT attisdropped
           UNION ALL
           SELECT number, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
                  CASE typtype WHEN 'd' THEN typtypmod ELSE modifier END, lists + (typtype <> 'd')::int, depth + 1
           FROM part JOIN pg_type t ON t.oid = type
           WHERE typtype = 'd' OR (typoutput = 'array_out'::regproc AND typdelim = ','))
         SELECT DISTINCT ON (attnum) attname, attnum, atttypid, format_type(atttypid, atttypmod), attnotnull, atthasdef,
                attidentity, attgenerated <> '',
                (SELECT format('%s.%I', collnamespace::regnamespace, collname) FROM pg_collation WHERE oid = attcollation),
                type, modifier, lists
         FROM pg_attribute JOIN part ON number = attnum WHERE attrelid = {table} ORDER BY attnum, depth DESC"
    )
}

fn closed_schema(connection: &mut Connection, table: &str) -> Result<Option<Error>, Error> {
    let query = format!(
        "SELECT format('GRANT USAGE ON SCHEMA %I TO %I', parts[cardinality(parts) - 1], current_user)
         FROM parse_ident({}) parts WHERE cardinality(parts) > 1",
        literal(table)
    );
    let refusal = |row: &Row| Error::lasting(format!("the user may not use the table's schema: {}", row.text(0)));
    Ok(connection.query(&query)?.first().map(refusal))
}

fn missing(connection: &mut Connection, table: &str) -> Result<Error, Error> {
    let tables = connection.query(
        "SELECT quote_ident(relname), format('%I.%I', nspname, relname)
         FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
         WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname NOT IN ('pg_catalog', 'information_schema') LIMIT 10000",
    )?;
    let bare = table.rsplit('.').next().unwrap_or(table);
    let near = nearest(bare, tables.iter().map(|row| row.text(0)));
    let near = tables.iter().find(|row| Some(row.text(0)) == near || row.text(0).trim_matches('"') == bare);
    let hint = near.map(|row| format!("; did you mean {}?", quoted(row.text(1)))).unwrap_or_default();
    Ok(Error::lasting(format!("there is no table {}{hint}", quoted(table))))
}

/// The tables of one job, each as it was when first planned, so that a swap plans with the same columns.
pub struct Catalogs {
    /// The job file's.
    folder: PathBuf,
    tables: Mutex<BTreeMap<(String, String), Arc<Relation>>>,
}

impl Catalogs {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), tables: Mutex::default() }
    }

    /// The step's `table`.
    pub fn describe(&self, step: Table<'_>, url: &Url) -> Checked<Arc<Relation>> {
        let (table, url_place) = (step.need("table")?.name()?, step.need("url")?.place);
        let key = (url.label(), table.text.clone());
        if let Some(known) = self.tables.lock().get(&key) {
            return Ok(known.clone());
        }
        let unreachable = |fault: Fault| url_place.flaw(fault.message).hint("the table's columns come from its server");
        let server = url.server(&self.folder, &|text| wasmill_api::reveal(&self.folder, text)).map_err(unreachable)?;
        let mut connection = server.connect().map_err(|error| unreachable(error.into()))?;
        let relation = Relation::read(&mut connection, &table.text)
            .map_err(|error| table.place.flaw(format!("{server}: {error}")))?;
        Ok(self.tables.lock().entry(key).or_insert(Arc::new(relation)).clone())
    }
}
