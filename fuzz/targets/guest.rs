//! The choices that make a call's result, mostly of the right sizes. What the sandbox accepts must be sound.
#![no_main]

#[path = "../../host/sandbox/src/validate/tests/sound.rs"]
mod sound;

use wasmill_api::ColumnType;
use wasmill_sandbox::validate::{self, CallShape};
use wasmill_sandbox::wire;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let manifest = sound::manifest();
    let mut choices = Choices(data);
    let parts = choices.byte();
    let mut raw = wire::Effects { outputs: Vec::new(), values: Vec::new(), maps: Vec::new(), timers: None };
    for output in (0..2).filter(|output| parts >> output & 1 == 1) {
        let count = choices.count();
        let fields = manifest.outputs[output].fields.iter();
        raw.outputs.push(wire::Rows {
            output: choices.usually(output) as u32,
            count: choices.usually(count) as u32,
            parents: choices.optional(4 * count),
            times: choices.optional(8 * count),
            changes: choices.optional(count),
            columns: fields.map(|field| choices.column(field.column_type, count)).collect(),
        });
    }
    let count = choices.count();
    for _ in 0..parts >> 2 & 3 {
        let (state, slots) = (choices.usually(0) as u32, choices.buffer(4 * count));
        raw.values.push(wire::ValueWrites { state, slots, values: choices.binary(count) });
    }
    for _ in 0..parts >> 4 & 3 {
        let (state, slots) = (choices.usually(1) as u32, choices.buffer(4 * count));
        raw.maps.push(wire::MapWrites { state, slots, keys: choices.binary(count), values: choices.binary(count) });
    }
    raw.timers = (parts >> 6 & 1 == 1).then(|| wire::TimerWrites {
        slots: choices.buffer(4 * count),
        times: choices.buffer(8 * count),
        actions: choices.buffer(count),
        tags: choices.binary(count),
    });
    if let Ok(effects) = validate::effects(raw, &manifest, CallShape { timed: parts < 128, ..sound::CALL }) {
        sound::assert_sound(&effects);
    }
});

/// Zeros follow the last, and zeros make a valid part.
struct Choices<'a>(&'a [u8]);

impl Choices<'_> {
    fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    fn count(&mut self) -> usize {
        usize::from(self.byte() % 12)
    }

    fn usually(&mut self, right: usize) -> usize {
        match self.byte() {
            0xfd => right + 1,
            0xfe => self.byte().into(),
            0xff => u32::from_le_bytes([(); 4].map(|()| self.byte())) as usize,
            _ => right,
        }
    }

    /// Only its first bytes are chosen.
    fn buffer(&mut self, length: usize) -> Vec<u8> {
        let (length, chosen) = (self.usually(length) % 4096, usize::from(self.byte()));
        (0..length).map(|at| if at < chosen { self.byte() } else { 0 }).collect()
    }

    fn optional(&mut self, length: usize) -> Vec<u8> {
        if self.byte() % 2 == 0 { self.buffer(length) } else { Vec::new() }
    }

    fn binary(&mut self, rows: usize) -> wire::Column {
        self.column(ColumnType::Bytes, rows)
    }

    fn column(&mut self, column_type: ColumnType, rows: usize) -> wire::Column {
        let mut buffers = vec![self.optional(rows.div_ceil(8))];
        match column_type {
            ColumnType::Bool => buffers.push(self.buffer(rows.div_ceil(8))),
            ColumnType::Decimal { .. } => buffers.push(self.buffer(16 * rows)),
            ColumnType::Int64 | ColumnType::Float64 | ColumnType::Timestamp => buffers.push(self.buffer(8 * rows)),
            ColumnType::Date => buffers.push(self.buffer(4 * rows)),
            ColumnType::Struct(fields) => {
                fields.iter().for_each(|it| buffers.extend(self.column(it.column_type, rows)))
            }
            ColumnType::String | ColumnType::Bytes | ColumnType::Json | ColumnType::List(_) => {
                let (mut offsets, mut end, longest) = (Vec::new(), 0, if column_type.is_nested() { 4 } else { 32 });
                for row in 0..=self.usually(rows) % 64 {
                    end += if row > 0 { usize::from(self.byte() % longest) } else { 0 };
                    offsets.extend((self.usually(end) as u32).to_le_bytes());
                }
                buffers.push(offsets);
                match column_type {
                    ColumnType::List(item) => buffers.extend(self.column(*item, end)),
                    _ => buffers.push(self.buffer(end)),
                }
            }
        }
        buffers.resize(self.usually(buffers.len()) % 32, Vec::new());
        buffers
    }
}
