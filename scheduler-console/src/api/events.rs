//! The scheduler's events, as server-sent events.

use std::time::Duration;

use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{Event as Message, KeepAlive, Sse};
use futures::stream::{self, StreamExt};
use scheduler_runtime::{Event, Events};
use serde::Deserialize;
use tokio::time::{Instant, sleep, timeout_at};

use crate::Console;
use crate::json::EventView;
use crate::problem::Query;

/// A viewer gets this many events in a second, and then only a count, so that it costs a busy
/// scheduler little.
const MOST: u32 = 200;
const PERIOD: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Length {
    /// A server that shuts down gracefully waits for every stream to end.
    seconds: Option<u16>,
}

struct Feed {
    events: Events,
    period_end: Instant,
    sent: u32,
}

pub(super) async fn events(
    State(console): State<Console>,
    Query(length): Query<Length>,
) -> impl IntoResponse {
    let feed = Feed { events: console.scheduler.events(), period_end: Instant::now(), sent: 0 };
    let views = stream::unfold(feed, |mut feed| async { Some((feed.next().await?, feed)) });
    let end = sleep(length.seconds.map_or(Duration::MAX, |own| Duration::from_secs(own.into())));
    // A proxy may hold the headers back until some of the body has come.
    let opening = stream::iter([Ok(Message::default().comment("open"))]);
    let messages = views.map(|view| Message::default().json_data(view));
    let events = Sse::new(opening.chain(messages).take_until(end)).keep_alive(KeepAlive::default());
    // Or nginx would hold the events back until its buffer is full.
    ([("x-accel-buffering", "no")], events)
}

impl Feed {
    async fn next(&mut self) -> Option<EventView> {
        if self.sent == MOST {
            let (mut missed, end) = (0, self.period_end);
            // The timeout alone would never win against a stream that is always ready.
            while Instant::now() < end
                && let Ok(Some(event)) = timeout_at(end, self.events.recv()).await
            {
                missed += if let Event::Lagged { missed, .. } = event { missed } else { 1 };
            }
            self.sent = 0;
            if missed > 0 {
                return Some(EventView::lagged(missed));
            }
        }
        let event = self.events.recv().await?;
        if Instant::now() >= self.period_end {
            (self.period_end, self.sent) = (Instant::now() + PERIOD, 0);
        }
        self.sent += 1;
        Some((&event).into())
    }
}
