from tests.support.live import lead, long_timeout, outbox, processes, relay  # noqa: F401
