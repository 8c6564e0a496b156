-- name: open_metered
-- The second part has the runs of other trees that also count in this one.
SELECT * FROM metered_holds WHERE state IN ('running', 'stopping')
    AND root = :root -- optional
UNION ALL SELECT * FROM metered_holds -- optional :root
WHERE also <> '[]' AND state IN ('running', 'stopping') -- optional :root
    AND root <> :root AND any_under(also, :root) -- optional
ORDER BY due_at, id;

-- name: due_metered
SELECT * FROM metered_holds
WHERE root = :root AND state IN ('running', 'stopping') AND due_at <= :now
UNION ALL
SELECT * FROM metered_holds
WHERE also <> '[]' AND state IN ('running', 'stopping') AND due_at <= :now
    AND root <> :root AND any_under(also, :root)
ORDER BY due_at, id;

-- name: metered_to_visit
SELECT * FROM metered_holds
WHERE state IN ('running', 'stopping') AND (due_at <= :now OR state = 'stopping');

-- name: metered_list
SELECT * FROM metered_holds
WHERE TRUE
    AND under(envelope || '', :path) -- optional
    AND under(envelope, :by_path) -- optional
    AND state IN ('running', 'stopping') AND :only_open -- optional
    AND started_at <= :before AND (started_at < :before OR id < :id) -- optional
ORDER BY
    coalesce(started_at, started_at) DESC, -- optional :by_path, to stay off the index by time
    started_at DESC, id DESC
LIMIT :most -- optional
;

-- name: metered_in_index
SELECT count(*) AS count FROM (
    SELECT 1 FROM metered_holds WHERE under(envelope, :path) ORDER BY envelope LIMIT :most
) AS found;

-- name: all_reapers
SELECT * FROM reapers;

-- name: reaper_loads
SELECT reaper, count(*) AS holds, count(CASE WHEN stop_at <= :now THEN 1 END) AS overdue
FROM metered_holds
WHERE state IN ('running', 'stopping')
GROUP BY reaper;
