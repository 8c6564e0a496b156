-- name: journal_page
SELECT * FROM journal
WHERE seq > :after AND seq <= :until
    AND (under_key(subject, :subject) OR under_key(about, :subject)) -- optional
    AND ref = :ref -- optional
    AND actor = :actor -- optional
    AND at >= :since -- optional
    AND (kind = :kind OR substr(kind, 1, length(:kind) + 1) = :kind || '.') -- optional
ORDER BY seq
    DESC -- optional :newest
LIMIT :most -- optional
;

-- name: old_receipts
SELECT * FROM receipts WHERE at < :before ORDER BY at;
