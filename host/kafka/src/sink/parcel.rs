//! Parcels, which are runs of encoded messages, and the receipts by which a checkpoint holds them.
//! Both are stored formats, which `docs/kafka-sink.md` describes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use wasmill_api::{Fault, Storage};
use xxhash_rust::xxh3::xxh3_64;

use super::marker::{Position, Target};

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

/// One parcel, and where it is to go.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Receipt {
    #[serde(flatten)]
    pub target: Target,
    #[serde(flatten)]
    pub position: Position,
    #[serde(flatten)]
    pub contents: Contents,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Contents {
    /// In base64.
    Inline { messages: String },
    Spilled {
        /// It leads the receipt's text, where the engine looks for it.
        #[serde(skip)]
        file: String,
        checksum: u64,
    },
}

impl Contents {
    pub fn inline(parcel: &[u8]) -> Self {
        Self::Inline { messages: BASE64.encode(parcel) }
    }

    pub fn spilled(file: String, parcel: &[u8]) -> Self {
        Self::Spilled { file, checksum: xxh3_64(parcel) }
    }

    pub fn read(&self, storage: &dyn Storage) -> Result<Bytes, Fault> {
        match self {
            Self::Inline { messages } => BASE64.decode(messages).map(Bytes::from).map_err(|_| malformed()),
            Self::Spilled { file, checksum } => {
                let problem = match storage.read(file, None)? {
                    Some(parcel) if xxh3_64(&parcel) == *checksum => return Ok(parcel),
                    Some(_) => "damaged",
                    None => "missing",
                };
                Err(Fault::lasting(format!("{}, which holds pending output, is {problem}", storage.locate(file))))
            }
        }
    }
}

impl Receipt {
    /// The messages of its parcel that lie past a marker.
    pub fn read_after(&self, marker: Option<Position>, storage: &dyn Storage) -> Result<Bytes, Fault> {
        let parcel = self.contents.read(storage)?;
        match marker.filter(|marker| Position { left: self.position.left, ..*marker } == self.position) {
            Some(marker) => Ok(parcel.slice(parcel.len().checked_sub(marker.left.0).ok_or_else(malformed)?..)),
            None => Ok(parcel),
        }
    }

    pub fn write(&self) -> String {
        let json = serde_json::to_string(self).expect("a receipt holds only strings and numbers");
        match &self.contents {
            Contents::Inline { .. } => json,
            Contents::Spilled { file, .. } => format!("{file} {json}"),
        }
    }

    pub fn read_all(texts: &[String]) -> Result<Vec<Self>, Fault> {
        texts.iter().map(|text| Self::read(text).ok_or_else(malformed)).collect()
    }

    fn read(text: &str) -> Option<Self> {
        let (lead, json) = text.split_at(text.find('{')?);
        let mut receipt: Self = serde_json::from_str(json).ok()?;
        if let Contents::Spilled { file, .. } = &mut receipt.contents {
            *file = wasmill_api::spilled_file(lead)?.into();
        }
        // librdkafka takes names as C strings.
        let Target { id, topic, run } = &receipt.target;
        [id, topic, run].iter().all(|name| !name.is_empty() && !name.contains('\0')).then_some(receipt)
    }
}

pub(super) fn malformed() -> Fault {
    Fault::lasting("the checkpoint's pending output for Kafka is malformed")
}
