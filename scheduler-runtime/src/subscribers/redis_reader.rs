//! Reads a Redis stream in order, and notices when entries have gone unread.
//!
//! `XREAD` passes silently over what has been trimmed, and waits for ever on a stream that has been
//! made again with lower ids. So it only serves to wait, and each read starts at the last entry
//! that was read: trimming takes the oldest first, so while that is there, so is all that followed.

use std::collections::HashMap;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{FromRedisValue, ParsingError, RedisResult, Value, from_redis_value};

use super::QUIET;

/// The most entries held at once.
const BATCH: usize = 256;

#[derive(Clone, PartialEq)]
pub(super) struct Entry {
    pub id: String,
    /// Names and values in turn.
    fields: Vec<Vec<u8>>,
}

impl Entry {
    pub fn get(&self, field: &str) -> Option<&[u8]> {
        let (pairs, _) = self.fields.as_chunks();
        pairs.iter().find(|[name, _]| name == field.as_bytes()).map(|[_, value]| value.as_slice())
    }
}

impl FromRedisValue for Entry {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        from_redis_value(value).map(|(id, fields)| Self { id, fields })
    }
}

/// A place in a stream.
struct Position {
    /// The entry just before it, if there was one.
    last: Option<Entry>,
    /// How many entries were ever added before it. Redis counts them from version 7.
    added: Option<u64>,
}

pub(super) struct Reader {
    connection: MultiplexedConnection,
    key: String,
    position: Position,
}

impl Reader {
    pub async fn at_end(mut connection: MultiplexedConnection, key: &str) -> RedisResult<Self> {
        let (position, _) = find_end(&mut connection, key).await?;
        let mut reader = Self { connection, key: key.to_owned(), position };
        // A user who may not read fails here, before anyone is told that we listen.
        reader.fetch(None).await?;
        Ok(reader)
    }

    /// The next entries, or none after `QUIET`. If some may have been lost, it moves to the
    /// stream's end and returns `None`.
    pub async fn read(&mut self) -> RedisResult<Option<Vec<Entry>>> {
        let mut entries = self.fetch(Some(QUIET)).await?;
        let Position { last, added } = &mut self.position;
        if last.is_some() && entries.first() == last.as_ref() {
            entries.remove(0);
        } else {
            let (end, length) = find_end(&mut self.connection, &self.key).await?;
            let is_whole = match (*added, end.added) {
                // What has gone is just what we had read.
                (Some(read), Some(all)) => all.checked_sub(length) == Some(read),
                _ => last.is_none() && entries.is_empty(),
            };
            if !is_whole {
                self.position = end;
                return Ok(None);
            }
        }
        if let Some(newest) = entries.last() {
            *last = Some(newest.clone());
            *added = added.map(|added| added.saturating_add(entries.len() as u64));
        }
        Ok(Some(entries))
    }

    /// Waits for a new entry, and returns a batch that starts at the last one read.
    async fn fetch(&mut self, wait: Option<Duration>) -> RedisResult<Vec<Entry>> {
        let from = self.position.last.as_ref().map_or("0-0", |last| &last.id);
        let block = wait.map(|wait| ("BLOCK", wait.as_millis() as u64));
        let mut both = redis::pipe();
        both.cmd("XREAD").arg(block).arg(("COUNT", 1, "STREAMS", &self.key, from)).ignore();
        both.cmd("XRANGE").arg((&self.key, from, "+", "COUNT", BATCH));
        both.query_async(&mut self.connection).await.map(|(entries,)| entries)
    }
}

/// Returns the stream's end and its length.
async fn find_end(
    connection: &mut MultiplexedConnection,
    key: &str,
) -> RedisResult<(Position, u64)> {
    let info = redis::cmd("XINFO").arg(("STREAM", key)).query_async(connection).await;
    let mut info: HashMap<String, Value> = match info {
        Err(error) if error.detail() == Some("no such key") => {
            return Ok((Position { last: None, added: Some(0) }, 0));
        }
        info => info?,
    };
    let mut take = |name| info.remove(name).unwrap_or(Value::Nil);
    let last = from_redis_value(take("last-entry"))?;
    let added = from_redis_value(take("entries-added"))?;
    Ok((Position { last, added }, from_redis_value(take("length"))?))
}
