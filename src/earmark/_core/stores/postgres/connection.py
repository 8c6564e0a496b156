"""Transactions on PostgreSQL. Nothing outlives one, so a pooler may stand in between."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b
from itertools import count
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from earmark._core.operations import SLOW_SECONDS
from earmark._core.rows import ANY_MARGIN, Durability, Key, Lookup, Row, Scan, damaged
from earmark._core.stores.base import Changes, Header, Interrupted, Loaded, WrongGuess
from earmark._core.stores.columns import (
    columns_of,
    keys_by_table,
    rows_by_table,
    updates_by_table,
    without_defaults,
)
from earmark._core.stores.postgres import guard, mapping
from earmark._core.stores.postgres.durability import durability_of
from earmark._core.stores.postgres.wire import COMMIT, Statement, Wire
from earmark._core.stores.statements import absent_parameters
from earmark._core.values.times import Micros

T = TypeVar("T")

BRIEF_WAIT_SECONDS = 0.25
PAUSED_CLIENT_SECONDS = 5
_ROWS_A_SECOND = 1000
"""Far fewer than any rule works through."""
_GRACE_SECONDS = _CONTENDED_SECONDS = 1
_encode = msgspec.json.Encoder().encode

# Plans are made once, often while the tables are nearly empty, and must suit full ones.
_PLANNING = """
    set_config('search_path', 'earmark', true), set_config('jit', 'off', true),
    set_config('statement_timeout', $1, true)"""
_TRY_LOCK = """CASE WHEN exclusive THEN pg_try_advisory_xact_lock(id)
    ELSE pg_try_advisory_xact_lock_shared(id) END"""
# A commit's wait for the standby can be cancelled, and only a warning says so.
_DURABLY = """set_config('client_min_messages', 'warning', true),
    CASE WHEN current_setting('synchronous_commit') <> 'remote_apply'
        THEN set_config('synchronous_commit', 'on', true) END"""
_IS_REPLICATED = "current_setting('synchronous_standby_names') <> ''"
_ROLE = f"pg_is_in_recovery(), {_IS_REPLICATED}"
# A commit whose wait was cut short is visible, though a failover would lose it. Only a transaction
# that has logged something waits for the standby, and then for all that it can have seen.
_WAIT_FOR_STANDBY = f"""SELECT {_DURABLY}, pg_logical_emit_message(true, 'earmark', '')
    WHERE {_IS_REPLICATED} AND NOT pg_is_in_recovery()"""
_START_READING = f"""SELECT {_ROLE}, {_PLANNING},
    set_config('plan_cache_mode', 'force_custom_plan', true)"""
_START_WRITING = f"""SELECT {_ROLE}, {_PLANNING}, {_DURABLY},
    set_config('plan_cache_mode', 'force_generic_plan', true),
    set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
    set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true),
    set_config('idle_in_transaction_session_timeout', '{PAUSED_CLIENT_SECONDS}s', true),
    set_config('lock_timeout', $2, true),
    to_json(ARRAY(
        SELECT id FROM unnest($3::bigint[], $4::boolean[]) AS wanted (id, exclusive)
        WHERE CASE
            WHEN {_TRY_LOCK} THEN FALSE
            WHEN exclusive THEN pg_advisory_xact_lock(id)::text = ''
            ELSE pg_advisory_xact_lock_shared(id)::text = '' END
    )) AS waited_for"""
_MORE_TIME = "SELECT set_config('statement_timeout', $1, true)"
_MORE_SILENCE = "SELECT set_config('idle_in_transaction_session_timeout', $1, true)"
_TRY_LOCKS = f"""SELECT to_json(ARRAY(
    SELECT id FROM unnest($1::bigint[], $2::boolean[]) AS wanted (id, exclusive)
    WHERE NOT {_TRY_LOCK}))"""
_JOURNAL_WRITERS = """SELECT json_build_array(
    (SELECT coalesce(max(seq), 0) FROM earmark.journal),
    ARRAY(
        SELECT virtualtransaction FROM pg_locks
        WHERE relation = 'earmark.journal'::regclass AND mode = 'RowExclusiveLock'
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    ))"""
_ADOPT = """UPDATE ledger SET id = $1
    RETURNING setval(pg_get_serial_sequence('journal', 'seq'), (SELECT max(seq) FROM journal))"""
_RIG = """UPDATE earmark.ledger
    SET test_clock = 'epoch'::timestamptz + $1::float8 * '1 microsecond'::interval,
        test_outage = $2"""


@lru_cache(maxsize=4096)
def lock_id(name: str) -> int:
    digest = blake2b(name.encode(), digest_size=8, person=b"earmark").digest()
    return int.from_bytes(digest, signed=True)


class PostgresConnection:
    _loaded: Loaded

    def __init__(self, wire: Wire, address: str) -> None:
        self._wire, self._address = wire, address
        self._deadline = self._last_wait = 0.0
        self._cursors = count()
        self._is_replicated = False
        self._now = 0
        self._rows_read: int | None = None
        """None in a snapshot."""
        self._guess: guard.Pending | None = None

    def begin(
        self,
        locks: Mapping[str, bool],
        keys: Collection[Key],
        scans: Collection[Scan[Any]],
        deadline: float,
        *,
        waits_for_locks: bool,
        guess: Loaded | None = None,
    ) -> Loaded:
        wait = deadline - time.monotonic()
        self._deadline, self._rows_read = deadline + _GRACE_SECONDS, 0
        lock_wait = wait if waits_for_locks else min(wait, BRIEF_WAIT_SECONDS)
        settings = [_millis(wait + _GRACE_SECONDS), _millis(lock_wait), *_lock_arrays(locks)]
        # The read is a statement of its own, so that it sees what the last lock holder wrote.
        opening: list[Statement] = [
            ("BEGIN ISOLATION LEVEL READ COMMITTED", ()),
            (_START_WRITING, settings),
        ]
        if guess:
            opening.append(guard.guard(keys, scans, guess))
            # The guard can run beside the rules, but others would wait for its locks meanwhile.
            if self._last_wait < time.monotonic() - _CONTENDED_SECONDS:
                self._wire.send(opening, self._deadline)
                opening = []
            self._guess = guard.Pending(locks, opening)
            self._loaded, self._now = guess, guess.header.now
        else:
            self._note_waits(self._read(opening, keys, scans), locks)
        return self._loaded

    def allow_until(self, deadline: float) -> None:
        self._run([(_MORE_TIME, [_millis(deadline - time.monotonic())])])
        self._deadline = deadline

    def holds_every_lock(self) -> bool:
        return False

    def taken(self, locks: Mapping[str, bool], deadline: float) -> set[str]:
        ids = self._wire.value(_TRY_LOCKS, _lock_arrays(locks), deadline + _GRACE_SECONDS)
        return {name for name in locks if lock_id(name) in ids}

    def begin_snapshot(self, deadline: float) -> Header:
        self._deadline, self._rows_read = deadline, None
        opening = [
            ("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", ()),
            (_START_READING, [_millis(deadline - time.monotonic())]),
        ]
        self._read(opening, (), ())
        return self._loaded.header

    def end_snapshot(self) -> None:
        if self._is_replicated:
            self._commit([])
        else:
            self.rollback()

    def journal_end(self, deadline: float) -> int:
        # Cursors are handed out before the commit. Whoever has an earlier one than the last
        # that we can see is writing to the journal now, so wait for just those writers.
        # A pooler may take the snapshot to the next primary, so the end waits for the standby here.
        seen, _ = self._wire.run([(_JOURNAL_WRITERS, ()), (_WAIT_FOR_STANDBY, ())], deadline)
        end, writers = msgspec.json.decode(seen.get_value(0, 0) or b"")
        while writers:
            if time.monotonic() > deadline:
                raise Interrupted("a transaction that writes to the journal is stuck")
            time.sleep(0.002)
            writers = set(writers).intersection(self._wire.value(_JOURNAL_WRITERS, (), deadline)[1])
        return int(end)

    def load(self, keys: Collection[Key]) -> list[Row]:
        rows = self._read_more(keys, ())[0]
        self._allow_for(len(keys))
        return rows

    def scan(self, scan: Scan[Any]) -> list[Any]:
        rows = self._read_more((), (scan,))[1][scan]
        self._allow_for(len(rows))
        return rows

    def stream(self, lookup: Lookup[T]) -> Iterator[T]:
        sql = mapping.lookup_sql(type(lookup), absent_parameters(lookup))
        name, size = f"earmark_{next(self._cursors) % 1000}", 2000
        parameters = [_encode((*astuple(lookup), self._now))] if "$1" in sql else []
        statements: list[Statement] = [(f"DECLARE {name} NO SCROLL CURSOR FOR {sql}", parameters)]
        while True:
            page = self._run([*statements, (f"FETCH {size} FROM {name}", ())])
            self._allow_for(page.ntuples)
            for number in range(page.ntuples):
                yield _decoded(lookup.returns, 0, page.get_value(number, 0))
            if page.ntuples < size:
                return
            statements = []

    def write(self, changes: Changes) -> None:
        self._wire.send(self._guarded(_write_statements(changes), ANY_MARGIN), self._deadline)

    def commit(self, changes: Changes) -> None:
        results = self._commit(writes := _write_statements(changes), changes.margin)
        if writes:
            self._loaded.new_version = results[-1].get_value(0, 0).decode()

    def rollback(self) -> None:
        if self._guess and not self._guess.unsent:
            with suppress(WrongGuess):
                self._await([], self._deadline)
        if self._wire.in_transaction:
            self._wire.run([("ROLLBACK", ())], time.monotonic() + _GRACE_SECONDS)

    def rig(self, clock: Micros | None, outage: bool, deadline: float) -> None:
        parameters = [None if clock is None else b"%d" % clock, b"%d" % outage]
        self._wire.run([(_RIG, parameters)], deadline)

    def durability(self) -> Durability:
        return durability_of(self._wire, self._deadline)

    def adopt(self, ledger_id: str) -> None:
        self._wire.run([(_ADOPT, [ledger_id.encode()])], self._deadline)

    def close(self) -> None:
        self._wire.close()

    def _allow_for(self, rows: int) -> None:
        """A rule that has read many rows works on them for long, and isn't a paused client."""
        if (before := self._rows_read) is not None:
            self._rows_read = before + rows
            if (seconds := self._rows_read // _ROWS_A_SECOND) > before // _ROWS_A_SECOND:
                silence = _millis(PAUSED_CLIENT_SECONDS + min(seconds, SLOW_SECONDS))
                self._run([(_MORE_SILENCE, [silence])])

    def _commit(self, writes: list[Statement], margin: int = 0) -> list[Any]:
        if self._is_replicated and not writes:
            writes = [(_WAIT_FOR_STANDBY, ())]
        deadline = max(self._deadline, time.monotonic() + _GRACE_SECONDS)
        return self._await(self._guarded([*writes, COMMIT], margin), deadline)

    def _run(self, statements: list[Statement]) -> Any:
        """The last result, within a transaction whose opening may not have been answered yet."""
        return self._await(self._guarded(statements, ANY_MARGIN), self._deadline)[-1]

    def _guarded(self, statements: list[Statement], margin: int) -> list[Statement]:
        if self._guess is None:
            return statements
        first, self._guess.unsent = [*self._guess.unsent, guard.check(margin)], []
        # Behind a check that fails, we and a pooler would take them for prepared.
        if any(self._wire.would_prepare(sql) for sql, _ in statements):
            self._await(first, self._deadline)
            return statements
        return [*first, *statements]

    def _await(self, statements: list[Statement], deadline: float) -> list[Any]:
        if (guess := self._guess) is None or guess.is_answered:
            return self._wire.run(statements, deadline)
        guess.is_answered = True
        opened, guarded, *results = self._wire.run(statements, deadline)
        self._loaded.header = self._opened(opened, guarded.get_value(0, 0))
        self._note_waits(opened, guess.locks)
        return results

    def _note_waits(self, opened: Any, locks: Mapping[str, bool]) -> None:
        if ids := set(msgspec.json.decode(opened.get_value(0, opened.nfields - 1))):
            self._loaded.waited_for = {name for name in locks if lock_id(name) in ids}
            self._last_wait = time.monotonic()

    def _opened(self, opened: Any, text: bytes | None) -> Header:
        is_standby, self._is_replicated = (opened.get_value(0, n) == b"t" for n in (0, 1))
        if is_standby:
            raise Interrupted("it is a standby, not the primary")
        header: Header = _decoded(Header, 0, text)
        return header.checked(self._address)

    def _read(self, opening: list[Any], keys: Collection[Key], scans: Collection[Scan[Any]]) -> Any:
        """Returns the opening's result."""
        self._guess, reads = None, _Reads(keys, scans)
        statements = [*opening, reads.statement(now=None)]
        opened, result = self._wire.run(statements, self._deadline)
        header = self._opened(opened, result.get_value(0, result.nfields - 1))
        self._now, versions = header.now, dict[Key, str]()
        self._loaded = Loaded(header, *reads.decode(result, versions), versions=versions)
        return opened

    def _read_more(
        self, keys: Collection[Key], scans: Collection[Scan[Any]]
    ) -> tuple[list[Row], dict[Scan[Any], list[Any]]]:
        reads = _Reads(keys, scans)
        return reads.decode(self._run([reads.statement(self._now)]), self._loaded.versions)


class _Reads:
    """Keys and scans, grouped so that one statement fetches them all."""

    def __init__(self, keys: Collection[Key], scans: Collection[Scan[Any]]) -> None:
        self._keys = sorted(keys_by_table(keys).items(), key=lambda item: item[0].table)
        alike = defaultdict(list)
        for scan in scans:
            alike[type(scan), absent_parameters(scan)].append(scan)
        self._scans = sorted(alike.items(), key=lambda item: item[0][0].sql_name)
        self._shape = (*(cls for cls, _ in self._keys), *(kind for kind, _ in self._scans))
        self._parameters = [_encode(keys) for _, keys in self._keys]
        self._parameters += [_encode([*map(astuple, scans)]) for _, scans in self._scans]

    def statement(self, now: Micros | None) -> Statement:
        """Without the time, it is a transaction's first read."""
        last = [] if now is None else [b"[%d]" % now]
        return mapping.read_sql(self._shape, now is None), [*self._parameters, *last]

    def decode(
        self, result: Any, versions: dict[Key, str]
    ) -> tuple[list[Row], dict[Scan[Any], list[Any]]]:
        columns = count()
        rows: list[Row] = []
        found: dict[Scan[Any], list[Any]] = {}
        for cls, _ in self._keys:
            for version, row in _decoded(cls, 1, result.get_value(0, next(columns))):
                rows.append(row)
                versions[cls.key_of(row)] = version
        for (kind, _), scans in self._scans:
            lists = _decoded(kind.returns, 2, result.get_value(0, next(columns)))
            found.update(pair for pair in zip(scans, lists, strict=True) if pair[1] is not None)
        return rows, found


def _write_statements(changes: Changes) -> list[Statement]:
    writes: dict[mapping.Write, list[Any]] = {}
    for cls, rows in rows_by_table(changes.deletes).items():
        writes[cls.table, "delete", cls, ()] = [cls.key_of(row)[1:] for row in rows]
    for cls, rows in rows_by_table(changes.inserts).items():
        sent, values = without_defaults(rows)
        writes[cls.table, "insert", cls, sent] = values
    for cls, changed, values in updates_by_table(changes.updates):
        writes[cls.table, "update", cls, changed] = values
    for cls, rows in rows_by_table(changes.additions).items():
        sent = columns_of(cls)[: len(cls.key_columns) + len(cls.added_columns)]
        # In one order for everybody, like locks.
        writes[cls.table, "add", cls, sent] = sorted(map(astuple, rows))
    if not writes and not changes.events:
        return []
    order = sorted(writes)
    # Larger batches send only lists, or there would be too many statements to prepare.
    is_small = len(events := changes.events) == 1
    shape = tuple((write, is_small and len(writes[write]) == 1) for write in order)
    given = [writes[write][0] if is_one else writes[write] for write, is_one in shape]
    parameters = [*map(_encode, (events[0] if is_small else events, *given))]
    return [(mapping.write_sql(is_small, shape), parameters)]


def _decoded(cls: type[Struct], depth: int, text: bytes | None) -> Any:
    try:
        return mapping.decoder(cls, depth).decode(text or b"null")
    except msgspec.MsgspecError as error:
        raise damaged(getattr(cls, "table", "the ledger"), error) from error


def _millis(seconds: float) -> bytes:
    return b"%d" % max(1, seconds * 1000)


def _lock_arrays(locks: Mapping[str, bool]) -> list[bytes]:
    """In one order for everybody, so that no two batches wait for each other."""
    in_order = sorted(locks)
    ids, exclusive = _encode([*map(lock_id, in_order)]), _encode([*map(locks.get, in_order)])
    return [b"{%b}" % ids[1:-1], b"{%b}" % exclusive[1:-1]]
