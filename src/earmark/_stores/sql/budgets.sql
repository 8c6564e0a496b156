-- name: overdue_holds
SELECT * FROM holds
WHERE root = :root AND state = 'held' AND expires_at <= :now
ORDER BY expires_at;

-- name: overdue_delegations
SELECT * FROM delegations
WHERE root = :root AND state = 'open' AND expires_at <= :now
ORDER BY expires_at;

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
;

-- name: open_delegations
SELECT * FROM delegations
WHERE state = 'open'
    AND under(path, :path) -- optional
    AND payer = :payer -- optional
ORDER BY path;

-- name: unposted_delegations
SELECT * FROM delegations
WHERE root = :root AND state = 'open' AND unposted <> '0';

-- name: envelopes_under
SELECT * FROM envelopes
WHERE TRUE
    AND under(path, :path) -- optional
ORDER BY path;

-- name: counters_of
SELECT * FROM counters WHERE envelope = :envelope AND period = :period;

-- name: any_use
SELECT id FROM holds WHERE root = :root
UNION ALL
SELECT id FROM delegations WHERE root = :root AND state = 'open'
UNION ALL
SELECT source FROM usage WHERE under(envelope, :root)
LIMIT 1;

-- name: usage_history
SELECT
    min(granted_at) AS at,
    payer,
    exact_sum(coalesce(actual, '0')) AS spent,
    exact_sum(CASE WHEN state = 'committed' THEN '0' ELSE amount END) AS held,
    exact_sum(overage) AS overage
FROM holds
WHERE root = :root AND under(home, :path) AND state NOT IN ('released', 'expired')
GROUP BY refunds_before, CAST(requested AS NUMERIC) < 0, quarter_hour(granted_at), payer
ORDER BY refunds_before, CAST(requested AS NUMERIC) < 0;

-- name: spend_between_refunds
SELECT
    refunds_before,
    CASE WHEN CAST(requested AS NUMERIC) < 0 THEN 1 ELSE 0 END AS is_refund,
    home, delegation, payer, min(granted_at) AS at, exact_sum(actual) AS spent
FROM holds
WHERE root = :root AND state = 'committed'
GROUP BY 1, 2, home, delegation, payer, quarter_hour(granted_at);

-- name: overdue_totals
SELECT home, delegation, payer, min(granted_at) AS at, exact_sum(amount) AS amount
FROM holds
WHERE root = :root AND state = 'held' AND expires_at <= :now
    AND on_expire = 'release' AND NOT doubted
GROUP BY home, delegation, payer, quarter_hour(granted_at);

-- name: overdue_roots
SELECT path FROM envelopes
WHERE path NOT LIKE '%/%' AND (
    EXISTS (SELECT 1 FROM holds WHERE root = envelopes.path AND state = 'held' AND expires_at <= :now)
    OR EXISTS (
        SELECT 1 FROM delegations
        WHERE root = envelopes.path AND state = 'open' AND expires_at <= :now
    )
    OR EXISTS (
        SELECT 1 FROM metered_holds
        WHERE root = envelopes.path AND state IN ('running', 'stopping') AND due_at <= :now
    )
);

-- name: hold_list
SELECT * FROM holds
WHERE TRUE
    AND root = :root -- optional
    AND under(envelope, :path) -- optional
    AND actor = :actor -- optional
    AND state IN ('held', 'in_doubt') AND state_now <> 'expired' AND :only_open -- optional
    AND state_now = :state -- optional
    AND granted_at <= :before AND (granted_at < :before OR id < :id) -- optional
ORDER BY granted_at DESC, id DESC
LIMIT :most -- optional
;

-- name: spend_report
SELECT
    CASE :by WHEN 'actor' THEN actor WHEN 'kind' THEN kind WHEN 'envelope' THEN envelope
        ELSE label(labels, :label) END AS name,
    CASE
        WHEN state = 'committed' AND CAST(requested AS NUMERIC) < 0 THEN 'refunds'
        WHEN state = 'committed' AND estimated THEN 'estimated'
        WHEN state = 'committed' THEN 'stated'
        ELSE state_now
    END AS part,
    exact_sum(coalesce(actual, amount)) AS amount,
    exact_sum(overage) AS overage,
    sum(CASE WHEN folded > 0 THEN folded ELSE 1 END) AS holds
FROM holds
WHERE root = :root AND state_now NOT IN ('released', 'expired')
    AND under(home, :home) -- optional
    AND under(envelope, :delegated) -- optional
    AND granted_at >= :since -- optional
    AND granted_at < :until -- optional
GROUP BY 1, 2;

-- name: all_freezes
SELECT * FROM freezes ORDER BY prefix, actor;

-- name: pending_request
SELECT * FROM requests WHERE envelope = :envelope AND actor = :actor AND state = 'pending';

-- name: request_list
SELECT * FROM requests
WHERE TRUE
    AND under(envelope, :path) -- optional
    AND state = 'pending' AND :only_pending -- optional
    AND state = :state -- optional
    AND asked_at <= :before AND (asked_at < :before OR id < :id) -- optional
ORDER BY asked_at DESC, id DESC
LIMIT :most -- optional
;

-- name: spend_over_time
SELECT min(granted_at) AS at, exact_sum(actual) AS spent
FROM holds
WHERE root = :root AND state = 'committed' AND granted_at >= :since AND granted_at < :until
    AND under(envelope, :path)
GROUP BY quarter_hour(granted_at)
ORDER BY 1;

-- name: latest_settled
-- The inner limit bounds the search when few of the tree's holds are this actor's.
SELECT * FROM (
    SELECT * FROM holds WHERE root = :root ORDER BY granted_at DESC LIMIT 2000
) AS latest
WHERE under(home, :path) AND actor = :actor AND coalesce(kind, '') = :kind
    AND state = 'committed' AND NOT estimated AND attempt > 0
ORDER BY granted_at DESC;

-- name: estimate_outcomes
SELECT actor, kind, amount, padding, actual, overage
FROM holds
WHERE root = :root AND granted_at >= :since AND under(envelope, :path)
    AND state = 'committed' AND NOT estimated AND attempt > 0;
