-- name: restating_usage
SELECT * FROM usage
WHERE envelope = :envelope AND at >= :since AND at < :until AND mode <> 'adds';

-- name: added_usage
SELECT * FROM usage
WHERE under(envelope, :path) AND mode = 'adds'
    AND at >= :since -- optional
    AND at < :until -- optional
;

-- name: restated_months
SELECT * FROM restated_months
WHERE TRUE
    AND under(envelope, :path) -- optional
;

-- name: restated_spend
SELECT
    home, CASE WHEN billed IS NULL THEN 0 ELSE 1 END AS is_matched,
    min(granted_at) AS at, exact_sum(actual) AS spent
FROM holds
WHERE root = :root AND granted_at >= :since AND granted_at < :until AND under(home, :path)
    AND state = 'committed' AND card IS NULL
GROUP BY home, 2, quarter_hour(granted_at);

-- name: all_usage
SELECT * FROM usage;
