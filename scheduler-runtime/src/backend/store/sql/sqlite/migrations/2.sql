ALTER TABLE scheduler_runs ADD COLUMN earlier_error TEXT;
ALTER TABLE scheduler_nodes ADD COLUMN zone TEXT;
ALTER TABLE scheduler_nodes ADD COLUMN zone_rules TEXT;
ALTER TABLE scheduler_nodes ADD COLUMN problems TEXT;
ALTER TABLE scheduler_jobs ADD COLUMN is_failing INTEGER;
CREATE INDEX scheduler_jobs_held ON scheduler_jobs (namespace, id) WHERE route = '' AND finished_at IS NULL;

UPDATE scheduler_format SET version = 2;
