//! Keeps an operator's state within the job's memory budget, between its calls.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use wasmill_api::guest::Guest;
use wasmill_api::{Batch, Fault};
use wasmill_plan::Step;
use wasmill_state::{Store, long_keys};

use super::Operator;
use crate::backend::Lease;
use crate::context::Context;

/// An operator that is evicted, or fails, when memory is short. It has its own form of each call that can add state.
pub(crate) struct Budgeted {
    operator: Box<dyn Operator>,
    lease: Lease,
    /// Some store may go to disk, which limits the length of keys.
    uses_disk: bool,
}

impl Budgeted {
    /// Its stores are still empty.
    pub fn with(lease: Lease, operator: Box<dyn Operator>) -> Self {
        let mut budgeted = Self { operator, lease, uses_disk: false };
        budgeted.attach();
        budgeted
    }

    fn attach(&mut self) {
        let overflow = self.lease.overflow();
        overflow.iter().for_each(|overflow| self.operator.use_disk(overflow));
        let stores = self.operator.stores();
        self.uses_disk = stores.iter().any(|store| store.uses_disk());
        let limit_bytes = self.lease.load_limit_bytes(stores.len());
        for store in stores.into_iter().filter(|store| store.uses_disk() == overflow.is_some()) {
            store.limit_load(limit_bytes);
        }
    }

    fn balance(&mut self) -> Result<(), Fault> {
        if self.lease.report(self.operator.memory_bytes())? {
            self.operator.evict()?;
            self.lease.report(self.operator.memory_bytes())?;
        }
        Ok(self.operator.stores().into_iter().try_for_each(Store::tidy)?)
    }

    pub fn process(&mut self, input: usize, batch: &Batch, cx: &mut Context) -> Result<usize, Fault> {
        let keys = self.uses_disk.then(|| batch.project(&cx.step.inputs[input].key).columns);
        let taken = match keys.as_deref().and_then(|keys| long_keys(keys, batch.rows).next()) {
            None => self.operator.process(input, batch, cx)?,
            Some((0, failure)) => {
                cx.reject_row(input, batch, 0, failure);
                1
            }
            Some((before, _)) => self.operator.process(input, &batch.slice(0, before), cx)?,
        };
        self.balance().map(|()| taken)
    }

    pub fn advance(&mut self, cx: &mut Context) -> Result<bool, Fault> {
        let caught_up = self.operator.advance(cx)?;
        self.balance().map(|()| caught_up)
    }

    pub fn rebind(&mut self, step: &Arc<Step>, guest: Option<Box<dyn Guest>>) {
        self.operator.rebind(step, guest);
        // A new module may declare new states.
        self.attach();
    }

    pub fn restored(&mut self, watermark: i64) -> Result<(), Fault> {
        self.operator.restored(watermark)?;
        self.balance()
    }
}

impl Deref for Budgeted {
    type Target = Box<dyn Operator>;

    fn deref(&self) -> &Self::Target {
        &self.operator
    }
}

impl DerefMut for Budgeted {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.operator
    }
}
