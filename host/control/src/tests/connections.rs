//! Slow clients, and the server's end.

use std::net::Shutdown;
use std::thread;

use super::*;

const HALF_AN_UPLOAD: &str = "Content-Length: 8\n\n\0asm";

#[test]
fn idle_connections_are_closed_and_make_room_for_others() {
    let rig = Rig::with(Limits { patience: Duration::from_millis(500), connections: 2, ..LIMITS });
    let idle = [rig.send(""), rig.send("GET /v1/status HTTP/1.1\nHost: loc")];
    expect(rig.ask("GET /v1/status", "\n"), 200, "running");
    // The status had to wait for a place, so one of them is closed already.
    let is_closed = |stream: &TcpStream| {
        stream.set_nonblocking(true).unwrap();
        let peeked = stream.peek(&mut [0]);
        stream.set_nonblocking(false).unwrap();
        matches!(peeked, Ok(0))
    };
    assert!(idle.iter().any(is_closed));
    assert_eq!(idle.map(answer), ["", ""]);
}

#[test]
fn an_upload_that_stalls_drags_on_or_breaks_off_swaps_nothing() {
    let short = Duration::from_millis(200);
    for (limits, problem) in
        [(Limits { patience: short, ..LIMITS }, "stalled"), (Limits { upload_time: short, ..LIMITS }, "took")]
    {
        let rig = Rig::with(limits);
        expect(rig.ask("POST /v1/swap?step=a&module=m", HALF_AN_UPLOAD), 408, problem);
        assert!(rig.calls.try_recv().is_err());
    }
    let rig = Rig::new();
    let stream = rig.ask("POST /v1/swap?step=a&module=m", HALF_AN_UPLOAD);
    stream.shutdown(Shutdown::Write).unwrap();
    expect(stream, 400, "broke off");
    assert!(rig.calls.try_recv().is_err());
}

#[test]
fn the_end_waits_for_an_answer_in_flight_but_not_for_an_idle_client() {
    let never = Duration::from_secs(3600);
    let rig = Rig::with(Limits { patience: never, grace: never, ..LIMITS });
    let idle = rig.send("");
    let stop = rig.ask("POST /v1/stop?drain=true", "\n");
    rig.next_call();
    let ending = thread::spawn(move || drop(rig.server));
    assert_eq!(answer(idle), "");
    assert!(!ending.is_finished());
    rig.release.send(()).unwrap();
    expect(stop, 200, r#""finished":true"#);
    ending.join().unwrap();
}

#[test]
fn a_call_that_never_returns_does_not_hold_up_the_end() {
    let rig = Rig::with(Limits { grace: Duration::from_millis(10), ..LIMITS });
    let client = rig.client();
    let stuck = thread::spawn(move || client.rollback("block"));
    rig.next_call();
    drop(rig.server);
    assert!(
        matches!(stuck.join().unwrap(), Err(Fault { kind: FaultKind::Lasting, message }) if message.contains("may have taken effect"))
    );
}
