CREATE TABLE scheduler_format (
    version       bigint NOT NULL,
    oldest_reader bigint NOT NULL
);
INSERT INTO scheduler_format VALUES (1, 1);

-- Each value stands for a block of fencing numbers, enough for one batch of claims.
CREATE SEQUENCE scheduler_fence INCREMENT 1024;

-- A quiet claim changes no indexed column. With room in the page for the longer row, it touches no index.
CREATE TABLE scheduler_jobs (
    job_key        bigint NOT NULL,
    declaration    bigint,
    is_exact       bigint NOT NULL,
    is_paused      bigint NOT NULL,
    wake_at        bigint,
    quiet_until    bigint,
    active_key     bigint,
    finished_at    bigint,
    object_version bigint,
    recipe         bigint,
    namespace      text COLLATE "C" NOT NULL,
    id             text COLLATE "C" NOT NULL,
    route          text COLLATE "C" NOT NULL,
    phase          text COLLATE "C" NOT NULL,
    alert          text COLLATE "C",
    group_name     text COLLATE "C",
    handler        text COLLATE "C",
    holding        text COLLATE "C",
    folded_id      text COLLATE "C",
    definition     text NOT NULL,
    progress       text NOT NULL,
    PRIMARY KEY (namespace, id)
) WITH (fillfactor = 40);
CREATE INDEX scheduler_jobs_due ON scheduler_jobs (namespace, route, wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX scheduler_jobs_active ON scheduler_jobs (active_key) WHERE active_key IS NOT NULL;
CREATE INDEX scheduler_jobs_group ON scheduler_jobs (namespace, group_name, id) WHERE group_name IS NOT NULL;
CREATE INDEX scheduler_jobs_finished ON scheduler_jobs (namespace, finished_at) WHERE finished_at IS NOT NULL;
CREATE INDEX scheduler_jobs_alert ON scheduler_jobs (namespace, alert) WHERE alert IS NOT NULL;

CREATE TABLE scheduler_runs (
    job_key      bigint NOT NULL,
    number       bigint NOT NULL,
    scheduled_at bigint NOT NULL,
    started_at   bigint,
    ended_at     bigint NOT NULL,
    lateness     bigint NOT NULL,
    attempts     bigint NOT NULL,
    fence        bigint,
    node_id      bigint,
    namespace    text COLLATE "C" NOT NULL,
    job_id       text COLLATE "C" NOT NULL,
    trigger_id   text,
    node         text,
    outcome      text NOT NULL,
    detail       text,
    output       text
);
CREATE INDEX scheduler_runs_job ON scheduler_runs (job_id, namespace, ended_at);
CREATE INDEX scheduler_runs_ended ON scheduler_runs (namespace, ended_at);

CREATE TABLE scheduler_workflows (
    job_key    bigint NOT NULL,
    number     bigint NOT NULL,
    started_at bigint NOT NULL,
    is_open    bigint NOT NULL,
    errand_at  bigint,
    ended_at   bigint,
    namespace  text COLLATE "C" NOT NULL,
    job_id     text COLLATE "C" NOT NULL,
    marks      text NOT NULL,
    stop       text,
    outcome    text,
    detail     text,
    PRIMARY KEY (job_key, number)
);
CREATE INDEX scheduler_workflows_errand ON scheduler_workflows (namespace, errand_at) WHERE errand_at IS NOT NULL;
CREATE INDEX scheduler_workflows_ended ON scheduler_workflows (namespace, ended_at) WHERE ended_at IS NOT NULL;

CREATE TABLE scheduler_plans (
    job_key bigint NOT NULL,
    number  bigint NOT NULL,
    plan    text NOT NULL,
    PRIMARY KEY (job_key, number)
);

CREATE TABLE scheduler_steps (
    job_key    bigint NOT NULL,
    number     bigint NOT NULL,
    step       bigint NOT NULL,
    started_at bigint,
    duration   bigint NOT NULL,
    lateness   bigint NOT NULL,
    attempts   bigint NOT NULL,
    node       text,
    outcome    text NOT NULL,
    detail     text,
    output     text,
    PRIMARY KEY (job_key, number, step)
);

CREATE TABLE scheduler_nodes (
    id         bigint PRIMARY KEY,
    started_at bigint NOT NULL,
    seen_at    bigint NOT NULL,
    expires_at bigint NOT NULL,
    namespace  text COLLATE "C" NOT NULL,
    name       text NOT NULL,
    routes     text NOT NULL
);

CREATE TABLE scheduler_holdings (
    node_id     bigint NOT NULL,
    declaration bigint,
    job_id      text COLLATE "C" NOT NULL,
    PRIMARY KEY (node_id, job_id)
);

CREATE TABLE scheduler_handlers (
    namespace text COLLATE "C" NOT NULL,
    name      text COLLATE "C" NOT NULL,
    PRIMARY KEY (namespace, name)
);

CREATE TABLE scheduler_pauses (
    namespace  text COLLATE "C" NOT NULL,
    group_name text COLLATE "C" NOT NULL,
    lifted_at  bigint,
    PRIMARY KEY (namespace, group_name)
);
