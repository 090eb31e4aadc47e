//! Where a job listens, its token, and the file in the state folder that holds both.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tempfile::TempPath;
use wasmill_api::Fault;

const FILE: &str = "control.json";
const MAX_FILE_BYTES: u64 = 4096;
const TOKEN_BYTES: usize = 32;

/// What lets a client in. It does not show in debug output.
#[derive(Clone, Serialize, Deserialize, derive_more::Debug)]
#[serde(transparent)]
#[debug("<token>")]
pub struct Token(String);

impl Token {
    pub(crate) fn random() -> io::Result<Self> {
        let mut bytes = [0; TOKEN_BYTES];
        getrandom::fill(&mut bytes).map_err(|error| io::Error::other(format!("no randomness for a token: {error}")))?;
        Ok(Self(hex::encode(bytes)))
    }

    /// A token from text that holds it alone, or is a copy of the endpoint's file.
    ///
    /// # Errors
    /// If it is neither. The message quotes none of the text.
    pub fn parse(text: &str) -> Result<Self, String> {
        let token = serde_json::from_str::<Endpoint>(text).map_or_else(|_| text.trim().to_owned(), |file| file.token.0);
        if token.len() == 2 * TOKEN_BYTES && token.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            Ok(Self(token))
        } else {
            Err(format!("it is neither a token of {} hexadecimal digits nor a copy of {FILE}", 2 * TOKEN_BYTES))
        }
    }

    /// As [`Self::parse`], from a file or pipe.
    ///
    /// # Errors
    /// If it cannot be read, or holds no token.
    pub fn read(path: &Path) -> Result<Self, String> {
        Self::parse(&File::open(path).and_then(read_text).map_err(|error| error.to_string())?)
    }

    pub(crate) fn reveal(&self) -> &str {
        &self.0
    }

    pub(crate) fn matches(&self, offered: &[u8]) -> bool {
        self.0.as_bytes().ct_eq(offered).into()
    }
}

/// All that a client needs to reach a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Endpoint {
    /// As in `http://127.0.0.1:40123`.
    pub url: String,
    /// Good for this run only.
    pub token: Token,
}

impl Endpoint {
    /// Writes the endpoint into a state folder, whose lock the caller holds until it drops the result.
    ///
    /// # Errors
    /// If the file cannot be written, or cannot be kept from other users.
    pub fn publish(&self, folder: &Path) -> io::Result<Published> {
        // One fixed name, so that crashes leave no pile of drafts. It is made anew, so nobody else has it open.
        let draft_name = format!(".{FILE}");
        let _ = fs::remove_file(folder.join(&draft_name));
        let mut builder = tempfile::Builder::new();
        builder.prefix(&draft_name).rand_bytes(0).permissions(Permissions::from_mode(0o600));
        let mut draft = builder.tempfile_in(folder)?;
        if draft.as_file().metadata()?.permissions().mode() & 0o077 != 0 {
            return Err(io::Error::other("its file system cannot keep a file from other users"));
        }
        draft.as_file().try_lock()?;
        draft.write_all(format!("{}\n", serde_json::to_string(self)?).as_bytes())?;
        let path = folder.join(FILE);
        Ok(Published { _locked: draft.persist(&path)?, _path: TempPath::try_from_path(path)? })
    }

    /// The endpoint of the job that is running with this state folder, if there is one.
    ///
    /// # Errors
    /// A refusal, if its file cannot be read.
    pub fn find(folder: &Path) -> Result<Option<Self>, Fault> {
        let path = folder.join(FILE);
        Self::read_if_held(&path).map_err(|error| {
            let hint = if error.kind() == io::ErrorKind::PermissionDenied { "; act as the job's user" } else { "" };
            Fault::refused(format!("cannot read the job's address from {path:?}: {error}{hint}"))
        })
    }

    fn read_if_held(path: &Path) -> io::Result<Option<Self>> {
        match fs::metadata(path) {
            Ok(metadata) if metadata.is_file() => {}
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
            _ => return Ok(None),
        }
        let file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        match file.try_lock_shared() {
            // Its writer has died, and the port may be a stranger's by now.
            Ok(()) => Ok(None),
            Err(TryLockError::WouldBlock) => {
                serde_json::from_str(&read_text(file)?).map(Some).map_err(|_| io::Error::other("it is damaged"))
            }
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

/// An endpoint's file, locked to show that its writer lives. Dropping this removes it.
pub struct Published {
    /// A file that stays is unlocked, so clients ignore it.
    _path: TempPath,
    _locked: File,
}

fn read_text(file: File) -> io::Result<String> {
    io::read_to_string(file.take(MAX_FILE_BYTES))
}
