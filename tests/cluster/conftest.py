from tests.support.live import processes  # noqa: F401
