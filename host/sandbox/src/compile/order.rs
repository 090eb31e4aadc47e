//! One compilation, as a process asks it of its child, and the child's answer.

use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};
use wasmill_api::Scrubber;

use super::limits::CompileLimits;

/// As much as a main thread has.
const STACK_BYTES: usize = 8 << 20;

/// Native code, or words that go on from "the module PATH".
pub type Answer = Result<Vec<u8>, String>;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Order {
    /// The id of the process that asks.
    pub parent: u32,
    pub threads: usize,
    pub source_lines: bool,
    pub limits: CompileLimits,
}

impl Order {
    /// Compiles in this process, without limits.
    pub fn carry_out(&self, wasm: &[u8]) -> Answer {
        let engine = super::engine(self.source_lines).map_err(cannot_compile)?;
        // Wasmtime compiles functions on the rayon pool that it is called from.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.threads).stack_size(STACK_BYTES);
        let code = pool.build().map_err(cannot_compile)?.install(|| engine.precompile_component(wasm));
        code.map_err(|error| format!("is not a valid component: {}", quote(error)))
    }
}

pub fn cannot_compile(error: impl std::fmt::Display) -> String {
    format!("cannot be compiled: {}", quote(error))
}

/// An error may repeat the module's own text.
pub fn quote(error: impl std::fmt::Display) -> String {
    Scrubber::default().line(&format!("{error:#}"))
}

/// The length comes first, so that an answer which was cut short is never taken for code.
pub fn write_answer(answer: &Answer, mut out: impl Write) -> io::Result<()> {
    let bytes = answer.as_deref().unwrap_or_else(|refusal| refusal.as_bytes());
    out.write_all(&[u8::from(answer.is_ok())])?;
    out.write_all(&bytes.len().to_le_bytes())?;
    out.write_all(bytes)
}

pub fn read_answer(mut input: impl Read) -> io::Result<Answer> {
    let (mut is_code, mut length) = ([0], [0; size_of::<usize>()]);
    input.read_exact(&mut is_code)?;
    input.read_exact(&mut length)?;
    let mut bytes = vec![0; usize::from_le_bytes(length)];
    input.read_exact(&mut bytes)?;
    Ok(if is_code == [1] { Ok(bytes) } else { Err(String::from_utf8_lossy(&bytes).into_owned()) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_read_whole_or_not_at_all() {
        for answer in [Ok(b"code".to_vec()), Err("is too large".to_owned())] {
            let mut sent = Vec::new();
            write_answer(&answer, &mut sent).unwrap();
            assert_eq!(read_answer(&sent[..]).unwrap(), answer);
            assert!((0..sent.len()).all(|length| read_answer(&sent[..length]).is_err()));
        }
    }
}
