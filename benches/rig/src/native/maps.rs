//! Answers a native guest's reads straight from the engine's maps.

use wasmill_api::guest::{MapReader, Scan, SmallMaps};
use wasmill_sdk::native as sdk;

/// The buffers of a `bytes` column.
const VALIDITY: usize = 0;
const OFFSETS: usize = 1;
const DATA: usize = 2;

pub struct Maps<'a>(pub &'a dyn MapReader);

impl sdk::Maps for Maps<'_> {
    fn get(&self, state: u32, slots: &[u8], keys: &[Vec<u8>]) -> sdk::Column {
        let (slots, offsets) = (slots.as_chunks().0, keys[OFFSETS].as_chunks().0);
        let offset = |row: usize| u32::from_le_bytes(offsets[row]) as usize;
        let mut values = column_for(slots.len());
        values[VALIDITY].resize(slots.len().div_ceil(8), 0);
        for (row, &slot) in slots.iter().enumerate() {
            let value = self.0.get(state as usize, u32::from_le_bytes(slot), &keys[DATA][offset(row)..offset(row + 1)]);
            values[VALIDITY][row / 8] |= u8::from(value.is_some()) << (row % 8);
            push(&mut values, &value.unwrap_or_default());
        }
        values
    }

    fn range(&self, state: u32, scans: &[sdk::Scan]) -> Vec<sdk::Page> {
        let page = |sdk::Scan { slot, start, end, reverse, limit }: &sdk::Scan| {
            let mut room = *limit as usize;
            let mut page = sdk::Page { keys: column_for(room), values: column_for(room), more: false };
            let scan = Scan { slot: *slot, start, end: end.as_deref(), reverse: *reverse };
            self.0.scan(state as usize, scan, &mut |key, value| {
                page.more = room == 0;
                if !page.more {
                    push(&mut page.keys, key);
                    push(&mut page.values, value);
                    room -= 1;
                }
                !page.more
            });
            page
        };
        scans.iter().map(page).collect()
    }

    fn small_maps(&self, state: u32) -> sdk::SmallMaps {
        let SmallMaps { whole, starts, keys, values } = self.0.small_maps(state as usize, 4 << 20);
        sdk::SmallMaps { whole, starts: starts.0, keys: keys.finish(Vec::new()), values: values.finish(Vec::new()) }
    }
}

/// An empty column that expects this many rows.
fn column_for(rows: usize) -> sdk::Column {
    let mut offsets = Vec::with_capacity((rows + 1) * size_of::<u32>());
    offsets.extend(0_u32.to_le_bytes());
    vec![Vec::new(), offsets, Vec::new()]
}

fn push(column: &mut sdk::Column, value: &[u8]) {
    column[DATA].extend_from_slice(value);
    let end = column[DATA].len() as u32;
    column[OFFSETS].extend(end.to_le_bytes());
}
