-- name: overdue_holds
SELECT * FROM holds
WHERE root = :root AND state = 'held' AND expires_at <= :now
ORDER BY expires_at;

-- name: overdue_holds_under
SELECT id FROM holds
WHERE state = 'held' AND expires_at <= :now
    AND root = :root -- optional
    AND under(envelope, :branch) AND state IN ('held', 'in_doubt') -- optional
    AND expires_at < :before -- optional
ORDER BY expires_at
LIMIT :most -- optional
;

-- name: overdue_delegations
SELECT * FROM delegations
WHERE root = :root AND state = 'open' AND expires_at <= :now
ORDER BY expires_at;

-- name: overdue_delegations_under
SELECT id FROM delegations
WHERE state = 'open' AND expires_at <= :now
    AND root = :root -- optional
    AND under(path, :branch) -- optional
    AND expires_at < :before -- optional
ORDER BY expires_at
LIMIT :most -- optional
;

-- name: some_open_holds
-- The inner limit bounds the search when few of the open holds are this payer's.
SELECT * FROM (
    SELECT * FROM holds
    WHERE under(envelope, :path) AND state IN ('held', 'in_doubt')
    LIMIT 2000
) AS nearby
WHERE granted_at >= :since
    AND granted_at < :until -- optional
    AND payer = :payer -- optional
    AND coalesce(label(labels, :label), '') = :value -- optional
;

-- name: open_delegations
SELECT * FROM delegations
WHERE state = 'open'
    AND under(path, :path) -- optional
    AND payer = :payer -- optional
ORDER BY path;

-- name: delegations_counted_before
-- Each spelling of "open" is that of one index, or PostgreSQL might read the other one whole.
SELECT * FROM delegations
WHERE counts_at < :since
    AND root = :root AND state <> 'closed' AND state <> 'expired' -- optional
    AND under(path, :branch) AND state = 'open' -- optional
ORDER BY counts_at;

-- name: unposted_delegations
SELECT * FROM delegations
WHERE under(path, :path) AND state = 'open' AND unposted <> '0';

-- name: envelopes_under
SELECT * FROM envelopes
WHERE TRUE
    AND under(path, :path) -- optional
ORDER BY path;

-- name: envelope_page
SELECT * FROM envelopes
WHERE in_tree(path) >= :first
    AND in_tree(path) < :end -- optional
    AND length(path) - length(replace(path, '/', '')) < :depth -- optional
ORDER BY in_tree(path)
LIMIT :most -- optional
;

-- name: envelopes_using
SELECT * FROM envelopes WHERE plan = :plan OR default_plan = :plan ORDER BY path;

-- name: topped_up_counters
SELECT * FROM counters
WHERE top_up <> '0'
    AND under(envelope, :path) -- optional
;

-- name: counters_between
SELECT * FROM counters WHERE envelope >= :first AND envelope <= :last;

-- name: heirs_behind
-- Each comes after all that is below it.
SELECT path, (
    SELECT count(*) FROM (
        SELECT 1 FROM holds
        WHERE envelope <> root AND envelope >= envelopes.path AND envelope < envelopes.path || '0'
        LIMIT :most_holds
    ) AS counted
) AS holds
FROM envelopes
WHERE path > :path || '/' AND path < :before AND (
    unit <> :unit OR (inherits_tz AND tz <> :tz) OR (inherits_start_day AND start_day <> :start_day)
)
ORDER BY path DESC
LIMIT 100;

-- name: any_use
SELECT id FROM holds WHERE root = :root
UNION ALL
SELECT id FROM delegations WHERE root = :root AND state = 'open'
UNION ALL
SELECT source FROM usage WHERE under(envelope, :root)
UNION ALL
SELECT id FROM credits WHERE under(envelope, :root)
LIMIT 1;

-- name: usage_history
SELECT
    coalesce(:only, home) AS home,
    payer,
    CASE WHEN :with_labels THEN labels ELSE '{}' END AS labels,
    min(granted_at) AS at,
    exact_sum(coalesce(actual, '0')) AS spent,
    exact_sum(CASE WHEN state = 'committed' THEN '0' ELSE amount END) AS held,
    exact_sum(overage) AS overage
FROM holds
WHERE state NOT IN ('released', 'expired')
    AND root = :root -- optional
    AND envelope <> root AND envelope >= :first AND envelope < :end -- optional
    AND under(home, :only) -- optional
GROUP BY refunds_before, CAST(requested AS NUMERIC) < 0, quarter_hour(granted_at), 1, 2, 3
ORDER BY refunds_before, CAST(requested AS NUMERIC) < 0;

-- name: spend_between_refunds
SELECT
    refunds_before,
    CASE WHEN CAST(requested AS NUMERIC) < 0 THEN 1 ELSE 0 END AS is_refund,
    CASE WHEN :with_labels THEN labels ELSE '{}' END AS labels,
    home, delegation, payer, min(granted_at) AS at, exact_sum(actual) AS spent, count(*) AS holds
FROM (
    SELECT * FROM holds
    WHERE state = 'committed'
        AND root = :root -- optional
        AND in_branch(:branch) -- optional
        AND CAST(requested AS NUMERIC) < 0 AND :only_refunds -- optional
        AND granted_at >= :since AND granted_at < :until -- optional
    ORDER BY granted_at LIMIT :most -- optional
) AS earliest
GROUP BY 1, 2, 3, home, delegation, payer, quarter_hour(granted_at);

-- name: open_requests
SELECT * FROM requests WHERE envelope = :envelope AND actor = :actor AND state = 'pending'
UNION ALL
SELECT * FROM requests WHERE envelope = :envelope AND actor = :actor AND expires_at > :now;

-- name: latest_settled
-- The inner limit bounds the search when few of the tree's holds are this actor's.
SELECT * FROM (
    SELECT * FROM holds WHERE root = :root ORDER BY granted_at DESC LIMIT 2000
) AS latest
WHERE under(home, :path) AND actor = :actor AND coalesce(kind, '') = :kind
    AND state = 'committed' AND NOT estimated AND attempt > 0 AND copy_of IS NULL
ORDER BY granted_at DESC;

-- name: unconfirmed_spend
SELECT envelope, delegation, payer, labels, min(granted_at) AS at, exact_sum(unconfirmed) AS amount
FROM holds
WHERE unconfirmed <> '0'
    AND under(envelope, :path) -- optional
GROUP BY envelope, delegation, payer, labels, quarter_hour(granted_at);

-- name: booked_under
SELECT exact_sum(actual) AS amount
FROM holds
WHERE state = 'committed' AND in_branch(:path)
    AND granted_at >= :since -- optional
    AND granted_at < :until -- optional
    AND payer = :payer -- optional
    AND coalesce(label(labels, :label), '') = :value -- optional
;

-- name: events_of_holds
SELECT * FROM journal WHERE ref >= 'h' AND ref < 'i' ORDER BY ref, seq;

-- name: all_holds
SELECT * FROM holds ORDER BY id;

-- name: all_delegations
SELECT * FROM delegations;

-- name: all_delegated_paths
SELECT * FROM delegated_paths;

-- name: all_counters
SELECT * FROM counters;
