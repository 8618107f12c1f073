//! Fencing numbers, which also order the readings of sources.

use super::session::{Pending, Session};
use super::statement::Params;
use crate::model::error::Error;

/// The increment of the sequence `scheduler_fence`.
pub(crate) const FENCES_PER_CLAIM: usize = 1024;

/// A sequence that is in use is above this. One that is below has just been created, perhaps for
/// rows that were copied from another database without it.
pub(super) const LIFTED: i64 = 1 << 40;

/// Reserves [`FENCES_PER_CLAIM`] numbers above all earlier ones. [`first`] gives
/// the first.
pub(crate) fn draw(session: &mut Session<'_>) -> Pending<i64> {
    session.ask((session.dialect().draw_fences)(), session.no_params(), |rows| rows.only()?.int(0))
}

pub(crate) async fn first(
    session: &mut Session<'_>,
    drawn: Option<Pending<i64>>,
) -> Result<u64, Error> {
    let drawn = drawn.unwrap_or_else(|| draw(session));
    let first = session.get(drawn).await?;
    if first >= LIFTED || session.dialect().lift_fences.is_none() {
        return Ok(first.cast_unsigned());
    }
    lift(session);
    let drawn = draw(session);
    let first = Some(session.get(drawn).await?).filter(|first| *first >= LIFTED);
    first.map(i64::cast_unsigned).ok_or_else(|| {
        session.store.failure(
            "the sequence `scheduler_fence` is new, and this role may not move it past the \
             numbers in use; run `scheduler migrate` as the tables' owner",
        )
    })
}

/// Does nothing if the sequence is in use, or the role may not move it.
pub(super) fn lift(session: &mut Session<'_>) {
    for statement in session.dialect().lift_fences.into_iter().flatten() {
        let mut params = Params::new(session.dialect());
        params.int(LIFTED);
        session.queue(statement.into(), params);
    }
}
