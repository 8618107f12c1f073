//! Compiles and runs the examples in the README, the manual and the attributes' documentation.

#[cfg(doctest)]
#[doc = include_str!(concat!(env!("OUT_DIR"), "/attributes.md"))]
mod macros {}

macro_rules! pages {
    ($($name:ident $path:literal)*) => {$(
        #[cfg(doctest)]
        #[doc = include_str!(concat!("../../", $path))]
        mod $name {}
    )*};
}

pages! {
    readme "README.md"
    tutorial "docs/tutorial.md"
    guide_alerts_with_prometheus "docs/guides/alerts-with-prometheus.md"
    guide_back_up "docs/guides/back-up.md"
    guide_backfill "docs/guides/backfill.md"
    guide_console_behind_a_proxy "docs/guides/console-behind-a-proxy.md"
    guide_dedup_and_debounce "docs/guides/dedup-and-debounce.md"
    guide_deploy_and_upgrade "docs/guides/deploy-and-upgrade.md"
    guide_enqueue_in_a_transaction "docs/guides/enqueue-in-a-transaction.md"
    guide_from_powerjob "docs/guides/from-powerjob.md"
    guide_from_quartz "docs/guides/from-quartz.md"
    guide_from_sidekiq_oban_and_river "docs/guides/from-sidekiq-oban-and-river.md"
    guide_from_spring "docs/guides/from-spring.md"
    guide_from_tokio_cron_scheduler "docs/guides/from-tokio-cron-scheduler.md"
    guide_map_reduce "docs/guides/map-reduce.md"
    guide_nightly_in_each_tenants_zone "docs/guides/nightly-in-each-tenants-zone.md"
    guide_opentelemetry "docs/guides/opentelemetry.md"
    guide_rate_limit_an_api "docs/guides/rate-limit-an-api.md"
    guide_retry_after "docs/guides/retry-after.md"
    guide_run_in_the_background "docs/guides/run-in-the-background.md"
    guide_test "docs/guides/test.md"
    guide_wait_for_an_event "docs/guides/wait-for-an-event.md"
    alerts "docs/reference/alerts.md"
    attributes "docs/reference/attributes.md"
    background "docs/reference/background.md"
    configuration "docs/reference/configuration.md"
    console "docs/reference/console.md"
    cron "docs/reference/cron.md"
    databases "docs/reference/databases.md"
    fan_out "docs/reference/fan-out.md"
    handlers "docs/reference/handlers.md"
    health "docs/reference/health.md"
    limits "docs/reference/limits.md"
    managing "docs/reference/managing.md"
    metrics "docs/reference/metrics.md"
    observing "docs/reference/observing.md"
    policies "docs/reference/policies.md"
    run_logs "docs/reference/run-logs.md"
    running_again "docs/reference/running-again.md"
    shutdown "docs/reference/shutdown.md"
    sources "docs/reference/sources.md"
    store_guarantees "docs/reference/store-guarantees.md"
    stores "docs/reference/stores.md"
    subscribers "docs/reference/subscribers.md"
    triggers "docs/reference/triggers.md"
    waiting "docs/reference/waiting.md"
    workflows "docs/reference/workflows.md"
}
