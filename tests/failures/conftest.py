from tests.support.live import lead, long_timeout, processes, relay  # noqa: F401
