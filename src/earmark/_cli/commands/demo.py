"""`earmark demo`"""

from earmark._cli.options import DEFAULTS, Common
from earmark._cli.terminal import stdout


def demo(*, common: Common = DEFAULTS) -> None:
    """Watch real processes race for a budget, a job and a ticket.

    It plays on a temporary ledger, unless --url names an empty one. EARMARK_URL is ignored.
    """
    from earmark._cli.demo import run_demo

    run_demo(stdout(), as_json=common.json, url=common.url)
