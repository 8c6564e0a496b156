-- name: tokens_of_actor
SELECT * FROM tokens WHERE actor = :actor;

-- name: token_list
SELECT * FROM tokens
WHERE TRUE
    AND under(actor, :prefix) -- optional
    AND id > :after -- optional
ORDER BY id;

-- name: credential_list
SELECT * FROM credentials
WHERE TRUE
    AND under(name, :prefix) -- optional
    AND name > :after -- optional
ORDER BY name
LIMIT :most -- optional
;

-- name: recent_secrets
SELECT * FROM secrets
WHERE name = :name AND (version > :above OR state <> 'revoked');

-- name: live_loans
SELECT * FROM loans WHERE name = :name AND expires_at > :now;

-- name: lapsed_loans
SELECT * FROM loans WHERE name = :name AND expires_at <= :now;

-- name: webhook_list
SELECT * FROM webhooks ORDER BY name;

-- name: last_cursor
SELECT coalesce(max(seq), 0) AS seq FROM journal;
