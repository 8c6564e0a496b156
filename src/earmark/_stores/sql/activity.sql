-- name: old_friction
SELECT * FROM friction WHERE at < :before ORDER BY at;

-- name: old_presence
SELECT * FROM presence WHERE at < :before ORDER BY at;

-- name: friction_since
SELECT subject, cause, actor, blocked_by,
    sum(waits) AS waits, sum(waited) AS waited, sum(refusals) AS refusals
FROM friction WHERE at >= :since
GROUP BY subject, cause, actor, blocked_by;

-- name: presence_since
SELECT * FROM presence WHERE at >= :since OR alive_until > :now;

-- name: last_event_before
-- The journal has no index of time, but is nearly in its order.
SELECT seq FROM journal WHERE at < :since ORDER BY seq DESC LIMIT 1;

-- name: recent_processes
-- These kinds stand in the name of an actor that may be long dead.
SELECT actor, host, pid, max(at) AS at FROM journal
WHERE seq > :after
    AND kind NOT IN ('alert.expired', 'alert.in_doubt', 'claim.lapsed', 'delegation.expired')
GROUP BY actor, host, pid;

-- name: recent_spenders
SELECT DISTINCT subject, actor FROM journal WHERE seq > :after AND ref IS NOT NULL;

-- name: recent_sharers
WITH uses AS (
    SELECT DISTINCT coalesce(about, subject) AS subject, actor FROM journal
    WHERE seq > :after AND ref IS NULL
        AND kind NOT LIKE 'envelope.%' AND kind NOT LIKE 'freeze.%' AND kind <> 'rate.set'
)
SELECT subject, actor FROM uses
WHERE subject IN (
    SELECT subject FROM uses GROUP BY subject HAVING count(*) > 1
    ORDER BY count(*) DESC, subject LIMIT 1000
);
