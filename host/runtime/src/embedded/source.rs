//! A program's own source.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::task::{Poll, Waker};

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, TimestampMicrosecondType};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::SchemaRef;
use wasmill_api::config::MAX_COLUMNS;
use wasmill_api::{
    Batch, ColumnType, Connectors, Environment, Factory, Fault, Field, Read, SourceAbilities, SourceColumn,
    SourceConfig, SourceSpec, SplitReader, arrow_type, column_type,
};

use super::{BoxError, Config, Release, Slot};

/// Rows from your own code, for [`crate::JobFile::source`]. To push batches instead, see [`crate::channel`].
///
/// With [`Self::position`] and [`Self::seek`], no row is lost or repeated in a crash. Without them it is like
/// standard input: rows that were read after the last checkpoint are lost.
pub trait Source: Send + 'static {
    /// The columns of every batch. Each is `Boolean`, `Int64`, `Float64`, `Decimal128`, `Timestamp` in
    /// microseconds, `Utf8` or `Binary`.
    fn schema(&self) -> SchemaRef;

    /// The next batch, of any size, or `None` at the end. It must not block: return `Pending`, and wake `waker`
    /// when there is more.
    ///
    /// # Errors
    /// Any error fails the run.
    fn poll(&mut self, waker: &Waker) -> Result<Poll<Option<RecordBatch>>, BoxError>;

    /// Where the next batch starts. Checkpoints store it. Give one always, or never.
    fn position(&self) -> Option<Vec<u8>> {
        None
    }

    /// Goes to a position, from which the same rows must follow in the same order as before.
    ///
    /// # Errors
    /// Any error fails the run.
    fn seek(&mut self, _position: &[u8]) -> Result<(), BoxError> {
        Err("it gives positions, so it must implement `seek`".into())
    }
}

pub(super) struct Registered {
    pub slot: Arc<Slot<Cursor>>,
    fields: Result<Vec<Field>, String>,
    /// Its position when it was registered.
    start: Option<Vec<u8>>,
}

/// How far the source has been read. It outlives each reader, as a batch may be read in several.
pub(super) struct Cursor {
    source: Box<dyn Source>,
    /// A position of the source's, and the rows that the job has had from there.
    base: Vec<u8>,
    taken: u64,
    /// Those of them that the source is yet to give again, after a seek.
    to_skip: u64,
    rest: Batch,
}

impl Cursor {
    fn position(&self) -> Vec<u8> {
        [&self.taken.to_le_bytes(), &self.base[..]].concat()
    }
}

pub(crate) fn register(connectors: &mut Connectors, name: &str, source: Box<dyn Source>) -> Arc<dyn Release> {
    let (fields, start) = (fields_of(&source.schema()), source.position());
    let cursor =
        Cursor { source, base: start.clone().unwrap_or_default(), taken: 0, to_skip: 0, rest: Batch::default() };
    let slot = Arc::new(Slot::new(name, cursor));
    let own = Arc::new(Registered { slot: slot.clone(), fields, start });
    connectors.sources.push(Factory::new(name, &[], move |step, _| {
        let fields = own.fields.clone().map_err(|problem| step.name().place.flaw(problem))?;
        Ok(SourceSpec::new(&own.slot.name, Config(own.clone()), fields.into_iter().map(SourceColumn::from).collect()))
    }));
    slot
}

fn fields_of(schema: &SchemaRef) -> Result<Vec<Field>, String> {
    if !(1..=MAX_COLUMNS).contains(&schema.fields.len()) {
        return Err(format!("its schema must have 1 to {MAX_COLUMNS} columns"));
    }
    let mut names = BTreeSet::new();
    let field = |field: &Arc<arrow_schema::Field>| {
        let (name, given) = (field.name(), field.data_type());
        if name.is_empty() || !names.insert(name.clone()) {
            return Err(format!("each column of its schema needs a name of its own, unlike {name:?}"));
        }
        // A decimal's digits have limits, which parsing knows.
        let known = column_type(given).and_then(|known| known.to_string().parse().ok());
        known.map(|known| Field::new(name, known)).ok_or_else(|| {
            format!(
                "its column {name:?} has the Arrow type {given}; cast it to Boolean, Int64, Float64, Decimal128, a \
                 Timestamp in microseconds, Utf8 or Binary"
            )
        })
    };
    schema.fields.iter().map(field).collect()
}

impl SourceConfig for Config<Registered> {
    fn abilities(&self) -> SourceAbilities {
        let cannot_replay = self.0.start.is_none().then_some("the program's rows");
        SourceAbilities { cannot_replay, is_indivisible: true, ..SourceAbilities::default() }
    }

    fn summary(&self) -> Vec<String> {
        vec![self.0.slot.name.clone()]
    }

    fn open(&self, spec: &SourceSpec, _: &Environment<'_>) -> Result<Arc<dyn wasmill_api::Source>, Fault> {
        self.0.slot.with(|_| Ok(()))?;
        let fields = self.0.fields.as_deref().unwrap_or_default();
        let kept = spec.columns.iter().filter_map(|column| fields.iter().position(|it| *it == column.field));
        Ok(Arc::new(Reader { own: self.0.clone(), kept: kept.collect(), waker: Waker::noop().clone() }))
    }
}

#[derive(Clone)]
struct Reader {
    own: Arc<Registered>,
    /// The columns that pruning has left.
    kept: Vec<usize>,
    waker: Waker,
}

impl wasmill_api::Source for Reader {
    fn splits(&self, _parallelism: usize, _known: &[&str]) -> Result<Vec<String>, Fault> {
        Ok(vec![self.own.slot.name.clone()])
    }

    fn open(&self, _split: &str, position: Option<&[u8]>, waker: &Waker) -> Result<Box<dyn SplitReader>, Fault> {
        let (taken, base) = match position.and_then(<[u8]>::split_first_chunk) {
            Some((taken, base)) => (u64::from_le_bytes(*taken), base),
            None => (0, self.own.start.as_deref().unwrap_or_default()),
        };
        self.own.slot.with(|cursor| {
            if (taken, base) == (cursor.taken, &cursor.base) {
                return Ok(());
            }
            if self.own.start.is_none() {
                return Err("the job cannot go back to its checkpoint, since this source has no positions".into());
            }
            (cursor.base, cursor.taken, cursor.to_skip, cursor.rest) = (base.into(), taken, taken, Batch::default());
            cursor.source.seek(base)
        })?;
        Ok(Box::new(Self { waker: waker.clone(), ..self.clone() }))
    }
}

impl SplitReader for Reader {
    fn read(&mut self, max_rows: usize) -> Result<Read, Fault> {
        self.own.slot.with(|cursor| {
            if cursor.rest.rows == 0 {
                let batch = match cursor.source.poll(&self.waker)? {
                    Poll::Ready(Some(batch)) => checked(&batch, self.own.fields.as_deref().unwrap_or_default())?,
                    Poll::Ready(None) if cursor.to_skip > 0 => {
                        return Err("it has fewer rows than it had before".into());
                    }
                    Poll::Ready(None) => return Ok(Read::End),
                    Poll::Pending => return Ok(Read::Pending(None)),
                };
                let skipped = batch.rows.min(cursor.to_skip as usize);
                (cursor.rest, cursor.to_skip) =
                    (batch.slice(skipped, batch.rows - skipped), cursor.to_skip - skipped as u64);
            }
            let (rest, mut rows) = (&cursor.rest, cursor.rest.rows.min(max_rows.max(1)));
            while rows > 1 && rest.slice(0, rows).bytes() > MAX_READ_BYTES {
                rows /= 2;
            }
            let given = rest.slice(0, rows).project(&self.kept);
            (cursor.rest, cursor.taken) = (rest.slice(rows, rest.rows - rows), cursor.taken + rows as u64);
            if cursor.rest.rows == 0
                && let Some(position) = cursor.source.position()
            {
                (cursor.base, cursor.taken) = (position, cursor.to_skip);
            }
            Ok(Read::Rows(given, Vec::new()))
        })
    }

    fn position(&self) -> Vec<u8> {
        self.own.slot.with(|cursor| Ok(cursor.position())).unwrap_or_default()
    }

    fn locate(&self, _row: usize) -> String {
        self.own.slot.name.clone()
    }
}

const MAX_READ_BYTES: usize = 4 << 20;

/// The batch as the engine takes it, if it has these columns.
fn checked(batch: &RecordBatch, fields: &[Field]) -> Result<Batch, BoxError> {
    let given = fields_of(&batch.schema())?;
    if given != fields {
        let [given, fields] = [&given[..], fields]
            .map(|all| Vec::from_iter(all.iter().map(|it| format!("{} {}", it.name, it.column_type))).join(", "));
        return Err(format!("a batch has the columns [{given}], but the schema has [{fields}]").into());
    }
    let column = |(column, field): (&ArrayRef, &Field)| -> Result<ArrayRef, BoxError> {
        if let ColumnType::Decimal { precision, .. } = field.column_type {
            column.as_primitive::<Decimal128Type>().validate_decimal_precision(precision)?;
        }
        // A zone only says how to show the time.
        let times = column.as_primitive_opt::<TimestampMicrosecondType>();
        Ok(times
            .map_or_else(|| column.clone(), |it| Arc::new(it.clone().with_data_type(arrow_type(field.column_type)))))
    };
    Ok(Batch::new(batch.num_rows(), batch.columns().iter().zip(fields).map(column).collect::<Result<_, _>>()?))
}
