//! Carries a plan out: from a message's bytes into the builders of columns.

use super::plan::{Plan, Read, Take, Target};
use super::schema::Field;
use super::wire::{Chain, Held, Refusal, Walk, Walked};
use crate::decoding::VALUE_BYTES;
use crate::value::nested::Unfit;
use crate::value::scalar::Scalar;
use crate::value::{Column, Why};

impl<'a> Walk<'a> {
    /// Adds a value to each of the plan's columns, or none for null.
    pub fn read(&mut self, plan: &'a Plan, chain: Chain, columns: &mut [Column]) -> Walked<()> {
        let level = self.enter(&self.schema.messages[plan.message], &plan.wanted, chain)?;
        for Read { field, slot, target } in &plan.reads {
            let chain = self.chain(level, *slot);
            let (place, taken) = match *target {
                Target::Value(place, ref take) => {
                    let Some(held) = self.value(field, chain)? else { continue };
                    (place, self.take(take, field, held, &mut columns[place]))
                }
                Target::Items(place, ref take) => (place, self.take_items(take, field, chain, &mut columns[place])),
                Target::Json(place) => {
                    (place, self.take_json(&mut columns[place], |walk, out| walk.spell_items(field, chain, out)))
                }
                Target::Within(ref plan) => {
                    if let Some(held) = self.value(field, chain)? {
                        self.read(plan, held.chain, columns)?;
                    }
                    continue;
                }
            };
            taken.map_err(|refusal| moved(refusal, |unfit, _| (unfit, place)))?;
        }
        self.leave(level);
        Ok(())
    }

    /// Adds one value to a column, or none for null.
    #[inline(always)]
    pub fn take(&mut self, take: &'a Take, field: &Field, held: Held<'a>, column: &mut Column) -> Walked<()> {
        match take {
            Take::Word => column.push_word(held.word as i64),
            Take::Raw => {
                self.spend(held.bytes.len())?;
                column.push_raw(held.bytes).map_err(|why| unfit(column, held.bytes, why))?;
            }
            Take::Scalar => self.take_scalar(field, held, column)?,
            Take::Name(id) => {
                self.scalar(field, held)?;
                let mut digits = itoa::Buffer::new();
                let name = self.schema.enums[*id].spell(held.word as i32, &mut digits).as_bytes();
                self.spend(name.len())?;
                column.push_raw(name).map_err(|why| unfit(column, name, why))?;
            }
            Take::Json => self.take_json(column, |walk, out| walk.spell(field, held, out))?,
            Take::Struct(plan) => {
                self.spend(column.nest.width * VALUE_BYTES)?;
                let parts = &mut column.nest.parts;
                let read = self.read(plan, held.chain, parts);
                read.map_err(|refusal| moved(refusal, |unfit, place| (unfit.in_field(&parts[place].name), 0)))?;
                column.end_struct();
            }
            Take::Sole(plan) => self.read(plan, held.chain, std::slice::from_mut(column))?,
        }
        Ok(())
    }

    fn take_scalar(&mut self, field: &Field, held: Held<'a>, column: &mut Column) -> Walked<()> {
        let scalar = self.scalar(field, held)?;
        self.spend(held.bytes.len() + if let Scalar::Decimal(_, scale) = scalar { scale.into() } else { 0 })?;
        column.push_scalar(scalar, &mut self.scratch.text).map_err(|why| {
            let mut json = Vec::new();
            scalar.push_json(&mut json);
            unfit(column, if let Scalar::Text(text) = scalar { text.as_bytes() } else { &json }, why)
        })
    }

    fn take_items(&mut self, take: &'a Take, field: &Field, chain: Chain, list: &mut Column) -> Walked<()> {
        let (mut items, column) = (self.items(field, chain)?, &mut list.nest.parts[0]);
        let start = column.len();
        while let Some(held) = self.next_item(field, &mut items)? {
            let count = column.len();
            self.spend(VALUE_BYTES)?;
            let taken = self.take(take, field, held, column);
            taken.map_err(|refusal| moved(refusal, |unfit, _| (unfit.in_item(count - start), 0)))?;
            if column.len() == count {
                column.push_null();
            }
        }
        list.end_list().map_err(|why| unfit(list, b"", why))
    }

    fn take_json(
        &mut self,
        column: &mut Column,
        spell: impl FnOnce(&mut Self, &mut Vec<u8>) -> Walked<()>,
    ) -> Walked<()> {
        let mut text = std::mem::take(&mut self.scratch.text);
        text.clear();
        let pushed = spell(self, &mut text).and_then(|()| {
            self.spend(text.len())?;
            column.push_raw(&text).map_err(|why| unfit(column, &text, why))
        });
        self.scratch.text = text;
        pushed
    }
}

#[cold]
fn unfit(column: &Column, value: &[u8], why: Why) -> Box<Refusal> {
    Box::new(Refusal::Value(column.unfit(value, why), 0))
}

/// The same refusal, seen from one level further out.
#[cold]
fn moved(mut refusal: Box<Refusal>, out: impl FnOnce(Unfit, usize) -> (Unfit, usize)) -> Box<Refusal> {
    if let Refusal::Value(unfit, place) = &mut *refusal {
        (*unfit, *place) = out(unfit.clone(), *place);
    }
    refusal
}
