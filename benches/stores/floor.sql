-- The least that PostgreSQL has to do to drain 100,000 one-shots in these tables: one statement to
-- claim a batch and one to finish it, inside the server, with no node, network or policy. From the
-- repository's root, on an empty database:
--
--   psql "$URL" -v history=true -f benches/stores/floor.sql

\i scheduler-runtime/src/backend/store/sql/postgres/migrations/1.sql

INSERT INTO scheduler_jobs (namespace, id, job_key, is_exact, is_paused, wake_at, route, handler, phase, definition, progress)
SELECT 'default', 'job/' || i, i, 0, 0, i, 'noop', 'noop', 'scheduled',
       '{"handler":"noop","data":{"id":' || i || '},"triggers":[{"schedule":{"at":1799226000000000}}]}',
       '{"serial":1,"cursors":[[1,{"phase":"pending","slot":1799226000000000}]]}'
FROM generate_series(1, 100000) i;
VACUUM ANALYZE;
CHECKPOINT;

CREATE PROCEDURE drain(history boolean) LANGUAGE plpgsql AS $$
DECLARE
    places tid[];
    ids    text[];
BEGIN
    LOOP
        WITH claimed AS (
            UPDATE scheduler_jobs j SET phase = 'running', quiet_until = 300000
            FROM (SELECT ctid FROM scheduler_jobs
                  WHERE namespace = 'default' AND route = 'noop' AND wake_at <= 200000 AND quiet_until IS NULL
                  ORDER BY wake_at LIMIT 1024 FOR UPDATE SKIP LOCKED) due
            WHERE j.ctid = due.ctid RETURNING j.ctid AS place, j.id)
        SELECT array_agg(place), array_agg(id) INTO places, ids FROM claimed;
        EXIT WHEN places IS NULL;
        COMMIT;

        UPDATE scheduler_jobs j
        SET phase = 'finished', wake_at = NULL, quiet_until = NULL, finished_at = j.job_key,
            progress = '{"serial":2,"cursors":[[1,{"phase":"ended","slot":1799226000000000,"runs":1}]],'
                       '"stats":{"succeeded":1,"last_run":[1799226000002000,4],"total_duration":4,"max_duration":4}}'
        FROM unnest(places) r (place) WHERE j.ctid = r.place;
        INSERT INTO scheduler_runs (namespace, job_id, job_key, number, scheduled_at, ended_at, lateness, attempts, outcome)
        SELECT 'default', id, 1, 2, 3, extract(epoch FROM clock_timestamp()) * 1000000, 0, 1, 'succeeded'
        FROM unnest(ids) id WHERE history;
        COMMIT;
    END LOOP;
END $$;

SET jit = off;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SET enable_hashjoin = off;
SET enable_mergejoin = off;
\timing on
CALL drain(:history);
