//! What passes between a client and the job.

use std::thread;

use serde_json::json;

use super::*;

#[test]
fn every_form_of_swap_arrives_as_it_was_sent() {
    let rig = Rig::new();
    let module = |bytes: &[u8]| Some(Module { name: "a b&c=é%.wasm".into(), bytes: bytes.to_vec() });
    let time = Duration::from_micros(90_000_001);
    let modes = [(None, false), (Some(time), false), (Some(time), true)];
    let modes = modes.map(|(probation, wait)| SwapMode::Apply { probation, wait });
    for mode in modes.into_iter().chain([SwapMode::DryRun, SwapMode::Shadow(time)]) {
        // Neither an empty module nor one that looks like a config may be taken for something else.
        for module in [None, module(b""), module(b"{}"), module(&[0xff; 300_000])] {
            for config in [None, Some(json!({})), Some(json!({ "key": { "secret": "KEY" }, "above": 0.1 }))] {
                let request = SwapRequest { step: "a/b?".into(), module: module.clone(), config, mode };
                let expected =
                    if modes.contains(&mode) { SwapAnswer::Applied(swapped()) } else { SwapAnswer::Report(report()) };
                assert_eq!(rig.client().swap(request.clone()), Ok(expected));
                assert_eq!(rig.next_call(), Call::Swap(request));
            }
        }
    }
}

#[test]
fn the_other_requests_reach_the_job_and_bring_its_answers() {
    let rig = Rig::new();
    let client = rig.client();
    assert_eq!(client.status().unwrap().swaps, [swapped().swap]);
    for format in [PlanFormat::Text, PlanFormat::Json, PlanFormat::Dot, PlanFormat::Mermaid] {
        assert_eq!(client.plan(format), Ok(format!("{format:?}")));
    }
    assert_eq!(client.rollback("totals"), Ok(swapped()));
    assert_eq!(client.rescale("totals", 3).unwrap().to, 3);
    assert_eq!(client.savepoint(Path::new("/a b/+c")).unwrap().bytes, 4);
    assert_eq!(client.stop(false).unwrap().checkpoint, Some(5));
    let expected = ["rollback totals", "rescale totals 3", "savepoint /a b/+c", "stop false"];
    assert_eq!(rig.calls.try_iter().collect::<Vec<_>>(), expected.map(|call| Call::Other(call.into())));
}

#[test]
fn refusals_and_failures_keep_their_kind_and_a_panic_spares_the_server() {
    let rig = Rig::new();
    assert!(rig.client().rollback("panic").is_err_and(|fault| fault.kind == FaultKind::Lasting));
    assert_eq!(rig.client().rollback("refuse"), Err(Fault::refused("no")));
    assert_eq!(rig.client().rollback("fail"), Err(Fault::lasting("broken")));
}

#[test]
fn slow_changes_are_bounded_and_keep_no_status_or_stop_waiting() {
    let rig = Rig::with(Limits { calls: 1, ..LIMITS });
    let client = rig.client();
    let slow = thread::spawn(move || client.rollback("block"));
    rig.next_call();
    expect(rig.ask("POST /v1/rollback?step=other", "\n"), 429, "too many");
    rig.client().status().unwrap();
    rig.client().stop(false).unwrap();
    rig.release.send(()).unwrap();
    slow.join().unwrap().unwrap();
    rig.client().rollback("other").unwrap();
}

#[test]
fn a_url_must_be_plain_http_with_a_port_and_no_more() {
    let client = |url: &str| Client::new(Endpoint { url: url.into(), token: Token::random().unwrap() });
    for url in [
        "",
        "localhost:1",
        "https://localhost:1",
        "http://localhost",
        "http://localhost:1/v1",
        "http://a:b@localhost:1",
    ] {
        assert!(client(url).is_err_and(|fault| fault.kind == FaultKind::Refused), "{url}");
    }
    assert!(client("http://[::1]:1/").is_ok());
}
