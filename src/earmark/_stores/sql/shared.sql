-- name: effect_list
SELECT * FROM effects
WHERE TRUE
    AND under_key(key, :prefix) -- optional
    AND actor = :actor -- optional
    AND state IN ('running', 'in_doubt') AND :only_open -- optional
    AND :state = CASE WHEN state = 'running' AND lease_until <= :now THEN 'in_doubt' ELSE state END -- optional
    AND started_at <= :before AND (started_at < :before OR key < :key) -- optional
ORDER BY started_at DESC, key DESC
LIMIT :most -- optional
;

-- name: lapsed_effects
SELECT key AS name FROM effects
WHERE state IN ('running', 'in_doubt') AND state = 'running' AND lease_until <= :now;

-- name: claim_list
SELECT * FROM claims
WHERE TRUE
    AND under(name, :prefix) -- optional
    AND holders <> '[]' AND :only_held -- optional
    AND done_by IS NOT NULL AND :only_done -- optional
    AND name > :after -- optional
ORDER BY name;

-- name: record_list
SELECT * FROM records
WHERE NOT deleted
    AND under(name, :prefix) -- optional
    AND name > :after -- optional
ORDER BY name
LIMIT :most -- optional
;

-- name: record_history
SELECT * FROM record_versions WHERE name = :name
    AND version < :below -- optional
ORDER BY version DESC
LIMIT :most -- optional
;

-- name: versions_with_values
SELECT * FROM record_versions WHERE name = :name AND value IS NOT NULL ORDER BY version;

-- name: rate_list
SELECT * FROM rates
WHERE TRUE
    AND under(name, :prefix) -- optional
    AND name > :after -- optional
ORDER BY name;

-- name: fact_list
SELECT * FROM facts
WHERE version > 0
    AND under(name, :prefix) -- optional
    AND name > :after -- optional
ORDER BY name
LIMIT :most -- optional
;
