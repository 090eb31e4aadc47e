use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Int64Array, StringArray};
use wasmill_api::{Batch, ColumnType, Field, change};
use wasmill_engine::portion::{Message, Rows};
use wasmill_plan::Input;

use super::{Frame, FrameBuilder, FrameSchema};

fn layout() -> FrameSchema {
    let schema = vec![Field::new("n", ColumnType::Int64), Field::new("text", ColumnType::String)];
    FrameSchema::of(&Input { schema, timed: true, ..Input::default() })
}

fn batch(times: &[i64], text: &str) -> Batch {
    let texts = StringArray::from_iter(times.iter().map(|time| (time % 3 != 0).then_some(text)));
    let batch = Batch::new(times.len(), vec![Arc::new(Int64Array::from(times.to_vec())), Arc::new(texts)]);
    Batch { times: Some(times.to_vec().into()), ..batch }
}

fn rows(batch: Batch) -> Message {
    Message::Rows(Rows { batch, read_at: None, is_table: false })
}

/// The frames of some messages, as a consumer decodes them.
fn carry(messages: impl IntoIterator<Item = Message>) -> Vec<Frame> {
    let (mut builder, mut frames, mut value) = (FrameBuilder::new(0, 1), Vec::new(), Vec::new());
    messages.into_iter().for_each(|message| builder.push(message, &mut frames).unwrap());
    builder.flush(&mut frames).unwrap();
    let mut cross = |frame: &Frame| {
        let key = frame.encode(&layout(), &mut value).unwrap();
        assert!(value.len() < 5 << 20);
        Frame::decode(&key, &value, &[layout()]).unwrap()
    };
    frames.iter().map(&mut cross).collect()
}

/// Each row's number, and whether it is late.
fn lateness(messages: impl IntoIterator<Item = Message>) -> (Vec<(i64, bool)>, i64) {
    let (mut seen, mut watermark) = (Vec::new(), i64::MIN);
    for message in messages {
        match message {
            Message::Rows(Rows { batch, .. }) => {
                let numbers = batch.columns[0].as_primitive::<Int64Type>().values();
                seen.extend(numbers.iter().zip(batch.times.iter().flatten()).map(|(&n, &time)| (n, time <= watermark)));
            }
            Message::Watermark(new) => watermark = new,
            _ => {}
        }
    }
    (seen, watermark)
}

#[test]
fn gathering_keeps_the_order_of_rows_and_which_are_late() {
    for seed in 0..50 {
        let (mut random, mut now) = (fastrand::Rng::with_seed(seed), 0);
        let mut message = |_| {
            now += random.i64(0..10);
            let times: Vec<i64> = (0..random.usize(1..5)).map(|_| now + random.i64(-6..40)).collect();
            if random.bool() { rows(batch(&times, "x")) } else { Message::Watermark(now) }
        };
        let sent: Vec<Message> = (0..200).map(&mut message).collect();
        let frames = carry(sent.clone());
        assert!(frames.len() < 60, "seed {seed} takes {} frames", frames.len());
        let arrived =
            frames.into_iter().flat_map(|frame| frame.batch.map(rows).into_iter().chain(frame.head.signals()));
        assert_eq!(lateness(arrived), lateness(sent), "seed {seed}");
    }
}

#[test]
fn a_large_batch_is_divided_between_updates_and_its_watermark_comes_last() {
    let numbers: Vec<i64> = (0..202).collect();
    let kinds = numbers.iter().map(|n| if n % 2 == 0 { change::UPDATE_BEFORE } else { change::UPDATE_AFTER });
    let large = Batch { changes: Some(kinds.collect()), ..batch(&numbers, &"x".repeat(100_000)) };
    let frames = carry([rows(large), Message::Watermark(7), Message::End]);
    let batches: Vec<&Batch> = frames.iter().flat_map(|frame| &frame.batch).collect();
    assert!(batches.len() > 2 && batches.iter().all(|batch| batch.change(0) == change::UPDATE_BEFORE));
    assert_eq!(batches.iter().flat_map(|batch| batch.times.iter().flatten().copied()).collect::<Vec<_>>(), numbers);
    let signals: Vec<usize> = frames.iter().map(|frame| frame.head.signals().count()).collect();
    assert_eq!((signals.last(), signals.iter().sum::<usize>()), (Some(&2), 2));
}

#[test]
fn an_update_is_parted_if_only_its_halves_fit_a_message() {
    let changes = Some(vec![change::UPDATE_BEFORE, change::UPDATE_AFTER].into());
    let frames = carry([rows(Batch { changes, ..batch(&[1, 2], &"x".repeat(9 << 19)) })]);
    let kinds: Vec<_> = frames.iter().flat_map(|frame| &frame.batch).map(|it| (it.rows, it.change(0))).collect();
    assert_eq!(kinds, [(1, change::UPDATE_BEFORE), (1, change::UPDATE_AFTER)]);
}

#[test]
fn idleness_is_sent_only_if_nothing_has_ended_it() {
    assert!(carry([Message::Watermark(1), Message::Idle])[0].head.idle);
    assert!(!carry([Message::Idle, Message::Watermark(1)])[0].head.idle);
    assert!(!carry([Message::Idle, rows(batch(&[1], "x"))])[0].head.idle);
}

#[test]
fn a_damaged_or_foreign_message_is_no_frame() {
    let (frame, mut value) = (carry([rows(batch(&[1, 2, 3], "x"))]).remove(0), Vec::new());
    let key = frame.encode(&layout(), &mut value).unwrap();
    for at in 0..value.len() {
        let mut damaged = value.clone();
        damaged[at] ^= 0x40;
        assert!(Frame::decode(&key, &damaged, &[layout()]).is_none());
        assert!(Frame::decode(&key, &value[..at], &[layout()]).is_none());
    }
    assert!(Frame::decode(b"order-17", &value, &[layout()]).is_none());
    assert!(Frame::decode(&key, &value, &[]).is_none());
    assert!(Frame::decode(&key, &value, &[FrameSchema::of(&Input::default())]).is_none());
}
