-- name: events_of_old_holds
-- Refunds stay, as their place among the spend decides what they gave back.
WITH awaited AS (
    SELECT subject, ref FROM journal
    WHERE seq > (SELECT min(position) FROM webhooks) AND substr(kind, 1, 6) = 'alert.'
)
SELECT holds.root AS root, holds.id AS name, journal.seq AS seq
FROM holds JOIN journal ON journal.ref = holds.id
WHERE holds.state IN ('committed', 'released', 'expired')
    AND coalesce(holds.settled_at, holds.expires_at) < :before
    AND (holds.key IS NULL OR coalesce(holds.settled_at, holds.expires_at) < :keys_before)
    AND CAST(holds.requested AS NUMERIC) >= 0 AND holds.folded = 0 AND holds.billed IS NULL
    AND substr(holds.id, 1, 3) <> 'hm_' AND holds.card IS NULL
    AND holds.id IN (
        SELECT id FROM holds
        EXCEPT SELECT hold FROM billed_holds
        EXCEPT SELECT ref FROM journal WHERE at >= :before
        EXCEPT SELECT ref FROM awaited
        EXCEPT SELECT hold FROM effects
            WHERE state <> 'done' OR finished_at >= :keys_before
                OR key IN (SELECT subject FROM awaited)
    )
ORDER BY holds.root, holds.granted_at, holds.id;

-- name: old_effects
SELECT '' AS root, key AS name, 0 AS seq FROM effects
WHERE state = 'done' AND finished_at < :keys_before
    AND key NOT IN (
        SELECT subject FROM journal
        WHERE seq > (SELECT min(position) FROM webhooks) AND substr(kind, 1, 6) = 'alert.'
    );

-- name: events_of_effect
SELECT * FROM journal
WHERE subject = :key AND (substr(kind, 1, 7) = 'effect.' OR kind = 'alert.in_doubt');

-- name: old_versions
-- A version was the record's value until the next one came.
SELECT '' AS root, old.name AS name, old.version AS seq
FROM record_versions AS old
JOIN record_versions AS later ON later.name = old.name AND later.version = old.version + 1
WHERE later.updated_at < :before
ORDER BY old.name, old.version;

-- name: old_remarks
-- Events that no audit replays.
SELECT '' AS root, '' AS name, seq FROM journal
WHERE at < :before AND kind IN ('shadow.refused', 'credential.lent', 'credential.probed');
