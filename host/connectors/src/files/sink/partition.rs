//! Deals rows to `NAME=VALUE` folders, whatever the values are.

use std::collections::HashMap;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, TimestampMicrosecondType};
use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use sha2::{Digest, Sha256};
use wasmill_api::text::{Cells, TimeFormat, push_date, push_timestamp};
use wasmill_api::{Batch, ColumnType, Fault, Field};

use crate::files::Partition;

/// Hive's and Spark's spelling of null. pandas refuses a folder that has it.
const HIVE_NULL: &[u8] = b"__HIVE_DEFAULT_PARTITION__";
/// DuckDB's, which is text to the others.
const NULL: &[u8] = b"NULL";

// Together these keep a name under 255 bytes and a path well under 4,096.
pub(super) const MAX_LEVELS: usize = 8;
const MAX_NAME_BYTES: usize = 80;
const MAX_VALUE_BYTES: usize = 160;
const DIGEST_BYTES: usize = 16;

const MICROS_A_DAY: i64 = 86_400_000_000;

pub(super) struct Partitioner(Vec<Level>);

struct Level {
    /// `NAME=`, escaped.
    lead: Vec<u8>,
    column: usize,
    column_type: ColumnType,
    time_format: Option<TimeFormat>,
    /// It has its column's name, so readers take the column's values from it, as Hive does.
    is_hive: bool,
}

/// A subfolder, empty or ending in `/`, and the rows that belong in it.
pub(super) type Share = (String, Vec<u32>);

impl Partitioner {
    pub fn new(partitions: &[Partition], schema: &[Field]) -> Result<Self, Fault> {
        if partitions.len() > MAX_LEVELS {
            return Err(Fault::refused(format!("`partition-by` takes at most {MAX_LEVELS} entries")));
        }
        let level = |partition: &Partition| {
            Level::new(partition, schema)
                .map_err(|why| Fault::refused(format!("cannot partition by {:?}: {why}", partition.name)))
        };
        partitions.iter().map(level).collect::<Result<_, _>>().map(Self)
    }

    /// The rows, in order, whose subfolder has more than this many bytes.
    pub fn longer_than(&self, bytes: usize, batch: &Batch) -> impl Iterator<Item = usize> + use<> {
        let longest: usize = self.0.iter().map(|level| level.lead.len() + MAX_VALUE_BYTES + 1).sum();
        let shares = if longest > bytes { self.split(batch) } else { Vec::new() };
        let long = shares.into_iter().filter(|(subfolder, _)| subfolder.len() > bytes);
        long.flat_map(|(_, rows)| rows).sorted_unstable().map(|row| row as usize)
    }

    /// Every share has at least one row.
    pub fn split(&self, batch: &Batch) -> Vec<Share> {
        if self.0.is_empty() && batch.rows > 0 {
            return vec![(String::new(), (0..batch.rows as u32).collect())];
        }
        let mut levels: Vec<_> = self.0.iter().map(|level| BoundLevel::new(level, batch)).collect();
        let mut shares: Vec<Share> = Vec::new();
        let mut by_path: HashMap<Vec<u8>, usize> = HashMap::new();
        let (mut path, mut share) = (Vec::new(), 0);
        for row in 0..batch.rows {
            path.clear();
            levels.iter_mut().for_each(|level| level.push(row, &mut path));
            if shares.get(share).is_none_or(|(previous, _)| previous.as_bytes() != path) {
                share = by_path.get(&path).copied().unwrap_or_else(|| {
                    by_path.insert(path.clone(), shares.len());
                    shares.push((String::from_utf8_lossy(&path).into_owned(), Vec::new()));
                    shares.len() - 1
                });
            }
            shares[share].1.push(row as u32);
        }
        shares
    }
}

impl Level {
    fn new(partition: &Partition, schema: &[Field]) -> Result<Self, String> {
        let field = schema.get(partition.column).ok_or("there is no such column")?;
        let (column_type, is_hive) = (field.column_type, field.name.eq_ignore_ascii_case(&partition.name));
        check_type(partition, column_type)?;
        let name = partition.name.as_bytes();
        let mut lead = Vec::new();
        push_escaped(name, matches!(name.first(), Some(b'.' | b'_')), &mut lead);
        if lead.len() > MAX_NAME_BYTES {
            return Err(format!("once escaped, the name has more than {MAX_NAME_BYTES} bytes; choose a shorter one"));
        }
        lead.push(b'=');
        let time_format = match &partition.time_format {
            Some(pattern) => Some(TimeFormat::new(pattern, partition.time_zone).ok_or_else(|| {
                format!("{pattern:?} is not a valid time format; write a strftime pattern such as \"%Y-%m-%d\"")
            })?),
            None => None,
        };
        Ok(Self { lead, column: partition.column, column_type, time_format, is_hive })
    }
}

/// Refuses a column that cannot name such folders.
pub(super) fn check_type(partition: &Partition, found: ColumnType) -> Result<(), String> {
    match partition {
        _ if found.is_nested() => {
            Err("a list or struct cannot name a folder; give a part of it a column of its own, in a transform".into())
        }
        Partition { time_format: Some(_), .. } if !matches!(found, ColumnType::Timestamp | ColumnType::Date) => {
            Err(format!("`format` needs a timestamp or a date, but the column is {found}"))
        }
        Partition { time_zone: Some(_), time_format, .. }
            if time_format.is_none() || found != ColumnType::Timestamp =>
        {
            Err("`time-zone` needs a timestamp with a `format`".into())
        }
        _ => Ok(()),
    }
}

enum Times<'a> {
    Micros(&'a [i64]),
    Days(&'a [i32]),
}

/// One level for one batch.
struct BoundLevel<'a> {
    level: &'a Level,
    cells: Cells<'a>,
    times: Option<(&'a TimeFormat, Times<'a>)>,
    /// The last value, not escaped, and for a time the period and the offset that it stands for.
    value: Vec<u8>,
    period: Option<(i64, i64)>,
}

impl<'a> BoundLevel<'a> {
    fn new(level: &'a Level, batch: &'a Batch) -> Self {
        let column = &batch.columns[level.column];
        let times = |format| match column.as_primitive_opt::<Date32Type>() {
            Some(dates) => (format, Times::Days(dates.values())),
            None => (format, Times::Micros(column.as_primitive::<TimestampMicrosecondType>().values())),
        };
        let times = level.time_format.as_ref().map(times);
        Self { level, cells: Cells::new(level.column_type, column), times, value: Vec::new(), period: None }
    }

    fn push(&mut self, row: usize, path: &mut Vec<u8>) {
        path.extend_from_slice(&self.level.lead);
        let is_hive = self.level.is_hive;
        if self.cells.is_null(row) {
            path.extend_from_slice(if is_hive { HIVE_NULL } else { NULL });
        } else {
            self.spell(row);
            let start = path.len();
            let value = &self.value[..self.value.len().min(MAX_VALUE_BYTES + 1)];
            push_escaped(value, is_hive && value == HIVE_NULL, path);
            if !is_hive && self.times.is_none() && is_mistakable(value) {
                path.push(b'~');
            }
            cut(&self.value, start, path);
        }
        path.push(b'/');
    }

    fn spell(&mut self, row: usize) {
        let Some((format, times)) = &self.times else {
            self.value.clear();
            return self.cells.push_plain(row, &mut self.value);
        };
        let (micros, offset) = match *times {
            Times::Micros(times) => (times[row], format.zone.map_or(0, |zone| zone.offset_at(times[row]))),
            Times::Days(days) => (i64::from(days[row]).saturating_mul(MICROS_A_DAY), 0),
        };
        let period = match *times {
            Times::Micros(_) => micros.saturating_add(offset).div_euclid(format.period_micros),
            Times::Days(days) => days[row].into(),
        };
        if self.period.replace((period, offset)) != Some((period, offset)) {
            self.value = format.spell(micros, offset).map(String::into_bytes).unwrap_or_else(|| {
                let mut beyond_the_calendar = Vec::new();
                match *times {
                    Times::Micros(_) => {
                        push_timestamp(period.saturating_mul(format.period_micros), &mut beyond_the_calendar)
                    }
                    Times::Days(days) => push_date(days[row], &mut beyond_the_calendar),
                }
                beyond_the_calendar
            });
        }
    }
}

/// Whether readers would take this text for null, or for a whole number that has another spelling or is too large for
/// them. pandas refuses folders for both `007` and `7`.
fn is_mistakable(value: &[u8]) -> bool {
    const MAX_DIGITS: usize = 38;
    match value.strip_prefix(b"-").unwrap_or(value) {
        [b'0', b'x' | b'X', digits @ ..] => digits.iter().all(u8::is_ascii_hexdigit),
        digits @ [first @ b'0'..=b'9', ..] => {
            ((*first == b'0' && value.len() > 1) || digits.len() > MAX_DIGITS) && digits.iter().all(u8::is_ascii_digit)
        }
        _ => value.eq_ignore_ascii_case(NULL) || value == HIVE_NULL,
    }
}

/// Cuts the spelling of `value`, which is in `out` from `start` on, if it is too long. Different values still give
/// different text: it ends in `~`, which is escaped in a value, and a digest of the whole.
fn cut(value: &[u8], start: usize, out: &mut Vec<u8>) {
    if out.len() - start <= MAX_VALUE_BYTES {
        return;
    }
    let mut end = start + MAX_VALUE_BYTES - 2 * DIGEST_BYTES - 1;
    if let Some(escape) = out[end - 2..end].iter().position(|&byte| byte == b'%') {
        end -= 2 - escape;
    }
    // Readers refuse a name that ends within a character, whose later bytes are 0x80 to 0xBF.
    while matches!(out[end..], [b'%', b'8' | b'9' | b'A' | b'B', ..]) {
        end -= 3;
    }
    out.truncate(end);
    out.push(b'~');
    out.extend(hex::encode(&Sha256::digest(value)[..DIGEST_BYTES]).bytes());
}

/// Percent-encodes all but ASCII letters, digits, `-`, `_` and `.`; with `first_too`, also one of those marks that comes first.
fn push_escaped(text: &[u8], first_too: bool, out: &mut Vec<u8>) {
    const UNSAFE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    let (first, rest) = text.split_at(usize::from(first_too));
    out.extend(percent_encode(first, NON_ALPHANUMERIC).chain(percent_encode(rest, UNSAFE)).flat_map(str::bytes));
}
