-- A user's view would follow `counters` to its new name, and then miss a part of each total.
DO $$
DECLARE views text := (
    SELECT string_agg(DISTINCT ev_class::regclass::text, ', ')
    FROM pg_depend JOIN pg_rewrite ON pg_rewrite.oid = objid
    WHERE classid = 'pg_rewrite'::regclass AND refobjid = 'counters'::regclass
);
BEGIN
    IF views IS NOT NULL THEN
        RAISE dependent_objects_still_exist USING MESSAGE = 'these views read its table counters: '
            || views || '. Drop them, connect again, and then create them again.';
    END IF;
END $$;

ALTER TABLE holds
    ADD COLUMN alert_due timestamptz,
    ADD COLUMN unconfirmed numeric NOT NULL DEFAULT 0;
CREATE INDEX holds_unconfirmed ON holds (envelope) WHERE unconfirmed <> 0;
ALTER TABLE counters ADD COLUMN unconfirmed numeric NOT NULL DEFAULT 0;
ALTER TABLE delegations ADD COLUMN unconfirmed numeric NOT NULL DEFAULT 0;
ALTER TABLE metered_holds ADD COLUMN token text;
ALTER TABLE bills ADD COLUMN by_calls jsonb NOT NULL DEFAULT '[]';
ALTER TABLE bills ADD COLUMN invoices jsonb NOT NULL DEFAULT '[]';
ALTER TABLE bills ADD COLUMN maybe_late jsonb NOT NULL DEFAULT '[]';

ALTER TABLE effects
    ADD COLUMN origin jsonb,
    ADD COLUMN typed_result text,
    ADD COLUMN reopened bigint NOT NULL DEFAULT 0,
    ADD COLUMN fingerprint text,
    ADD COLUMN delivered boolean;

CREATE TABLE stored_ids (
    upstream text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    actor text NOT NULL,
    tokens bigint,
    at timestamptz NOT NULL,
    PRIMARY KEY (upstream, id)
);
CREATE INDEX stored_ids_by_age ON stored_ids (at);

ALTER TABLE envelopes
    ADD COLUMN start_day bigint NOT NULL DEFAULT 1,
    ADD COLUMN inherits_start_day boolean NOT NULL DEFAULT TRUE,
    ADD COLUMN approve_above numeric,
    ADD COLUMN rollover numeric,
    ADD COLUMN also jsonb NOT NULL DEFAULT '[]',
    ADD COLUMN plan text,
    ADD COLUMN overrides jsonb NOT NULL DEFAULT '[]',
    ADD COLUMN default_plan text,
    ADD COLUMN archived boolean NOT NULL DEFAULT FALSE,
    ADD COLUMN has_credits boolean NOT NULL DEFAULT FALSE,
    ADD COLUMN rolls_from timestamptz,
    ADD COLUMN past jsonb NOT NULL DEFAULT '[]';
ALTER TABLE holds
    ADD COLUMN also jsonb NOT NULL DEFAULT '[]',
    ADD COLUMN copy_of text COLLATE "C",
    ADD COLUMN draws jsonb NOT NULL DEFAULT '[]',
    ADD COLUMN cause text,
    ADD COLUMN replayed_at timestamptz,
    ADD COLUMN effect text;
ALTER TABLE metered_holds
    ADD COLUMN also jsonb NOT NULL DEFAULT '[]';
ALTER TABLE requests
    ADD COLUMN labels jsonb NOT NULL DEFAULT '{}',
    ADD COLUMN also jsonb NOT NULL DEFAULT '[]',
    ADD COLUMN spend text,
    ADD COLUMN token text,
    ADD COLUMN changes jsonb NOT NULL DEFAULT '[]',
    ADD COLUMN expires_at timestamptz,
    ADD COLUMN used_by text,
    ADD COLUMN effect_id text,
    ADD COLUMN details text;
CREATE INDEX metered_holds_in_other_trees ON metered_holds (due_at)
    WHERE also <> '[]' AND state IN ('running', 'stopping');
CREATE INDEX requests_answered ON requests (envelope, actor, expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE plans (
    name text COLLATE "C" PRIMARY KEY,
    cap numeric,
    period text,
    max_hold numeric,
    limits jsonb NOT NULL,
    enforce boolean NOT NULL,
    alert_at jsonb NOT NULL,
    pad text,
    approve_above numeric,
    rollover numeric,
    also jsonb NOT NULL
);

CREATE TABLE used_keys (
    root text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    meaning text NOT NULL,
    PRIMARY KEY (root, key)
);

CREATE TABLE credits (
    id text COLLATE "C" PRIMARY KEY,
    envelope text COLLATE "C" NOT NULL,
    key text,
    amount numeric NOT NULL,
    remaining numeric NOT NULL CHECK (remaining >= 0),
    priority bigint NOT NULL,
    granted_by text NOT NULL,
    granted_at timestamptz NOT NULL,
    expires_at timestamptz,
    note text,
    revoked boolean NOT NULL
);
CREATE INDEX credits_by_envelope ON credits (envelope);

CREATE TABLE credit_balances (
    envelope text COLLATE "C" PRIMARY KEY,
    credits jsonb NOT NULL,
    rolled_until timestamptz NOT NULL
);

CREATE TABLE credit_draws (
    envelope text COLLATE "C" NOT NULL,
    starts_at timestamptz NOT NULL,
    used numeric NOT NULL,
    owed numeric NOT NULL,
    rolled numeric NOT NULL,
    draws jsonb NOT NULL,
    PRIMARY KEY (envelope, starts_at)
);

CREATE TABLE statements (
    envelope text COLLATE "C" NOT NULL,
    month text COLLATE "C" NOT NULL,
    body text NOT NULL,
    seq bigint NOT NULL,
    PRIMARY KEY (envelope, month)
);

ALTER TABLE freezes
    ADD COLUMN is_pause boolean NOT NULL DEFAULT FALSE,
    ADD COLUMN spares_others boolean NOT NULL DEFAULT FALSE;

CREATE TABLE loop_limits (
    actor text COLLATE "C" PRIMARY KEY,
    repeats bigint,
    polls bigint,
    samples bigint,
    pace bigint,
    factor bigint,
    floor numeric,
    unit text
);

CREATE TABLE loop_counts (
    actor text COLLATE "C" PRIMARY KEY,
    at timestamptz NOT NULL,
    last_call text NOT NULL,
    streaks jsonb NOT NULL,
    slots jsonb NOT NULL
);
CREATE INDEX loop_counts_by_age ON loop_counts (at);

-- A program may count on getting every alert by itself, as it has so far.
ALTER TABLE webhooks ADD COLUMN each_alert boolean NOT NULL DEFAULT false;
ALTER TABLE webhooks ADD COLUMN collected bigint NOT NULL DEFAULT 0;
UPDATE webhooks SET each_alert = NOT slack;

CREATE TABLE alert_groups (
    webhook text COLLATE "C" NOT NULL,
    opened_by bigint NOT NULL,
    cause text NOT NULL,
    phase text NOT NULL,
    due_at timestamptz NOT NULL,
    alerts bigint NOT NULL,
    counted bigint NOT NULL,
    totals jsonb NOT NULL,
    examples jsonb NOT NULL,
    common_path text NOT NULL,
    last_cursor bigint NOT NULL,
    lasting bigint NOT NULL,
    others_lasting bigint NOT NULL,
    cleared_at timestamptz,
    PRIMARY KEY (webhook, opened_by)
);

CREATE TABLE alert_states (
    webhook text COLLATE "C" NOT NULL,
    seq bigint NOT NULL,
    opened_by bigint NOT NULL,
    alert jsonb NOT NULL,
    PRIMARY KEY (webhook, seq)
);

DROP INDEX tokens_by_actor;
CREATE INDEX tokens_by_actor ON tokens (actor, created_by);
CREATE INDEX tokens_not_minted ON tokens (actor) WHERE ancestors = '[]';
CREATE INDEX tokens_of_people ON tokens (note) WHERE created_by = 'sign-in' AND ancestors = '[]';

CREATE TABLE floors (
    name text COLLATE "C" PRIMARY KEY,
    highest bigint NOT NULL
);

CREATE INDEX delegations_by_period ON delegations (root, counts_at)
    WHERE state <> 'closed' AND state <> 'expired';

-- For reading a large ledger. A reserve's lookups lack these conditions, so their plans don't change.
CREATE INDEX holds_by_branch ON holds (envelope, granted_at) WHERE envelope <> root;
CREATE INDEX holds_of_all_trees ON holds (granted_at) WHERE coalesce(copy_of, '') = '';
CREATE INDEX holds_by_actor ON holds (actor, granted_at);
CREATE INDEX holds_by_kind ON holds (kind, granted_at) WHERE kind IS NOT NULL;
CREATE INDEX holds_unspent ON holds (state, granted_at)
    WHERE state NOT IN ('held', 'in_doubt', 'committed');
CREATE INDEX holds_refunds ON holds (root, granted_at) WHERE CAST(requested AS NUMERIC) < 0;
CREATE INDEX envelopes_in_tree ON envelopes (replace(path, '/', chr(1)));
CREATE INDEX envelopes_by_depth ON envelopes ((length(path) - length(replace(path, '/', ''))), path);
CREATE INDEX statements_in_tree
    ON statements (replace(envelope || '//' || month, '/', chr(1)));
CREATE INDEX metered_holds_by_time ON metered_holds (started_at);
CREATE INDEX metered_holds_by_envelope ON metered_holds (envelope);
CREATE INDEX metered_holds_open_by_time ON metered_holds (started_at)
    WHERE state IN ('running', 'stopping');
CREATE INDEX effects_by_actor ON effects (actor, started_at);
CREATE INDEX effects_not_done ON effects (started_at) WHERE state = 'not_done';
CREATE INDEX requests_by_envelope ON requests (envelope);
CREATE INDEX requests_pending_by_time ON requests (asked_at) WHERE state = 'pending';
CREATE INDEX requests_by_hold ON requests (used_by) WHERE used_by IS NOT NULL;
CREATE INDEX credits_by_time ON credits (granted_at, id);
-- A user's view may name the column, and would then keep its own collation from being changed.
CREATE INDEX journal_by_actor ON journal (actor COLLATE "C", seq);
CREATE INDEX journal_by_kind ON journal (kind, seq)
    WHERE kind <> 'hold.reserved' AND kind <> 'hold.committed';
CREATE INDEX journal_by_time ON journal (at);

-- What spends have added to the counters above their branch. One row for all would make each commit
-- wait for the last, so connections take different parts. Whoever writes a counter removes them.
CREATE TABLE counters_added (
    envelope text COLLATE "C" NOT NULL,
    period text COLLATE "C" NOT NULL,
    starts_at timestamptz NOT NULL,
    actor text COLLATE "C" NOT NULL,
    part integer NOT NULL DEFAULT pg_backend_pid() % 32,
    spent numeric NOT NULL,
    held numeric NOT NULL,
    overage numeric NOT NULL,
    PRIMARY KEY (envelope, period, starts_at, actor, part)
) WITH (fillfactor = 50);

ALTER TABLE counters RENAME TO counters_written;
CREATE VIEW counters AS
SELECT envelope, period, starts_at, actor,
    c.spent + coalesce(a.spent, 0) AS spent,
    c.held + coalesce(a.held, 0) AS held,
    c.overage + coalesce(a.overage, 0) AS overage,
    top_up, alerted, outside, unconfirmed
FROM counters_written AS c, LATERAL (
    SELECT sum(spent) AS spent, sum(held) AS held, sum(overage) AS overage FROM counters_added
    WHERE (envelope, period, starts_at, actor) = (c.envelope, c.period, c.starts_at, c.actor)
) AS a;
