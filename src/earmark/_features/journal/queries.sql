-- name: other_events
SELECT * FROM journal WHERE ref IS NULL OR ref < 'h' OR ref >= 'i' ORDER BY seq;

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

-- name: events_about
SELECT count(*) AS count FROM (
    SELECT 1 FROM journal WHERE under_key(subject, :subject)
    UNION ALL
    SELECT 1 FROM journal WHERE under_key(about, :subject)
    LIMIT :most
) AS found;

-- name: events_since
SELECT count(*) AS count, min(seq) AS first FROM (
    SELECT seq FROM journal WHERE at >= :since ORDER BY at LIMIT :most
) AS found;

-- name: indexed_kinds
-- Hops through the index from each kind to the next.
WITH RECURSIVE used (kind) AS (
    SELECT CAST('' AS text)
    UNION ALL
    SELECT (
        SELECT min(kind) FROM journal
        WHERE kind > used.kind AND kind <> 'hold.reserved' AND kind <> 'hold.committed'
    ) FROM used WHERE kind IS NOT NULL
)
SELECT kind FROM used WHERE kind = :family OR substr(kind, 1, length(:family) + 1) = :family || '.';

-- name: journal_page
-- The lists of two and the order keep PostgreSQL to an index. It would otherwise go through the
-- whole journal for an actor or a kind that is common, but only at the far end.
SELECT * FROM journal
WHERE seq > :after AND seq <= :until
    AND (under_key(subject, :subject) OR under_key(about, :subject)) -- optional
    AND seq IN ( -- optional :rare_subject
        SELECT seq FROM journal WHERE under_key(subject, :rare_subject) -- optional
        UNION ALL SELECT seq FROM journal WHERE under_key(about, :rare_subject) -- optional
    ) -- optional :rare_subject
    AND ref = :ref -- optional
    AND by_bytes(actor) IN (:actor, :actor) -- optional
    AND kind IN (:kind, :kind) AND kind <> 'hold.reserved' AND kind <> 'hold.committed' -- optional
    AND (kind = :family OR substr(kind, 1, length(:family) + 1) = :family || '.') -- optional
    AND at >= :since -- optional
    AND at < :before -- optional
    AND ( -- optional :pattern
        ilike(subject, :pattern) -- optional
        OR ref LIKE lower(:pattern) ESCAPE '!' -- optional
        OR ilike(label(data, :key), :pattern) -- optional
        OR ilike(label(data, :note), :pattern) -- optional
        OR ilike(label(data, :reason), :pattern) -- optional
        OR ilike(label(data, :cause), :pattern) -- optional
        OR label(data, :trace_id) LIKE lower(:pattern) ESCAPE '!' -- optional
    ) -- optional :pattern
ORDER BY
    kind, -- optional :kind :oldest
    kind DESC, -- optional :kind :newest
    by_bytes(actor), -- optional :by_actor :oldest
    by_bytes(actor) DESC, -- optional :by_actor :newest
    seq
    DESC -- optional :newest
LIMIT :most -- optional
OFFSET :skipped -- optional
;
