//! Keeps accumulators of an old layout from a module's aggregate.

use wasmill_api::{Batch, Fault};

use super::WindowOperator;
use crate::context::Context;
use crate::migration::{Migration, Needs};

impl WindowOperator {
    /// Works out what the module has to migrate, from the store's counts by version. It follows any
    /// change of the stores or the aggregate.
    pub(super) fn plan_migration(&mut self) {
        self.shape.forget_merged();
        let of_state = |declared| Migration::of(&self.state.accumulators, 0, declared, self.shape.header_bytes());
        self.migration = self.aggregate.declared().and_then(of_state);
    }

    /// Migrates a slice of what the first `rows` rows may be added to, and returns how many of them are ready.
    pub(super) fn ready_rows(&mut self, batch: &Batch, rows: usize, cx: &mut Context) -> Result<usize, Fault> {
        let Some(migration) = &self.migration else { return Ok(rows) };
        self.slots.assign(&batch.slice(0, rows).project(&self.key_columns).columns, rows);
        let wall_time = self.wall.as_mut().map(|wall| wall.read(cx.clocks.now));
        let (keys, state, reach) = (&self.slots.keys, &self.state, self.shape.reach());
        let needs = migration.needs(&state.accumulators, rows, |row, read| {
            let slot = self.slots.of_rows[row] as usize;
            let key = state.keys.find(keys.hashes()[slot], keys.get(slot), &[]);
            if let (Some(key), Some(time)) = (key, wall_time.or_else(|| Some(batch.times.as_ref()?[row]))) {
                let last_through = |time| state.spans(key).last_through(time).map(|(_, id)| id);
                read.extend([time, time.saturating_add(reach)].into_iter().filter_map(last_through));
            }
        });
        self.meet(&needs, cx)
    }

    /// The same for the accumulators of the first `windows` due windows.
    pub(super) fn ready_windows(&mut self, windows: usize, cx: &mut Context) -> Result<usize, Fault> {
        let Some(migration) = &self.migration else { return Ok(windows) };
        let needs = migration.needs(&self.state.accumulators, windows, |index, read| {
            let window = &self.due[index];
            self.state.spans(window.key).for_each_within(window.start, window.end - 1, |id| read.push(id));
        });
        self.meet(&needs, cx)
    }

    /// Sweeps a slice of the accumulators, if it is time to.
    pub(super) fn migrate_if_due(&mut self, cx: &mut Context) -> Result<(), Fault> {
        if self.migration.as_ref().is_some_and(|migration| cx.clocks.now >= migration.next_sweep()) {
            self.page_in_old()?;
        }
        if let (Some(migration), Some(guest)) = (&mut self.migration, self.aggregate.guest())
            && cx.clocks.now >= migration.next_sweep()
        {
            // An accumulator has no time to live, so none is returned as expired.
            migration.sweep(i64::MIN, &mut self.state.accumulators, guest, cx)?;
        }
        self.migration.take_if(|migration| migration.is_done(&self.state.accumulators));
        Ok(())
    }

    /// Brings back some old accumulators from disk.
    fn page_in_old(&mut self) -> Result<(), Fault> {
        let Some(migration) = &self.migration else { return Ok(()) };
        let mut fetched = Vec::new();
        for entry in migration.next_shelved(&mut self.state.accumulators)? {
            fetched.extend(self.page_in_copy(entry)?);
        }
        if let Some(migration) = &mut self.migration {
            migration.sweep_from(fetched.into_iter());
        }
        Ok(())
    }

    fn meet(&mut self, needs: &Needs, cx: &mut Context) -> Result<usize, Fault> {
        let both = self.migration.as_mut().zip(self.aggregate.guest());
        let (migration, guest) = both.expect("only a module's migration has needs");
        migration.meet(needs, &mut self.state.accumulators, guest, cx)
    }
}
