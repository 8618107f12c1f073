-- Every transaction reads this table first, so none is under way once it is locked.
LOCK TABLE scheduler_format;

-- These two have no primary key. Without an identity, a publication forbids changing their rows.
ALTER TABLE scheduler_format REPLICA IDENTITY FULL;
ALTER TABLE scheduler_runs REPLICA IDENTITY FULL;

ALTER TABLE scheduler_runs ADD COLUMN earlier_error text;
ALTER TABLE scheduler_nodes ADD COLUMN zone text, ADD COLUMN zone_rules text, ADD COLUMN problems text;
ALTER TABLE scheduler_jobs ADD COLUMN is_failing bigint;
CREATE INDEX scheduler_jobs_held ON scheduler_jobs (namespace, id) WHERE route = '' AND finished_at IS NULL;

UPDATE scheduler_format SET version = 2;
