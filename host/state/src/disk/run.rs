//! A run: records in the order of their names, written once.
//!
//! ```text
//! run     = sections
//! section = blocks, index
//! block   = records, checksum
//! record  = name length, value length + 1 or 0 for a removal, name, value
//! index   = count of blocks, count of filter words, a fence for each block, filter, tails, checksum
//! fence   = head, end of its block, end of its tail
//! ```
//!
//! No name before a block is as great as its fence, which is a head and, only if that is not enough, a longer tail.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use super::pages::{Pages, Strip};
use super::{DiskError, DiskResult, Order};
use crate::record::{Reader, put_number};
use crate::small::{head_of, same_bytes};

/// A lookup reads and checks a whole block, so small ones are quicker.
const BLOCK_BYTES: usize = 512;
/// A fence of each section stays in memory. A small page makes sections and blocks smaller, for tests.
const SECTION_BLOCKS: usize = 128;
const MAX_SECTION_BYTES: u64 = 1 << 30;
const FILTER_BITS: usize = 12;
const CHECKSUM_BYTES: usize = 8;
const FENCE_BYTES: usize = 16;

#[derive(Debug)]
pub(super) struct Run {
    strip: Strip,
    pub bytes: u64,
    pub order: Order,
    /// The least and greatest head of any subkey. Where subkeys are times, few runs can have a given one.
    pub subkeys: (u64, u64),
    /// Each section's, apart so that a search stays in the cache.
    heads: Vec<u64>,
    sections: Vec<Section>,
    last_name: Vec<u8>,
    /// The last that was read. Lookups come in the order of their names, so it is often the next one's too.
    recent: Mutex<Option<(usize, SectionIndex)>>,
}

#[derive(Debug)]
struct Section {
    tail: Box<[u8]>,
    start: u64,
    index_place: Range<u64>,
    kept: Option<SectionIndex>,
}

#[derive(Clone, Debug)]
pub(super) struct SectionIndex(Arc<[u8]>);

#[inline]
fn number(bytes: &[u8], at: usize) -> usize {
    u32::from_le_bytes(bytes[at..at + 4].try_into().expect("it has 4 bytes")) as usize
}

/// The word of a filter, and the bits in it, that stand for a hash.
#[inline]
fn filter_place(hash: u64, words: usize) -> (usize, u64) {
    // The high bits of a section's heads are alike.
    let mixed = (hash ^ hash >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (
        (((mixed >> 32) * words as u64) >> 32) as usize,
        (0..5).fold(0, |bits, at| bits | 1 << (mixed >> (2 + 6 * at) & 63)),
    )
}

impl SectionIndex {
    #[inline]
    fn fences(&self) -> &[[u8; FENCE_BYTES]] {
        &self.0[8..].as_chunks().0[..self.blocks()]
    }

    #[inline]
    pub fn blocks(&self) -> usize {
        number(&self.0, 0)
    }

    #[inline]
    pub fn may_have(&self, hash: u64) -> bool {
        let (word, bits) = filter_place(hash, number(&self.0, 4));
        u64::from_le_bytes(self.0[8 + self.blocks() * FENCE_BYTES..].as_chunks().0[word]) & bits == bits
    }

    /// The block in which a name is, if anywhere.
    #[inline]
    pub fn block_of(&self, name: &[u8]) -> usize {
        let (fences, head) = (self.fences(), head_of(name));
        let tail = |at: usize| {
            let start = at.checked_sub(1).map_or(0, |before| number(&fences[before], 12));
            &self.0[8 + fences.len() * FENCE_BYTES + number(&self.0, 4) * 8..][start..number(&fences[at], 12)]
        };
        last_fence(fences.len(), |at| head_of(&fences[at]).cmp(&head).then_with(|| tail(at).cmp(name)).is_le())
    }

    #[inline]
    fn start_of(&self, block: usize) -> usize {
        block.checked_sub(1).map_or(0, |before| number(&self.fences()[before], 8))
    }
}

/// The last of `count` fences that `is_passed`, or else the first.
#[inline]
fn last_fence(count: usize, is_passed: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut left) = (0, count);
    while left > 1 {
        low = std::hint::select_unpredictable(is_passed(low + left / 2), low + left / 2, low);
        left -= left / 2;
    }
    low
}

fn checked(bytes: &[u8]) -> DiskResult<&[u8]> {
    let whole = bytes.split_last_chunk().filter(|(body, sum)| xxh3_64(body).to_le_bytes() == **sum);
    whole.map(|(body, _)| body).ok_or_else(DiskError::damaged)
}

/// Where a record lies in its buffer.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Placed {
    name: usize,
    value: usize,
    /// Zero for a removal.
    end: usize,
}

impl Placed {
    #[inline(always)]
    pub fn name(self, buffer: &[u8]) -> &[u8] {
        &buffer[self.name..self.value]
    }

    #[inline(always)]
    pub fn value(self, buffer: &[u8]) -> Option<&[u8]> {
        buffer.get(self.value..self.end)
    }
}

/// The records in this part of a buffer, whose checksum was right.
#[inline(always)]
fn records(buffer: &[u8], part: Range<usize>) -> impl Iterator<Item = Placed> {
    let mut reader = Reader(&buffer[part.clone()]);
    std::iter::from_fn(move || {
        let (name_bytes, value_bytes) = (reader.number()?, reader.number()?);
        let name = part.end - reader.0.len();
        reader.bytes(name_bytes + value_bytes.saturating_sub(1))?;
        let end = if value_bytes == 0 { 0 } else { part.end - reader.0.len() };
        Some(Placed { name, value: name + name_bytes as usize, end })
    })
}

impl Run {
    pub fn sections(&self) -> usize {
        self.sections.len()
    }

    #[inline]
    pub fn ends_before(&self, name: &[u8]) -> bool {
        head_of(&self.last_name).cmp(&head_of(name)).then_with(|| self.last_name[..].cmp(name)).is_lt()
    }

    /// The section in which a name is, if anywhere.
    #[inline]
    pub fn section_of(&self, name: &[u8]) -> usize {
        let head = head_of(name);
        last_fence(self.heads.len(), |at| {
            self.heads[at].cmp(&head).then_with(|| self.sections[at].tail[..].cmp(name)).is_le()
        })
    }

    #[inline]
    pub fn with_index<T>(&self, number: usize, work: impl FnOnce(&SectionIndex) -> T) -> DiskResult<T> {
        let Section { index_place, kept, .. } = &self.sections[number];
        if let Some(index) = kept {
            return Ok(work(index));
        }
        let mut recent = self.recent.lock();
        if let Some((_, index)) = recent.as_ref().filter(|(section, _)| *section == number) {
            return Ok(work(index));
        }
        let mut bytes = vec![0; (index_place.end - index_place.start) as usize];
        self.strip.read(index_place.start, &mut bytes)?;
        Ok(work(&recent.insert((number, SectionIndex(checked(&bytes)?.into()))).1))
    }

    /// Replaces `buffer` with some blocks of a section, and `placed` with their records.
    pub fn read(
        &self,
        section: usize,
        index: &SectionIndex,
        blocks: Range<usize>,
        buffer: &mut Vec<u8>,
        placed: &mut Vec<Placed>,
    ) -> DiskResult<()> {
        let start = index.start_of(blocks.start);
        buffer.resize(index.start_of(blocks.end) - start, 0);
        self.strip.read(self.sections[section].start + start as u64, buffer)?;
        placed.clear();
        for block in blocks {
            let part = index.start_of(block) - start..index.start_of(block + 1) - start;
            checked(&buffer[part.clone()])?;
            placed.extend(records(buffer, part.start..part.end - CHECKSUM_BYTES));
        }
        Ok(())
    }

    /// The record with this name and hash, in `last`. `number` tells this run from the others that share that.
    #[inline]
    pub fn find(&self, name: &[u8], hash: u64, number: usize, last: &mut LastBlock) -> DiskResult<Option<Placed>> {
        if !(self.subkeys.0..=self.subkeys.1).contains(&self.order.subkey_head(name)) || self.ends_before(name) {
            return Ok(None);
        }
        let section = self.section_of(name);
        let locate = |index: &SectionIndex| {
            index
                .may_have(hash)
                .then(|| index.block_of(name))
                .map(|block| index.start_of(block)..index.start_of(block + 1))
        };
        let Some(block) = self.with_index(section, locate)? else { return Ok(None) };
        let (LastBlock { place, bytes }, start) = (last, self.sections[section].start + block.start as u64);
        if place.take() != Some((number, start)) {
            bytes.resize(block.len(), 0);
            self.strip.read(start, bytes)?;
            checked(bytes)?;
        }
        *place = Some((number, start));
        Ok(records(bytes, 0..bytes.len() - CHECKSUM_BYTES).find(|record| same_bytes(record.name(bytes), name)))
    }
}

/// The block of the last lookup, in which the next often lies too.
#[derive(Debug, Default)]
pub(super) struct LastBlock {
    place: Option<(usize, u64)>,
    pub bytes: Vec<u8>,
}

#[derive(Debug)]
pub(super) struct RunWriter {
    run: Run,
    keeps_indexes: bool,
    /// Of the section and block that are open.
    section_start: u64,
    block_bytes: usize,
    fences: Vec<u8>,
    tails: Vec<u8>,
    hashes: Vec<u64>,
}

impl RunWriter {
    pub fn new(file: Arc<Pages>, order: Order, keeps_indexes: bool) -> Self {
        let (heads, sections, last_name, recent, fences, tails, hashes) = Default::default();
        let run = Run {
            strip: Strip::new(file),
            bytes: 0,
            order,
            subkeys: (u64::MAX, 0),
            heads,
            sections,
            last_name,
            recent,
        };
        Self { run, keeps_indexes, section_start: 0, block_bytes: 0, fences, tails, hashes }
    }

    /// Names must rise. Without a value it is a removal.
    #[inline]
    pub fn push(&mut self, name: &[u8], value: Option<&[u8]>) -> DiskResult<()> {
        let (head, last) = (head_of(name), &self.run.last_name);
        let shares_head = !last.is_empty() && head_of(last) == head;
        if shares_head && last[..] >= *name {
            // Only a forged checkpoint, with an entry twice, can bring this about.
            return Err(DiskError {
                kind: std::io::ErrorKind::InvalidData,
                message: "two entries have one name".into(),
            });
        }
        let starts_section = self.fences.is_empty();
        if self.block_bytes == 0 {
            let common = || name.iter().zip(last).take_while(|(a, b)| a == b).count();
            let tail = if shares_head { &name[..=common()] } else { &[] };
            if starts_section {
                self.run.heads.push(head);
                self.run.sections.push(Section {
                    tail: tail.into(),
                    start: self.section_start,
                    index_place: 0..0,
                    kept: None,
                });
            }
            self.fences.extend(head.to_be_bytes());
            self.tails.extend(tail);
        }
        let (hash, subkey) = (self.run.order.hash_of(name), self.run.order.subkey_head(name));
        self.run.subkeys = (self.run.subkeys.0.min(subkey), self.run.subkeys.1.max(subkey));
        self.hashes.push(hash);
        if self.run.order != Order::ByTime && hash != head && (starts_section || !shares_head) {
            self.hashes.push(head);
        }
        let (out, before) = (&mut self.run.strip.tail, self.block_bytes);
        let start = out.len();
        put_number(out, name.len() as u32);
        put_number(out, value.map_or(0, |value| value.len() as u32 + 1));
        out.extend_from_slice(name);
        out.extend_from_slice(value.unwrap_or_default());
        self.block_bytes = before + out.len() - start;
        name.clone_into(&mut self.run.last_name);
        if self.block_bytes >= BLOCK_BYTES.min(self.run.strip.page_bytes() / 4) {
            self.end_block(false)
        } else {
            Ok(())
        }
    }

    fn end_block(&mut self, is_last: bool) -> DiskResult<()> {
        let strip = &mut self.run.strip;
        if self.block_bytes > 0 {
            let checksum = xxh3_64(&strip.tail[strip.tail.len() - std::mem::take(&mut self.block_bytes)..]);
            strip.tail.extend(checksum.to_le_bytes());
            let ends = [(strip.len() - self.section_start) as u32, self.tails.len() as u32];
            self.fences.extend(ends.map(u32::to_le_bytes).as_flattened());
        }
        let blocks = self.fences.len() / FENCE_BYTES;
        let is_full = blocks >= SECTION_BLOCKS.min(strip.page_bytes() / 64)
            || strip.len() - self.section_start >= MAX_SECTION_BYTES;
        if let Some(section) = self.run.sections.last_mut().filter(|_| blocks > 0 && (is_last || is_full)) {
            let mut filter = vec![0u64; (self.hashes.len() * FILTER_BITS).div_ceil(64)];
            for hash in self.hashes.drain(..) {
                let (word, bits) = filter_place(hash, filter.len());
                filter[word] |= bits;
            }
            let (start, place) = (strip.tail.len(), strip.len());
            strip.tail.extend([blocks as u32, filter.len() as u32].map(u32::to_le_bytes).as_flattened());
            strip.tail.append(&mut self.fences);
            strip.tail.extend(filter.into_iter().flat_map(u64::to_le_bytes));
            strip.tail.append(&mut self.tails);
            section.kept = self.keeps_indexes.then(|| SectionIndex(strip.tail[start..].into()));
            let checksum = xxh3_64(&strip.tail[start..]);
            strip.tail.extend(checksum.to_le_bytes());
            (section.index_place, self.section_start) = (place..strip.len(), strip.len());
        }
        self.run.bytes = strip.len();
        if is_last || strip.tail.len() >= strip.page_bytes() { strip.write(is_last) } else { Ok(()) }
    }

    /// Absent if it has no record.
    pub fn finish(mut self) -> DiskResult<Option<Arc<Run>>> {
        self.end_block(true)?;
        Ok((self.run.bytes > 0).then(|| Arc::new(self.run)))
    }
}
