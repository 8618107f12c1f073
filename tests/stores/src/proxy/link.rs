//! One connection through the proxy, with a thread for each direction.

use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::wire::{Client, Request};
use super::{RoundTrip, Shared, Trap};

struct Link {
    id: usize,
    client: TcpStream,
    server: TcpStream,
    traps_next_reply: AtomicBool,
    shared: Arc<Shared>,
}

pub(super) fn open(
    id: usize,
    client: TcpStream,
    port: u16,
    shared: &Arc<Shared>,
) -> io::Result<()> {
    let server = TcpStream::connect(("127.0.0.1", port))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    shared.lock().links.insert(id, [client.try_clone()?, server.try_clone()?]);
    let shared = Arc::clone(shared);
    let link = Arc::new(Link { id, client, server, traps_next_reply: false.into(), shared });
    for carry in [Link::carry_requests, Link::carry_replies] {
        let link = Arc::clone(&link);
        std::thread::spawn(move || {
            _ = carry(&link);
            link.wait_for_passage();
            link.shared.change(|state| state.close(id));
        });
    }
    Ok(())
}

impl Link {
    fn carry_requests(&self) -> io::Result<()> {
        if self.shared.is_redis {
            return self.carry(&self.client, &self.server);
        }
        let mut client = Client::new(BufReader::new(&self.client));
        loop {
            let request = client.next_request()?;
            if request.runs_sql {
                self.observe(&client, &request);
            }
            let delay = self.shared.lock().delay;
            std::thread::sleep(delay);
            self.wait_for_passage();
            (&self.server).write_all(&request.bytes)?;
        }
    }

    fn carry_replies(&self) -> io::Result<()> {
        self.carry(&self.server, &self.client)
    }

    fn carry(&self, mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
        let mut buffer = vec![0; 1 << 16];
        while let count @ 1.. = from.read(&mut buffer)? {
            if self.traps_next_reply.swap(false, SeqCst) {
                self.shared.lock().trapped = Some(self.id);
            }
            self.wait_for_passage();
            to.write_all(&buffer[..count])?;
        }
        Ok(())
    }

    fn observe<R>(&self, client: &Client<R>, request: &Request) {
        let (state, current) = (&mut *self.shared.lock(), &client.transaction);
        state.largest_request = state.largest_request.max(request.bytes.len());
        let seen = &mut state.transactions;
        let springs = |trap: &mut Trap| match &mut trap.at {
            RoundTrip::Matching { after, transaction } => {
                transaction == current && seen.contains(after)
            }
            RoundTrip::After(0) => true,
            RoundTrip::After(others) => {
                *others -= 1;
                false
            }
        };
        match state.trap.take_if(springs) {
            Some(trap) if trap.is_delivered => self.traps_next_reply.store(true, SeqCst),
            Some(_) => state.trapped = Some(self.id),
            None => {}
        }
        if !client.is_in_transaction && !seen.contains(current) {
            seen.push(current.clone());
        }
    }

    /// After a cut it returns, and the write that follows fails.
    fn wait_for_passage(&self) {
        let passage = self.shared.changed.wait_while(self.shared.lock(), |state| {
            state.links.contains_key(&self.id)
                && (state.is_black_hole || state.trapped == Some(self.id))
        });
        drop(passage);
    }
}
