CREATE TABLE scheduler_format (
    version       INTEGER NOT NULL,
    oldest_reader INTEGER NOT NULL
) STRICT;
INSERT INTO scheduler_format VALUES (1, 1);

-- The first fencing number that has not been given out.
CREATE TABLE scheduler_fence (next INTEGER NOT NULL) STRICT;
INSERT INTO scheduler_fence VALUES (1);

CREATE TABLE scheduler_jobs (
    job_key        INTEGER NOT NULL,
    declaration    INTEGER,
    is_exact       INTEGER NOT NULL,
    is_paused      INTEGER NOT NULL,
    wake_at        INTEGER,
    quiet_until    INTEGER,
    active_key     INTEGER,
    finished_at    INTEGER,
    object_version INTEGER,
    recipe         INTEGER,
    namespace      TEXT NOT NULL,
    id             TEXT NOT NULL,
    route          TEXT NOT NULL,
    phase          TEXT NOT NULL,
    alert          TEXT,
    group_name     TEXT,
    handler        TEXT,
    holding        TEXT,
    folded_id      TEXT,
    definition     TEXT NOT NULL,
    progress       TEXT NOT NULL,
    PRIMARY KEY (namespace, id)
) STRICT;
CREATE INDEX scheduler_jobs_due ON scheduler_jobs (namespace, route, wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX scheduler_jobs_active ON scheduler_jobs (active_key) WHERE active_key IS NOT NULL;
CREATE INDEX scheduler_jobs_group ON scheduler_jobs (namespace, group_name, id) WHERE group_name IS NOT NULL;
CREATE INDEX scheduler_jobs_finished ON scheduler_jobs (namespace, finished_at) WHERE finished_at IS NOT NULL;
CREATE INDEX scheduler_jobs_alert ON scheduler_jobs (namespace, alert) WHERE alert IS NOT NULL;

CREATE TABLE scheduler_runs (
    job_key      INTEGER NOT NULL,
    number       INTEGER NOT NULL,
    scheduled_at INTEGER NOT NULL,
    started_at   INTEGER,
    ended_at     INTEGER NOT NULL,
    lateness     INTEGER NOT NULL,
    attempts     INTEGER NOT NULL,
    fence        INTEGER,
    node_id      INTEGER,
    namespace    TEXT NOT NULL,
    job_id       TEXT NOT NULL,
    trigger_id   TEXT,
    node         TEXT,
    outcome      TEXT NOT NULL,
    detail       TEXT,
    output       TEXT
) STRICT;
CREATE INDEX scheduler_runs_job ON scheduler_runs (job_id, namespace, ended_at);
CREATE INDEX scheduler_runs_ended ON scheduler_runs (namespace, ended_at);

CREATE TABLE scheduler_workflows (
    job_key    INTEGER NOT NULL,
    number     INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    is_open    INTEGER NOT NULL,
    errand_at  INTEGER,
    ended_at   INTEGER,
    namespace  TEXT NOT NULL,
    job_id     TEXT NOT NULL,
    marks      TEXT NOT NULL,
    stop       TEXT,
    outcome    TEXT,
    detail     TEXT,
    PRIMARY KEY (job_key, number)
) STRICT;
CREATE INDEX scheduler_workflows_errand ON scheduler_workflows (namespace, errand_at) WHERE errand_at IS NOT NULL;
CREATE INDEX scheduler_workflows_ended ON scheduler_workflows (namespace, ended_at) WHERE ended_at IS NOT NULL;

CREATE TABLE scheduler_plans (
    job_key INTEGER NOT NULL,
    number  INTEGER NOT NULL,
    plan    TEXT NOT NULL,
    PRIMARY KEY (job_key, number)
) STRICT;

CREATE TABLE scheduler_steps (
    job_key    INTEGER NOT NULL,
    number     INTEGER NOT NULL,
    step       INTEGER NOT NULL,
    started_at INTEGER,
    duration   INTEGER NOT NULL,
    lateness   INTEGER NOT NULL,
    attempts   INTEGER NOT NULL,
    node       TEXT,
    outcome    TEXT NOT NULL,
    detail     TEXT,
    output     TEXT,
    PRIMARY KEY (job_key, number, step)
) STRICT;

CREATE TABLE scheduler_nodes (
    id         INTEGER PRIMARY KEY,
    started_at INTEGER NOT NULL,
    seen_at    INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    namespace  TEXT NOT NULL,
    name       TEXT NOT NULL,
    routes     TEXT NOT NULL
) STRICT;

CREATE TABLE scheduler_holdings (
    node_id     INTEGER NOT NULL,
    declaration INTEGER,
    job_id      TEXT NOT NULL,
    PRIMARY KEY (node_id, job_id)
) STRICT;

CREATE TABLE scheduler_handlers (
    namespace TEXT NOT NULL,
    name      TEXT NOT NULL,
    PRIMARY KEY (namespace, name)
) STRICT;

CREATE TABLE scheduler_pauses (
    namespace  TEXT NOT NULL,
    group_name TEXT NOT NULL,
    lifted_at  INTEGER,
    PRIMARY KEY (namespace, group_name)
) STRICT;
