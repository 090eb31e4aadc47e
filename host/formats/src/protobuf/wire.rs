//! Finds the values of a message's fields on the wire.
//!
//! A field may occur anywhere and any number of times. So a message is first scanned for where the wanted ones do, and
//! only then are their values taken. The occurrences of a field that is a message are scanned as one, which merges them.

use prost::encoding::{WireType, decode_key, decode_varint};

use super::schema::{Field, Kind, MAX_DEPTH, Message, Schema, Shape};
use crate::names::quote;
use crate::value::nested::Unfit;

/// Fields of lower numbers are found by a table.
const DENSE_NUMBERS: u32 = 256;
const NO_SLOT: u32 = u32::MAX;
const CUT_SHORT: &str = "ends within a field";

/// Why a message gives no row.
pub enum Refusal {
    /// It goes on from "the message".
    Message(String),
    /// A value does not fit the column, or the part of one, at this place.
    Value(Unfit, usize),
}

pub type Walked<T> = Result<T, Box<Refusal>>;

#[cold]
pub fn refuse(why: impl Into<String>) -> Box<Refusal> {
    Box::new(Refusal::Message(why.into()))
}

#[cold]
pub fn refuse_field(field: &Field, why: &str) -> Box<Refusal> {
    refuse(format!("has a field {} that {why}", quote(&field.name)))
}

pub fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

pub fn unzigzag(word: u64) -> i64 {
    (word >> 1) as i64 ^ -((word & 1) as i64)
}

/// The fields of a message that are looked for. Each has a slot, and after those so has each of their oneofs.
pub struct Wanted {
    /// By number.
    rules: Vec<Rule>,
    dense: Vec<u32>,
    slots: usize,
}

struct Rule {
    number: u32,
    /// In its message.
    place: usize,
    wire: WireType,
    is_repeated: bool,
    /// An earlier value is of no use.
    is_replaced: bool,
    /// The slot that says which member is set.
    oneof: Option<usize>,
}

impl Wanted {
    /// The other members of a wanted field's oneof are looked for too, since they unset it.
    pub fn new(fields: &[Field], places: impl IntoIterator<Item = usize>) -> Self {
        let mut is_wanted = vec![false; fields.len()];
        let mut oneofs = Vec::new();
        for place in places {
            is_wanted[place] = true;
            oneofs.extend(fields[place].oneof);
        }
        oneofs.sort_unstable();
        oneofs.dedup();
        let oneof = |field: &Field| oneofs.binary_search(&field.oneof?).ok();
        let wanted = || fields.iter().enumerate().filter(|&(place, field)| is_wanted[place] || oneof(field).is_some());
        let count = wanted().count();
        let rule = |(place, field): (usize, &Field)| Rule {
            number: field.number,
            place,
            wire: field.wire,
            is_repeated: field.is_repeated(),
            is_replaced: !field.is_repeated() && !matches!(field.kind, Kind::Message(_)),
            oneof: oneof(field).map(|index| count + index),
        };
        let rules: Vec<Rule> = wanted().map(rule).collect();
        let mut wanted = Self { rules, dense: Vec::new(), slots: count + oneofs.len() };
        let numbers = 0..=wanted.rules.last().map_or(0, |rule| rule.number.min(DENSE_NUMBERS));
        wanted.dense = numbers.map(|number| wanted.slot(number).map_or(NO_SLOT, |slot| slot as u32)).collect();
        wanted
    }

    #[inline]
    pub fn slot(&self, number: u32) -> Option<usize> {
        match self.dense.get(number as usize) {
            Some(&slot) => (slot != NO_SLOT).then_some(slot as usize),
            None => self.rules.binary_search_by_key(&number, |rule| rule.number).ok(),
        }
    }
}

/// One occurrence of a field.
#[derive(Clone, Copy, Default)]
struct Found {
    /// A number, or else where its bytes start and how many they are.
    word: u64,
    next: u32,
    is_packed: bool,
    /// It is an entry of a map, and a later one has its key.
    is_replaced: bool,
}

/// Some occurrences, in order. No occurrence has the index 0.
#[derive(Clone, Copy, Default)]
pub struct Chain {
    first: u32,
    last: u32,
}

impl Chain {
    fn of(index: u32) -> Self {
        Self { first: index, last: index }
    }

    pub fn is_empty(self) -> bool {
        self.first == 0
    }
}

/// One value of a field: a number as on the wire, bytes, or the occurrences of a message. The default is its zero.
#[derive(Clone, Copy, Default)]
pub struct Held<'a> {
    pub word: u64,
    pub bytes: &'a [u8],
    pub chain: Chain,
}

/// The values of a repeated field that are yet to be taken.
pub struct Items<'a> {
    chain: Chain,
    packed: &'a [u8],
}

/// A message that has been scanned.
#[derive(Clone, Copy)]
pub struct Level {
    slots: usize,
    found: usize,
}

/// What one walk leaves for the next, so that none allocates.
#[derive(Default)]
pub struct Scratch {
    slots: Vec<Chain>,
    found: Vec<Found>,
    /// Each entry of a map, after its key's word.
    keys: Vec<(u64, u32)>,
    pub text: Vec<u8>,
}

/// A walk through one message and those within it.
pub struct Walk<'a> {
    pub schema: &'a Schema,
    input: &'a [u8],
    pub scratch: &'a mut Scratch,
    /// How many more bytes it may decode to.
    pub room: usize,
    depth: usize,
}

impl<'a> Walk<'a> {
    /// Gives the whole message too. `input` is shorter than 4 GiB.
    #[inline]
    pub fn new(schema: &'a Schema, input: &'a [u8], scratch: &'a mut Scratch, room: usize) -> (Self, Held<'a>) {
        scratch.slots.clear();
        scratch.found.clear();
        scratch.found.extend([Found::default(), Found { word: input.len() as u64, ..Found::default() }]);
        (Self { schema, input, scratch, room, depth: 0 }, Held { chain: Chain::of(1), ..Held::default() })
    }

    #[inline]
    pub fn spend(&mut self, bytes: usize) -> Walked<()> {
        let too_large = || refuse("would decode to more than 16 times `max-record-size`; raise that");
        self.room = self.room.checked_sub(bytes).ok_or_else(too_large)?;
        Ok(())
    }

    #[inline]
    pub fn bytes(&self, word: u64) -> &'a [u8] {
        &self.input[(word >> 32) as usize..][..word as u32 as usize]
    }

    #[inline]
    fn span(&self, bytes: &[u8]) -> u64 {
        ((bytes.as_ptr().addr() - self.input.as_ptr().addr()) as u64) << 32 | bytes.len() as u64
    }

    /// Takes the first occurrence off a chain.
    #[inline]
    fn pop(&self, chain: &mut Chain) -> Option<(u32, Found)> {
        let index = Some(chain.first).filter(|&index| index != 0)?;
        let found = self.scratch.found[index as usize];
        chain.first = if index == chain.last { 0 } else { found.next };
        Some((index, found))
    }

    /// Scans the occurrences of a message. [`Self::leave`] must follow, unless the walk ends.
    #[inline]
    pub fn enter(&mut self, message: &Message, wanted: &Wanted, mut chain: Chain) -> Walked<Level> {
        let level = Level { slots: self.scratch.slots.len(), found: self.scratch.found.len() };
        if self.depth == MAX_DEPTH {
            return Err(too_deep());
        }
        self.depth += 1;
        self.spend(wanted.slots)?;
        self.scratch.slots.resize(level.slots + wanted.slots, Chain::default());
        while let Some((_, occurrence)) = self.pop(&mut chain) {
            let mut rest = self.bytes(occurrence.word);
            while !rest.is_empty() {
                let (number, wire) = key(&mut rest)?;
                let word = self.word(number, wire, &mut rest, self.depth)?;
                let Some(slot) = wanted.slot(number) else { continue };
                let rule = &wanted.rules[slot];
                let is_packed = wire != rule.wire;
                if is_packed
                    && !(rule.is_repeated && wire == WireType::LengthDelimited && rule.wire != WireType::StartGroup)
                {
                    return Err(refuse_field(&message.fields[rule.place], "is not encoded as its type is"));
                }
                let Scratch { slots, found, .. } = &mut *self.scratch;
                let (slots, index) = (&mut slots[level.slots..], found.len() as u32);
                if let Some(oneof) = rule.oneof {
                    let set = std::mem::replace(&mut slots[oneof], Chain::of(slot as u32 + 1));
                    if let Some(other) = (set.first as usize).checked_sub(1).filter(|&other| other != slot) {
                        slots[other] = Chain::default();
                    }
                }
                found.push(Found { word, is_packed, ..Found::default() });
                if rule.is_replaced || slots[slot].is_empty() {
                    slots[slot] = Chain::of(index);
                } else {
                    found[std::mem::replace(&mut slots[slot].last, index) as usize].next = index;
                }
            }
        }
        Ok(level)
    }

    #[inline]
    pub fn leave(&mut self, level: Level) {
        self.depth -= 1;
        self.scratch.slots.truncate(level.slots);
        self.scratch.found.truncate(level.found);
    }

    /// Takes one value off `rest`, as the word of a [`Found`].
    #[inline(always)]
    fn word(&self, number: u32, wire: WireType, rest: &mut &'a [u8], depth: usize) -> Walked<u64> {
        let word = match wire {
            WireType::Varint => return varint(rest),
            WireType::SixtyFourBit => rest.split_off(..8).and_then(|it| Some(u64::from_le_bytes(*it.first_chunk()?))),
            WireType::ThirtyTwoBit => {
                rest.split_off(..4).and_then(|it| Some(u32::from_le_bytes(*it.first_chunk()?).into()))
            }
            WireType::LengthDelimited => {
                let length = usize::try_from(varint(rest)?).ok();
                length.and_then(|length| rest.split_off(..length)).map(|bytes| self.span(bytes))
            }
            WireType::StartGroup => return self.group(number, rest, depth),
            WireType::EndGroup => return Err(refuse("ends a group that it has not begun")),
        };
        word.ok_or_else(|| refuse(CUT_SHORT))
    }

    #[inline(never)]
    fn group(&self, number: u32, rest: &mut &'a [u8], depth: usize) -> Walked<u64> {
        if depth >= MAX_DEPTH {
            return Err(too_deep());
        }
        let start = *rest;
        loop {
            let inside = &start[..start.len() - rest.len()];
            match key(rest)? {
                (ended, WireType::EndGroup) if ended == number => return Ok(self.span(inside)),
                (inner, wire) => _ = self.word(inner, wire, rest, depth + 1)?,
            }
        }
    }

    /// The occurrences of the field in a slot.
    #[inline]
    pub fn chain(&self, level: Level, slot: usize) -> Chain {
        self.scratch.slots[level.slots + slot]
    }

    /// The word of a slot's last occurrence, or zero.
    #[inline]
    pub fn last_word(&self, level: Level, slot: usize) -> u64 {
        self.scratch.found[self.chain(level, slot).last as usize].word
    }

    #[inline]
    fn held(&self, field: &Field, word: u64, chain: Chain) -> Held<'a> {
        let bytes = if matches!(field.kind, Kind::String | Kind::Bytes) { self.bytes(word) } else { &[] };
        Held { word, bytes, chain }
    }

    /// The value of a field that is not repeated. Absent for null.
    #[inline(always)]
    pub fn value(&self, field: &'a Field, chain: Chain) -> Walked<Option<Held<'a>>> {
        match field.shape {
            _ if !chain.is_empty() => Ok(Some(self.held(field, self.scratch.found[chain.last as usize].word, chain))),
            Shape::Implicit => Ok(Some(Held::default())),
            Shape::Required => Err(refuse(format!("lacks its required field {}", quote(&field.name)))),
            _ => Ok(field.default.as_ref().map(|(word, bytes)| Held { word: *word, bytes, chain })),
        }
    }

    /// The values of a repeated field.
    #[inline]
    pub fn items(&mut self, field: &Field, chain: Chain) -> Walked<Items<'a>> {
        if let (Shape::Map, Kind::Message(entry)) = (field.shape, field.kind)
            && chain.first != chain.last
        {
            self.replace_entries(&self.schema.messages[entry], chain)?;
        }
        Ok(Items { chain, packed: &[] })
    }

    #[inline]
    pub fn next_item(&self, field: &Field, items: &mut Items<'a>) -> Walked<Option<Held<'a>>> {
        while items.packed.is_empty() {
            match self.pop(&mut items.chain) {
                None => return Ok(None),
                Some((_, found)) if found.is_packed => items.packed = self.bytes(found.word),
                Some((_, found)) if found.is_replaced => {}
                Some((index, found)) => return Ok(Some(self.held(field, found.word, Chain::of(index)))),
            }
        }
        Ok(Some(Held { word: self.word(0, field.wire, &mut items.packed, 0)?, ..Held::default() }))
    }

    /// Of a map's entries with one key, the last counts.
    fn replace_entries(&mut self, entry: &Message, mut chain: Chain) -> Walked<()> {
        let (mut keys, kind) = (std::mem::take(&mut self.scratch.keys), entry.fields[0].kind);
        keys.clear();
        while let Some((index, _)) = self.pop(&mut chain) {
            let level = self.enter(entry, &entry.all, Chain::of(index))?;
            keys.push((self.last_word(level, 0), index));
            self.leave(level);
        }
        let key = Self::key_of(self.input, kind);
        keys.sort_unstable_by_key(|&(word, index)| (key(word), index));
        for pair in keys.windows(2).filter(|pair| key(pair[0].0) == key(pair[1].0)) {
            self.scratch.found[pair[0].1 as usize].is_replaced = true;
        }
        self.scratch.keys = keys;
        Ok(())
    }

    /// Makes a key's word into what is equal for equal keys.
    fn key_of(input: &'a [u8], kind: Kind) -> impl Fn(u64) -> (u64, &'a [u8]) {
        move |word| match kind {
            Kind::String => (0, &input[(word >> 32) as usize..][..word as u32 as usize]),
            Kind::Bool => ((word != 0).into(), &[]),
            Kind::Int32 if word <= u32::MAX.into() => (word as i32 as u64, &[]),
            _ => (word, &[]),
        }
    }
}

#[cold]
fn too_deep() -> Box<Refusal> {
    refuse(format!("is nested more than {MAX_DEPTH} deep"))
}

#[inline(always)]
fn key(rest: &mut &[u8]) -> Walked<(u32, WireType)> {
    let ended = rest.is_empty();
    decode_key(rest).map_err(|_| refuse(if ended { CUT_SHORT } else { "has bytes that are no field" }))
}

#[inline(always)]
fn varint(rest: &mut &[u8]) -> Walked<u64> {
    decode_varint(rest).map_err(|_| refuse("has a number that is cut short or too long"))
}
