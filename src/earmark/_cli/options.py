"""The options that every command takes."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Group, Parameter

_SHARED = Group("Every command", sort_key=1)


@Parameter(name="*", group=_SHARED)
@dataclass(frozen=True, kw_only=True)
class Common:
    url: Annotated[
        str | None,
        Parameter(
            metavar="URL",
            help="The ledger: a file, postgresql://…, or http://… with EARMARK_TOKEN. Defaults to "
            "EARMARK_URL, then to a file in your data folder.",
        ),
    ] = None
    actor: Annotated[
        str | None,
        Parameter(
            metavar="NAME", help="Who you are. Defaults to EARMARK_ACTOR, then to your login name."
        ),
    ] = None
    json: Annotated[bool, Parameter(help="Print JSON, for errors too.")] = False


DEFAULTS = Common()

Amount = Annotated[str | None, Parameter(metavar="AMOUNT")]
Duration = Annotated[str | None, Parameter(metavar="DURATION")]
Moment = Annotated[str | None, Parameter(metavar="TIME")]
Name = Annotated[str | None, Parameter(metavar="NAME")]
Permissions = Annotated[list[str] | None, Parameter(metavar="ACTION:PREFIX")]
Words = Annotated[str | None, Parameter(metavar="TEXT")]
"""Values stay text until the library parses them, so that its checks and messages apply."""

JsonValue = Annotated[
    str, Parameter(allow_leading_hyphen=True, help="JSON, or `-` to read it from stdin.")
]
Most = Annotated[
    int, Parameter(alias="-n", metavar="N", help="At most this many. Defaults to 100.")
]
