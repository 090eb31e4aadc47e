//! Parcels of rows: a stored format, which `docs/postgres-sink.md` describes.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasmill_api::parcel::{Destination, malformed};
use wasmill_api::{ColumnType, Fault, Field};
use xxhash_rust::xxh3::xxh3_64;

use crate::text::unescape;

/// What starts each line of a changelog.
pub const UPSERT: u8 = b'+';
pub const DELETE: u8 = b'-';
/// What starts a [`Reported`] in a checkpoint.
const REPORTED: &str = "reported ";

pub type Receipt = wasmill_api::parcel::Receipt<Target>;

/// Whose marker it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub run: String,
    /// The step, and in a cluster its task.
    pub sink: String,
    /// With its schema, as in SQL.
    pub table: String,
}

impl Destination for Target {
    fn is_valid(&self) -> bool {
        [&self.run, &self.sink, &self.table].iter().all(|name| !name.is_empty() && !name.contains('\0'))
    }
}

/// The refused rows with these numbers went to `errors` before the checkpoint that holds this. One with no
/// numbers only brings a commit about.
#[derive(Serialize, Deserialize)]
pub struct Reported {
    #[serde(flatten)]
    pub target: Target,
    pub first: u64,
    pub last: u64,
}

impl Reported {
    pub fn write(&self) -> String {
        format!("{REPORTED}{}", serde_json::to_string(self).expect("it holds only strings and numbers"))
    }
}

/// What some checkpoints hold for one target.
pub struct Pending {
    pub target: Target,
    pub receipts: Vec<Receipt>,
    pub reported: Vec<Reported>,
}

impl Pending {
    pub fn empty(target: Target) -> Self {
        Self { target, receipts: Vec::new(), reported: Vec::new() }
    }

    /// Targets come in the order of their first mention.
    pub fn read_all(texts: &[String]) -> Result<Vec<Self>, Fault> {
        fn of<'a>(all: &'a mut Vec<Pending>, target: &Target) -> &'a mut Pending {
            let at = all.iter().position(|pending| pending.target == *target).unwrap_or(all.len());
            all.extend((at == all.len()).then(|| Pending::empty(target.clone())));
            &mut all[at]
        }
        let mut all = Vec::new();
        for text in texts {
            if let Some(json) = text.strip_prefix(REPORTED) {
                let reported: Reported = serde_json::from_str(json).map_err(|_| malformed())?;
                of(&mut all, &reported.target).reported.push(reported);
            } else {
                let receipt = Receipt::read(text).ok_or_else(malformed)?;
                of(&mut all, &receipt.target).receipts.push(receipt);
            }
        }
        Ok(all)
    }
}

/// A parcel's first line. With it, output can be committed after the job's columns have changed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub columns: Vec<Field>,
    /// How many of the first columns are the primary key. 0 if rows are only inserted.
    pub key: usize,
}

impl Layout {
    pub fn header(&self) -> Vec<u8> {
        let mut header = serde_json::to_vec(self).expect("it holds only strings and numbers");
        header.push(b'\n');
        header
    }

    /// Parts a parcel into its layout and its lines.
    pub fn read(parcel: &[u8]) -> Result<(Self, &[u8]), Fault> {
        let (header, lines) = parcel.split_at(memchr::memchr(b'\n', parcel).ok_or_else(malformed)? + 1);
        let layout: Self = serde_json::from_slice(header).map_err(|_| malformed())?;
        let is_sound = layout.key <= layout.columns.len() && parcel.ends_with(b"\n");
        if is_sound { Ok((layout, lines)) } else { Err(malformed()) }
    }

    /// The fields of a line, which has no line break.
    pub fn fields<'a>(&self, line: &'a [u8]) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        line.get(usize::from(self.key > 0)..).unwrap_or_default().split(|&byte| byte == b'\t')
    }

    /// The fields of its key, as they stand in the line.
    pub fn key_of<'a>(&self, line: &'a [u8]) -> &'a [u8] {
        let end: usize = self.fields(line).take(self.key).map(|field| field.len() + 1).sum();
        line.get(1..end).unwrap_or_default()
    }

    /// Stands for a line's key in the ledger.
    pub fn key_hash(&self, line: &[u8]) -> i64 {
        xxh3_64(self.key_of(line)) as i64
    }

    /// A line as a JSON object.
    pub fn record(&self, line: &[u8]) -> String {
        let entry = |(column, field): (&Field, &[u8])| {
            let text = unescape(field).map(|bytes| String::from_utf8_lossy(&Vec::from_iter(bytes)).into_owned());
            let is_text = matches!(column.column_type, ColumnType::String | ColumnType::Bytes);
            let is_json =
                |text: &str| !is_text && text != "{}" && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
            let value = match text {
                Some(text) if is_json(&text) || column.column_type == ColumnType::Json => text,
                text => Value::from(text).to_string(),
            };
            format!("{}:{value}", Value::from(&*column.name))
        };
        format!("{{{}}}", Vec::from_iter(self.columns.iter().zip(self.fields(line)).map(entry)).join(","))
    }
}

/// Each line of some whole ones, without its line break.
pub fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', text).map(move |end| &text[std::mem::replace(&mut start, end + 1)..end])
}
