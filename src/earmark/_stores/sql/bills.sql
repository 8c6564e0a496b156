-- name: bill_list
SELECT * FROM bills
WHERE TRUE
    AND under(envelope, :path) -- optional
;

-- name: usage_of_bill
SELECT * FROM usage WHERE source = :source AND period = :period AND under(envelope, :path);

-- name: stray_usage
SELECT * FROM usage
WHERE source = :source AND period NOT IN ('', :period) AND under(envelope, :path)
    AND at >= :since AND at < :until AND mode IN ('bill', 'final');

-- name: labelled_resources
SELECT DISTINCT label(labels, :label) AS name FROM holds
WHERE root = :root AND under(home, :path) AND labels <> '{}' AND label(labels, :label) <> '';

-- name: holds_on_resources
SELECT * FROM holds
WHERE root = :root AND granted_at >= :since AND granted_at < :until AND under(home, :path)
    AND state <> 'released' AND labels <> '{}' AND label(labels, :label) <> '';

-- name: all_bills
SELECT * FROM bills;

-- name: all_billed_holds
SELECT hold, shares, root, billed AS counted FROM billed_holds LEFT JOIN holds ON id = hold;

-- name: billed_usage
SELECT source, period, envelope, exact_sum(amount) AS amount FROM usage
WHERE period <> ''
GROUP BY source, period, envelope;

-- name: any_folded_hold
SELECT * FROM holds
WHERE root = :root AND granted_at >= :since AND granted_at < :until AND under(home, :path)
    AND folded > 0
LIMIT 1;
