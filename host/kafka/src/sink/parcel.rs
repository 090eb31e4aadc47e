//! Parcels of encoded messages: a stored format, which `docs/kafka-sink.md` describes.

use super::marker::Target;

pub(super) type Receipt = wasmill_api::parcel::Receipt<Target>;

/// A message's first byte says which of its parts follow, in this order.
pub(super) mod flag {
    pub const TIMESTAMP: u8 = 1;
    pub const KEY: u8 = 2;
    pub const VALUE: u8 = 4;
    pub const HEADERS: u8 = 8;
}

/// Appends what `push` does, after its length.
#[inline]
pub(super) fn push_field<E>(out: &mut Vec<u8>, push: impl FnOnce(&mut Vec<u8>) -> Result<(), E>) -> Result<(), E> {
    out.extend_from_slice(&[0; 4]);
    let start = out.len();
    push(out)?;
    // A longer field is far past any topic's limit, and is rejected.
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_le_bytes());
    Ok(())
}

fn take_field<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(*bytes.split_off(..4)?.first_chunk()?);
    bytes.split_off(..length as usize)
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Message<'a> {
    /// In milliseconds.
    pub timestamp: Option<i64>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Vec<(&'a str, &'a [u8])>,
}

impl<'a> Message<'a> {
    /// Takes the first message off a parcel. Absent if that is malformed.
    #[inline]
    pub fn take(parcel: &mut &'a [u8]) -> Option<Self> {
        let flags = *parcel.split_off_first().filter(|flags| **flags < 2 * flag::HEADERS)?;
        let mut message = Self::default();
        if flags & flag::TIMESTAMP != 0 {
            message.timestamp = Some(i64::from_le_bytes(*parcel.split_off(..8)?.first_chunk()?));
        }
        let mut field = |flag| if flags & flag == 0 { Some(None) } else { take_field(parcel).map(Some) };
        (message.key, message.value) = (field(flag::KEY)?, field(flag::VALUE)?);
        let mut headers = field(flag::HEADERS)?.unwrap_or_default();
        while !headers.is_empty() {
            message.headers.push((str::from_utf8(take_field(&mut headers)?).ok()?, take_field(&mut headers)?));
        }
        Some(message)
    }
}
