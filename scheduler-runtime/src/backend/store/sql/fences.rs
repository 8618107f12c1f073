//! Fencing numbers, which also order the readings of sources.

use super::session::{Pending, Session};
use super::statement::Params;
use crate::model::error::Error;

/// The increment of the sequence `scheduler_fence`.
pub(crate) const FENCES_PER_CLAIM: usize = 1024;

/// A sequence that is in use is above this. One that is below has just been created, perhaps for
/// rows that were copied from another database without it.
pub(super) const LIFTED: i64 = 1 << 40;

impl Session<'_> {
    /// Reserves [`FENCES_PER_CLAIM`] numbers above all earlier ones. [`fences`](Self::fences) gives
    /// the first.
    pub fn draw_fences(&mut self) -> Pending<i64> {
        self.ask((self.dialect().draw_fences)(), self.no_params(), |rows| rows.only()?.int(0))
    }

    pub async fn fences(&mut self, drawn: Option<Pending<i64>>) -> Result<u64, Error> {
        let drawn = drawn.unwrap_or_else(|| self.draw_fences());
        let first = self.get(drawn).await?;
        if first >= LIFTED || self.dialect().lift_fences.is_none() {
            return Ok(first.cast_unsigned());
        }
        self.lift_fences();
        let drawn = self.draw_fences();
        let first = Some(self.get(drawn).await?).filter(|first| *first >= LIFTED);
        first.map(i64::cast_unsigned).ok_or_else(|| {
            self.store.failure(
                "the sequence `scheduler_fence` is new, and this role may not move it past the \
                 numbers in use; run `scheduler migrate` as the tables' owner",
            )
        })
    }

    /// Does nothing if the sequence is in use, or the role may not move it.
    pub(super) fn lift_fences(&mut self) {
        for statement in self.dialect().lift_fences.into_iter().flatten() {
            let mut params = Params::new(self.dialect());
            params.int(LIFTED);
            self.queue(statement.into(), params);
        }
    }
}
