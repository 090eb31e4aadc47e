//! Runs a transform on a batch. Each column is worked out when it is first needed, so most only for the rows that stay.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, TimestampMicrosecondArray, UInt32Array};
use arrow_buffer::ScalarBuffer;
use arrow_select::take::take;
use datafusion_common::{Result, exec_datafusion_err};
use wasmill_api::guest::OutputRows;
use wasmill_api::{UTC, arrow_type, gather};

use crate::program::{Formula, Program, Slot};
use crate::{arrays, cause};

/// A column whose rows may have yet to be picked.
#[derive(Clone)]
struct Held {
    column: ArrayRef,
    picked: Option<ScalarBuffer<u32>>,
}

impl Held {
    fn get(&mut self) -> Result<&ArrayRef> {
        if let Some(picked) = self.picked.take() {
            self.column = take(&self.column, &UInt32Array::new(picked, None), None)?;
        }
        Ok(&self.column)
    }
}

struct Run<'a> {
    program: &'a Program,
    now: i64,
    rows: usize,
    parents: Option<ScalarBuffer<u32>>,
    inputs: Vec<Held>,
    made: Vec<Option<Held>>,
}

impl Program {
    pub fn run(&self, columns: &[ArrayRef], rows: usize, now: i64) -> Result<OutputRows> {
        let inputs = columns.iter().map(|column| Held { column: column.clone(), picked: None }).collect();
        let mut run = Run { program: self, now, rows, parents: None, inputs, made: vec![None; self.columns.len()] };
        if let Some(list) = self.unnest {
            let (items, parents) = arrays::unnest(&columns[list])?;
            run.pick(parents);
            run.inputs[list] = Held { column: items, picked: None };
        }
        if let Some(condition) = &self.condition {
            run.filter(condition)?;
        }
        let mut columns = Vec::with_capacity(self.columns.len() + 1);
        if let Some(list) = self.given_items() {
            columns.push(run.inputs[list].get()?.clone());
        }
        for index in 0..self.columns.len() {
            run.make(index)?;
            columns.push(run.column(Slot::Made(index))?);
        }
        Ok(OutputRows { count: run.rows, parents: run.parents, columns, ..OutputRows::default() })
    }
}

impl Run<'_> {
    fn filter(&mut self, condition: &Formula) -> Result<()> {
        let mut is_needed = vec![false; self.made.len()];
        let note = |formula: &Formula, is_needed: &mut [bool]| {
            formula.slots.iter().for_each(|slot| {
                if let Slot::Made(index) = *slot {
                    is_needed[index] = true
                }
            });
        };
        note(condition, &mut is_needed);
        for index in (0..is_needed.len()).rev() {
            if is_needed[index] {
                note(&self.program.columns[index], &mut is_needed);
            }
        }
        (0..is_needed.len()).filter(|&index| is_needed[index]).try_for_each(|index| self.make(index))?;

        let verdicts = self.evaluate(condition)?;
        let verdicts = verdicts.as_boolean();
        let kept =
            verdicts.nulls().map_or_else(|| verdicts.values().clone(), |nulls| verdicts.values() & nulls.inner());
        let count = kept.count_set_bits();
        if count < self.rows {
            let mut picked = Vec::with_capacity(count);
            picked.extend(kept.set_indices_u32());
            self.pick(picked.into());
        }
        Ok(())
    }

    /// Goes on with these of the present rows.
    fn pick(&mut self, picked: ScalarBuffer<u32>) {
        let after = |earlier: &Option<ScalarBuffer<u32>>| {
            Some(earlier.as_ref().map_or_else(|| picked.clone(), |it| gather(it, &picked)))
        };
        (self.rows, self.parents) = (picked.len(), after(&self.parents));
        self.inputs.iter_mut().chain(self.made.iter_mut().flatten()).for_each(|held| held.picked = after(&held.picked));
    }

    /// The columns that it reads have been made.
    fn make(&mut self, index: usize) -> Result<()> {
        if self.made[index].is_none() {
            self.made[index] = Some(Held { column: self.evaluate(&self.program.columns[index])?, picked: None });
        }
        Ok(())
    }

    fn column(&mut self, slot: Slot) -> Result<ArrayRef> {
        match slot {
            // Other steps may need more of a struct than the expressions were compiled for.
            Slot::Input(index) if self.program.inputs[index].is_nested() => {
                arrays::narrow(self.inputs[index].get()?, &arrow_type(self.program.inputs[index]))
            }
            Slot::Input(index) => self.inputs[index].get().cloned(),
            Slot::Made(index) => self.made[index].as_mut().expect("columns are made in order").get().cloned(),
            Slot::Now => Ok(Arc::new(TimestampMicrosecondArray::from_value(self.now, self.rows).with_timezone(UTC))),
        }
    }

    fn evaluate(&mut self, formula: &Formula) -> Result<ArrayRef> {
        let columns = formula.slots.iter().map(|&slot| self.column(slot)).collect::<Result<_>>()?;
        let result = formula.expression.evaluate(columns, self.rows);
        result.map_err(|error| exec_datafusion_err!("{}: {}", formula.label, cause(&error)))
    }
}
