//! Which consumer gets each row of a keyed edge.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::ScalarBuffer;
use wasmill_api::{Batch, Fault};
use wasmill_state::{Encoder, KeyGroups};

/// Divides batches by the owners of their keys, keeping the order of each owner's rows.
#[derive(Debug)]
pub struct Partitioner {
    key: Vec<usize>,
    groups: KeyGroups,
    owners: Arc<[u16]>,
    consumers: usize,
    row_owners: Vec<u16>,
}

impl Partitioner {
    /// Partitions by the columns `key` among `consumers` subtasks.
    pub fn new(key: Vec<usize>, groups: KeyGroups, consumers: usize) -> Self {
        let owners = (0..groups.count()).map(|group| groups.owner(group, consumers) as u16).collect();
        Self { key, groups, owners, consumers, row_owners: Vec::new() }
    }

    /// Follows the key's columns to their new places.
    pub(super) fn rekey(&mut self, key: &[usize]) {
        key.clone_into(&mut self.key);
    }

    /// Gives `send` each consumer that has rows, and those rows.
    pub fn split(&mut self, batch: Batch, mut send: impl FnMut(usize, Batch)) -> Result<(), Fault> {
        let shares = self.shares(&batch);
        shares.iter().try_for_each(|(consumer, range)| shares.take(&batch, range).map(|part| send(consumer, part)))
    }

    pub(super) fn shares(&mut self, batch: &Batch) -> Shares {
        if self.consumers == 1 {
            return Shares { order: Vec::new().into(), ends: vec![batch.rows as u32] };
        }
        let (key_columns, groups, owners) = (batch.project(&self.key).columns, self.groups, &self.owners[..]);
        let (encoder, count, consumers) = (Encoder::keys(&key_columns), groups.count(), self.consumers as u32);
        if count.is_power_of_two() && count <= 1 << 16 {
            // The same as the table, in a form that vectorises.
            let bits = count.ilog2();
            let owner = move |hash| (((hash as u32 & (count - 1)) * consumers) >> bits) as u16;
            encoder.map_hashes(batch.rows, &mut self.row_owners, owner);
        } else {
            encoder.map_hashes(batch.rows, &mut self.row_owners, |hash| owners[groups.group(hash) as usize]);
        }
        #[cfg(target_arch = "x86_64")]
        if self.consumers <= FEW_CONSUMERS && is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("popcnt")
        {
            // SAFETY: this processor has both.
            return unsafe { pick_for_each_owner(&self.row_owners, self.consumers) };
        }
        sort_by_owner(&self.row_owners, self.consumers)
    }
}

/// A batch's rows in order of owner.
#[derive(Debug, PartialEq)]
pub(super) struct Shares {
    /// Empty if there is one consumer.
    pub order: ScalarBuffer<u32>,
    ends: Vec<u32>,
}

impl Shares {
    /// Each consumer that has rows, and their place in the order.
    pub fn iter(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let ranges = self.ends.iter().scan(0, |start, &end| Some(std::mem::replace(start, end as usize)..end as usize));
        ranges.enumerate().filter(|(_, range)| !range.is_empty())
    }

    /// One consumer's rows. They are copied, not sliced, so that a slow consumer holds no memory but its own.
    pub fn take(&self, batch: &Batch, range: Range<usize>) -> Result<Batch, Fault> {
        if range.len() == batch.rows {
            Ok(batch.clone())
        } else {
            batch.take(&self.order.slice(range.start, range.len()))
        }
    }
}

/// A stable counting sort.
fn sort_by_owner(row_owners: &[u16], consumers: usize) -> Shares {
    let mut cursors = vec![0u32; consumers];
    row_owners.iter().for_each(|&owner| cursors[usize::from(owner)] += 1);
    let mut start = 0;
    for cursor in &mut cursors {
        start += std::mem::replace(cursor, start);
    }
    let mut order = vec![0u32; row_owners.len()];
    for (row, &owner) in row_owners.iter().enumerate() {
        let cursor = &mut cursors[usize::from(owner)];
        order[*cursor as usize] = row as u32;
        *cursor += 1;
    }
    Shares { order: order.into(), ends: cursors }
}

/// Up to this many, a pass over the rows for each costs less than the sort.
#[cfg(target_arch = "x86_64")]
const FEW_CONSUMERS: usize = 8;

/// The same, by picking each owner's rows out of 16 at a time.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512bw,popcnt")]
fn pick_for_each_owner(row_owners: &[u16], consumers: usize) -> Shares {
    use std::arch::x86_64::*;
    const LANES: usize = 16;
    let (whole, rest) = row_owners.as_chunks::<LANES>();
    let (mut order, mut ends, mut end) = (vec![0u32; row_owners.len() + LANES], Vec::with_capacity(consumers), 0);
    for consumer in 0..consumers as u16 {
        let mut rows = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
        for owners in whole {
            // SAFETY: the array has 256 bits.
            let owners = _mm512_cvtepu16_epi32(unsafe { _mm256_loadu_si256(owners.as_ptr().cast()) });
            let is_own = _mm512_cmpeq_epi32_mask(owners, _mm512_set1_epi32(consumer.into()));
            let (to, picked) = (&mut order[end..end + LANES], _mm512_maskz_compress_epi32(is_own, rows));
            // SAFETY: the slice has 512 bits.
            unsafe { _mm512_storeu_si512(to.as_mut_ptr().cast(), picked) };
            end += is_own.count_ones() as usize;
            rows = _mm512_add_epi32(rows, _mm512_set1_epi32(LANES as i32));
        }
        for (&owner, row) in rest.iter().zip((whole.len() * LANES) as u32..) {
            order[end] = row;
            end += usize::from(owner == consumer);
        }
        ends.push(end as u32);
    }
    order.truncate(end);
    Shares { order: order.into(), ends }
}

#[cfg(test)]
mod tests {
    use arrow_array::{ArrayRef, Int64Array};
    use wasmill_state::hash_key;

    use super::*;

    #[test]
    fn each_row_goes_in_order_to_the_owner_of_its_encoded_key() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let (rows, groups) = (rng.usize(1..300), KeyGroups::new([12, 16, 128, 1 << 15][rng.usize(..4)]));
            let (consumers, key_columns) = (rng.usize(2..12), rng.usize(1..4));
            let mut column = || Arc::new(Int64Array::from_iter_values((0..rows).map(|_| rng.i64(-50..50)))) as ArrayRef;
            let batch = Batch::new(rows, (0..key_columns).map(|_| column()).collect());
            let (encoder, mut key) = (Encoder::keys(&batch.columns), Vec::new());
            let owners = (0..rows).map(|row| {
                encoder.encode(row, &mut key);
                groups.owner(groups.group(hash_key(&key)), consumers) as u16
            });
            let shares = Partitioner::new((0..key_columns).collect(), groups, consumers).shares(&batch);
            assert_eq!(shares, sort_by_owner(&owners.collect::<Vec<_>>(), consumers));
        }
    }
}
