-- name: card_list
SELECT * FROM cards
WHERE TRUE
    AND under(envelope, :prefix) -- optional
    AND id > :after -- optional
ORDER BY id
LIMIT :most -- optional
;

-- name: holds_of_authorization
SELECT * FROM holds WHERE card = :card AND auth = :auth;

-- name: waiting_reservations
SELECT * FROM holds WHERE card = :card AND auth IS NULL AND state = 'held';

-- name: unheld_authorizations
SELECT * FROM card_authorizations WHERE card = :card AND unheld;

-- name: unbooked_of_card
SELECT * FROM card_transactions WHERE card = :card AND unbooked <> '0';

-- name: unbooked_list
-- With a plain `id`, SQLite would go through all transactions in that column's index.
SELECT * FROM card_transactions
WHERE unbooked <> '0'
    AND id || '' > :after -- optional
ORDER BY id || ''
LIMIT :most -- optional
;

-- name: refundable_charges
SELECT * FROM card_charges
WHERE card = :card AND refundable <> '0' AND currency = :currency
    AND auth = :auth -- optional
ORDER BY at DESC;

-- name: events_of_cards
SELECT * FROM journal WHERE substr(kind, 1, 5) = 'card.' ORDER BY coalesce(about, subject), seq;

-- name: all_card_authorizations
SELECT * FROM card_authorizations ORDER BY card;

-- name: all_card_transactions
SELECT * FROM card_transactions ORDER BY card;

-- name: all_card_charges
SELECT * FROM card_charges ORDER BY card;
