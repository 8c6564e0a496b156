"""The settings of a meter that are the same for all of its calls."""

from msgspec import Struct

from earmark._values.amounts import Amount, Units, parse_amount
from earmark._values.names import parse_name
from earmark._values.times import Duration, parse_duration
from earmark._wire.arguments import maybe_count, parse_count

DEFAULT_OUTPUT_LIMIT = 4096
DEFAULT_RATE_WAIT = "60s"


class Terms(Struct, frozen=True):
    default_output_limit: int
    shrink_to: int | None
    unseen_input_tokens: int | None
    allowance: Units | None
    rate: str | None
    rate_wait: Duration


def parse_terms(
    *,
    default_output_limit: int = DEFAULT_OUTPUT_LIMIT,
    shrink_to: int | None = None,
    unseen_input_tokens: int | None = None,
    allowance: Amount | None = None,
    rate: str | None = None,
    rate_wait: Duration = DEFAULT_RATE_WAIT,
) -> Terms:
    parse_duration(rate_wait, "rate_wait", allow_zero=True)
    return Terms(
        parse_count(default_output_limit, "default_output_limit", least=1),
        maybe_count(shrink_to, "shrink_to"),
        maybe_count(unseen_input_tokens, "unseen_input_tokens", least=0),
        None if allowance is None else parse_amount(allowance, "allowance"),
        None if rate is None else parse_name(rate, "rate"),
        rate_wait,
    )
