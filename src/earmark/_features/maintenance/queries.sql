-- name: events_of_old_holds
-- Refunds stay, as their place among the spend decides what they gave back.
SELECT holds.root, holds.id, holds.delegation, effects.id AS effect, journal.seq
FROM holds JOIN journal ON journal.ref = holds.id LEFT JOIN effects ON effects.hold = holds.id
WHERE holds.state IN ('committed', 'released', 'expired')
    AND coalesce(holds.settled_at, holds.expires_at) < :before
    AND (holds.key IS NULL OR coalesce(holds.settled_at, holds.expires_at) < :keys_before)
    AND CAST(holds.requested AS NUMERIC) >= 0 AND holds.billed IS NULL
    AND (holds.folded = 0 OR (holds.delegation IS NULL AND substr(holds.id, 1, 5) = 'hs_d_'))
    AND substr(holds.id, 1, 3) <> 'hm_' AND holds.card IS NULL AND holds.unconfirmed = '0'
    AND holds.id IN (
        SELECT id FROM holds
        EXCEPT SELECT hold FROM billed_holds
        EXCEPT SELECT ref FROM journal WHERE at >= :before
        EXCEPT SELECT ref FROM journal
            WHERE seq > (SELECT min(position) FROM webhooks) AND substr(kind, 1, 6) = 'alert.'
    )
ORDER BY holds.root, holds.granted_at, holds.id;

-- name: old_versions
-- A version was the record's value until the next one came.
SELECT old.name, old.version
FROM record_versions AS old
JOIN record_versions AS later ON later.name = old.name AND later.version = old.version + 1
WHERE later.updated_at < :before
ORDER BY old.name, old.version;

-- name: old_remarks
-- Events that no audit replays, and that go with no row.
SELECT seq FROM journal
WHERE at < :before AND (
    kind IN (
        'shadow.refused', 'tool.read', 'credential.lent', 'credential.probed',
        'credential.stored', 'credential.refreshing', 'credential.refreshed',
        'doubts.settled', 'drill.ran'
    )
    OR (
        kind IN (
            'alert.threshold', 'alert.outside', 'alert.flagged_usage', 'alert.loop', 'alert.test',
            'alert.long_effect', 'alert.late_effect', 'alert.credential_dead',
            'alert.credential_rejected', 'alert.refresh_in_doubt', 'alert.card_missed',
            'alert.card_unapproved', 'alert.card_unbooked'
        )
        AND seq <= coalesce((SELECT min(position) FROM webhooks), seq)
    )
);

-- name: draws_by_credit
SELECT * FROM journal WHERE kind IN ('credit.drawn', 'credit.summed_up') ORDER BY ref, seq;

-- name: delivered_alerts
SELECT position AS seq FROM webhooks ORDER BY position LIMIT 1;

-- name: old_effects
-- A proxy's call without a key has `:call:` in its own, which excludes a repeat for an hour at most.
SELECT * FROM effects
WHERE state IN ('done', 'not_done') AND coalesce(finished_at, started_at) < CASE
    WHEN delivered OR (delivered IS NOT NULL AND key LIKE '%:' || 'call:%') THEN :before
    ELSE :keys_before
END
ORDER BY key;

-- name: unfinished_claims
SELECT * FROM claims WHERE done_by IS NULL ORDER BY name;

-- name: all_facts
SELECT * FROM facts ORDER BY name;

-- name: old_requests
SELECT * FROM requests
WHERE state <> 'pending' AND coalesce(expires_at, decided_at) < :before
ORDER BY id;

-- name: ended_delegations
SELECT * FROM delegations WHERE state <> 'open' AND granted_at < :before ORDER BY id;

-- name: needed_delegations
SELECT delegation AS needed, id AS needer FROM holds
WHERE delegation IS NOT NULL AND (folded = 0 OR unconfirmed <> '0')
UNION ALL
SELECT delegation, id FROM metered_holds WHERE delegation IS NOT NULL
UNION ALL
SELECT delegations.id, requests.id
FROM requests JOIN delegations ON delegations.path = requests.envelope
WHERE requests.state = 'pending'
UNION ALL
SELECT delegations.id, cards.id FROM cards JOIN delegations ON delegations.path = cards.envelope
UNION ALL
-- The latest at a path goes last, or the path would lead to an earlier one again.
SELECT latest.delegation, earlier.id
FROM delegated_paths AS latest JOIN delegations AS earlier ON earlier.path = latest.path
WHERE earlier.id <> latest.delegation;

-- name: inner_delegations
SELECT * FROM delegations WHERE above <> '[]';

-- name: tokens_in_use
SELECT token AS name FROM requests WHERE state = 'pending' AND token IS NOT NULL
UNION ALL
SELECT token FROM metered_holds WHERE state IN ('running', 'stopping') AND token IS NOT NULL;

-- name: busy_actors
SELECT actor AS name FROM holds WHERE state IN ('held', 'in_doubt')
UNION ALL
SELECT actor FROM effects WHERE state IN ('running', 'in_doubt')
UNION ALL
SELECT actor FROM delegations WHERE state = 'open'
UNION ALL
SELECT actor FROM requests WHERE state = 'pending' OR expires_at > :now;

-- name: delegation_ids
SELECT id AS name FROM delegations;

-- name: old_secrets
SELECT secrets.* FROM secrets JOIN credentials ON credentials.name = secrets.name
WHERE secrets.state = 'revoked' AND secrets.ended_at < :before
    AND secrets.version < credentials.latest
    AND NOT EXISTS (
        SELECT 1 FROM loans
        WHERE name = secrets.name AND version = secrets.version AND expires_at >= :before
    );

-- name: old_receipts
SELECT * FROM receipts WHERE at < :before;

-- name: old_loop_counts
SELECT * FROM loop_counts WHERE at < :before;

-- name: idle_track_records
SELECT * FROM track_records
WHERE actor IN (
    SELECT actor FROM track_records EXCEPT SELECT actor FROM holds WHERE granted_at >= :before
);

-- name: events_by_name
SELECT subject AS name, seq, at, kind FROM journal
WHERE substr(kind, 1, length(:family) + 1) = :family || '.' OR kind = :alert
ORDER BY subject;

-- name: events_by_id
-- A delegation also has those of the merged bookings in it.
SELECT ref AS name, seq, at, kind FROM journal WHERE substr(ref, 1, 2) = :prefix
UNION ALL
SELECT holds.delegation, seq, at, journal.kind FROM holds JOIN journal ON journal.ref = holds.id
WHERE substr(holds.delegation, 1, 2) = :prefix AND journal.kind = 'spend.folded'
ORDER BY 1;

-- name: events_since
SELECT * FROM journal WHERE subject = :subject AND seq > :cursor;

-- name: events_under
SELECT * FROM journal WHERE under(subject, :subject) AND seq > :cursor;

-- name: named_elsewhere
SELECT id AS name FROM holds WHERE envelope <> root AND envelope = :path AND copy_of IS NOT NULL
UNION ALL
SELECT id FROM cards WHERE under(envelope, :path)
UNION ALL
SELECT name FROM sources WHERE under(envelope, :path)
UNION ALL
SELECT path FROM envelopes WHERE also <> '[]' AND any_under(also, :path)
UNION ALL
SELECT name FROM plans WHERE any_under(also, :path)
LIMIT 1;
