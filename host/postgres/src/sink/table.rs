//! The table that a sink writes, and whether the sink can.

use wasmill_api::{ColumnType, Field, quoted, suggest};

use super::ledger::Ledger;
use super::parcel::Layout;
use crate::catalog::{Attribute, Relation};
use crate::connection::{Connection, Error, identifier, literal};
use crate::fit::{Base, type_for};

pub struct Table {
    pub relation: Relation,
    /// For each of its columns.
    bases: Vec<Base>,
    pub ledger: Ledger,
    /// No rule or policy applies, which `COPY` would pass over or fail on.
    pub takes_copy: bool,
    /// One may fill any column.
    has_triggers: bool,
    has_deferrable_key: bool,
}

impl Table {
    pub fn read(connection: &mut Connection, name: &str) -> Result<Self, Error> {
        let relation = Relation::read(connection, name)?;
        let rows = connection.query(&format!(
            "SELECT relnamespace::regnamespace, NOT (relhasrules OR row_security_active(c.oid)),
                    EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal),
                    EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND NOT indimmediate)
             FROM pg_class c WHERE c.oid = {}",
            relation.oid
        ))?;
        let row = rows.first().ok_or_else(|| Error::passing(format!("{} has been dropped", relation.name)))?;
        Ok(Self {
            bases: Base::read_all(connection, &relation)?,
            relation,
            ledger: Ledger::in_schema(row.text(0)),
            takes_copy: row.flag(1),
            has_triggers: row.flag(2),
            has_deferrable_key: row.flag(3),
        })
    }

    pub fn column(&self, name: &str) -> Result<(&Attribute, &Base), Error> {
        let Relation { columns, name: table, .. } = &self.relation;
        columns.iter().zip(&self.bases).find(|(column, _)| column.name == name).ok_or_else(|| {
            let hint = suggest(name, "columns", columns.iter().map(|column| &*column.name));
            Error::lasting(format!("{table} has no column {}; add it, or `drop` it in the sink ({hint})", quoted(name)))
        })
    }

    /// Whether it surely has no rows. A role that cannot see them all goes by its size, which `TRUNCATE` makes 0.
    pub fn is_empty(&self, connection: &mut Connection) -> Result<bool, Error> {
        let Relation { oid, name, .. } = &self.relation;
        let rows = connection.query(&format!(
            "SELECT has_any_column_privilege({oid}::oid, 'SELECT') AND NOT row_security_active({oid}::oid),
                    pg_relation_size({oid}::oid) = 0
                    AND NOT EXISTS (SELECT FROM pg_partition_tree({oid}::oid) WHERE pg_relation_size(relid) > 0)"
        ))?;
        if rows.iter().any(|row| row.flag(0)) {
            let only = self.only();
            return Ok(connection.query(&format!("SELECT FROM {only} {name} LIMIT 1"))?.is_empty());
        }
        Ok(rows.iter().any(|row| row.flag(1)))
    }

    /// What leaves out the tables that inherit from it, whose rows are their own.
    pub fn only(&self) -> &'static str {
        if self.relation.kind == b'p' { "" } else { "ONLY" }
    }

    /// Refuses rows that it could never take, with every reason.
    pub fn check(&self, connection: &mut Connection, layout: &Layout) -> Result<(), Error> {
        let table = &self.relation.name;
        if !matches!(self.relation.kind, b'r' | b'p') {
            return Err(Error::lasting(format!("{table} is a view or a foreign table; name a table of this database")));
        }
        let misfits = layout.columns.iter().enumerate().filter_map(|(at, field)| self.misfit(layout, at, field));
        let mut problems = Vec::from_iter(misfits);
        for (column, base) in self.relation.columns.iter().zip(&self.bases) {
            let is_filled = column.has_default || base.has_default || column.identity.is_some() || self.has_triggers;
            if column.not_null && !is_filled && layout.columns.iter().all(|field| field.name != column.name) {
                let name = quoted(&column.name);
                problems
                    .push(format!("{name} of {table} is NOT NULL without a default, and the sink has no such column"));
            }
        }
        if layout.key > 0 && self.has_deferrable_key {
            problems.push(format!("the primary key of {table} is deferrable, and a changelog needs one that is not"));
        }
        if problems.is_empty() {
            problems = self.missing_rights(connection, layout)?;
        }
        if problems.is_empty() { Ok(()) } else { Err(Error::lasting(problems.join("\n"))) }
    }

    fn misfit(&self, layout: &Layout, at: usize, field: &Field) -> Option<String> {
        let (table, name, given) = (&self.relation.name, quoted(&field.name), field.column_type);
        let is_updated = layout.key > 0 && at >= layout.key;
        match self.column(&field.name) {
            Err(error) => Some(error.message),
            Ok((column, _)) if column.is_generated => {
                Some(format!("{name} of {table} is always generated; `drop` it in the sink"))
            }
            Ok((column, _)) if is_updated && column.identity == Some(b'a') => Some(format!(
                "{name} of {table} is an identity that no update may set, so run: \
                 ALTER TABLE {table} ALTER {} SET GENERATED BY DEFAULT;",
                identifier(&column.name)
            )),
            Ok((column, base)) if !base.takes(given, column) => Some(format!(
                "{name} is {given} in the job, but {} in {table}; cast it in a transform, or make it {} there",
                column.type_name,
                type_for(given)
            )),
            Ok(_) => None,
        }
    }

    fn missing_rights(&self, connection: &mut Connection, layout: &Layout) -> Result<Vec<String>, Error> {
        let Relation { oid, name: table, columns, .. } = &self.relation;
        let on_columns = |right: &str, fields: &[Field]| {
            let has = |field: &Field| format!(" AND has_column_privilege({oid}, {}, '{right}')", literal(&field.name));
            format!("('{right}', true{})", fields.iter().map(has).collect::<String>())
        };
        let mut rights = vec![on_columns("INSERT", &layout.columns)];
        if layout.key > 0 {
            rights.push(on_columns("SELECT", &layout.columns));
            rights.push(on_columns("UPDATE", &layout.columns[layout.key..]));
            rights.push(format!("('DELETE', has_table_privilege({oid}, 'DELETE'))"));
        }
        let defaulted = columns.iter().filter(|column| layout.columns.iter().all(|field| field.name != column.name));
        let defaulted: String = defaulted.map(|column| format!(", {}", column.number)).collect();
        let grants = connection.query(&format!(
            "SELECT format('GRANT %s ON %s TO %I', string_agg(name, ', '), {}, current_user)
             FROM (VALUES {}) rights (name, is_held) WHERE NOT is_held HAVING count(*) > 0;
             SELECT format('GRANT USAGE ON SEQUENCE %s TO %I', s.oid::regclass, current_user)
             FROM pg_attrdef a JOIN pg_depend d ON classid = 'pg_attrdef'::regclass AND objid = a.oid
             JOIN pg_class s ON refclassid = 'pg_class'::regclass AND s.oid = refobjid
             WHERE adrelid = {oid} AND adnum IN (0{defaulted})
               AND CASE relkind WHEN 'S' THEN NOT has_sequence_privilege(s.oid, 'USAGE, UPDATE') END",
            literal(table),
            rights.join(", "),
        ))?;
        let grants = grants.iter().map(|row| format!("a right is missing: {};", row.text(0)));
        Ok(grants.chain(self.ledger.obstacles(connection)?).collect())
    }

    /// Whether each of the layout's columns is an array or a timestamp.
    pub fn natives(&self, layout: &Layout) -> Vec<bool> {
        let is_native = |column: &Attribute| matches!(column.column_type, ColumnType::List(_) | ColumnType::Timestamp);
        layout.columns.iter().map(|field| self.relation.column(&field.name).is_some_and(is_native)).collect()
    }
}

/// How to make the table, if `problem` is that there is none.
pub fn creation_hint(problem: &str, table: &str, columns: &[Field], key: &[String]) -> Option<String> {
    let column = |field: &Field| format!("{} {}", identifier(&field.name), type_for(field.column_type));
    let key = Vec::from_iter(key.iter().map(|name| identifier(name))).join(", ");
    let parts =
        Vec::from_iter(columns.iter().map(column).chain((!key.is_empty()).then(|| format!("PRIMARY KEY ({key})"))));
    problem.contains("there is no table").then(|| format!("make it with: CREATE TABLE {table} ({});", parts.join(", ")))
}
