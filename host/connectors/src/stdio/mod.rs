//! Standard input and output.

pub(crate) mod stdin;
pub(crate) mod stdout;

use std::io::IsTerminal;
use std::os::fd::AsRawFd;
use std::sync::Arc;

use serde::Serialize;
use wasmill_api::config::{Checked, Table};
use wasmill_api::{
    Connectors, DeclaredSink, Delivery, Environment, Factory, Fault, Field, Sink, SinkAbilities, SinkConfig, SinkStep,
    Source, SourceAbilities, SourceConfig, SourceSpec,
};
use wasmill_formats::{Decoding, ENCODING, Format, ReadOptions, SinkSchema, Writer, options};

pub use self::stdout::is_closed_pipe;

pub(crate) fn register(connectors: &mut Connectors) {
    connectors.sources.push(Factory::new("stdin", &[&options::file_keys()], read_source));
    connectors.sinks.push(Factory::new("stdout", &[ENCODING], read_sink));
    connectors.checks.push(|job| {
        match Vec::from_iter(job.sources_of::<StdinSource>().map(|(step, _)| step.name()))[..] {
            [ref first, ref second, ..] => {
                let flaw = second.place.flaw(format!("sources {first} and {second} both read stdin"));
                Err(flaw.hint("keep one; any number of steps may read it"))
            }
            _ => Ok(()),
        }
    });
}

/// A source that reads standard input.
#[derive(Serialize)]
pub struct StdinSource {
    format: Format,
    options: ReadOptions,
}

fn read_source(step: Table, _job: &str) -> Checked<SourceSpec> {
    let node = step.need("format").map_err(|flaw| flaw.hint("stdin has no extension to tell it by"))?;
    let format = Format::read(node, |it| it.reader.is_some())?;
    if format.is_container() {
        return Err(node
            .place
            .flaw(format!("{} cannot be read from stdin", format.title()))
            .hint("use a `file` source"));
    }
    let (options, columns) = options::of_files(step, Some(format))?;
    Ok(SourceSpec::new("stdin", StdinSource { format, options }, columns))
}

impl SourceConfig for StdinSource {
    fn abilities(&self) -> SourceAbilities {
        let (cannot_replay, is_change_feed) = (Some("standard input"), self.format.has_changes);
        SourceAbilities { cannot_replay, is_indivisible: true, is_change_feed, ..SourceAbilities::default() }
    }

    fn summary(&self) -> Vec<String> {
        vec!["stdin".into(), self.format.name.into()]
    }

    fn open(&self, spec: &SourceSpec, environment: &Environment<'_>) -> Result<Arc<dyn Source>, Fault> {
        widen(&std::io::stdin());
        let decoding = Decoding { helpers: environment.helpers.clone(), ..Decoding::new(spec, &self.options)? };
        Ok(Arc::new(stdin::Stdin::new(self.format, decoding, Box::new(std::io::stdin()))?))
    }
}

/// A sink that prints.
#[derive(Serialize)]
pub struct StdoutSink {
    /// One of text.
    pub format: Format,
}

fn read_sink(step: Table, _job: &str) -> Checked<DeclaredSink> {
    let format = Format::of_sink(step)?;
    if !matches!(format.writer, Some(Writer::Text(_))) {
        let flaw = step.need("format")?.place.flaw(format!("{} cannot be written to stdout", format.title()));
        return Err(flaw.hint("use a `file` sink"));
    }
    Ok(DeclaredSink::new("stdout", Delivery::AtLeastOnce, move |input| {
        format.check_input(input).map(|()| StdoutSink { format })
    }))
}

impl SinkConfig for StdoutSink {
    fn abilities(&self) -> SinkAbilities {
        SinkAbilities { prints: true, ..self.format.sink_abilities() }
    }

    fn summary(&self, _: &[Field]) -> Vec<String> {
        vec!["stdout".into(), self.format.name.into()]
    }

    fn open(&self, step: SinkStep<'_>, environment: &Environment<'_>) -> Result<Arc<dyn Sink>, Fault> {
        let out = std::io::stdout();
        widen(&out);
        let (layout, helpers) = (SinkSchema::new(step, self.format)?, environment.helpers.clone());
        Ok(Arc::new(stdout::Stdout::new(layout, out.is_terminal(), Box::new(out), helpers)?))
    }
}

/// A pipe's usual 64 KiB make its two ends take turns. Anything else refuses, and so may a pipe, at no loss but speed.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables, reason = "only Linux can"))]
fn widen(stream: &impl AsRawFd) {
    #[cfg(target_os = "linux")]
    // SAFETY: the descriptor is open, and the request takes only an integer.
    let _ = unsafe { libc::fcntl(stream.as_raw_fd(), libc::F_SETPIPE_SZ, 1 << 20) };
}
