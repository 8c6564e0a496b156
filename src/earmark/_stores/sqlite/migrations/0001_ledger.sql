-- Amounts are decimal text, as they exceed 64 bits. Times are microseconds since 1970, in UTC.

CREATE TABLE ledger (
    id TEXT PRIMARY KEY,
    format INTEGER NOT NULL,
    -- Only earmark.testing sets these two.
    test_clock INTEGER,
    test_outage INTEGER NOT NULL DEFAULT FALSE
);
INSERT INTO ledger (id, format) VALUES (lower(hex(randomblob(16))), 1);

CREATE TABLE journal (
    seq INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    actor TEXT NOT NULL,
    host TEXT NOT NULL,
    pid INTEGER NOT NULL,
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    ref TEXT,
    data TEXT NOT NULL
);
CREATE INDEX journal_by_subject ON journal (subject);

CREATE TABLE receipts (
    request TEXT PRIMARY KEY,
    at INTEGER NOT NULL,
    answer TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX receipts_by_age ON receipts (at);

CREATE TABLE freezes (
    prefix TEXT NOT NULL,
    actor TEXT NOT NULL,
    reason TEXT,
    frozen_by TEXT NOT NULL,
    frozen_at INTEGER NOT NULL,
    PRIMARY KEY (prefix, actor)
) WITHOUT ROWID;

CREATE TABLE envelopes (
    path TEXT PRIMARY KEY,
    cap TEXT CHECK (cap NOT LIKE '-%'),
    unit TEXT NOT NULL,
    period TEXT CHECK (period IN ('hour', 'day', 'week', 'month')),
    tz TEXT NOT NULL,
    inherits_tz INTEGER NOT NULL,
    max_hold TEXT CHECK (max_hold NOT LIKE '-%'),
    limits TEXT NOT NULL,
    enforce INTEGER NOT NULL,
    alert_at TEXT NOT NULL,
    refunds INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE counters (
    envelope TEXT NOT NULL,
    period TEXT NOT NULL,
    starts_at INTEGER NOT NULL,
    actor TEXT NOT NULL,
    spent TEXT NOT NULL CHECK (spent NOT LIKE '-%'),
    held TEXT NOT NULL CHECK (held NOT LIKE '-%'),
    overage TEXT NOT NULL,
    top_up TEXT NOT NULL,
    alerted TEXT NOT NULL,
    PRIMARY KEY (envelope, period, starts_at, actor)
) WITHOUT ROWID;

CREATE TABLE holds (
    id TEXT PRIMARY KEY,
    envelope TEXT NOT NULL,
    root TEXT NOT NULL,
    home TEXT NOT NULL,
    delegation TEXT,
    actor TEXT NOT NULL,
    host TEXT NOT NULL,
    pid INTEGER NOT NULL,
    payer TEXT NOT NULL,
    key TEXT,
    kind TEXT,
    note TEXT,
    labels TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('held', 'in_doubt', 'committed', 'released', 'expired')),
    requested TEXT NOT NULL,
    amount TEXT NOT NULL,
    granted_at INTEGER NOT NULL,
    expires_at INTEGER,
    on_expire TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    releaser INTEGER NOT NULL,
    doubted INTEGER NOT NULL,
    actual TEXT CHECK ((actual IS NOT NULL) = (state = 'committed')),
    estimated INTEGER NOT NULL,
    covered TEXT NOT NULL,
    overage TEXT NOT NULL,
    settled_at INTEGER,
    refunds_before INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX holds_by_time ON holds (root, granted_at);
CREATE INDEX holds_by_deadline ON holds (root, expires_at) WHERE state = 'held';
CREATE INDEX holds_open ON holds (envelope) WHERE state IN ('held', 'in_doubt');

CREATE TABLE delegations (
    id TEXT PRIMARY KEY,
    path TEXT NOT NULL,
    root TEXT NOT NULL,
    home TEXT NOT NULL,
    above TEXT NOT NULL,
    actor TEXT NOT NULL,
    host TEXT NOT NULL,
    pid INTEGER NOT NULL,
    payer TEXT NOT NULL,
    key TEXT,
    state TEXT NOT NULL CHECK (state IN ('open', 'closed', 'expired')),
    requested TEXT NOT NULL,
    amount TEXT NOT NULL,
    granted_at INTEGER NOT NULL,
    counts_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    spent TEXT NOT NULL CHECK (spent NOT LIKE '-%'),
    held TEXT NOT NULL CHECK (held NOT LIKE '-%'),
    overage TEXT NOT NULL,
    unposted TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX delegations_by_deadline ON delegations (root, expires_at) WHERE state = 'open';
CREATE INDEX delegations_open ON delegations (path) WHERE state = 'open';

CREATE TABLE delegated_paths (
    path TEXT PRIMARY KEY,
    delegation TEXT NOT NULL
) WITHOUT ROWID;
