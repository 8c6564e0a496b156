"""Whether a ledger in PostgreSQL would survive a crash."""

from earmark._rules.base import Durability
from earmark._stores.postgres.wire import Wire

_SETTINGS = """SELECT json_build_array(
    current_setting('fsync'), current_setting('full_page_writes'),
    current_setting('synchronous_commit'), current_setting('synchronous_standby_names'),
    (SELECT count(*) FROM pg_class
        WHERE relnamespace = 'earmark'::regnamespace AND relpersistence <> 'p'))"""


def durability_of(wire: Wire, deadline: float) -> Durability:
    fsync, full_pages, commits, standbys, unlogged = wire.value(_SETTINGS, (), deadline)
    faults = {
        "fsync is off": fsync != "on",
        "full_page_writes is off": full_pages != "on",
        "some of its tables are unlogged": unlogged,
    }
    commits = "on for earmark's own commits" if commits in ("off", "local") else commits
    copies = "a synchronous standby" if standbys else "no synchronous standby"
    settings = f"PostgreSQL with fsync {fsync}, synchronous_commit {commits}, and {copies}"
    return Durability(settings, [fault for fault, is_so in faults.items() if is_so])
