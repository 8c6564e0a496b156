-- name: overdue_totals
SELECT home, delegation, payer, labels, min(granted_at) AS at, exact_sum(amount) AS amount
FROM holds
WHERE root = :root AND state = 'held' AND expires_at <= :now
    AND on_expire = 'release' AND NOT doubted
GROUP BY home, delegation, payer, labels, quarter_hour(granted_at);

-- name: overdue_roots
SELECT path FROM envelopes
WHERE length(path) - length(replace(path, '/', '')) = 0 AND (
    EXISTS (SELECT 1 FROM holds WHERE root = envelopes.path AND state = 'held' AND expires_at <= :now)
    OR EXISTS (
        SELECT 1 FROM delegations
        WHERE root = envelopes.path AND state = 'open' AND expires_at <= :now
    )
    OR EXISTS (
        SELECT 1 FROM metered_holds
        WHERE root = envelopes.path AND state IN ('running', 'stopping') AND due_at <= :now
    )
)
ORDER BY path;

-- name: hold_list
-- `|| ''` and `coalesce` keep a store from an index. The list of two and the order keep it to one.
-- Only the second spelling of "no copy" matches the index of all trees.
SELECT * FROM holds
WHERE TRUE
    AND root = :root -- optional
    AND in_branch(:branch) -- optional
    AND envelope <> root AND envelope = :only -- optional
    AND under(envelope, :path) -- optional
    AND actor || '' = :actor -- optional
    AND state NOT IN ('held', 'in_doubt', 'committed') AND state IN (:by_state, :by_state) -- optional
    AND actor IN (:by_actor, :by_actor) -- optional
    AND kind IN (:by_kind, :by_kind) -- optional
    AND copy_of IS NULL AND :no_copies -- optional
    AND coalesce(copy_of, '') = '' AND :in_all_trees -- optional
    AND state IN ('held', 'in_doubt') AND state_now <> 'expired' AND :only_open -- optional
    AND state IN ('held', 'in_doubt') AND :only_unended -- optional
    AND unconfirmed <> '0' AND :only_unconfirmed -- optional
    AND state_now = :state -- optional
    AND granted_at >= :since -- optional
    AND granted_at < :until -- optional
    AND coalesce(kind, '') = :kind -- optional
    AND coalesce(label(labels, :label), '') = :value -- optional
    AND granted_at <= :before AND (granted_at < :before OR id < :id) -- optional
ORDER BY
    state DESC, -- optional :by_state
    actor DESC, -- optional :by_actor
    kind DESC, -- optional :by_kind
    granted_at DESC, id DESC
LIMIT :most -- optional
;

-- name: spend_report
SELECT
    CASE WHEN :by_actor THEN actor END AS actor,
    CASE WHEN :by_kind THEN kind END AS kind,
    CASE WHEN :by_envelope THEN envelope END AS envelope,
    CASE WHEN :label_a <> '' THEN label(labels, :label_a) END AS label_a,
    CASE WHEN :label_b <> '' THEN label(labels, :label_b) END AS label_b,
    CASE WHEN :label_c <> '' THEN label(labels, :label_c) END AS label_c,
    CASE WHEN :label_d <> '' THEN label(labels, :label_d) END AS label_d,
    CASE
        WHEN state = 'committed' AND CAST(requested AS NUMERIC) < 0 THEN 'refunds'
        WHEN state = 'committed' AND estimated THEN 'estimated'
        WHEN state = 'committed' THEN 'stated'
        ELSE state_now
    END AS part,
    min(granted_at) AS at,
    exact_sum(coalesce(actual, amount)) AS amount,
    exact_sum(overage) AS overage,
    exact_sum(unconfirmed) AS unconfirmed,
    exact_sum(CASE WHEN envelope = :path THEN unconfirmed ELSE '0' END) AS own_unconfirmed,
    sum(CASE WHEN folded > 0 THEN folded ELSE 1 END) AS holds
FROM holds
WHERE state_now NOT IN ('released', 'expired')
    AND root = :root -- optional
    AND in_branch(:branch) -- optional
    AND under(home, :home) -- optional
    AND granted_at >= :since -- optional
    AND granted_at < :until -- optional
GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, CASE WHEN :by_time THEN quarter_hour(granted_at) END;

-- name: some_labels
SELECT labels FROM holds
WHERE labels <> '{}'
    AND root = :root -- optional
    AND in_branch(:branch) -- optional
    AND label(labels, :label) IS NOT NULL -- optional
    AND granted_at >= :since -- optional
ORDER BY granted_at DESC
LIMIT :most;

-- name: branches
SELECT path, (
    SELECT count(*) FROM (
        SELECT 1 FROM envelopes AS inside
        WHERE inside.path > page.path || '/' AND inside.path < page.path || '0'
            AND NOT inside.archived AND :only_unarchived -- optional
        LIMIT :most_below
    ) AS counted
) AS below
FROM (
    SELECT path FROM envelopes
    WHERE path > :after
        AND under(path, :path) -- optional
        AND path < :parent || '0' -- optional
        AND length(path) - length(replace(path, '/', '')) = :depth -- optional
        AND ilike(path, :pattern) -- optional
        AND NOT archived AND :only_unarchived -- optional
    ORDER BY path
    LIMIT :most -- optional
) AS page;

-- name: request_list
SELECT * FROM requests
WHERE TRUE
    AND under(envelope || '', :path) -- optional
    AND under(envelope, :by_path) -- optional
    AND state = 'pending' AND :only_pending -- optional
    AND state = :state -- optional
    AND used_by = :hold -- optional
    AND asked_at <= :before AND (asked_at < :before OR id < :id) -- optional
ORDER BY
    coalesce(asked_at, asked_at) DESC, -- optional :by_path, to stay off the index by time
    asked_at DESC, id DESC
LIMIT :most -- optional
;

-- name: requests_in_index
SELECT count(*) AS count FROM (
    SELECT 1 FROM requests WHERE under(envelope, :path) ORDER BY envelope LIMIT :most
) AS found;

-- name: spend_over_time
SELECT min(granted_at) AS at, exact_sum(actual) AS spent
FROM holds
WHERE state = 'committed' AND granted_at >= :since AND granted_at < :until
    AND root = :root -- optional
    AND in_branch(:branch) -- optional
GROUP BY quarter_hour(granted_at)
ORDER BY 1;

-- name: estimate_outcomes
SELECT actor, kind, amount, padding, actual, overage
FROM holds
WHERE granted_at >= :since AND state = 'committed' AND NOT estimated AND attempt > 0
    AND root = :root -- optional
    AND in_branch(:branch) -- optional
;

-- name: root_paths
SELECT path FROM envelopes WHERE length(path) - length(replace(path, '/', '')) = 0;

-- name: holds_in_index
SELECT count(*) AS count FROM (
    SELECT 1 FROM holds WHERE
        state NOT IN ('held', 'in_doubt', 'committed') AND state = :state -- optional
        actor = :actor -- optional
        kind = :kind -- optional
    ORDER BY granted_at
    LIMIT :most
) AS found;

-- name: paths_with_holds
-- Hops through the index from each path in a branch to the next.
WITH RECURSIVE used (path) AS (
    SELECT min(envelope) FROM holds WHERE envelope <> root AND envelope >= :path || '/'
    UNION ALL
    SELECT (SELECT min(envelope) FROM holds WHERE envelope <> root AND envelope > used.path)
    FROM used WHERE path < :path || '0'
)
SELECT path FROM used WHERE path < :path || '0' LIMIT :most;

-- name: envelopes_in_branch
SELECT count(*) AS count FROM (
    SELECT 1 FROM envelopes WHERE under(path, :path) ORDER BY path LIMIT :most
) AS found;

-- name: roots_in_motion
SELECT root, also FROM metered_holds WHERE state IN ('running', 'stopping')
UNION SELECT root, '[]' FROM delegations WHERE state = 'open'
UNION SELECT root, '[]' FROM holds WHERE state = 'held' AND expires_at <= :now;
