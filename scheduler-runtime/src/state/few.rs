use std::ops::{Deref, DerefMut};

/// A list that nearly always holds one item at most, and is then no larger than that item needs.
#[derive(Default)]
pub(crate) enum Few<T> {
    #[default]
    None,
    One(T),
    #[expect(clippy::box_collection, reason = "a bare `Vec` would make every list larger")]
    Many(Box<Vec<T>>),
}

impl<T> Few<T> {
    #[inline]
    pub fn push(&mut self, item: T) {
        *self = match std::mem::take(self) {
            Self::None => Self::One(item),
            Self::One(first) => Self::Many(Box::new(vec![first, item])),
            Self::Many(mut items) => {
                items.push(item);
                Self::Many(items)
            }
        };
    }

    /// Takes out the first item that `select` picks, and keeps the order of the rest.
    #[inline]
    pub fn remove(&mut self, select: impl FnMut(&T) -> bool) -> Option<T> {
        let position = self.iter().position(select)?;
        match std::mem::take(self) {
            Self::None => None,
            Self::One(item) => Some(item),
            Self::Many(mut items) => {
                let item = items.remove(position);
                *self = Self::Many(items);
                Some(item)
            }
        }
    }
}

impl<T> Deref for Few<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        match self {
            Self::None => &[],
            Self::One(item) => std::slice::from_ref(item),
            Self::Many(items) => items,
        }
    }
}

impl<T> DerefMut for Few<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        match self {
            Self::None => &mut [],
            Self::One(item) => std::slice::from_mut(item),
            Self::Many(items) => items,
        }
    }
}
