//! What goes into one call of `migrate`, and who is to blame when it fails. A dry run does the same.

use arrow_array::BinaryArray;
use arrow_buffer::OffsetBuffer;
use wasmill_api::guest::{CallError, Failure};
use wasmill_api::text::row_json;
use wasmill_api::{Fault, Field, RejectKind};
use wasmill_plan::StateKind;
use wasmill_state::{append_bytes, decode};

/// The most values in one call.
pub(crate) const MAX_CALL_VALUES: usize = 4096;
/// A call takes no further value that would bring it past this.
const CALL_BYTES: usize = 256 << 10;
/// How much of a key a message quotes.
const QUOTED_BYTES: usize = 200;

/// As many of the first `stored` values as fit in a call, at least one, without the host's headers.
pub(crate) fn call_values<'a>(
    stored: impl ExactSizeIterator<Item = &'a [u8]>,
    header_bytes: usize,
) -> Result<BinaryArray, Fault> {
    let (mut offsets, mut data) = (Vec::with_capacity(stored.len() + 1), Vec::with_capacity(stored.len() * 16));
    offsets.push(0);
    for value in stored.map(|bytes| bytes.get(header_bytes..).unwrap_or_default()) {
        if offsets.len() > 1 && data.len() + value.len() > CALL_BYTES {
            break;
        }
        append_bytes(&mut data, value);
        offsets.push(i32::try_from(data.len()).map_err(|_| Fault::lasting("a stored value passes 2 GiB"))?);
    }
    Ok(BinaryArray::new(OffsetBuffer::new(offsets.into()), data.into(), None))
}

/// A value at which a call met a limit may succeed in a smaller one.
pub(crate) fn without_limits_blame(mut error: CallError) -> CallError {
    if let CallError::Failed(Failure {
        kind: RejectKind::Memory | RejectKind::Output | RejectKind::Timeout, row, ..
    }) = &mut error
    {
        *row = None;
    }
    error
}

/// Says which entry of a state this is, quoting its key.
pub(crate) fn name_entry(kind: StateKind, key_fields: &[Field], key: &[u8], subkey: &[u8]) -> String {
    let cut = |text: String| match text.floor_char_boundary(QUOTED_BYTES) {
        end if end < text.len() => format!("{}…", &text[..end]),
        _ => text,
    };
    let escaped = |bytes: &[u8]| format!("\"{}\"", bytes[..bytes.len().min(QUOTED_BYTES)].escape_ascii());
    let key = || match decode(key_fields, std::iter::once(key)) {
        Ok(columns) => cut(row_json(key_fields, &columns, 0)),
        Err(_) => cut(escaped(key)),
    };
    match kind {
        StateKind::Value => format!("key {}", key()),
        StateKind::Map => format!("key {}, entry {}", key(), cut(escaped(subkey))),
        StateKind::Broadcast => format!("entry {}", cut(escaped(subkey))),
    }
}
