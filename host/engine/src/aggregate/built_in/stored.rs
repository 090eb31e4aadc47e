//! How numbers are written in an accumulator.

/// A number that is stored as its little-endian bytes.
pub(super) trait Stored: Copy + Default + Send {
    fn write(self, out: &mut Vec<u8>);
    fn read(rest: &mut &[u8]) -> Option<Self>;
}

macro_rules! stored {
    ($($number:ty),*) => {$(
        impl Stored for $number {
            fn write(self, out: &mut Vec<u8>) {
                out.extend_from_slice(&self.to_le_bytes());
            }

            fn read(rest: &mut &[u8]) -> Option<Self> {
                Some(Self::from_le_bytes(rest.split_off(..size_of::<Self>())?.try_into().ok()?))
            }
        }
    )*};
}
stored!(i32, i64, u64, i128, f64, arrow_buffer::i256);

/// Counts are LEB128, which keeps the commonest accumulators small enough to need no allocation.
pub fn write_count(mut count: u64, out: &mut Vec<u8>) {
    while count >= 0x80 {
        out.push(count as u8 | 0x80);
        count >>= 7;
    }
    out.push(count as u8);
}

pub fn read_count(rest: &mut &[u8]) -> Option<u64> {
    let last = rest.iter().position(|&byte| byte < 0x80)?;
    Some(rest.split_off(..=last)?.iter().rfold(0, |count, &byte| count << 7 | u64::from(byte & 0x7f)))
}

/// Writes a length plus one and the bytes, or 0 for none.
pub fn write_bytes(bytes: Option<&[u8]>, out: &mut Vec<u8>) {
    write_count(bytes.map_or(0, |bytes| bytes.len() as u64 + 1), out);
    out.extend_from_slice(bytes.unwrap_or_default());
}

pub fn read_bytes<'a>(rest: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    read_count(rest)?.checked_sub(1).map_or(Some(None), |len| rest.split_off(..len as usize).map(Some))
}
