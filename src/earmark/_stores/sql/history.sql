-- name: events_of_old_holds
-- Refunds stay, as their place among the spend decides what they gave back.
SELECT holds.root AS root, holds.id AS name, journal.seq AS seq
FROM holds JOIN journal ON journal.ref = holds.id
WHERE holds.state IN ('committed', 'released', 'expired')
    AND coalesce(holds.settled_at, holds.expires_at) < :before
    AND (holds.key IS NULL OR coalesce(holds.settled_at, holds.expires_at) < :keys_before)
    AND CAST(holds.requested AS NUMERIC) >= 0 AND holds.folded = 0 AND holds.billed IS NULL
    AND substr(holds.id, 1, 3) <> 'hm_' AND holds.card IS NULL
    AND holds.id IN (
        SELECT id FROM holds
        EXCEPT SELECT hold FROM effects
        EXCEPT SELECT hold FROM billed_holds
    )
ORDER BY holds.root, holds.granted_at, holds.id;

-- name: events_of_old_effects
SELECT '' AS root, effects.key AS name, journal.seq AS seq
FROM effects JOIN journal ON journal.subject = effects.key
WHERE effects.state = 'done' AND effects.finished_at < :keys_before
    AND (substr(journal.kind, 1, 7) = 'effect.' OR journal.kind = 'alert.in_doubt')
ORDER BY effects.key;

-- name: old_versions
SELECT '' AS root, old.name AS name, old.version AS seq
FROM record_versions AS old JOIN records ON records.name = old.name
WHERE old.updated_at < :before AND old.version < records.version
ORDER BY old.name, old.version;

-- name: old_remarks
-- Events that no audit replays.
SELECT '' AS root, '' AS name, seq FROM journal
WHERE at < :before AND kind IN ('shadow.refused', 'credential.lent', 'credential.probed');
