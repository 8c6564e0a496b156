"""The changes that are too long for a line of the catalog. `real` is the function they replace."""

import sys

from tests.planted_faults.changes import beside, unshared


def _replace(row, **changes):
    from msgspec.structs import replace

    return replace(row, **changes)


def upsert_holds(real, cls, table, *rest):
    upsert = " ON CONFLICT (id) DO UPDATE SET envelope = excluded.envelope"
    return real(cls, table, *rest) + (upsert if table == "holds" else "")


def answer_if_interrupted(real, jobs, why, *, resent):
    if resent and type(sys.exception()).__name__ == "Interrupted":
        beside(real, "finish")(jobs)
    real(jobs, why, resent=resent)


def withdraw_spend_too(real, link, flow, job):
    if job.command.operation.is_grant:
        real(link, flow, job)
    else:
        job.withdrawn = True


def give_room_back_again(real, tx, before, place, *rest, **options):
    hold = real(tx, before, place, *rest, **options)
    if before.state != "committed" and before.held != before.amount:
        move = beside(real, "Move")(hold.granted_at, hold.payer, held=before.held - before.amount)
        beside(real, "post")(tx, place, move)
    return hold


def release_on_expiry(real, option, default):
    return real(option, "release" if option == "on_expire" else default)


def book_until_the_deadline(real, until):
    return real(min(until, real.__self__.row.deadline))


def forget_that_it_is_done(effect):
    return _replace(effect, state="not_done") if effect.state == "done" else effect


def let_anyone_act(real, verb, name):
    if verb != "act":
        real(verb, name)


def forget_a_lapsed_refresh(real, tx, name):
    row = real(tx, name)
    return _replace(row, refresher=None) if tx.now >= (row.refresh_until or 0) else row


def sql_true(*arguments):
    import sqlalchemy

    return sqlalchemy.true()


def select_unlocked(real, where, **options):
    import sqlalchemy

    return sqlalchemy.select(*real.__self__._table.primary_key).where(where)


def no_labels(real, tx, envelope, ceiling, at, payer, labels, growth):
    return real(tx, envelope, ceiling, at, payer, {}, growth)


def check_only_the_first(real, tx, path):
    if ("freeze", "") not in tx.steps:
        tx.steps["freeze", ""] = None
        real(tx, path)


def as_if_all_were_locked(real, tx, place, labels, also):
    if also:
        tx._space.locks = None
    return real(tx, place, labels, also)


def unshared_below_the_root(locks):
    return locks[0], *((unshared(name), mode) for name, mode in locks[1:])


def without_the_shared_ledger_lock(real, locks, *arguments, **options):
    """Only the store gets fewer, since a rule that misses the lock would never be decided."""
    fewer = {name: exclusive for name, exclusive in locks.items() if name or exclusive}
    return real(fewer, *arguments, **options)


def emptied(mapping):
    mapping.clear()
    return mapping


def write_no_limits(to_write, *arguments):
    return to_write(*arguments)._replace(output=0, tool_uses=0)


def keep_every_day(real, totals, statement):
    return totals.copy()


def block_anyway(real, job, may_block):
    real(job, may_block=True)
