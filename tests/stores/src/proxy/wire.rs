//! Just enough of PostgreSQL's protocol to tell which statement a client is running.

use std::io::{self, Read};

/// Reads one client's messages, and follows its transactions.
pub(super) struct Client<R> {
    stream: R,
    has_started: bool,
    parsed: String,
    /// The statements since the last `BEGIN`, and that one.
    pub transaction: Vec<String>,
}

/// The messages that a client sends before it waits for a reply.
pub(super) struct Request {
    pub bytes: Vec<u8>,
    /// It runs the last statement of the client's `transaction`.
    pub is_statement: bool,
}

impl<R: Read> Client<R> {
    pub fn new(stream: R) -> Self {
        Self { stream, has_started: false, parsed: String::new(), transaction: Vec::new() }
    }

    pub fn next_request(&mut self) -> io::Result<Request> {
        let mut request = Request { bytes: Vec::new(), is_statement: false };
        loop {
            let (kind, body) = self.read_message(&mut request.bytes)?;
            let mut texts = body.split(|byte| *byte == 0).map(String::from_utf8_lossy);
            match kind {
                Some(b'Q') => self.parsed = texts.next().unwrap_or_default().into(),
                Some(b'P') => self.parsed = texts.nth(1).unwrap_or_default().into(),
                _ => {}
            }
            if matches!(kind, Some(b'Q' | b'E')) {
                if self.parsed.starts_with("BEGIN") {
                    self.transaction.clear();
                }
                self.transaction.push(without_limits(&self.parsed));
                request.is_statement = true;
            }
            // Parse, Bind, Describe, Execute and Close are answered only after a Sync.
            if !matches!(kind, Some(b'P' | b'B' | b'D' | b'E' | b'C')) {
                return Ok(request);
            }
        }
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

/// A claim's limit shrinks when the machine is slow, and a trap must still know the statement.
fn without_limits(statement: &str) -> String {
    let parts = statement.split("LIMIT ");
    Vec::from_iter(parts.map(|part| part.trim_start_matches(char::is_numeric))).join("LIMIT ")
}
