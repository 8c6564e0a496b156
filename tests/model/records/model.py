"""Records: a list of versions for each name."""

from collections import defaultdict
from copy import copy

from earmark import NotFound, Stale
from tests.model.freezes.model import under
from tests.model.outcomes import AnyOrder, Facts, refuse


class Records:
    def __init__(self, world):
        self.world = world
        self.versions = defaultdict(list)
        self.reads = []

    def current(self, name):
        versions = self.versions[name]
        return versions[-1] if versions and not versions[-1].deleted else None

    def objections(self, name, expect):
        current = self.current(name)
        if current is None and expect:
            self.world.reach("stale, since it is gone")
            yield Stale(name=name, expected=expect)
        elif current and current.version != expect:
            self.world.reach("stale record")
            read = self.versions[name][expect - 1].value if 0 < expect < current.version else None
            who = {"version": current.version, "actor": current.actor}
            what = {"updated_at": current.updated_at, "changed": _changed(read, current.value)}
            yield Stale(name=name, expected=expect, **who, **what)


def _changed(old, new):
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return ()
    return AnyOrder(name for name in old | new if old.get(name, ...) != new.get(name, ...))


class RecordCalls:
    @property
    def records(self):
        return _Calls(self.world, self.actor)


class _Calls:
    def __init__(self, world, actor):
        self._world, self._records, self._actor = world, world.records, actor

    def get(self, name):
        if (current := self._records.current(name)) is None:
            raise NotFound
        self._records.reads.append(copy(current))
        return self._records.reads[-1]

    def put(self, name, value, *, expect, claim=None):
        refuse(self._barriers(name, claim), self._records.objections(name, expect))
        self._world.reach("record made again", not expect and self._records.versions[name])
        self._world.reach("write under a claim", claim)
        return self._append(name, value)

    def update(self, name, fn, *, default=..., claim=None):
        if current := self._records.current(name):
            return self.put(name, fn(current.value), expect=current.version, claim=claim)
        if default is ...:
            raise NotFound
        return self.put(name, fn(default), expect=0, claim=claim)

    def delete(self, name, *, expect, claim=None):
        missing = [] if self._records.current(name) else [NotFound()]
        refuse(self._barriers(name, claim), self._records.objections(name, expect), missing)
        self._world.reach("record deleted")
        self._append(name, None, deleted=True)

    def erase(self, name):
        if not self._records.versions[name]:
            raise NotFound
        self._world.reach("record erased")
        if self._records.current(name):
            self._append(name, None, deleted=True)
        for version in self._records.versions[name]:
            version.value = None

    def history(self, name, *, limit=1000):
        if not self._records.versions[name]:
            raise NotFound
        return self._records.versions[name][-limit:]

    def list(self, prefix=None):
        names = sorted(name for name in self._records.versions if under(prefix, name))
        return list(filter(None, map(self._records.current, names)))

    def _barriers(self, name, claim):
        yield from self._world.freezes.objections(name, self._actor, "write")
        yield from self._world.claims.losses(claim, "write")

    def _append(self, name, value, *, deleted=False):
        versions = self._records.versions[name]
        stamp = {"version": len(versions) + 1, "actor": self._actor}
        versions.append(
            Facts(
                name=name, value=value, deleted=deleted, updated_at=self._world.clock.now, **stamp
            )
        )
        return versions[-1]
