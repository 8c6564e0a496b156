-- name: token_list
SELECT * FROM tokens
WHERE TRUE
    AND under(actor, :prefix) -- optional
    AND id > :after -- optional
ORDER BY id
LIMIT :most -- optional
;
