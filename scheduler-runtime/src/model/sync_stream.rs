use futures::stream::BoxStream;

/// A boxed stream that leaves its owner `Sync`.
pub(crate) type SyncStream<T> = sync_wrapper::SyncStream<BoxStream<'static, T>>;
