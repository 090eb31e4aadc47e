//! Lends a reader that waits for the network to another thread for each read, so that its task does not wait.

use std::task::Waker;

use wasmill_api::{Fault, Read, SplitReader};

use super::Files;
use crate::objects::Errand;

type Reader = Box<dyn SplitReader>;

struct Background {
    state: State,
    waker: Waker,
    /// As of the last read that was handed over.
    position: Vec<u8>,
    progress: u64,
}

enum State {
    Home(Reader),
    Away(Errand<Result<(Reader, Read), Fault>>),
    Failed(Fault),
}

impl Files {
    /// Has the reader of an object work in the background. One of a local file stays as it is.
    pub(super) fn unblocked(&self, reader: Reader, waker: &Waker) -> Reader {
        if self.listing().is_some() {
            return reader;
        }
        Box::new(Background {
            position: reader.position(),
            state: State::Home(reader),
            waker: waker.clone(),
            progress: 0,
        })
    }
}

impl SplitReader for Background {
    fn read(&mut self, max_rows: usize) -> Result<Read, Fault> {
        let mut errand = match std::mem::replace(&mut self.state, State::Failed(Fault::passing(""))) {
            State::Home(mut reader) => Errand::on_thread(move || reader.read(max_rows).map(|read| (reader, read))),
            State::Away(errand) => errand,
            State::Failed(fault) => return self.fail(fault),
        };
        let Some(result) = errand.poll(&self.waker) else {
            self.state = State::Away(errand);
            return Ok(Read::Fetching);
        };
        match result.unwrap_or_else(|error| Err(Fault::io("cannot read an object", &error))) {
            Ok((reader, read)) => {
                (self.position, self.progress) = (reader.position(), reader.progress());
                self.state = State::Home(reader);
                Ok(read)
            }
            Err(fault) => self.fail(fault),
        }
    }

    fn position(&self) -> Vec<u8> {
        self.position.clone()
    }

    fn locate(&self, row: usize) -> String {
        if let State::Home(reader) = &self.state { reader.locate(row) } else { String::new() }
    }

    fn progress(&self) -> u64 {
        self.progress
    }
}

impl Background {
    fn fail(&mut self, fault: Fault) -> Result<Read, Fault> {
        self.state = State::Failed(fault.clone());
        Err(fault)
    }
}
