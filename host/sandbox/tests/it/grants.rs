//! A guest reaches only what the job grants.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::{env, fs};

use wasmill_api::Text;
use wasmill_plan::Describe;

use crate::guests::input;
use crate::probe::{self, Probe, SANDBOX, SECRET, assert_has};

#[test]
fn a_guest_starts_with_no_variable_argument_folder_or_input() {
    assert!(env::vars_os().next().is_some());
    let mut probe = Probe::new(|_| ());
    assert_eq!(probe.says("variables"), "([], [])");
    assert_eq!(probe.says("folders"), "[]");
    assert_has(&probe.says("stdin"), "Closed");
}

#[test]
fn a_guest_sees_just_the_variables_that_are_named() {
    let variables = [("REGION", Text::Plain("eu".into())), ("TOKEN", Text::Secret { secret: "T".into() })];
    let mut probe = Probe::new(|spec| spec.variables = variables.map(|(name, value)| (name.into(), value)).into());
    assert_eq!(probe.says("variables"), format!(r#"([("REGION", "eu"), ("TOKEN", "{SECRET}")], [])"#));
}

#[test]
fn a_granted_folder_can_be_read_but_not_left_or_changed() {
    let root = tempfile::tempdir().unwrap();
    let (granted, outside) = (root.path().join("granted"), root.path().join("outside"));
    fs::create_dir(&granted).unwrap();
    fs::write(granted.join("inside"), "for the guest").unwrap();
    fs::write(&outside, "not for the guest").unwrap();
    symlink("inside", granted.join("near")).unwrap();
    symlink("../outside", granted.join("relative")).unwrap();
    symlink(&outside, granted.join("absolute")).unwrap();

    let mut probe = Probe::new(|spec| spec.folders = [("/data".into(), granted.clone())].into());
    assert_eq!(probe.says("folders"), r#"["/data"]"#);
    assert_eq!([probe.says("read inside"), probe.says("read near")], ["for the guest"; 2]);
    let escapes = ["read ../outside", "read relative", "read absolute", &format!("read {}", outside.display())];
    let changes = ["write inside", "truncate inside", "remove inside", "create new", "mkdir new"];
    for command in escapes.into_iter().chain(changes) {
        assert_has(&probe.says(command), "not-permitted");
    }
    assert_eq!(fs::read_to_string(granted.join("inside")).unwrap(), "for the guest");
    assert!(!granted.join("new").exists());
}

#[test]
fn a_granted_folder_that_is_missing_is_found_at_check() {
    let root = tempfile::tempdir().unwrap();
    let spec = probe::spec(|spec| spec.folders = [("/data".into(), root.path().join("lost"))].into());
    assert_has(
        &SANDBOX.describe("step", &spec, &[input(&["do:string"])]).unwrap_err(),
        "lost\", which the step grants",
    );
}

#[test]
fn a_guest_gets_no_socket() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let mut probe = Probe::new(|_| ());
    assert_has(&probe.says(&format!("connect {}", listener.local_addr().unwrap().port())), "access-denied");
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_has(&probe.says("udp"), "access-denied");
    assert_has(&probe.says("resolve"), "permanent-resolver-failure");
}
