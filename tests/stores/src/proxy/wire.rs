//! Just enough of PostgreSQL's protocol to tell which SQL a client sends in each round trip.

use std::io::{self, Read};

use super::sql::{ends_transaction, masked};

/// Reads one client's messages, and follows its transactions.
pub(super) struct Client<R> {
    stream: R,
    has_started: bool,
    parsed: String,
    /// The masked SQL of each round trip of the latest transaction, so far.
    pub transaction: Vec<String>,
    /// Whether the latest round trip left that transaction open.
    pub is_in_transaction: bool,
}

/// The messages that a client sends before it waits for a reply.
pub(super) struct Request {
    pub bytes: Vec<u8>,
    /// It is the last round trip of the client's `transaction`.
    pub runs_sql: bool,
}

impl<R: Read> Client<R> {
    pub fn new(stream: R) -> Self {
        Self {
            stream,
            has_started: false,
            parsed: String::new(),
            transaction: Vec::new(),
            is_in_transaction: false,
        }
    }

    pub fn next_request(&mut self) -> io::Result<Request> {
        let mut request = Request { bytes: Vec::new(), runs_sql: false };
        loop {
            let (kind, body) = self.read_message(&mut request.bytes)?;
            match kind {
                Some(b'Q') => self.parsed = masked(&body),
                // The statement's name comes first, and its parameters' types last.
                Some(b'P') => {
                    self.parsed = masked(body.split(|byte| *byte == 0).nth(1).unwrap_or_default());
                }
                _ => {}
            }
            if matches!(kind, Some(b'Q' | b'E')) {
                self.note_round_trip();
                request.runs_sql = true;
            }
            // Parse, Bind, Describe, Execute and Close are answered only after a Sync.
            if !matches!(kind, Some(b'P' | b'B' | b'D' | b'E' | b'C')) {
                return Ok(request);
            }
        }
    }

    /// SQL outside any `BEGIN` is a transaction by itself.
    fn note_round_trip(&mut self) {
        if !self.is_in_transaction {
            self.transaction.clear();
        }
        self.is_in_transaction |= self.parsed.starts_with("BEGIN");
        self.is_in_transaction &= !ends_transaction(&self.parsed);
        self.transaction.push(self.parsed.clone());
    }

    /// Returns its kind, which the first message lacks, and its body.
    fn read_message(&mut self, copy: &mut Vec<u8>) -> io::Result<(Option<u8>, Vec<u8>)> {
        let mut read = |count| {
            let mut bytes = vec![0; count];
            self.stream.read_exact(&mut bytes)?;
            copy.extend(&bytes);
            io::Result::Ok(bytes)
        };
        let kind = read(self.has_started.into())?.pop();
        let length = u32::from_be_bytes(read(4)?.try_into().unwrap());
        let body = read(length as usize - 4)?;
        self.has_started = true;
        Ok((kind, body))
    }
}
