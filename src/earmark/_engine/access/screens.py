"""Takes out of answers and refusals what lies outside a token's scope."""

from typing import Any

from msgspec.structs import replace

from earmark._results import Freeze, HoldInfo, Status
from earmark._results.planning import Briefing, BudgetRequest
from earmark._results.shared import Effect, Fact
from earmark._rules.shared.effect_start import Start
from earmark._rules.shared.facts import ProbeTurn
from earmark._rules.tokens import TokenRow
from earmark._values.amounts import show_amount
from earmark._values.names import is_under
from earmark._values.scopes import Scope, covers
from earmark.errors import Duplicate, EarmarkError, KeyConflict, NoRoom, Outdated


def screen_answer(answer: Any, token: TokenRow) -> Any:
    """A refusal from here undoes the rule, like one of its own."""
    scope = token.scope
    match answer:
        case HoldInfo():
            return answer
        case list():
            shown = (each for each in answer if _concerns(each, token))
            return [screen_answer(each, token) for each in shown]
        case Status():
            limits = tuple(each for each in answer.limits if scope.sees("spend", each.envelope))
            sources = tuple(each for each in answer.sources if scope.sees("spend", each.envelope))
            return replace(answer, limits=limits, sources=sources)
        case Briefing():
            return replace(answer, status=screen_answer(answer.status, token))
        case BudgetRequest():
            return replace(answer, raised=tuple(p for p in answer.raised if scope.sees("spend", p)))
        case Start():
            return _start(answer, scope)
        case Effect():
            return _effect(answer, scope)
        case Fact():
            return _fact(answer, scope)
        case ProbeTurn(fact=Fact() as fact):
            return replace(answer, fact=_fact(fact, scope))
    return answer


def screen_refusal(error: EarmarkError, scope: Scope) -> EarmarkError:
    if isinstance(error, NoRoom) and not scope.sees("spend", error.envelope):
        return _no_room_above(error, scope)
    if isinstance(error, Duplicate) and error.hold and not scope.sees("spend", error.hold.envelope):
        return KeyConflict(
            "That key already stands for a hold in another envelope of this tree. Use another "
            "key only if this is another job."
        )
    if isinstance(error, Outdated) and error.rests_on and not scope.sees("observe", error.rests_on):
        message = f"{error.name} is not known now: a fact that it rests on has lapsed."
        return Outdated(message, **vars(error) | {"rests_on": None})
    if isinstance(error, Duplicate) and error.effect:
        error.effect = _effect(error.effect, scope)
    return error


def _concerns(item: object, token: TokenRow) -> bool:
    if not isinstance(item, Freeze):
        return True
    own = token.scope.seen_prefixes()
    binds_it = item.actor is None or is_under(token.actor, item.actor)
    return any(
        covers(prefix, item.prefix, "act") or (binds_it and covers(item.prefix, prefix, "act"))
        for prefix in own
    )


def _start(start: Start, scope: Scope) -> Start:
    hold = start.hold
    if hold and start.run and not scope.allows("spend", hold.envelope):
        raise scope.refusal("This effect holds money in another envelope")
    seen = hold if hold and scope.sees("spend", hold.envelope) else None
    return replace(start, effect=_effect(start.effect, scope), hold=seen)


def _effect(effect: Effect, scope: Scope) -> Effect:
    is_foreign = effect.claim and not scope.sees("claim", effect.claim)
    return replace(effect, claim=None) if is_foreign else effect


def _fact(fact: Fact, scope: Scope) -> Fact:
    return replace(fact, based_on=tuple(n for n in fact.based_on if scope.sees("observe", n)))


def _no_room_above(error: NoRoom, scope: Scope) -> NoRoom:
    asked, available = (show_amount(n, error.unit) for n in (error.requested, error.available))
    holders = tuple(each for each in error.holders if scope.sees("spend", each.envelope))
    advice = "Ask for less" + (
        "" if "(max_hold)" in str(error) else ", wait, or request more budget"
    )
    padded = f", plus {show_amount(error.padding, error.unit)} of padding," if error.padding else ""
    return NoRoom(
        f"No room in {error.asked_in}: you asked for {asked} {error.unit}{padded} and a limit "
        "above it "
        f"leaves {available}. {advice}.",
        **vars(error) | {"cap": None, "spent": None, "reserved": None, "holders": holders},
    )
