/// An item of a stream that a [`Source`](crate::Source) subscribes to. A string or an integer
/// converts to [`Changed`](Self::Changed).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notification {
    /// The object with this id may have been added, edited or deleted, so it is fetched.
    Changed(String),
    /// Some ids may have been missed, so the source is polled.
    Gap,
}

macro_rules! from_id {
    ($($id:ty),*) => {$(
        impl From<$id> for Notification {
            fn from(id: $id) -> Self {
                Self::Changed(id.to_string())
            }
        }
    )*};
}

from_id!(String, &str, i32, i64, u32, u64);
