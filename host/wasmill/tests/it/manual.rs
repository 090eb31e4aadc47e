//! The manual's commands, taken from its pages and run as a reader would run them.

use std::collections::{BTreeSet, VecDeque};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{BINARY, Folder, Printed, Process, checkout, columns, samples};

fn read(path: &str) -> String {
    fs::read_to_string(checkout(path)).unwrap()
}

/// The language and the contents of each fenced block.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("\n```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

/// Each line is a command, together with its here-document.
fn commands(block: &str) -> Vec<String> {
    let (mut lines, mut commands) = (block.lines(), Vec::new());
    while let Some(line) = lines.next() {
        let mut command = line.split(" # ").next().unwrap().trim_end().to_owned();
        if command.ends_with("<<'END'") {
            let document: Vec<&str> = lines.by_ref().take_while(|line| *line != "END").collect();
            command += &format!("\n{}\nEND", document.join("\n"));
        }
        commands.push(command);
    }
    commands
}

/// Follows a page in a folder of its own. A test names each step by its start, so none can be passed over unseen.
struct Reader {
    folder: Folder,
    page: String,
    /// The commands and diffs that are still to come.
    steps: VecDeque<String>,
    /// The `cd` and `export` commands so far, which each new shell repeats.
    shell_state: String,
}

impl Reader {
    fn of(path: &str) -> Self {
        let page = read(path);
        let steps = blocks(&page).flat_map(|(language, block)| match language {
            "sh" => commands(block),
            "diff" => vec![block.to_owned()],
            "rust" | "text" | "toml" => Vec::new(),
            _ => panic!("{path} has a block of {language:?}, which might hold commands"),
        });
        Self { folder: Folder::new(), steps: steps.collect(), page, shell_state: String::new() }
    }

    #[track_caller]
    fn take(&mut self, start: &str) -> String {
        let step = self.steps.pop_front().unwrap_or_default();
        assert!(step.starts_with(start), "the page goes on with {step:?}, and its test with {start:?}");
        step
    }

    fn shell(&self, script: &str) -> Process {
        let inherited = env::var_os("PATH").unwrap();
        let installed = Path::new(BINARY).parent().unwrap().to_owned();
        let guests = env::var_os("GUEST_TARGET_DIR").map_or_else(|| checkout("target/guests"), PathBuf::from);
        let mut bash = self.folder.program("bash");
        bash.env("PATH", env::join_paths([installed].into_iter().chain(env::split_paths(&inherited))).unwrap());
        Process::start(bash.env("CARGO_TARGET_DIR", guests).arg("-ec").arg(format!("{}{script}", self.shell_state)))
    }

    /// Runs the next command to its end, which must have this exit status.
    #[track_caller]
    fn run(&mut self, start: &str, status: i32) -> Printed {
        let command = self.take(start);
        let printed = self.shell(&command).finish(status);
        if command.starts_with("cd ") || command.starts_with("export ") {
            self.shell_state += &format!("{command}\n");
        }
        printed
    }

    /// Leaves the next command running.
    #[track_caller]
    fn start(&mut self, start: &str) -> Process {
        let command = self.take(start);
        self.shell(&format!("exec {}", command.trim_end_matches('&')))
    }

    /// Applies the next diff, which has one run of changed lines, to a file of `project`.
    #[track_caller]
    fn edit(&mut self, project: &str) {
        let diff = self.take("--- ");
        let (file, changes) = diff["--- ".len()..].split_once('\n').unwrap();
        let [old, new] = ['-', '+']
            .map(|sign| changes.lines().filter_map(|line| line.strip_prefix(sign)).collect::<Vec<_>>().join("\n"));
        let file = format!("{project}/{file}");
        let text = fs::read_to_string(self.folder.path(&file)).unwrap();
        assert_eq!(text.matches(&old).count(), 1, "{old}");
        self.folder.write(&file, text.replace(&old, &new));
    }

    /// Asserts that a command has printed these phrases, and that the page shows them.
    #[track_caller]
    fn sees(&self, output: &str, phrases: &[&str]) {
        for phrase in phrases {
            assert!(output.contains(phrase), "{phrase:?} is not in:\n{output}");
            assert!(self.page.contains(phrase), "{phrase:?} is not on the page");
        }
    }

    #[track_caller]
    fn finish(self) {
        assert!(self.steps.is_empty(), "nothing checks {:?}", self.steps);
    }
}

/// What a `make` command would run in the checkout. It fails if there is no such target.
fn recipe(command: &str) -> String {
    let mut make = Command::new("make");
    make.current_dir(checkout("")).env_remove("MAKEFLAGS").env_remove("WASMILL");
    make.args(["--dry-run", "--no-print-directory"]).args(command.split_whitespace().skip(1));
    Process::start(&mut make).finish(0).stdout
}

/// Lays out what a checkout has once `make demo` has built it, with this profile's binary as the release's.
fn imitate_checkout(folder: &Folder) {
    for job in ["samples/jobs/late-flights.toml", "samples/jobs/live-totals.toml"] {
        folder.write(job, read(job));
    }
    for (name, real) in [
        ("samples/data", &*checkout("samples/data")),
        ("target/samples/rust", samples()),
        ("target/release/wasmill", Path::new(BINARY)),
    ] {
        fs::create_dir_all(folder.path(name).parent().unwrap()).unwrap();
        symlink(real, folder.path(name)).unwrap();
    }
}

/// Checks the README's first three commands, which would build the release or run this very test.
fn check_what_cannot_run(reader: &mut Reader) {
    let demo = recipe(&reader.take("make demo"));
    let flights = reader.shell(demo.lines().last().unwrap()).finish(0).stdout;
    assert!(flights.starts_with("carrier,flight,origin,dest,dep_delay,count,total\n"), "{flights}");
    assert!(flights.lines().count() > 10, "{flights}");

    assert!(recipe(&reader.take("make test")).contains("test --workspace"));

    // `scripts/check-install` does install it.
    let install = reader.take("cargo install");
    let package = checkout(install.strip_prefix("cargo install --locked --path ").unwrap());
    assert_eq!(package.canonicalize().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).canonicalize().unwrap());
}

#[test]
fn the_readmes_commands_do_what_it_says() {
    let mut reader = Reader::of("README.md");
    imitate_checkout(&reader.folder);
    check_what_cannot_run(&mut reader);

    reader.run("wasmill new", 0);
    reader.run("wasmill build", 0);
    reader.run("wasmill test", 0);
    let orders = reader.run("wasmill run", 0).rows();
    assert!(columns(&orders, &["customer", "spent", "over_budget"]).contains(&json!(["ada", 125, true])));
    let source = fs::read_to_string(reader.folder.path("spending/src/lib.rs")).unwrap().replace("\n    ", "\n");
    assert!(blocks(&reader.page).any(|(language, block)| language == "rust" && source.contains(block)));

    let (orders, (_, steps)) =
        (read("samples/jobs/orders.toml"), blocks(&reader.page).find(|it| it.0 == "toml").unwrap());
    steps
        .lines()
        .filter(|line| !line.starts_with("input"))
        .for_each(|line| assert!(orders.lines().any(|own| own == line), "the sample has no `{line}`"));

    reader.run("export PATH", 0);
    let mut job = reader.start("wasmill run");
    let has_committed = |reader: &Reader, version: u64| {
        let rows = reader.folder.committed("samples/jobs/out/live-totals");
        rows.iter().any(|row| row["carrier"] == "AA" && row["version"] == version)
    };
    // The page's pause stands for this condition.
    reader.take("sleep");
    job.wait_until("a commit", |_| has_committed(&reader, 1));
    let shadow = reader.run("wasmill swap", 0).stdout;
    assert!(shadow.contains("in `version`"), "{shadow}");
    reader.run("wasmill swap", 0);
    job.wait_until("a commit of the new module's", |_| has_committed(&reader, 2));
    let status = reader.run("wasmill status", 0).stdout;
    assert!(status.contains("running-total-v2.wasm"), "{status}");
    reader.run("wasmill stop", 0);
    job.finish(0);

    let totals = reader.run("cat", 0).rows();
    let mut total = 0;
    for (count, row) in (1..).zip(&totals) {
        total += row["dep_delay"].as_i64().unwrap_or(0);
        assert_eq!((&row["count"], &row["total"]), (&json!(count), &json!(total)));
    }
    assert_eq!(without_repeats(totals.iter().map(|row| number(row, "version"))), [1, 2]);
    reader.finish();
}

fn number(row: &Value, column: &str) -> i64 {
    row[column].as_i64().unwrap()
}

fn without_repeats(values: impl Iterator<Item = i64>) -> Vec<i64> {
    let mut values: Vec<i64> = values.collect();
    values.dedup();
    values
}

/// Asks for a path as the page behind a dashboard's link does, and gives the whole answer.
fn browse(link: &str, path: &str) -> String {
    let (address, token) = link.strip_prefix("http://").unwrap().split_once("/#").unwrap();
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "GET {path} HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {token}\r\n\r\n").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
    answer
}

/// What Grace's large orders have added to her total in the tutorial's job, once for each module in turn.
/// Her orders alternate, so one that is lost or repeated shows.
fn prices(folder: &Folder) -> Vec<i64> {
    let rows = folder.committed("shop/out");
    let mut spent = 0;
    let hers = rows.iter().filter(|row| row["customer"] == "grace").zip([120, 5].into_iter().cycle());
    without_repeats(hers.filter_map(|(row, amount)| {
        assert_eq!(row["amount"], amount);
        let price = number(row, "spent") - spent;
        spent += price;
        (price != 5).then_some(price)
    }))
}

#[test]
fn the_tutorial_leads_to_a_swapped_operator() {
    let mut reader = Reader::of("docs/tutorial.md");
    reader.run("wasmill new", 0);
    reader.run("cd", 0);
    reader.run("wasmill build", 0);
    reader.run("wasmill test", 0);
    let first = reader.run("wasmill run", 0);
    assert_eq!(first.rows().len(), 6);
    reader.sees(&first.stdout, &[r#"{"customer":"ada","amount":50,"spent":125,"over_budget":true}"#]);

    reader.run("(echo", 0);
    reader.run("cat", 0);
    let mut job = reader.start("wasmill run");
    job.wait_until("a commit", |_| prices(&reader.folder) == [120]);
    let log = job.printed().stderr;
    let link = log.lines().find_map(|line| line.strip_prefix("Dashboard: ")).unwrap();
    assert!(browse(link, "/").contains("text/html") && browse(link, "/v1/status").contains("spending"));
    let status = reader.run("wasmill status", 0).stdout;
    reader.sees(&status, &["The job `live` is running.", "backpressured  own work"]);

    reader.run("cat", 0);
    let failed = reader.run("wasmill test", 1).stdout;
    reader.sees(&failed, &["FAILED  ./operator.test.toml:24", r#"row 1 is {"customer": "grace", "spent": 240}"#]);
    reader.edit("shop");
    reader.run("wasmill build", 0);
    reader.run("wasmill test", 0);

    let shadow = reader.run("wasmill swap", 0).stdout;
    let differences = ["differs from the running module", r#"new: {"customer":"grace""#, "errors: 0 old, 0 new"];
    reader.sees(&shadow, &differences);
    assert_eq!(prices(&reader.folder), [120]);
    reader.run("wasmill swap", 0);
    job.wait_until("a discount", |_| prices(&reader.folder) == [120, 108]);
    assert!(!reader.run("grep", 0).rows().is_empty());

    reader.run("wasmill rollback", 0);
    let status = reader.run("wasmill status", 0).stdout;
    assert!(status.contains(": rolled back") && status.contains(": applied"), "{status}");
    reader.run("wasmill stop", 0);
    job.finish(0);

    let before = reader.folder.committed("shop/out").len();
    let mut job = reader.start("wasmill run");
    job.wait_until("each order once more", |_| reader.folder.committed("shop/out").len() >= before + 6);
    job.signal(Signal::INT);
    job.finish(0).says(&["keeps the swapped module", "stopped at a checkpoint"]);
    assert_eq!(prices(&reader.folder), [120, 108, 120]);
    reader.finish();
}

/// The anchors of a page's headings, as GitHub spells them.
fn anchors(page: &str) -> BTreeSet<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

fn prose(page: &str) -> String {
    page.split("\n```").step_by(2).collect()
}

#[test]
fn the_readme_lists_every_page_and_every_link_leads_somewhere() {
    let names = fs::read_dir(checkout("docs")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let pages: Vec<String> = names.filter(|name| name.ends_with(".md")).map(|name| format!("docs/{name}")).collect();
    let readme = read("README.md");
    let table = readme.split_once("## Manual").unwrap().1;
    let unlisted = pages.iter().filter(|page| !table.contains(&format!("({page})")));
    let mut problems: Vec<String> = unlisted.map(|page| format!("README.md does not list {page}")).collect();

    for page in pages.iter().map(String::as_str).chain(["README.md"]) {
        let text: String = prose(&read(page)).split('`').step_by(2).collect();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { checkout(page) } else { checkout(page).with_file_name(file) };
            let has_anchor = || anchors(&fs::read_to_string(&target).unwrap()).contains(anchor);
            if !(target.exists() && (anchor.is_empty() || has_anchor())) {
                problems.push(format!("{page} links to {link}"));
            }
        }
    }
    assert!(problems.is_empty(), "{problems:#?}");
}
