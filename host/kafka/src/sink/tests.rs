use wasmill_api::parcel::{Contents, Position, newer_than};

use super::marker::Target;
use super::parcel::{Message, Receipt};

const PARCEL: &[u8] = b"\x0f\x05\0\0\0\0\0\0\0\x01\0\0\0k\0\0\0\0\x0a\0\0\0\x01\0\0\0h\x01\0\0\0v\0";

#[test]
fn a_stored_parcel_reads_as_it_is_documented() {
    let mut parcel = PARCEL;
    let full = Message { timestamp: Some(5), key: Some(b"k"), value: Some(b""), headers: vec![("h", b"v")] };
    assert_eq!([Message::take(&mut parcel), Message::take(&mut parcel)], [Some(full), Some(Message::default())]);
    assert!(parcel.is_empty());
}

#[test]
fn a_timestamp_that_could_be_too_old_by_its_commit_is_refused() {
    let (hour, now) = (3_600_000, 1_000_000_000);
    let rules = super::topic::Rules { max_age_millis: hour, ..Default::default() };
    assert!(rules.check_time(now - hour + 1000, now).is_err());
    assert!(rules.check_time(now - hour / 2, now).is_ok());
}

#[test]
fn a_message_that_is_cut_short_or_has_unknown_parts_is_malformed() {
    for length in 0..PARCEL.len() - 1 {
        assert_eq!(Message::take(&mut &PARCEL[..length]), None, "{length}");
    }
    assert_eq!(Message::take(&mut &b"\x10"[..]), None);
}

#[test]
fn a_stored_receipt_reads_as_it_is_documented_and_cannot_lead_out_of_the_storage() {
    let place = r#"{"id":"i","topic":"t","run":"a1","writer":9,"checkpoint":3,"subtask":1,"part":0"#;
    let file = "pending/a1-0123456789abcdef";
    for (text, contents) in [
        (format!(r#"{place},"messages":"AA=="}}"#), Contents::inline(&[0])),
        (
            format!(r#"{file} {place},"checksum":{}}}"#, u64::MAX),
            Contents::Spilled { file: file.into(), checksum: u64::MAX },
        ),
    ] {
        let target = Target { id: "i".into(), topic: "t".into(), run: "a1".into() };
        let receipt = Receipt {
            target,
            position: Position { left: Default::default(), writer: 9, checkpoint: 3, subtask: 1, part: 0 },
            contents,
        };
        assert_eq!(receipt.write(), text);
        assert_eq!(Receipt::read_all(&[text]).unwrap(), [receipt]);
    }
    for lead in ["", "../secret ", "pending/../a1-0123456789abcdef "] {
        assert!(Receipt::read_all(&[format!(r#"{lead}{place},"checksum":1}}"#)]).is_err(), "{lead}");
    }
}

#[test]
fn a_parcel_that_is_restored_twice_is_committed_once() {
    let at = |part| Position { part, ..Position::default() };
    let receipts = [0, 1, 2, 0, 1, 2].map(|part| Receipt {
        target: Target { id: "i".into(), topic: "t".into(), run: "a1".into() },
        position: at(part),
        contents: Contents::inline(&[0]),
    });
    let parts: Vec<_> = newer_than(Some(at(0)), &receipts).map(|it| it.position.part).collect();
    assert_eq!(parts, [1, 2]);
}

#[test]
fn a_full_send_buffer_wakes_its_task_when_there_is_room() {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    use std::task::{Wake, Waker};

    use wasmill_api::Room;

    use super::Outlet;

    struct Woken(AtomicBool);
    impl Wake for Woken {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Relaxed);
        }
    }

    let (buffer, woken) = (Arc::new(super::SendBuffer::new("t", Waker::noop().clone())), Arc::new(Woken(false.into())));
    let (mut outlet, waker) = (super::Carried { buffer: buffer.clone(), next_barrier: 1 }, Waker::from(woken.clone()));
    (0..3).for_each(|_| outlet.offer(&mut vec![0; outlet.enough_bytes()]).unwrap());
    assert_eq!(outlet.room(0, &waker).unwrap(), Room::Full(None));
    for has_room in [false, true] {
        buffer.next_before(1).unwrap();
        assert_eq!(woken.0.load(Relaxed), has_room);
    }
    assert_eq!(outlet.room(0, &waker).unwrap(), Room::Free);
}
