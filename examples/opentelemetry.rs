//! Two requests enqueue work, and each one's trace continues in its runs. Prints the spans as they end.

use std::collections::HashMap;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use scheduler_runtime::{Error, Job, JobContext, Next, Outcome, RunHandle, Scheduler, Step};
use tracing::{Instrument, Span, info_span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

/// The caller's trace, as the W3C headers `traceparent` and `tracestate`.
fn current_trace() -> HashMap<String, String> {
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut headers);
    headers
}

/// Puts a run in a span whose parent is the one that enqueued it. A run with no such span begins a trace.
async fn continue_trace(ctx: JobContext, next: Next) -> Outcome {
    let propagator = TraceContextPropagator::new();
    let header = |key: &str| Some((key.to_owned(), ctx.metadata(key)?.to_owned()));
    let headers: HashMap<_, _> = propagator.fields().filter_map(header).collect();

    let name = ctx.step().unwrap_or(ctx.job_id());
    let span = info_span!("run", otel.name = name, run = %ctx.run_id());
    // It fails only if the span is disabled, as this one hasn't been entered yet.
    _ = span.set_parent(propagator.extract(&headers));
    let outcome = next.run().instrument(span.clone()).await;
    if let Some(error) = outcome.error() {
        span.set_status(opentelemetry::trace::Status::error(error.to_owned()));
    }
    outcome
}

async fn send_mail() {
    async { /* talk to the mail server */ }.instrument(info_span!("smtp")).await;
}

async fn sign_up(scheduler: &Scheduler) -> Result<RunHandle, Error> {
    scheduler.enqueue(Job::for_handler("welcome", "mail")).await
}

async fn order(scheduler: &Scheduler) -> Result<RunHandle, Error> {
    let steps =
        [Step::new("charge", || async {}), Step::for_handler("receipt", "mail").after(["charge"])];
    scheduler.enqueue(Job::workflow("fulfil", steps)).await
}

/// Stands in for the exporter of `opentelemetry-otlp`.
#[derive(Debug)]
struct Print;

impl SpanExporter for Print {
    async fn export(&self, spans: Vec<SpanData>) -> OTelSdkResult {
        for SpanData { span_context: own, parent_span_id: parent, name, .. } in spans {
            println!("trace {} span {} parent {parent} {name}", own.trace_id(), own.span_id());
        }
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let provider = SdkTracerProvider::builder().with_simple_exporter(Print).build();
    // The scheduler's own span `job` is a root, so each would be exported as a trace with nothing in it.
    let is_wanted =
        filter_fn(|own| !(own.is_span() && own.target().starts_with("scheduler_runtime")));
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("shop"));
    tracing_subscriber::registry().with(layer.with_filter(is_wanted)).init();

    let scheduler = Scheduler::builder()
        .fill_metadata(current_trace)
        .middleware(continue_trace)
        .handler("mail", send_mail)
        .start()
        .await?;

    // Each request is answered at once, and its run follows.
    let welcome = sign_up(&scheduler).instrument(info_span!("POST /users")).await?;
    let fulfil = order(&scheduler).instrument(info_span!("POST /orders")).await?;
    tokio::join!(welcome, fulfil);

    scheduler.shutdown().await;
    Ok(provider.shutdown()?)
}
