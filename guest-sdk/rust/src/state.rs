//! The bytes of stored values.

use std::collections::{BTreeMap, BTreeSet};

use crate::bytes::{append, as_text, copy};
use crate::describe::{Parts, compound, number, opaque};
use crate::{Date, Decimal, Result, Span, Timestamp};

/// A value that the host can store. Derive it for a struct.
///
/// The encoding has no names, tags or padding, so any language can match it:
///
/// | Type | Bytes |
/// |---|---|
/// | Integers, floats, [`Timestamp`], [`Date`], [`Span`], [`Decimal`] | Little-endian, at full width |
/// | `bool` | 0 or 1 |
/// | Struct, tuple | The fields in order |
/// | `Option` | 0, or 1 and the value |
/// | `String`, `Vec`, `BTreeSet`, `BTreeMap` | A `u32` count, then the bytes, items or pairs |
pub trait State: Sized {
    /// The length of every value's encoding, if that is always the same. Such states take a faster path.
    const FIXED_BYTES: Option<usize> = None;

    /// Writes the value. Equal values must give equal bytes.
    fn encode(&self, out: &mut impl Encoder);

    /// Takes a value from the front of `bytes`, or gives `None` if they do not hold one.
    fn decode(bytes: &mut &[u8]) -> Option<Self>;

    /// What `encode` writes, such as `struct<kind: uint8, seen: option<timestamp>>`. The host stores it with the
    /// state, and refuses a module that would read the bytes as something else. [`Parts::layout`] gives a part's.
    ///
    /// By default the bytes are opaque, so only the state's version and [`Self::FIXED_BYTES`] guard them.
    fn describe_layout(_parts: &mut Parts) -> String {
        opaque(Self::FIXED_BYTES)
    }
}

/// Where [`State::encode`] writes.
pub trait Encoder {
    /// Appends bytes.
    fn put(&mut self, bytes: &[u8]);

    /// Appends bytes whose number is known when compiling, which needs no call.
    #[inline(always)]
    fn put_array<const N: usize>(&mut self, bytes: [u8; N]) {
        self.put(&bytes);
    }
}

impl Encoder for Vec<u8> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.reserve(bytes.len());
        append(self, bytes);
    }
}

/// Counts the bytes of an encoding.
struct Length(usize);

impl Encoder for Length {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.0 += bytes.len();
    }
}

/// For a type of fixed size this compiles to a multiplication.
pub(crate) fn encoded_length(values: &[impl State]) -> usize {
    let mut length = Length(0);
    values.iter().for_each(|value| value.encode(&mut length));
    length.0
}

/// Fills a buffer that is known to be large enough, so that it never calls the allocator.
pub(crate) struct Filler<'a> {
    pub buffer: &'a mut [u8],
    pub used: usize,
}

impl Encoder for Filler<'_> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        copy(&mut self.buffer[self.used..], bytes);
        self.used += bytes.len();
    }

    #[inline(always)]
    fn put_array<const N: usize>(&mut self, bytes: [u8; N]) {
        self.buffer[self.used..][..N].copy_from_slice(&bytes);
        self.used += N;
    }
}

/// Compares an encoding with these bytes as it is written; `None` once they differ.
struct Comparison<'a>(Option<&'a [u8]>);

impl Encoder for Comparison<'_> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.0 = self.0.and_then(|rest| rest.strip_prefix(bytes));
    }

    #[inline(always)]
    fn put_array<const N: usize>(&mut self, bytes: [u8; N]) {
        self.0 = match self.0.and_then(<[u8]>::split_first_chunk) {
            Some((head, rest)) if *head == bytes => Some(rest),
            _ => None,
        };
    }
}

#[inline(always)]
pub(crate) fn encodes_to(value: &impl State, bytes: &[u8]) -> bool {
    let mut comparison = Comparison(Some(bytes));
    value.encode(&mut comparison);
    comparison.0.is_some_and(<[u8]>::is_empty)
}

pub(crate) fn to_bytes(value: &impl State) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(if size_of_val(value) == 0 { 0 } else { 64 });
    value.encode(&mut bytes);
    bytes
}

#[inline(always)]
pub(crate) fn from_bytes<S: State>(bytes: &[u8]) -> Result<S> {
    let mut rest = bytes;
    match S::decode(&mut rest) {
        Some(value) if rest.is_empty() => Ok(value),
        _ => Err(unreadable(bytes.len(), std::any::type_name::<S>())),
    }
}

#[cold]
#[inline(never)]
pub(crate) fn unreadable(length: usize, type_name: &str) -> crate::Error {
    format!("{length} stored bytes are not a `{type_name}`; a state whose type changes needs a new version").into()
}

macro_rules! number_state {
    ($($type:ty),*) => {$(
        impl State for $type {
            const FIXED_BYTES: Option<usize> = Some(size_of::<Self>());

            #[inline(always)]
            fn encode(&self, out: &mut impl Encoder) {
                out.put_array(self.to_le_bytes());
            }

            #[inline(always)]
            fn decode(bytes: &mut &[u8]) -> Option<Self> {
                let (head, rest) = bytes.split_first_chunk()?;
                *bytes = rest;
                Some(Self::from_le_bytes(*head))
            }

            fn describe_layout(_: &mut Parts) -> String {
                number(stringify!($type))
            }
        }
    )*};
}

number_state!(u8, u16, u32, u64, u128, i8, i16, i32, i64, i128, f32, f64);

macro_rules! wrapper_state {
    ([$($generics:tt)*] $type:ty, $layout:expr) => {
        impl<$($generics)*> State for $type {
            const FIXED_BYTES: Option<usize> = Some(size_of::<Self>());

            #[inline(always)]
            fn encode(&self, out: &mut impl Encoder) {
                self.0.encode(out);
            }

            #[inline(always)]
            fn decode(bytes: &mut &[u8]) -> Option<Self> {
                State::decode(bytes).map(Self)
            }

            fn describe_layout(_: &mut Parts) -> String {
                $layout
            }
        }
    };
}

wrapper_state!([] Timestamp, "timestamp".into());
wrapper_state!([] Date, "date".into());
wrapper_state!([] Span, "duration".into());
wrapper_state!([const P: u8, const S: u8] Decimal<P, S>, format!("decimal({P},{S})"));

/// The fixed length of these parts together, if each has one.
pub const fn fixed_sum(mut parts: &[Option<usize>]) -> Option<usize> {
    let mut sum = 0;
    while let [Some(first), rest @ ..] = parts {
        sum += *first;
        parts = rest;
    }
    if parts.is_empty() { Some(sum) } else { None }
}

macro_rules! tuple_state {
    ($($item:ident $index:tt),*) => {
        impl<$($item: State),*> State for ($($item,)*) {
            const FIXED_BYTES: Option<usize> = fixed_sum(&[$($item::FIXED_BYTES),*]);

            #[inline(always)]
            fn encode(&self, _out: &mut impl Encoder) {
                $(self.$index.encode(_out);)*
            }

            #[inline(always)]
            fn decode(_bytes: &mut &[u8]) -> Option<Self> {
                Some(($($item::decode(_bytes)?,)*))
            }

            fn describe_layout(_parts: &mut Parts) -> String {
                compound("tuple", &[$(_parts.layout::<$item>()),*])
            }
        }
    };
}

tuple_state!();
tuple_state!(A 0, B 1);
tuple_state!(A 0, B 1, C 2);
tuple_state!(A 0, B 1, C 2, D 3);

impl State for bool {
    const FIXED_BYTES: Option<usize> = Some(1);

    #[inline(always)]
    fn encode(&self, out: &mut impl Encoder) {
        out.put_array([u8::from(*self)]);
    }

    #[inline(always)]
    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        u8::decode(bytes).filter(|&byte| byte <= 1).map(|byte| byte == 1)
    }

    fn describe_layout(_: &mut Parts) -> String {
        "bool".into()
    }
}

impl<S: State> State for Option<S> {
    #[inline(always)]
    fn encode(&self, out: &mut impl Encoder) {
        self.is_some().encode(out);
        if let Some(value) = self {
            value.encode(out);
        }
    }

    #[inline(always)]
    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        if bool::decode(bytes)? { S::decode(bytes).map(Some) } else { Some(None) }
    }

    fn describe_layout(parts: &mut Parts) -> String {
        compound("option", &[parts.layout::<S>()])
    }
}

impl State for String {
    fn encode(&self, out: &mut impl Encoder) {
        (self.len() as u32).encode(out);
        out.put(self.as_bytes());
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        let length = u32::decode(bytes)? as usize;
        as_text(bytes.split_off(..length)?).map(str::to_owned)
    }

    fn describe_layout(_: &mut Parts) -> String {
        "string".into()
    }
}

fn decode_items<S: State, C: FromIterator<S>>(bytes: &mut &[u8]) -> Option<C> {
    let count = u32::decode(bytes)? as usize;
    // A damaged count must not ask for more memory than the bytes could fill.
    let mut items = Vec::with_capacity(count.min(bytes.len()));
    for _ in 0..count {
        items.push(S::decode(bytes)?);
    }
    Some(items.into_iter().collect())
}

macro_rules! sequence_state {
    ($kind:literal, $collection:ident $(, $bound:ident)?) => {
        impl<S: State $(+ $bound)?> State for $collection<S> {
            fn encode(&self, out: &mut impl Encoder) {
                (self.len() as u32).encode(out);
                self.iter().for_each(|item| item.encode(out));
            }

            fn decode(bytes: &mut &[u8]) -> Option<Self> {
                decode_items::<S, _>(bytes)
            }

            fn describe_layout(parts: &mut Parts) -> String {
                compound($kind, &[parts.layout::<S>()])
            }
        }
    };
}

sequence_state!("list", Vec);
sequence_state!("set", BTreeSet, Ord);

impl<K: State + Ord, V: State> State for BTreeMap<K, V> {
    fn encode(&self, out: &mut impl Encoder) {
        (self.len() as u32).encode(out);
        for (key, value) in self {
            key.encode(out);
            value.encode(out);
        }
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        decode_items::<(K, V), _>(bytes)
    }

    fn describe_layout(parts: &mut Parts) -> String {
        compound("map", &[parts.layout::<K>(), parts.layout::<V>()])
    }
}
