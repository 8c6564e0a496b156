"""Every planted fault: its name, how it breaks the source, and the test that must then fail."""

from typing import NamedTuple

from tests.planted_faults import wrappers
from tests.planted_faults.changes import ANYTHING, NO_OP, always, result, returns, through, unshared
from tests.planted_faults.edits import Force, Skip, Sql, Swap, Wrap


class Fault(NamedTuple):
    name: str
    edits: list
    test: str = "simulation/test_simulation.py"
    selection: str = "every_guarantee"
    """For pytest's -k."""


_UNSHARED_TREE = Wrap(
    "path_locks", result(lambda locks: tuple((unshared(name), mode) for name, mode in locks))
)

_BUDGETS_AND_ENGINE = [
    Fault("tree-lock", [_UNSHARED_TREE], "races/test_sixteen_processes.py", "postgres"),
    Fault(
        "delegation-lock",
        [Wrap("path_locks", result(wrappers.unshared_below_the_root))],
        "races/test_last_room.py",
        "one_delegation and postgres",
    ),
    Fault(
        "delegations-share-the-tree",
        [Swap("_lock_place", "delegations", always(()))],
        "races/test_turns.py",
        "two_delegations",
    ),
    Fault(
        "freeze-lock",
        [Swap("Batch._begin", "begin", through(wrappers.without_the_shared_ledger_lock))],
        "races/test_freeze.py",
        "in_flight",
    ),
    Fault(
        "insert-not-upsert",
        [Swap("write_sql", "_insert", through(wrappers.upsert_holds))],
        "races/test_one_key.py",
        "not_yet_committed",
    ),
    Fault(
        "receipts", [Force("_answer", "Receipt", False)], "failures/test_lost_replies.py", "top_up"
    ),
    Fault(
        "resend-joins-no-first-try",
        [Wrap("_resend_mark", returns(""))],
        "http/test_idempotency.py",
        "overtook",
    ),
    Fault(
        "an-answered-resend-is-final",
        [Swap("_using_up", "use_up", NO_OP)],
        "http/test_late_requests.py",
        "refused",
    ),
    Fault(
        "a-late-try-only-repeats",
        [Wrap("refuse_if_used_up", NO_OP)],
        "http/test_late_requests.py",
        "given_back",
    ),
    Fault(
        "keyless-resend",
        [Force("hold_under", "resent", False), Swap("hold_under", "peek", NO_OP)],
        "failures/test_lost_replies.py",
        "test_reserve",
    ),
    Fault(
        "journal-waits-for-writers",
        [Skip("PostgresConnection.journal_end", "sleep")],
        "races/test_journal_follower.py",
        "commits_later",
    ),
    Fault(
        "migration-lock",
        [Sql("set_up", "pg_advisory_xact_lock", "pg_advisory_xact_lock_shared")],
        "races/test_first_start.py",
        "postgres",
    ),
    Fault(
        "read-committed",
        [Sql("PostgresConnection.begin", "ISOLATION LEVEL READ COMMITTED", "")],
        "races/test_isolation_levels.py",
        "sees_the_freeze",
    ),
    Fault(
        "read-committed-to-migrate",
        [Sql("_begin_setting_up", "ISOLATION LEVEL READ COMMITTED", "")],
        "races/test_first_start.py",
        "serializable",
    ),
    Fault(
        "durable-commit",
        [Sql("_DURABLY", "synchronous_commit", "application_name")],
        "failures/test_server_crash.py",
        "",
    ),
    Fault(
        "cancelled-wait",
        [Force("Wire.run", "_CUT_SHORT", False)],
        "failures/test_replication.py",
        "cut_short",
    ),
    Fault(
        "wait-for-standby",
        [Sql("_WAIT_FOR_STANDBY", "pg_logical_emit_message", "concat")],
        "failures/test_replication.py",
        "cut_short or reader",
    ),
    Fault(
        "primary-only",
        [Skip("PostgresConnection._opened", "Interrupted")],
        "failures/test_replication.py",
        "demoted",
    ),
    Fault(
        "turnstile",
        [Swap("SqliteConnection._begin_writing", "enter", returns(False))],
        "races/test_turns.py",
        "gets_turns",
    ),
    Fault(
        "split-a-failed-batch",
        [Skip("Engine._fail_or_split", "_run")],
        "failures/test_batch_neighbours.py",
        "",
    ),
    Fault(
        "a-backlog-gets-more-time",
        [Swap("Engine._run", "note_failure", NO_OP)],
        "failures/test_backlog.py",
        "busy_lock",
    ),
    Fault(
        "a-late-loan-is-renewed",
        [Swap("in_time", "is_late", returns(False))],
        "failures/test_late_grants.py",
        "loan",
    ),
    Fault(
        "one-thread-in-the-queue",
        [Swap("Pool.use", "holds_every_lock", returns(False))],
        "failures/test_backlog.py",
        "one_thread",
    ),
    Fault(
        "give-back-on-cancel",
        [Skip("Link._wound_up", "_give_back")],
        "failures/test_cancellation.py",
        "given_back",
    ),
]

_SHARED_STATE = [
    Fault(
        "effect-lock",
        [Wrap("effect_lock", result(unshared))],
        "races/test_shared_in_flight.py",
        "two_reruns",
    ),
    Fault(
        "effect-key",
        [Swap("start_effect", "lapse_effect", result(wrappers.forget_that_it_is_done))],
        "failures/test_killed_runners.py",
        "after_the_report and sqlite",
    ),
    Fault(
        "doubt-after-a-crash",
        [Force("_start_again", "not_done", True)],
        "failures/test_killed_runners.py",
        "on_the_way and sqlite",
    ),
    Fault(
        "one-verifier",
        [Swap("_start_again", "verifier", lambda verifier: verifier and ANYTHING)],
        "races/test_shared_crowds.py",
        "one_caller_verifies and sqlite",
    ),
    Fault(
        "verdict-is-on-one-run",
        [Swap("end_run", "attempt", always(ANYTHING))],
        "failures/test_overtaken_requests.py",
        "verdict and sqlite",
    ),
    Fault(
        "resent-start",
        [Force("_start_again", "verifier runner", True)],
        "failures/test_shared_lost_replies.py",
        "test_an_effect and start",
    ),
    Fault(
        "only-the-latest-run-undoes",
        [Force("end_run", "runner request", True)],
        "failures/test_shared_lost_replies.py",
        "resent_not_done",
    ),
    Fault(
        "claim-lock",
        [Swap("claim_locks", "claim:", unshared), Swap("_locked", "claim:", unshared)],
        "races/test_shared_in_flight.py",
        "two_takers",
    ),
    Fault(
        "claim-any-lock",
        [Swap(None, "ALL_CLAIMS_LOCK", unshared)],
        "races/test_shared_in_flight.py",
        "two_takers_of_one_claim",
    ),
    Fault(
        "fence-check",
        [Force("held_slot", "fence secret_hash", True)],
        "failures/test_paused_holders.py",
        "taken_over and sqlite",
    ),
    Fault(
        "fenced-write",
        [Swap("write_record", "held_slot", NO_OP)],
        "races/test_shared_in_flight.py",
        "behind_a_takeover",
    ),
    Fault(
        "resent-claim",
        [Swap("take", "_already_taken", NO_OP)],
        "failures/test_shared_lost_replies.py",
        "takes_one_slot",
    ),
    Fault(
        "record-lock",
        [Wrap("record_lock", result(unshared))],
        "races/test_shared_in_flight.py",
        "reader_of_a_record",
    ),
    Fault(
        "record-version",
        [Force("check_version", "deleted version", True)],
        "races/test_shared_crowds.py",
        "two_edits and sqlite",
    ),
    Fault(
        "rate-lock",
        [Wrap("rate_lock", result(unshared))],
        "races/test_shared_in_flight.py",
        "last_turn",
    ),
    Fault(
        "facts-lock",
        [Swap(None, "FACTS_LOCK", unshared)],
        "races/test_shared_in_flight.py",
        "reader_of_a_fact",
    ),
    Fault(
        "probe-once",
        [Force("ask_to_probe", "probe_until", True)],
        "races/test_shared_crowds.py",
        "one_probe and answers and sqlite",
    ),
    Fault(
        "claim-heartbeat",
        [Swap("_Claiming._holding", "_keep_alive", NO_OP)],
        "races/test_heartbeat.py",
        "four_leases and sqlite",
    ),
    Fault(
        "run-heartbeat",
        [Swap("renew_run", "put", NO_OP)],
        "races/test_heartbeat.py",
        "four_leases and sqlite",
    ),
]

_CARDS = [
    Fault(
        "cards-share-the-tree",
        # Its two servers share a process, and would share the cached names.
        [_UNSHARED_TREE, Wrap("tree_locks", lambda cached: cached.__wrapped__)],
        "races/test_cards.py",
        "two_cards",
    ),
    Fault(
        "card-lock", [Wrap("_card_lock", result(unshared))], "races/test_cards.py", "mapped_while"
    ),
    Fault(
        "one-authorization-a-hold",
        [Swap("adopt", "_attach", through(lambda real, tx, hold, auth: hold))],
        "races/test_cards.py",
        "one_reservation and sqlite",
    ),
    Fault(
        "card-deadline",
        [Swap("Cards._answer_request", "timeout_at", through(lambda real, at: real(None)))],
        "races/test_cards.py",
        "store_locked and postgres and ledger",
    ),
    Fault(
        "late-card-grant",
        [Skip("Cards._withdraw", "_note")],
        "races/test_cards.py",
        "lands_after and sqlite",
    ),
]

_OWN_TABLES = [
    Fault(
        "row-is-free",
        [Swap("SharedTable.claim", "is_free", always(wrappers.sql_true))],
        "adapters/test_row_races.py",
        "wins_each_row and postgres",
    ),
    Fault(
        "inbox-row-is-free",
        [Swap("SharedTable.claim_any", "is_free", always(wrappers.sql_true))],
        "adapters/test_row_races.py",
        "handed_out_once and sqlite",
    ),
    Fault(
        "inbox-row-lock",
        [Swap("Rows.change_first", "_locking", through(wrappers.select_unlocked))],
        "adapters/test_row_races.py",
        "handed_out_once and postgres",
    ),
    Fault(
        "row-version",
        [Force("SharedTable.update", "count version", wrappers.sql_true)],
        "adapters/test_row_races.py",
        "no_update_is_lost and postgres",
    ),
    Fault(
        "row-fence",
        [Swap("SharedTable.update", "is_held_by", always(wrappers.sql_true))],
        "adapters/test_row_races.py",
        "paused_past and sqlite",
    ),
    Fault(
        "row-lock-before-the-clock",
        [Force("Rows.change", "postgresql", False)],
        "adapters/test_row_races.py",
        "during_the_wait",
    ),
]

_SERVER = [
    Fault(
        "revocation-lock",
        [
            Swap("RevokeToken", "LEDGER_LOCK", always("another")),
            Swap("revoke_token", "LEDGER_LOCK", always("another")),
        ],
        "races/test_access_in_flight.py",
        "revocation",
    ),
    Fault(
        "token-names-lock",
        [Swap(None, "TOKENS_LOCK", unshared)],
        "races/test_access_in_flight.py",
        "being_given_out",
    ),
    Fault(
        "request-decided-once",
        [Swap("find_request", "lock_tree", NO_OP)],
        "races/test_access_in_flight.py",
        "decided_once",
    ),
    Fault(
        "one-pending-request",
        [Force("ask", "amount delegation", False)],
        "races/test_access_in_flight.py",
        "ask_at_once",
    ),
    Fault(
        "credential-lock",
        [Wrap("credential_lock", result(unshared))],
        "races/test_access_in_flight.py",
        "being_granted",
    ),
    Fault(
        "rotation-waits-for-leases",
        [Swap("CredentialCalls._retire", "borrowers", always(()))],
        "http/test_secrets.py",
        "eight_workers",
    ),
    Fault(
        "later-rotation-wins",
        [Skip("switch_secret", "Stale")],
        "credentials/test_credentials.py",
        "slow_rotation and http-sqlite",
    ),
    Fault(
        "one-refresher",
        [Force("start_refresh", "_is_refreshing", True)],
        "credentials/test_credentials.py",
        "single_use and http-sqlite",
    ),
    Fault(
        "runner-is-one-agents",
        [Skip("guard_start_effect", "KeyConflict")],
        "http/test_scopes.py",
        "name_their_tries_alike",
    ),
    Fault(
        "idempotency-key",
        [Skip("_answer", "_answer_once")],
        "http/test_idempotency.py",
        "two_servers",
    ),
    Fault(
        "resend-to-a-server",
        [Swap("Remote._send_some", "request_id", always(None))],
        "http/test_between_client_and_server.py",
        "lost_reply and sqlite",
    ),
    Fault(
        "pending-frees-neighbours",
        [Swap("Api._many", "PENDING_AFTER_SECONDS", always(None))],
        "http/test_between_client_and_server.py",
        "no_neighbour",
    ),
    Fault(
        "remote-after-fork",
        [Swap("Remote.after_fork", "reconnect", NO_OP)],
        "http/test_between_client_and_server.py",
        "fork",
    ),
    Fault(
        "one-webhook-sender",
        [Force("take_delivery", "busy_until", False)],
        "http/test_webhooks.py",
        "two_servers",
    ),
    Fault(
        "streams-limit",
        [Skip("_Stream.__init__", "Overloaded")],
        "http/test_bad_requests.py",
        "test_streams",
    ),
]

_METERED = [
    Fault("metered-lock-runs", [_UNSHARED_TREE], "races/test_metered.py", "four_runs and postgres"),
    Fault(
        "metered-lock-reapers",
        [_UNSHARED_TREE],
        "races/test_metered.py",
        "four_reapers and postgres",
    ),
    Fault(
        "metered-deadline-under-lock",
        [Force("take_stop", "awaits_a_try", True)],
        "races/test_metered.py",
        "extension_in_flight",
    ),
    Fault(
        "reaper-lease",
        [Force("awaits_a_try", "next_try_at", True)],
        "races/test_metered.py",
        "in_progress and sqlite",
    ),
    Fault(
        "reaper-heartbeat",
        [Swap("renew_stop", "put", NO_OP)],
        "races/test_metered.py",
        "slow_stop and sqlite",
    ),
    Fault(
        "overage-before-grant",
        [Swap("admit", "accrue_before_grant", NO_OP)],
        "metered/test_accrual.py",
        "to_the_second and sqlite",
    ),
]

_USAGE_TABLES = [
    Fault(
        "source-tree-lock", [_UNSHARED_TREE], "usage_tables/test_crashes.py", "consumers_that_race"
    ),
    Fault(
        "source-bookmark",
        [Force("capture", "after bookmark", False)],
        "usage_tables/test_crashes.py",
        "paused_follower",
    ),
    Fault(
        "source-row-position",
        [Force("_Chunk._row_for", "position changed", False)],
        "usage_tables/test_crashes.py",
        "consumers_that_race",
    ),
    Fault(
        "slot-moves-last",
        [Sql("_PEEK", "pg_logical_slot_peek_binary_changes", "pg_logical_slot_get_binary_changes")],
        "usage_tables/test_crashes.py",
        "when_the_ledger_fails",
    ),
    Fault(
        "slot-gap",
        [Force("_Follower.step", "confirmed", True)],
        "usage_tables/test_postgres.py",
        "went_past_the_ledger",
    ),
]

_SAFE_DEFAULTS = [
    Fault(
        "block-renewal",
        [Swap("HoldHandle._enter", "_keep_alive", NO_OP)],
        "budgets/test_blocks.py",
        "outlives_its_ttl_keeps_its_room and sqlite",
    ),
    Fault(
        "doubt-on-entry",
        [Force("renew_hold", "doubt_on_expiry", False)],
        "budgets/test_blocks.py",
        "sqlite",
    ),
    Fault(
        "doubt-from-the-start",
        [Swap("BudgetCalls", "default_in_block", through(wrappers.release_on_expiry))],
        "budgets/test_blocks.py",
        "dies_in_a_block and sqlite",
    ),
    Fault(
        "unconfirmed-spend",
        [Swap("unconfirmed_part", "_reach", NO_OP)],
        "http/test_reach_of_spend.py",
        "huge_booking",
    ),
    Fault(
        "foreign-credit",
        [Skip("refuse_foreign_refund", "refusal")],
        "http/test_reach_of_spend.py",
        "refund_gives_back",
    ),
    Fault(
        "model-calls-see-each-others-holds",
        [Swap("Gauge.admits", "held", always(0))],
        "llm/test_fifty_agents.py",
        "sqlite and in_tasks",
    ),
    Fault(
        "model-calls-fit-their-holds",
        [Swap("Attempt.write_limits", "to_write", through(wrappers.write_no_limits))],
        "llm/test_limits.py",
        "fifty_callers",
    ),
]

_LOOPS = [
    Fault("loop-lock", [Swap("_lock_of", "loop:", unshared)], "loops/test_race.py", "postgres"),
    Fault(
        "pause-stops-reads",
        [Force("refuse_if_paused", "is_pause", False)],
        "loops/test_race.py",
        "sqlite",
    ),
]

_ONLY_SIMULATED = [
    Fault("resend-after-a-lost-reply", [Swap("Engine._run", "may_have_landed", always(False))]),
    Fault(
        "answer-after-the-commit",
        [Swap("Engine._run", "mark", through(wrappers.answer_if_interrupted))],
    ),
    Fault("cancelled-but-maybe-granted", [Force("Job.is_given_up", "resent", False)]),
    Fault("cancelled-spend-goes-on", [Wrap("Link.abandon", through(wrappers.withdraw_spend_too))]),
    Fault("spend-waits-on-disk", [Swap("Acting._record", "keep", NO_OP)]),
    Fault("spool-keeps-the-request-id", [Swap("Spool.send", "request_id", always(None))]),
    Fault("cap-to-the-last-place", [Swap("Gauge.admits", "held", lambda held: held - 1)]),
    Fault("growth-needs-room", [Swap("_grown", "admit_growth", NO_OP)]),
    Fault("ended-delegation", [Swap("_gauges_in_tree", "is_live", returns(True))]),
    Fault("room-without-a-sweeper", [Skip("expire_in_passing", "RunFirst")]),
    Fault("room-comes-back-once", [Wrap("settle", through(wrappers.give_room_back_again))]),
    Fault("only-the-last-attempt-releases", [Force("release", "attempt owners", False)]),
    Fault("frozen-replay", [Swap("_replay HOLD_REPLAYED", "refuse_if_frozen", NO_OP)]),
    Fault(
        "journal-has-releases",
        [
            Swap("release", "HOLD_RELEASED", always(None)),
            Swap(
                "release", "emit", through(lambda real, event, *rest: event and real(event, *rest))
            ),
        ],
    ),
    Fault("grant-as-asked", [Swap("reserve", "admit", result(lambda amount: amount // 2))]),
    Fault(
        "delegation-ends-on-time",
        [Wrap("_deadline", through(lambda real, tx, place, ttl: real(tx, place, ttl * 1000)))],
    ),
    Fault(
        "run-fits-every-period", [Swap("_admit", "read_gauges", result(lambda gauges: gauges[:1]))]
    ),
    Fault(
        "run-costs-until-its-stop",
        [Swap("confirm_stop", "book_until", through(wrappers.book_until_the_deadline))],
    ),
    Fault("replay-may-have-launched", [Force("MeteredHandle._end", "_may_have_launched", False)]),
    Fault("request-is-decided-once", [Skip("_pending", "AlreadySettled")]),
    Fault(
        "idempotent-time-ends",
        [Swap("_start_again", "idempotent", lambda time: time and time * 1000)],
    ),
    Fault("an-earlier-run-keeps-its-doubt", [Force("end_run", "doubted", False)]),
    Fault("strictest-slots", [Swap("ClaimRow.admits", "slots", always(float("inf")))]),
    Fault("bucket-holds-one-burst", [Swap("RateRow.refilled", "burst", lambda burst: 2 * burst)]),
    Fault("diagnosis-lapses", [Force("why_lapsed", "sightings expires_at", False)]),
    Fault("token-ends-with-its-lead", [Force("_state", "ancestors", False)]),
    Fault("token-scope", [Swap("guard_start_effect", "require", through(wrappers.let_anyone_act))]),
    Fault(
        "refresh-in-doubt",
        [Swap("start_refresh", "find_credential", through(wrappers.forget_a_lapsed_refresh))],
    ),
]

_ESTIMATES = [
    Fault("estimate-has-a-margin", [Wrap("_headroom", returns(10**20))]),
    Fault("estimate-is-added-to", [Swap("Workspace.take_changes", "is_guessed", always(False))]),
]

_CONTRACTS = [
    Fault("month-starts-on-its-day", [Swap("EnvelopeRow.counter_key", "start_day", always(1))]),
    Fault("limit-per-label", [Swap("_gauges_in_tree", "_read_gauge", through(wrappers.no_labels))]),
    Fault(
        "other-trees-lock",
        [Wrap("with_spend", through(wrappers.as_if_all_were_locked))],
    ),
    Fault("other-trees-admit", [Swap("_gauges_everywhere", "also", always(()))]),
    Fault(
        "other-trees-freeze",
        [Swap("admit", "refuse_if_frozen", through(wrappers.check_only_the_first))],
    ),
    Fault("also-of-the-named", [Wrap("_add same_tree", result(lambda templates: []))]),
    Fault("copies-after-a-chore", [Swap("run_chore", "follow_up", NO_OP)]),
    Fault("runs-in-other-trees", [Swap("MeteredRow.roots", "also", always(()))]),
    Fault("credit-key", [Swap("grant_credit", "get", NO_OP)]),
    Fault("credit-expires", [Swap("CreditRow.is_valid", "expires_at", always(None))]),
    Fault(
        "credit-is-revoked",
        [Swap(f"CreditRow.{each}", "revoked", always(False)) for each in ("state", "is_valid")],
    ),
    Fault("credits-in-order", [Swap("CreditRow.turn", "priority", always(0))]),
    Fault("allowance-first", [Swap("beyond_allowance", "_allowance", returns(0))]),
    Fault("expiry-before-a-draw", [Swap("_draw", "clear_overdue", NO_OP)]),
    Fault("credit-comes-back", [Swap("_give_back", "_payers", returns([]))]),
    Fault("rollover-maximum", [Swap("_room_to_roll", "_built_up", returns(0))]),
    Fault("top-up-key", [Swap("top_up", "is_repeat", returns(False))]),
    Fault("refund-key", [Swap("refund", "is_repeat", returns(False))]),
    Fault("approval-is-needed", [Swap("_what_fits", "approval_threshold", NO_OP)]),
    Fault("approval-is-marked-used", [Swap("use_approval", "put", NO_OP)]),
    Fault("approval-expires", [Swap("approve", "ttl", lambda ttl: ttl * 1000)]),
    Fault("approval-by-another", [Swap("_amount_to_grant", "_refuse_own", NO_OP)]),
    Fault("approval-as-agreed", [Wrap("_no_more_than_seen", always(lambda needed, *rest: needed))]),
    Fault("acting-within-scope", [Skip("admit acting_as_another", "acting_as_another")]),
    Fault(
        "plan-lock",
        [
            Swap("Apply.likely_locks", "LEDGER_LOCK", unshared),
            Swap("apply", "lock", NO_OP),
        ],
    ),
    Fault("plan-reaches-its-envelopes", [Swap("apply", "scan", returns([]))]),
    Fault("archived-grants-nothing", [Swap("_exceeded", "archived", always(False))]),
    Fault("month-is-closed-once", [Swap("close_month", "_closed", result(wrappers.emptied))]),
    Fault("late-spend-is-stated", [Wrap("Draft._corrections", returns(()))]),
]

_PAYMENTS_AND_FRONTS = [
    Fault("card-needs-room", [Swap("_what_fits purchase", "admit", NO_OP)]),
    Fault("latest-report-counts", [Force("fold", "is_news", False)]),
    Fault("room-stays-until-the-capture", [Swap(None, "awaits_capture", always(False))]),
    Fault("transaction-counts-once", [Force("take_news", "TransactionRow get", False)]),
    Fault("bill-replaces-its-days", [Wrap("_kept spans", through(wrappers.keep_every_day))]),
    Fault("commit-keeps-what-is-billed", [Force("commit", "billed", False)]),
    Fault("open-bill-lowers-nothing", [Wrap("_is_final BillRow", returns(True))]),
    Fault("late-booking-is-restated", [Swap("enter_booking", "note_booked", NO_OP)]),
    Fault("cancelled-task-gives-back", [Swap("run watch", "abandon", NO_OP)]),
    Fault("loop-never-blocks", [Swap("run watch", "submit", through(wrappers.block_anyway))]),
    Fault("server-keeps-the-request-id", [Swap("Api._begin", "own_request_id", returns(None))]),
    Fault("pending-is-no-answer", [Force("Remote._take", "pending", False)]),
    Fault("repeat-waits-for-delivery", [Force("_is_past", "delivered", True)]),
    Fault("loop-is-paused", [Swap("watch", "_too_many", NO_OP)]),
    Fault("doubt-is-settled-as-listed", [Skip("settle_hold", "stale_attempt")]),
    Fault("pruning-spares-a-name-in-use", [Wrap("_is_used_again", returns(False))]),
    Fault("pruning-keeps-the-fence", [Swap("_HAND_OVER", "raise_floor", NO_OP)]),
]

_ALSO_SIMULATED = [
    *("delegation-lock", "freeze-lock", "receipts", "keyless-resend"),
    *("an-answered-resend-is-final", "a-late-try-only-repeats"),
    *("give-back-on-cancel", "effect-lock", "effect-key", "doubt-after-a-crash"),
    *("only-the-latest-run-undoes", "claim-lock", "fence-check", "fenced-write"),
    *("resent-claim", "record-lock", "record-version", "rate-lock"),
    *("block-renewal", "doubt-on-entry", "doubt-from-the-start", "tree-lock"),
    *("shared-above-the-branch", "a-cap-binds", "added-above"),
    *("overage-before-grant", "claim-any-lock", "revocation-lock"),
]

_NO_ERROR = result(lambda sql: f"0 * ({sql} IS NULL)::integer")
_BRANCHES = "races/test_branches.py"
_GUESSES = "races/test_guesses.py"
_BRANCHES_AND_GUESSES = [
    Fault(
        "branch-lock",
        [Wrap("path_locks", result(wrappers.unshared_below_the_root))],
        _BRANCHES,
        "each_cap_holds",
    ),
    Fault(
        "shared-above-the-branch",
        [Wrap("path_locks", result(lambda locks: locks[-1:]))],
        _BRANCHES,
        "waits_for_work",
    ),
    Fault("a-cap-binds", [Swap("Place.branch", "binds", always(False))], _BRANCHES, "binds_the"),
    Fault("added-above", [Swap("_carry", "add", NO_OP)], _BRANCHES, "each_cap_holds"),
    Fault("parts-of-a-counter", [Sql("_addition", "excluded", "r")], _BRANCHES, "cap"),
    Fault(
        "written-counter",
        [Force("write_sql", "added_columns update", False)],
        _BRANCHES,
        "takes_in",
    ),
    Fault(
        "first-call-locks-little",
        [Swap("Prefetches.of", "nested_locks", returns(()))],
        _BRANCHES,
        "that_hangs",
    ),
    Fault(
        "guard-of-rows",
        [Wrap("_error_of_version", _NO_ERROR)],
        _GUESSES,
        "seen or settled_again",
    ),
    Fault("guard-of-scans", [Wrap("_error_of_scan", _NO_ERROR)], _GUESSES, "seen"),
    Fault("guard-of-counters", [Wrap("_error_of_amounts", _NO_ERROR)], _GUESSES, "last_room"),
    Fault("margin-of-a-cap", [Wrap("_headroom", returns(10**20))], _GUESSES, "last_room"),
    Fault(
        "margin-of-a-threshold", [Swap("_headroom", "alert_at", always(()))], _GUESSES, "the_sum"
    ),
    Fault(
        "margin-is-the-least",
        [Swap("Transaction.estimate", "min", always(lambda earlier, new: new))],
        _GUESSES,
        "tightest",
    ),
    Fault(
        "other-reads-are-exact",
        [Swap("Transaction.get", "added_columns", always(()))],
        _GUESSES,
        "model_call",
    ),
    Fault(
        "estimates-are-added",
        [Swap("Workspace.take_changes", "is_guessed", always(False))],
        _GUESSES,
        "spoils_no_guess",
    ),
    Fault(
        "versions-of-one-run",
        [Sql("VERSION", "pg_postmaster_start_time", "to_timestamp(0) + make_interval")],
        _GUESSES,
        "restored",
    ),
    Fault("guess-near-a-deadline", [Wrap("is_near_a_deadline", NO_OP)], _GUESSES, "may_have"),
    Fault("guard-of-time", [Sql("guard_sql", "BETWEEN 0 AND", "<>")], _GUESSES, "jumped"),
    Fault(
        "guard-before-the-writes",
        [Swap("PostgresConnection._guarded", "check", returns(("SELECT", ())))],
        _GUESSES,
        "never_began",
    ),
]

_CUSTOMERS_AND_TOOLS = [
    Fault("customers-lock", [_UNSHARED_TREE], "races/test_customers.py", "postgres"),
    Fault(
        "proxy-key",
        [Swap("command_for", "_key", result(unshared))],
        "races/test_proxy.py",
        "postgres",
    ),
]

RACED = {
    fault.name: fault
    for group in (
        _BUDGETS_AND_ENGINE,
        _SHARED_STATE,
        _CARDS,
        _OWN_TABLES,
        _SERVER,
        _METERED,
        _USAGE_TABLES,
        _SAFE_DEFAULTS,
        _BRANCHES_AND_GUESSES,
        _CUSTOMERS_AND_TOOLS,
        _LOOPS,
    )
    for fault in group
}
"""The faults that a race or failure test must catch."""
SIMULATED = {
    **{name: Fault(name, RACED[name].edits) for name in _ALSO_SIMULATED},
    **{fault.name: fault for fault in (*_ONLY_SIMULATED, *_ESTIMATES, *_CONTRACTS)},
    **{fault.name: fault for fault in _PAYMENTS_AND_FRONTS},
}
"""The faults that the simulator's short run must catch."""
EDITS = {name: fault.edits for name, fault in (RACED | SIMULATED).items()}
