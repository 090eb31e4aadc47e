//! Notices what has happened to a table's rows without a change in the log, and has the table read again.

use std::sync::Arc;

use wasmill_api::{change, quoted};

use super::position::Scan;
use super::selection::Gives;
use super::session::Session;
use super::shape::{Shape, Sight, written_before};
use crate::connection::{Error, identifier};

/// Why the rows that the job has given are not the table's.
pub struct Drift {
    reason: String,
    /// Some of their keys may be gone, so it will not do to write over them.
    loses_keys: bool,
    /// What else than `--fresh` lets the job go on.
    way_out: &'static str,
}

impl Drift {
    fn of(reason: String, loses_keys: bool) -> Option<Self> {
        Some(Self { reason, loses_keys, way_out: "" })
    }
}

impl Session<'_> {
    /// Brings the position's shape up to date. If the rows have drifted, it ends the attempt instead.
    pub fn review(&mut self) -> Result<(), Error> {
        let selection = &self.reading.selection;
        let mut sight = Sight::take(self.query_beside()?, selection)?;
        self.check_plan(&sight)?;
        let position = &self.rows.position;
        let is_empty = position.scan.as_ref().is_some_and(|scan| !scan.has_given_rows());
        if let Some(old) = position.shape.clone().filter(|_| position.origin.is_some() && !is_empty) {
            let names = old.former.iter().chain(old.columns.keys());
            sight.shape.former = names.filter(|name| !sight.shape.columns.contains_key(*name)).cloned().collect();
            let drift = self.drift_of_rows(&old, &sight)?;
            if let Some(drift) = drift.map_or_else(|| self.drift_of_columns(&old, &sight), |it| Ok(Some(it)))? {
                let can_mend =
                    selection.gives == Gives::Table || (selection.gives == Gives::Upserts && !drift.loses_keys);
                let Drift { reason, way_out, .. } = &drift;
                if !(can_mend && self.reading.snapshot) {
                    let which = if can_mend { "with `snapshot = false`" } else { "without the stored table" };
                    return Err(Error::lasting(format!(
                        "{reason}. The log does not have what that did to the rows, and a source {which} cannot read \
                         them again; {way_out}start over with --fresh"
                    )));
                }
                let error = Error::passing(reason.clone());
                self.drift = Some((drift, sight.shape));
                return Err(error);
            }
        }
        self.rows.position.shape = Some(Arc::new(sight.shape));
        Ok(())
    }

    /// Moves the position back to the start of a snapshot.
    pub fn read_again(&mut self, drift: &Drift, shape: Shape) {
        tracing::info!("{}; reading the table again", drift.reason);
        if drift.loses_keys {
            self.rows.end(change::TRUNCATE);
        }
        let order = self.reading.selection.key.iter().map(|column| column.number).collect();
        self.rows.position.scan = Some(Scan { order, overwrites: !drift.loses_keys, ..Scan::default() });
        self.rows.position.shape = Some(Arc::new(shape));
    }

    /// Notes that the job may pass rows with columns that the last review did not see.
    pub fn forget_width(&mut self) {
        self.rows.position.shape.iter_mut().for_each(|shape| Arc::make_mut(shape).width = i16::MAX);
    }

    /// Fails if the job was planned with columns or a key that the table no longer has.
    fn check_plan(&self, sight: &Sight) -> Result<(), Error> {
        let selection = &self.reading.selection;
        if let Some(gone) = selection.attributes.iter().find(|it| sight.names.get(&it.number) != Some(&it.name)) {
            return Err(selection.gone(gone));
        }
        if selection.gives != Gives::Changelog && !sight.has_key {
            let (table, key) = (&selection.relation.name, selection.key_columns());
            return Err(Error::lasting(format!(
                "the key of {table} is no longer ({key}), by which the job has its rows; start over with --fresh"
            )));
        }
        Ok(())
    }

    fn drift_of_rows(&mut self, old: &Shape, sight: &Sight) -> Result<Option<Drift>, Error> {
        let (selection, new) = (&self.reading.selection, &sight.shape);
        let table = &selection.relation.name;
        if selection.gives != Gives::Changelog && old.key != new.key {
            return Ok(Drift::of(format!("the key of {table} has changed"), true));
        }
        if old.leaves.iter().any(|(oid, leaf)| new.leaves.get(oid).is_none_or(|now| now.joined != leaf.joined)) {
            return Ok(Drift::of(format!("a partition of {table} has been dropped or detached"), true));
        }
        let kept = || new.columns.iter().filter_map(|(name, now)| Some((name, old.columns.get(name)?, now)));
        let mut is_rewritten = false;
        for (&oid, leaf) in &new.leaves {
            match old.leaves.get(&oid) {
                None if self.has_row(Some(oid), &sight.brought[&oid])? => {
                    return Ok(Drift::of(format!("a partition with rows has been attached to {table}"), true));
                }
                Some(before) if before.file != leaf.file => {
                    // A table's own truncate is in the log. VACUUM FULL leaves each row its transaction.
                    let (is_part, is_altered) = (oid != selection.relation.oid, kept().any(|(_, was, now)| was != now));
                    is_rewritten = (is_part || is_altered) && !self.has_row(Some(oid), &written_before(old.horizon))?;
                    if is_rewritten && is_part {
                        return Ok(Drift::of(format!("a partition of {table} has been truncated or rewritten"), true));
                    }
                }
                _ => {}
            }
        }
        let changed = kept().filter_map(|(name, was, now)| {
            let what = if was.number != now.number {
                "has been replaced"
            } else if is_rewritten && was.altered != now.altered {
                "has been rewritten"
            } else if was.labels.iter().any(|(oid, label)| now.labels.get(oid).is_some_and(|it| it != label)) {
                "has an enum with a renamed value"
            } else {
                return None;
            };
            Drift::of(format!("column {} of {table} {what}", quoted(name)), new.key.contains(&now.number))
        });
        Ok(changed.max_by_key(|drift| drift.loses_keys))
    }

    /// A column that is new to the job is null in the rows so far, which is right unless it has values.
    fn drift_of_columns(&mut self, old: &Shape, sight: &Sight) -> Result<Option<Drift>, Error> {
        let selection = &self.reading.selection;
        for (column, attribute) in selection.columns.iter().zip(&selection.attributes) {
            let name = &column.field.name;
            let is_renamed = selection.gives == Gives::Changelog
                && old.columns.values().any(|stamp| stamp.number == attribute.number);
            if old.columns.contains_key(name) || is_renamed {
                continue;
            }
            let is_all_in_log = attribute.number > old.width
                && !sight.defaulted.contains(&attribute.name)
                && old.leaves == sight.shape.leaves;
            let has_value = format!("num_nonnulls({}) = 1", identifier(&attribute.name));
            if old.former.contains(name) || (!is_all_in_log && self.has_row(None, &has_value)?) {
                let reason = format!("column {} of {} is new to the job", quoted(name), selection.relation.name);
                return Ok(Some(Drift { reason, loses_keys: false, way_out: "leave the column out, or " }));
            }
        }
        Ok(None)
    }

    /// Whether the table, or one leaf of it, has such a row. The user may have rights only to the whole table.
    fn has_row(&mut self, leaf: Option<u32>, condition: &str) -> Result<bool, Error> {
        let (selection, mut connection) = (&self.reading.selection, self.patient(self.reading.server.connect()?)?);
        let mut query = format!("SELECT FROM {} WHERE {condition}", selection.rows());
        if let Some(leaf) = leaf.filter(|&leaf| leaf != selection.relation.oid) {
            let bounds = connection.query(&format!("SELECT pg_get_partition_constraintdef({leaf})"))?;
            let bounds = bounds.first().and_then(|row| row.get(0)).unwrap_or("true");
            query += &format!(" AND tableoid = {leaf} AND {bounds}");
        }
        let found = connection.query(&format!("{query} LIMIT 1"));
        self.link.state.lock().interrupters.pop();
        found.map(|rows| !rows.is_empty()).map_err(|error| match error.is("42501") {
            true => Error::lasting(format!(
                "{0} has been altered, and the job must see whether its rows have changed: GRANT SELECT ON {0} TO {1}",
                selection.relation.name,
                identifier(self.reading.server.user())
            )),
            false => error,
        })
    }
}
