//! Map keys, encoded so that their bytes sort as they do.

use crate::describe::{compound, layout_of};
use crate::{Date, Decimal, Timestamp};

/// A key of a [`Map`](crate::Map) or an item of a [`Set`](crate::Set).
///
/// | Type | Bytes |
/// |---|---|
/// | Unsigned integers, `bool` | Big-endian |
/// | Signed integers, [`Timestamp`], [`Date`], [`Decimal`] | Big-endian, with the sign bit flipped |
/// | `f64` | Big-endian bits: all flipped if negative, else only the sign. The order is `total_cmp`'s |
/// | `String`, `Vec<u8>` | The bytes, with `00 FF` for each `00`, then `00 00` |
/// | `Option` | 0, or 1 and the value |
/// | Tuple | The parts in order |
pub trait MapKey {
    /// Appends bytes that sort as the key does. No key's bytes may be the start of another's.
    fn encode_key(&self, out: &mut Vec<u8>);

    /// Takes a key from the front of `bytes`, or gives `None` if they do not hold one.
    fn decode_key(bytes: &mut &[u8]) -> Option<Self>
    where
        Self: Sized;

    /// The type from the table above whose bytes `encode_key` writes, such as `tuple<string, int64>`, as for
    /// [`State::describe_layout`](crate::State::describe_layout). By default the bytes are opaque.
    fn describe_key_layout() -> String
    where
        Self: Sized,
    {
        "opaque".into()
    }
}

pub(crate) fn key_bytes(key: &(impl MapKey + ?Sized)) -> Vec<u8> {
    // Most keys fit, with the byte that makes a bound of them.
    let mut bytes = Vec::with_capacity(32);
    key.encode_key(&mut bytes);
    bytes
}

macro_rules! integer_key {
    ($($type:ty),*) => {$(
        impl MapKey for $type {
            fn encode_key(&self, out: &mut Vec<u8>) {
                out.extend((self ^ Self::MIN).to_be_bytes());
            }

            fn decode_key(bytes: &mut &[u8]) -> Option<Self> {
                Some(Self::from_be_bytes(bytes.split_off(..size_of::<Self>())?.try_into().ok()?) ^ Self::MIN)
            }

            fn describe_key_layout() -> String {
                layout_of::<Self>()
            }
        }
    )*};
}

integer_key!(u8, u16, u32, u64, u128, i8, i16, i32, i64, i128);

/// A key that is stored as another, of the same order.
macro_rules! mapped_key {
    ([$($generics:tt)*] $type:ty, $to:expr, $from:expr) => {
        impl<$($generics)*> MapKey for $type {
            fn encode_key(&self, out: &mut Vec<u8>) {
                $to(*self).encode_key(out);
            }

            fn decode_key(bytes: &mut &[u8]) -> Option<Self> {
                MapKey::decode_key(bytes).map($from)
            }

            fn describe_key_layout() -> String {
                layout_of::<Self>()
            }
        }
    };
}

/// Maps a double's bits to an integer of the same order, and back.
fn flip_if_negative(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

mapped_key!([] bool, u8::from, |byte: u8| byte != 0);
mapped_key!([] Timestamp, |time: Self| time.0, Self);
mapped_key!([] Date, |date: Self| date.0, Self);
mapped_key!([const P: u8, const S: u8] Decimal<P, S>, |decimal: Self| decimal.0, Self);
mapped_key!(
    [] f64,
    |float: Self| flip_if_negative(float.to_bits() as i64),
    |bits| Self::from_bits(flip_if_negative(bits) as u64)
);

impl MapKey for [u8] {
    fn encode_key(&self, out: &mut Vec<u8>) {
        out.reserve(self.len() + 2);
        for &byte in self {
            out.push(byte);
            if byte == 0 {
                out.push(0xFF);
            }
        }
        out.extend([0, 0]);
    }
}

impl MapKey for Vec<u8> {
    fn encode_key(&self, out: &mut Vec<u8>) {
        self.as_slice().encode_key(out);
    }

    fn decode_key(bytes: &mut &[u8]) -> Option<Self> {
        let mut key = Vec::new();
        loop {
            let byte = *bytes.split_off_first()?;
            if byte == 0 && *bytes.split_off_first()? == 0 {
                return Some(key);
            }
            key.push(byte);
        }
    }

    fn describe_key_layout() -> String {
        layout_of::<Self>()
    }
}

impl MapKey for str {
    fn encode_key(&self, out: &mut Vec<u8>) {
        self.as_bytes().encode_key(out);
    }
}

impl MapKey for String {
    fn encode_key(&self, out: &mut Vec<u8>) {
        self.as_str().encode_key(out);
    }

    fn decode_key(bytes: &mut &[u8]) -> Option<Self> {
        Self::from_utf8(Vec::decode_key(bytes)?).ok()
    }

    fn describe_key_layout() -> String {
        layout_of::<Self>()
    }
}

impl<K: MapKey> MapKey for Option<K> {
    fn encode_key(&self, out: &mut Vec<u8>) {
        self.is_some().encode_key(out);
        if let Some(key) = self {
            key.encode_key(out);
        }
    }

    fn decode_key(bytes: &mut &[u8]) -> Option<Self> {
        if bool::decode_key(bytes)? { K::decode_key(bytes).map(Some) } else { Some(None) }
    }

    fn describe_key_layout() -> String {
        compound("option", &[K::describe_key_layout()])
    }
}

macro_rules! tuple_key {
    ($($part:ident $index:tt),*) => {
        impl<$($part: MapKey),*> MapKey for ($($part,)*) {
            fn encode_key(&self, out: &mut Vec<u8>) {
                $(self.$index.encode_key(out);)*
            }

            fn decode_key(bytes: &mut &[u8]) -> Option<Self> {
                Some(($($part::decode_key(bytes)?,)*))
            }

            fn describe_key_layout() -> String {
                compound("tuple", &[$($part::describe_key_layout()),*])
            }
        }
    };
}

tuple_key!(A 0, B 1);
tuple_key!(A 0, B 1, C 2);
tuple_key!(A 0, B 1, C 2, D 3);
