//! Reads and writes the boundary's buffers, plainly and slowly.

/// Validity, then offsets if the type has them, then data.
pub type Column = Vec<Vec<u8>>;

/// The values of a buffer of u32s.
pub fn u32s(buffer: &[u8]) -> Vec<usize> {
    buffer.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes) as usize).collect()
}

/// The values of a buffer of s64s.
pub fn i64s(buffer: &[u8]) -> Vec<i64> {
    buffer.as_chunks().0.iter().map(|&bytes| i64::from_le_bytes(bytes)).collect()
}

/// The rows of a `string` or `bytes` column, as text.
pub fn texts(column: &Column) -> Vec<Option<String>> {
    let valid = |row: usize| column[0].is_empty() || column[0][row / 8] >> (row % 8) & 1 == 1;
    let text = |ends: &[usize]| String::from_utf8_lossy(&column[2][ends[0]..ends[1]]).into_owned();
    u32s(&column[1]).windows(2).enumerate().map(|(row, ends)| valid(row).then(|| text(ends))).collect()
}

/// A `string` or `bytes` column without nulls.
pub fn column(rows: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Column {
    let (mut offsets, mut data) = (vec![0; 4], Vec::new());
    for row in rows {
        data.extend_from_slice(row.as_ref());
        offsets.extend_from_slice(&(data.len() as u32).to_le_bytes());
    }
    vec![Vec::new(), offsets, data]
}
