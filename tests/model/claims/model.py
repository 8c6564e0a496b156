"""Claims: every grant is kept, and those whose time has not passed are the holders."""

from dataclasses import dataclass
from datetime import datetime

from earmark import ClaimLost, Taken
from tests.model.freezes.model import under
from tests.model.outcomes import AnyOrder, Facts, refuse


@dataclass(eq=False)
class Grant:
    name: str
    actor: str
    fence: int
    slots: int
    lease: int
    since: datetime
    deadline: datetime | None
    expires_at: datetime | None = None
    given_up: bool = False

    def facts(self):
        names = ("actor", "fence", "since", "expires_at")
        return Facts(**{name: getattr(self, name) for name in names})


class Claims:
    def __init__(self, world):
        self.world, self.clock, self.reach = world, world.clock, world.reach
        self.grants, self.handles = [], []
        self.done_by = {}

    def is_live(self, grant):
        return not grant.given_up and self.clock.now < grant.expires_at

    def holders(self, name):
        return AnyOrder(each for each in self.grants if each.name == name and self.is_live(each))

    def fence(self, name):
        return sum(grant.name == name for grant in self.grants)

    def objections(self, name, actor, slots=1):
        yield from self.world.freezes.objections(name, actor, "claim")
        holders = self.holders(name)
        if name in self.done_by:
            self.reach("claim on what is done")
            yield Taken(name=name, done=True)
        elif len(holders) >= min([slots, *(holder.slots for holder in holders)]):
            self.reach("claim taken" if len(holders) >= slots else "a holder allows fewer slots")
            retry_at = min(holder.expires_at for holder in holders)
            yield Taken(name=name, done=False, holders=holders, retry_at=retry_at)

    def losses(self, handle, what):
        if handle and not self.is_live(grant := handle.grant):
            self.reach(f"{what} with a lost claim")
            handle.may_know_of_its_loss = True
            yield ClaimLost(name=grant.name, fence=grant.fence)

    def take(self, name, actor, lease, slots=1, max_runtime=None):
        self.reach("second slot", self.holders(name))
        deadline = max_runtime and self.clock.after(max_runtime)
        grant = Grant(name, actor, self.fence(name) + 1, slots, lease, self.clock.now, deadline)
        self.grants.append(grant)
        self.renew(grant)
        return ClaimHandle(self, grant, actor)

    def renew(self, grant):
        wanted = self.clock.after(grant.lease)
        grant.expires_at = min(wanted, grant.deadline or wanted)
        self.reach("renewal stops at max_runtime", grant.expires_at < wanted > self.clock.now)


class ClaimHandle:
    def __init__(self, claims, grant, actor):
        self._claims, self._actor = claims, actor
        self.grant = self.token = grant
        self.name = grant.name
        self.in_block = self.may_know_of_its_loss = False
        self._gave_up = None

    def facts(self):
        return Facts(name=self.grant.name, fence=self.grant.fence)

    def check(self):
        refuse(self._claims.losses(self, "check"))
        self._claims.renew(self.grant)

    def release(self):
        self._give_up("release")

    def done(self):
        if self._give_up("done"):
            self._claims.done_by[self.name] = self._actor

    def _give_up(self, how):
        """False if there was nothing left to do."""
        if self._gave_up in (how, "done"):
            return False
        refuse(self._claims.losses(self, how))
        self._gave_up, self.grant.given_up = how, True
        return True

    def __enter__(self):
        self.in_block = True
        return self

    def __exit__(self, kind, error, traceback):
        self.in_block = False
        if (kind is None and not self.grant.given_up) or self._claims.is_live(self.grant):
            self.release()


class ClaimCalls:
    @property
    def claims(self):
        return _Lookups(self.world.claims, self.actor)

    def claim(self, name, *, lease, slots=1, max_runtime=None):
        claims = self.world.claims
        refuse(claims.objections(name, self.actor, slots))
        claims.handles.append(claims.take(name, self.actor, lease, slots, max_runtime))
        return claims.handles[-1]

    def claim_any(self, names, *, slots=1, **terms):
        frozen = []
        for name in names:
            objections = list(self.world.claims.objections(name, self.actor, slots))
            if not objections:
                self.world.reach("claim_any skips a name", name != names[0])
                return self.claim(name, slots=slots, **terms)
            if not isinstance(objections[-1], Taken):
                frozen += objections
        refuse(frozen)
        self.world.reach("claim_any finds none")
        return None


class _Lookups:
    def __init__(self, claims, actor):
        self._claims, self._actor = claims, actor

    def resume(self, token):
        handle = ClaimHandle(self._claims, token, self._actor)
        handle.check()
        token.actor = self._actor
        self._claims.reach("resume")
        self._claims.handles.append(handle)
        return handle

    def reopen(self, name):
        self._claims.reach("reopen", name in self._claims.done_by)
        return self._claims.done_by.pop(name, None) is not None

    def get(self, name):
        claims, done_by = self._claims, self._claims.done_by.get(name)
        holders, fence = claims.holders(name), claims.fence(name)
        return Facts(name=name, fence=fence, holders=holders, done=bool(done_by), done_by=done_by)

    def list(self, prefix=None, *, done=False):
        names = sorted({grant.name for grant in self._claims.grants if under(prefix, grant.name)})
        return [each for each in map(self.get, names) if (each.done if done else each.holders)]
