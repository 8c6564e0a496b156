-- name: events_of_holds
SELECT * FROM journal WHERE ref >= 'h' AND ref < 'i' ORDER BY ref, seq;

-- name: other_events
SELECT * FROM journal WHERE ref IS NULL OR ref < 'h' OR ref >= 'i' ORDER BY seq;

-- name: all_holds
SELECT * FROM holds ORDER BY id;

-- name: all_delegations
SELECT * FROM delegations;

-- name: all_delegated_paths
SELECT * FROM delegated_paths;

-- name: all_counters
SELECT * FROM counters;

-- name: events_of_family
SELECT * FROM journal
WHERE substr(kind, 1, length(:family) + 1) = :family || '.' OR kind = :alert
ORDER BY subject, seq;

-- name: all_effects
SELECT * FROM effects ORDER BY key;

-- name: all_claims
SELECT * FROM claims ORDER BY name;

-- name: all_record_summaries
SELECT
    records.name, records.version, records.actor, records.updated_at, records.deleted,
    (SELECT count(*) FROM record_versions WHERE name = records.name) AS versions,
    (SELECT count(value) FROM record_versions WHERE name = records.name) AS kept_values,
    EXISTS (
        SELECT 1 FROM record_versions
        WHERE name = records.name AND version = records.version
            AND coalesce(value, '') = coalesce(records.value, '')
    ) AS matches_history
FROM records ORDER BY name;
