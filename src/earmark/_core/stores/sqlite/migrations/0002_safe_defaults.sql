ALTER TABLE holds ADD COLUMN alert_due INTEGER;
ALTER TABLE holds ADD COLUMN unconfirmed TEXT NOT NULL DEFAULT '0';
CREATE INDEX holds_unconfirmed ON holds (envelope) WHERE unconfirmed <> '0';
ALTER TABLE counters ADD COLUMN unconfirmed TEXT NOT NULL DEFAULT '0';
ALTER TABLE delegations ADD COLUMN unconfirmed TEXT NOT NULL DEFAULT '0';
ALTER TABLE metered_holds ADD COLUMN token TEXT;
ALTER TABLE bills ADD COLUMN by_calls TEXT NOT NULL DEFAULT '[]';
ALTER TABLE bills ADD COLUMN invoices TEXT NOT NULL DEFAULT '[]';
ALTER TABLE bills ADD COLUMN maybe_late TEXT NOT NULL DEFAULT '[]';

ALTER TABLE effects ADD COLUMN origin TEXT;
ALTER TABLE effects ADD COLUMN typed_result TEXT;
ALTER TABLE effects ADD COLUMN reopened INTEGER NOT NULL DEFAULT 0;
ALTER TABLE effects ADD COLUMN fingerprint TEXT;
ALTER TABLE effects ADD COLUMN delivered INTEGER;

CREATE TABLE stored_ids (
    upstream TEXT NOT NULL,
    id TEXT NOT NULL,
    actor TEXT NOT NULL,
    tokens INTEGER,
    at INTEGER NOT NULL,
    PRIMARY KEY (upstream, id)
) WITHOUT ROWID;
CREATE INDEX stored_ids_by_age ON stored_ids (at);

ALTER TABLE envelopes ADD COLUMN start_day INTEGER NOT NULL DEFAULT 1;
ALTER TABLE envelopes ADD COLUMN inherits_start_day INTEGER NOT NULL DEFAULT TRUE;
ALTER TABLE envelopes ADD COLUMN approve_above TEXT;
ALTER TABLE envelopes ADD COLUMN rollover TEXT;
ALTER TABLE envelopes ADD COLUMN also TEXT NOT NULL DEFAULT '[]';
ALTER TABLE envelopes ADD COLUMN plan TEXT;
ALTER TABLE envelopes ADD COLUMN overrides TEXT NOT NULL DEFAULT '[]';
ALTER TABLE envelopes ADD COLUMN default_plan TEXT;
ALTER TABLE envelopes ADD COLUMN archived INTEGER NOT NULL DEFAULT FALSE;
ALTER TABLE envelopes ADD COLUMN has_credits INTEGER NOT NULL DEFAULT FALSE;
ALTER TABLE envelopes ADD COLUMN rolls_from INTEGER;
ALTER TABLE envelopes ADD COLUMN past TEXT NOT NULL DEFAULT '[]';
ALTER TABLE holds ADD COLUMN also TEXT NOT NULL DEFAULT '[]';
ALTER TABLE holds ADD COLUMN copy_of TEXT;
ALTER TABLE holds ADD COLUMN draws TEXT NOT NULL DEFAULT '[]';
ALTER TABLE holds ADD COLUMN cause TEXT;
ALTER TABLE holds ADD COLUMN replayed_at INTEGER;
ALTER TABLE holds ADD COLUMN effect TEXT;
ALTER TABLE metered_holds ADD COLUMN also TEXT NOT NULL DEFAULT '[]';
ALTER TABLE requests ADD COLUMN labels TEXT NOT NULL DEFAULT '{}';
ALTER TABLE requests ADD COLUMN also TEXT NOT NULL DEFAULT '[]';
ALTER TABLE requests ADD COLUMN spend TEXT;
ALTER TABLE requests ADD COLUMN token TEXT;
ALTER TABLE requests ADD COLUMN changes TEXT NOT NULL DEFAULT '[]';
ALTER TABLE requests ADD COLUMN expires_at INTEGER;
ALTER TABLE requests ADD COLUMN used_by TEXT;
ALTER TABLE requests ADD COLUMN effect_id TEXT;
ALTER TABLE requests ADD COLUMN details TEXT;
CREATE INDEX metered_holds_in_other_trees ON metered_holds (due_at)
    WHERE also <> '[]' AND state IN ('running', 'stopping');
CREATE INDEX requests_answered ON requests (envelope, actor, expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE plans (
    name TEXT PRIMARY KEY,
    cap TEXT,
    period TEXT,
    max_hold TEXT,
    limits TEXT NOT NULL,
    enforce INTEGER NOT NULL,
    alert_at TEXT NOT NULL,
    pad TEXT,
    approve_above TEXT,
    rollover TEXT,
    also TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE used_keys (
    root TEXT NOT NULL,
    key TEXT NOT NULL,
    meaning TEXT NOT NULL,
    PRIMARY KEY (root, key)
) WITHOUT ROWID;

CREATE TABLE credits (
    id TEXT PRIMARY KEY,
    envelope TEXT NOT NULL,
    key TEXT,
    amount TEXT NOT NULL,
    remaining TEXT NOT NULL CHECK (remaining NOT LIKE '-%'),
    priority INTEGER NOT NULL,
    granted_by TEXT NOT NULL,
    granted_at INTEGER NOT NULL,
    expires_at INTEGER,
    note TEXT,
    revoked INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX credits_by_envelope ON credits (envelope);

CREATE TABLE credit_balances (
    envelope TEXT PRIMARY KEY,
    credits TEXT NOT NULL,
    rolled_until INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE credit_draws (
    envelope TEXT NOT NULL,
    starts_at INTEGER NOT NULL,
    used TEXT NOT NULL,
    owed TEXT NOT NULL,
    rolled TEXT NOT NULL,
    draws TEXT NOT NULL,
    PRIMARY KEY (envelope, starts_at)
) WITHOUT ROWID;

CREATE TABLE statements (
    envelope TEXT NOT NULL,
    month TEXT NOT NULL,
    body TEXT NOT NULL,
    seq INTEGER NOT NULL,
    PRIMARY KEY (envelope, month)
);

ALTER TABLE freezes ADD COLUMN is_pause INTEGER NOT NULL DEFAULT FALSE;
ALTER TABLE freezes ADD COLUMN spares_others INTEGER NOT NULL DEFAULT FALSE;

CREATE TABLE loop_limits (
    actor TEXT PRIMARY KEY,
    repeats INTEGER,
    polls INTEGER,
    samples INTEGER,
    pace INTEGER,
    factor INTEGER,
    floor TEXT,
    unit TEXT
) WITHOUT ROWID;

CREATE TABLE loop_counts (
    actor TEXT PRIMARY KEY,
    at INTEGER NOT NULL,
    last_call TEXT NOT NULL,
    streaks TEXT NOT NULL,
    slots TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX loop_counts_by_age ON loop_counts (at);

-- A program may count on getting every alert by itself, as it has so far.
ALTER TABLE webhooks ADD COLUMN each_alert INTEGER NOT NULL DEFAULT 0;
ALTER TABLE webhooks ADD COLUMN collected INTEGER NOT NULL DEFAULT 0;
UPDATE webhooks SET each_alert = NOT slack;

CREATE TABLE alert_groups (
    webhook TEXT NOT NULL,
    opened_by INTEGER NOT NULL,
    cause TEXT NOT NULL,
    phase TEXT NOT NULL,
    due_at INTEGER NOT NULL,
    alerts INTEGER NOT NULL,
    counted INTEGER NOT NULL,
    totals TEXT NOT NULL,
    examples TEXT NOT NULL,
    common_path TEXT NOT NULL,
    last_cursor INTEGER NOT NULL,
    lasting INTEGER NOT NULL,
    others_lasting INTEGER NOT NULL,
    cleared_at INTEGER,
    PRIMARY KEY (webhook, opened_by)
);

CREATE TABLE alert_states (
    webhook TEXT NOT NULL,
    seq INTEGER NOT NULL,
    opened_by INTEGER NOT NULL,
    alert TEXT NOT NULL,
    PRIMARY KEY (webhook, seq)
);

DROP INDEX tokens_by_actor;
CREATE INDEX tokens_by_actor ON tokens (actor, created_by);
CREATE INDEX tokens_not_minted ON tokens (actor) WHERE ancestors = '[]';
CREATE INDEX tokens_of_people ON tokens (note) WHERE created_by = 'sign-in' AND ancestors = '[]';

CREATE TABLE floors (
    name TEXT PRIMARY KEY,
    highest INTEGER NOT NULL
) WITHOUT ROWID;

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
CREATE INDEX envelopes_in_tree ON envelopes (replace(path, '/', char(1)));
CREATE INDEX envelopes_by_depth ON envelopes ((length(path) - length(replace(path, '/', ''))), path);
CREATE INDEX statements_in_tree
    ON statements (replace(envelope || '//' || month, '/', char(1)));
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
CREATE INDEX journal_by_actor ON journal (actor);
CREATE INDEX journal_by_kind ON journal (kind)
    WHERE kind <> 'hold.reserved' AND kind <> 'hold.committed';
CREATE INDEX journal_by_time ON journal (at);
