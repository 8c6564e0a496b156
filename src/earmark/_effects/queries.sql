-- name: effect_list
-- `|| ''` keeps a store from that column's index. The list of two and the order keep it to one.
SELECT * FROM effects
WHERE TRUE
    AND under_key(key || '', :prefix) -- optional
    AND under_key(key, :by_prefix) -- optional
    AND actor || '' = :actor -- optional
    AND actor IN (:by_actor, :by_actor) -- optional
    AND state = 'not_done' AND state = :by_state -- optional
    AND state IN ('running', 'in_doubt') AND :only_open -- optional
    AND :state = CASE WHEN state = 'running' AND lease_until <= :now THEN 'in_doubt' ELSE state END -- optional
    AND started_at <= :before AND (started_at < :before OR key < :key) -- optional
ORDER BY
    coalesce(started_at, started_at) DESC, -- optional :by_prefix, to stay off the index by time
    actor DESC, -- optional :by_actor
    started_at DESC, key DESC
LIMIT :most -- optional
;

-- name: effects_in_index
SELECT count(*) AS count FROM (
    SELECT 1 FROM effects WHERE
        under_key(key, :prefix) ORDER BY key -- optional
        state = 'not_done' AND state = :state ORDER BY started_at -- optional
    LIMIT :most
) AS found;

-- name: lapsed_effects
SELECT key AS name FROM effects
WHERE state IN ('running', 'in_doubt') AND state = 'running' AND lease_until <= :now;
