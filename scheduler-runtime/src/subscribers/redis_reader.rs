//! Reads a Redis stream in order, and notices when entries have gone unread.
//!
//! `XREAD` silently skips trimmed entries, and blocks for ever on a stream that was recreated with
//! lower ids. So it is used only to wait. Each read is an `XRANGE` that starts at the last entry
//! read. Trimming removes the oldest entries first, so if that entry is still there, none after it
//! has been trimmed.

use std::collections::HashMap;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{FromRedisValue, ParsingError, RedisResult, Value, from_redis_value};

use super::IDLE_TIMEOUT;

/// The most entries held at once.
const BATCH_SIZE: usize = 256;

#[derive(Clone, PartialEq)]
pub(super) struct StreamEntry {
    pub id: String,
    /// Field names alternating with their values.
    fields: Vec<Vec<u8>>,
}

impl StreamEntry {
    pub fn get(&self, field: &str) -> Option<&[u8]> {
        let (pairs, _) = self.fields.as_chunks();
        pairs.iter().find(|[name, _]| name == field.as_bytes()).map(|[_, value]| value.as_slice())
    }
}

impl FromRedisValue for StreamEntry {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        from_redis_value(value).map(|(id, fields)| Self { id, fields })
    }
}

/// A place in a stream.
struct Position {
    /// The entry just before it, if there was one.
    last: Option<StreamEntry>,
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
        // A user without permission to read fails here, before the subscriber yields its first
        // `Gap`.
        reader.fetch(None).await?;
        Ok(reader)
    }

    /// Returns the next entries, or an empty batch after `IDLE_TIMEOUT`. If entries may have been
    /// lost, it moves to the stream's end and returns `None`.
    pub async fn read(&mut self) -> RedisResult<Option<Vec<StreamEntry>>> {
        let mut entries = self.fetch(Some(IDLE_TIMEOUT)).await?;
        let Position { last, added } = &mut self.position;
        if last.is_some() && entries.first() == last.as_ref() {
            entries.remove(0);
        } else {
            let (end, length) = find_end(&mut self.connection, &self.key).await?;
            let is_complete = match (*added, end.added) {
                // Nothing was lost if the trimmed entries are exactly those that were read.
                (Some(read), Some(all)) => all.checked_sub(length) == Some(read),
                _ => last.is_none() && entries.is_empty(),
            };
            if !is_complete {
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
    async fn fetch(&mut self, wait: Option<Duration>) -> RedisResult<Vec<StreamEntry>> {
        let from = self.position.last.as_ref().map_or("0-0", |last| &last.id);
        let block = wait.map(|wait| ("BLOCK", wait.as_millis() as u64));
        let mut pipeline = redis::pipe();
        pipeline.cmd("XREAD").arg(block).arg(("COUNT", 1, "STREAMS", &self.key, from)).ignore();
        pipeline.cmd("XRANGE").arg((&self.key, from, "+", "COUNT", BATCH_SIZE));
        pipeline.query_async(&mut self.connection).await.map(|(entries,)| entries)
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
