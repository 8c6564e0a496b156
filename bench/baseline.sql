-- name: schema
CREATE TABLE budgets (name text PRIMARY KEY, cap numeric, spent numeric, reserved numeric);
CREATE TABLE holds (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    budget text NOT NULL,
    amount numeric NOT NULL,
    actual numeric,
    state text NOT NULL,
    expires_at timestamptz NOT NULL
);
CREATE TABLE journal (
    seq bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT now(),
    actor text NOT NULL,
    kind text NOT NULL,
    hold bigint NOT NULL,
    amount numeric NOT NULL
);
INSERT INTO budgets VALUES ('hot', 1e12, 0, 0);

-- name: reserve
WITH room AS (
    UPDATE budgets SET reserved = reserved + %(amount)s
    WHERE name = 'hot' AND spent + reserved + %(amount)s <= cap
    RETURNING name
), hold AS (
    INSERT INTO holds (budget, amount, state, expires_at)
    SELECT name, %(amount)s, 'held', now() + interval '30 minutes' FROM room
    RETURNING id, amount
)
INSERT INTO journal (actor, kind, hold, amount)
SELECT %(actor)s, 'reserved', id, amount FROM hold
RETURNING hold;

-- name: commit
WITH hold AS (
    UPDATE holds SET state = 'committed', actual = %(actual)s
    WHERE id = %(id)s AND state = 'held' AND expires_at > now()
    RETURNING id, budget, amount, actual
), moved AS (
    UPDATE budgets SET reserved = reserved - hold.amount, spent = spent + hold.actual
    FROM hold WHERE name = hold.budget
)
INSERT INTO journal (actor, kind, hold, amount)
SELECT %(actor)s, 'committed', id, actual FROM hold;
