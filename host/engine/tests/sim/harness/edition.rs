//! Editions of a module. All give the same results, but each signs its work and may store state in its own way.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use wasmill_api::{ColumnType, Field};
use wasmill_plan::{Keeps, Role};

use super::{Cx, Logic, Row, STAMPS};

#[derive(Clone, Debug, Default)]
pub struct Edition {
    /// The job file's own is 0.
    pub number: usize,
    /// Its states' version, less one.
    pub revision: u32,
    /// It migrates from this revision and later ones.
    pub oldest_revision: u32,
    /// It reads the column `extra` of its first input, and adds that to its stamps.
    pub is_wide: bool,
    /// It fails on some rows or windows, each time that it meets them.
    pub is_flawed: bool,
    pub has_failed: Arc<AtomicBool>,
}

/// What a version adds to each stored number, so that a migration which is skipped or repeated spoils the results.
fn shift(version: u32) -> i64 {
    i64::from(version - 1) * 1_000
}

impl Edition {
    pub(super) fn fails_on(&self, id: i64, value: i64) -> bool {
        let fails = self.is_flawed && (id + value) % 4 == 0;
        self.has_failed.fetch_or(fails, Relaxed);
        fails
    }

    /// An aggregate gains the column `edition`, and an operator a side output with a stamp for each row.
    pub(super) fn of(&self, logic: &Logic) -> Logic {
        let (version, older) = (self.revision + 1, Vec::from_iter(self.oldest_revision + 1..=self.revision));
        let mut logic = logic.clone().migrates(version, &older, move |from, numbers| {
            Ok(numbers.iter().map(|number| number - shift(from) + shift(version)).collect())
        });
        logic.edition = Some(self.clone());
        if logic.manifest.role == Role::Aggregate {
            logic.manifest.outputs[0].fields.push(Field::new("edition", ColumnType::Int64));
            return logic;
        }
        let (edition, on_row, stamps) = (self.clone(), logic.on_row.clone(), logic.manifest.outputs.len());
        logic.on_row = Arc::new(move |cx: &mut Cx<'_>, row: Row| {
            on_row(cx, row);
            if cx.input == 0 {
                cx.emit(stamps, &[row.id, edition.number as i64, cx.extra]);
                if edition.fails_on(row.id, row.value) {
                    cx.fail(row.id % 2 == 0);
                }
            }
        });
        logic.output(STAMPS, Keeps::Nothing, &["id", "edition", "seen"][..2 + usize::from(self.is_wide)])
    }
}

impl Logic {
    pub(super) fn shift(&self) -> i64 {
        self.edition.as_ref().map_or(0, |edition| shift(edition.revision + 1))
    }
}
