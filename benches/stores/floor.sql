-- The least that PostgreSQL has to do to drain 100,000 enqueued runs in these tables: one statement to
-- claim a batch and one to end it, inside the server, with no node, network or fence. From the
-- repository's root, on an empty database:
--
--   psql "$URL" -v history=true -f benches/stores/floor.sql

BEGIN;
\i scheduler-runtime/src/backend/store/sql/postgres/migrations/1.sql
\i scheduler-runtime/src/backend/store/sql/postgres/migrations/2.sql
COMMIT;

INSERT INTO scheduler_queue (namespace, job_key, number, kind, job_id, is_unique, route, handler,
                             scheduled_at, due_at, wake_at, attempt, flags, data)
SELECT 'default', 1, i, 'enqueued', 'job/' || i, 1, 'noop', 'noop', i, i, i, 1, 0, '{"id":' || i || '}'
FROM generate_series(1, 100000) i;
VACUUM ANALYZE;
CHECKPOINT;

CREATE PROCEDURE drain(history boolean) LANGUAGE plpgsql AS $$
DECLARE
    places   tid[];
    bookmark bigint := 0;
BEGIN
    LOOP
        WITH claimed AS (
            UPDATE scheduler_queue q SET fence = q.number, node_id = 1, node = 'node', started_at = 1, lease_until = 2
            WHERE q.ctid = ANY (ARRAY(
                SELECT ctid FROM scheduler_queue
                WHERE namespace = 'default' AND route = 'noop' AND wake_at > bookmark
                ORDER BY wake_at, number LIMIT 1024 FOR UPDATE SKIP LOCKED))
            RETURNING q.ctid AS place, q.wake_at)
        SELECT array_agg(place), max(wake_at) INTO places, bookmark FROM claimed;
        EXIT WHEN places IS NULL;
        COMMIT;

        WITH ended AS (DELETE FROM scheduler_queue WHERE ctid = ANY (places) RETURNING *)
        INSERT INTO scheduler_runs (namespace, job_id, job_key, number, scheduled_at, started_at, ended_at,
                                    lateness, attempts, outcome, fence, node_id, node, handler, data)
        SELECT namespace, job_id, job_key, number, scheduled_at, started_at, number,
               0, 1, 'succeeded', fence, node_id, node, handler, data
        FROM ended WHERE history;
        COMMIT;
    END LOOP;
END $$;

SET jit = off;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
\timing on
CALL drain(:history);
