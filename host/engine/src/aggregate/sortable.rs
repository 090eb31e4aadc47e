//! Spells values so that their bytes sort as they do. This is part of the stored format.

use wasmill_api::ColumnType;
use wasmill_state::append_bytes;

pub(super) const TIME_BYTES: usize = 8;
const SIGN: u64 = 1 << 63;
/// The one NaN, which sorts after infinity.
const NAN: u64 = 0x7ff8 << 48;

#[inline]
pub(super) fn time(time: i64) -> [u8; TIME_BYTES] {
    (time ^ i64::MIN).to_be_bytes()
}

/// The time with which `spelled` starts.
#[inline]
pub(super) fn read_time(spelled: &[u8]) -> Option<i64> {
    spelled.first_chunk().map(|&bytes| i64::from_be_bytes(bytes) ^ i64::MIN)
}

/// Appends the spelling of an encoded value that is not null. Lists and structs are only told apart.
#[inline]
pub(super) fn spell(column_type: ColumnType, encoded: &[u8], out: &mut Vec<u8>) {
    let (value, start) = (&encoded[1..], out.len());
    match column_type {
        ColumnType::Int64 | ColumnType::Timestamp | ColumnType::Date | ColumnType::Decimal { .. } => {
            out.extend(value.iter().rev());
            out[start] ^= 0x80;
        }
        ColumnType::Float64 => {
            let float = value.first_chunk().map_or(f64::NAN, |&bytes| f64::from_le_bytes(bytes));
            let bits = if float.is_nan() { NAN } else { float.to_bits() };
            out.extend((if bits & SIGN == 0 { bits ^ SIGN } else { !bits }).to_be_bytes());
        }
        ColumnType::String | ColumnType::Bytes | ColumnType::Json => append_bytes(out, &value[size_of::<u32>()..]),
        ColumnType::Bool | ColumnType::List(_) | ColumnType::Struct(_) => append_bytes(out, value),
    }
}

/// The way back. What is not a spelling gives something that does not decode.
pub(super) fn encode(column_type: ColumnType, spelled: &[u8], out: &mut Vec<u8>) {
    out.push(1);
    match column_type {
        ColumnType::Int64 | ColumnType::Timestamp | ColumnType::Date | ColumnType::Decimal { .. } => {
            out.extend(spelled.iter().skip(1).rev());
            out.extend(spelled.first().map(|first| first ^ 0x80));
        }
        ColumnType::Float64 => {
            if let Ok(bits) = spelled.try_into().map(u64::from_be_bytes) {
                out.extend((if bits & SIGN == 0 { !bits } else { bits ^ SIGN }).to_le_bytes());
            }
        }
        ColumnType::String | ColumnType::Bytes | ColumnType::Json => {
            out.extend((spelled.len() as u32).to_le_bytes());
            append_bytes(out, spelled);
        }
        ColumnType::Bool | ColumnType::List(_) | ColumnType::Struct(_) => append_bytes(out, spelled),
    }
}
