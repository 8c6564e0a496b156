-- name: friction_since
SELECT subject, cause, actor, blocked_by,
    sum(waits) AS waits, sum(waited) AS waited, sum(refusals) AS refusals
FROM friction WHERE at >= :since
GROUP BY subject, cause, actor, blocked_by;

-- name: presence_since
SELECT * FROM presence WHERE at >= :since OR alive_until > :now;

-- name: last_event_before
-- The journal is nearly in the order of time. With `at < :since`, SQLite would sort all older events.
SELECT seq FROM journal WHERE NOT at >= :since ORDER BY seq DESC LIMIT 1;

-- name: recent_processes
-- These kinds stand in the name of an actor that may be long dead.
SELECT actor, host, pid, max(at) AS at FROM journal
WHERE seq > :after
    AND kind NOT IN ('alert.expired', 'alert.in_doubt', 'claim.lapsed', 'delegation.expired',
        'delegation.carried_over')
GROUP BY host, pid, actor;

-- name: recent_spenders
-- With a plain column first, SQLite would go through the whole journal in that column's index.
SELECT subject, actor FROM journal WHERE seq > :after AND ref IS NOT NULL
GROUP BY length(actor), actor, subject;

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

-- name: actors_at_work
-- It reads back from the journal's end. By the subject's or the actor's index, all their events
-- would be sorted first.
SELECT actor AS name FROM (
    SELECT actor, seq FROM journal
    WHERE seq >= (SELECT seq FROM journal WHERE at >= :since ORDER BY at, seq LIMIT 1)
        AND substr(kind, 1, 7) <> 'freeze.'
        AND under_key(subject || '', :prefix) -- optional
        AND (under(subject || '', :prefix) OR substr(kind, 1, 7) = 'effect.') -- optional
        AND under(by_bytes(actor) || '', :actor) -- optional
    ORDER BY seq DESC
    LIMIT :most
) AS latest
GROUP BY actor
ORDER BY max(seq) DESC;

-- name: some_actors
-- A freeze divides only an effect's key at a colon.
SELECT actor AS name, max(at) AS at, count(*) AS events FROM (
    SELECT actor, at, seq FROM journal
    WHERE substr(kind, 1, 7) <> 'freeze.'
        AND under_key(subject, :prefix) -- optional
        AND (under(subject || '', :prefix) OR substr(kind, 1, 7) = 'effect.') -- optional
        AND under(actor, :actor) -- optional
    LIMIT :most
) AS found
GROUP BY actor
ORDER BY max(seq) DESC;

-- name: envelope_paths
SELECT path AS name FROM envelopes
WHERE TRUE
    AND under(path, :prefix) -- optional
ORDER BY path;

-- name: tokens_under
SELECT actor AS name FROM tokens WHERE under(actor, :actor) LIMIT 1;
