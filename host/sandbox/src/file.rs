//! A module's file: reading it, and telling a component from what is not one.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use bytes::Bytes;
use sha2::{Digest, Sha256};

use crate::failure::size;

const MAX_MODULE_BYTES: u64 = 256 << 20;

/// The contents of a component's file.
#[derive(Clone)]
pub struct ModuleFile {
    /// As they were read.
    pub bytes: Bytes,
    /// In lower-case hex.
    pub sha256: String,
}

#[derive(PartialEq)]
pub(crate) enum Contents {
    Component,
    CoreModule,
    NativeCode,
    Other,
}

impl Contents {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        match bytes {
            // After the magic number come a version and a layer, of two bytes each.
            [0, b'a', b's', b'm', _, _, 1, 0, ..] => Self::Component,
            [0, b'a', b's', b'm', _, _, 0, 0, ..] => Self::CoreModule,
            // Wasmtime's precompiled code is ELF on every platform.
            [0x7f, b'E', b'L', b'F', ..] => Self::NativeCode,
            _ => Self::Other,
        }
    }
}

impl ModuleFile {
    /// Reads a file.
    ///
    /// # Errors
    ///
    /// Words that go on from "the module PATH", if it cannot be read or [`Self::new`] refuses it.
    pub fn read(path: &Path) -> Result<Self, String> {
        let unreadable = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => format!("does not exist (looked for {path:?}); `wasmill build` makes one"),
            _ => format!("cannot be read: {error}"),
        };
        // Opening a pipe would wait for ever, so look first.
        let metadata = fs::metadata(path).map_err(unreadable)?;
        if !metadata.is_file() {
            return Err("is not a file; name a `.wasm` file".into());
        }
        check_size(metadata.len())?;
        let mut bytes = Vec::with_capacity(metadata.len() as usize);
        File::open(path).and_then(|file| file.take(MAX_MODULE_BYTES).read_to_end(&mut bytes)).map_err(unreadable)?;
        Self::new(bytes.into())
    }

    /// Takes a file's contents, and hashes them.
    ///
    /// # Errors
    ///
    /// Words that go on from "the module PATH", if they are too large or do not start as a component does.
    pub fn new(bytes: Bytes) -> Result<Self, String> {
        check_size(bytes.len() as u64)?;
        let problem = match Contents::of(&bytes) {
            Contents::Component => return Ok(Self { sha256: format!("{:x}", Sha256::digest(&bytes)), bytes }),
            Contents::CoreModule => "is a core Wasm module, not a component; `wasmill build` makes a component",
            Contents::NativeCode => "is precompiled or native code, which cannot be sandboxed; name the `.wasm` file",
            Contents::Other => "is not a WebAssembly component; name the `.wasm` file that `wasmill build` makes",
        };
        Err(problem.into())
    }
}

fn check_size(bytes: u64) -> Result<(), String> {
    if bytes > MAX_MODULE_BYTES {
        return Err(format!("has {bytes} bytes, and the limit is {}", size(MAX_MODULE_BYTES)));
    }
    Ok(())
}
