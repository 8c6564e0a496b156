"""What an agent that holds only a token can do to a run."""

from contextlib import ExitStack

import pytest

import earmark
from tests.support.ledgers import figures, kinds


@pytest.fixture
def admin(server):
    with earmark.connect(server.url, token=server.token) as em:
        for path in ("p", "p/a", "q"):
            em.envelopes.set(path, cap=100)
        yield em
        assert em.audit().problems == []


@pytest.fixture
def agent(server, admin):
    with ExitStack() as cleanup:

        def connected(name, *allow):
            token = admin.tokens.create(name, list(allow)).token
            return cleanup.enter_context(earmark.connect(server.url, token=token))

        yield connected


def run(em, path="p", **options):
    return em.metered.reserve(path, 10, "5h", reaper="gpu", **options)


def test_the_owner_can_ask_for_a_stop_but_not_free_the_room(admin, agent):
    owner = agent("owner", "spend:p")
    hold = run(owner)
    [ahead] = owner.holds.list()
    for id in (hold.id, ahead.id):
        for call in (owner.release, owner.commit):
            with pytest.raises(earmark.Invalid, match="metered"):
                call(id)
    for call in (
        hold.confirm,
        lambda: hold.confirm(never_ran=True),
        lambda: owner.holds.adjust(ahead.id, 0),
        lambda: owner.metered.reap({"gpu": lambda hold: True}),
        owner.metered.reapers,
    ):
        with pytest.raises(earmark.Forbidden):
            call()
    hold.extend("6h")
    with pytest.raises(earmark.NotDone), hold:
        raise earmark.NotDone
    assert (hold.state, figures(admin, "p")) == ("stopping", (0, 60, 40))
    assert "metered.stop_asked" in kinds(owner, subject=hold.id)

    agent("reaper", "manage:*").metered.reap({"gpu": lambda hold: True})
    assert figures(admin, "p") == (0, 0, 100)


def test_a_neighbour_cannot_stop_extend_or_adopt_it(admin, agent):
    hold, neighbour = run(agent("owner", "spend:p"), key="job"), agent("neighbour", "spend:p")
    theirs = neighbour.metered.get(hold.id)
    for call in (theirs.stop, lambda: theirs.extend("6h"), lambda: run(neighbour, key="job")):
        with pytest.raises(earmark.Forbidden, match="is owner's"):
            call()
    with pytest.raises(earmark.KeyConflict) as conflict:
        run(agent("below", "spend:p/a"), "p/a", key="job")
    assert hold.id not in str(conflict.value)
    assert run(neighbour, labels={"metered": hold.id}).id != hold.id
    assert len({each.labels["metered"] for each in admin.holds.list()}) == 2
    assert admin.metered.get(hold.id).state == "running"


def test_a_token_stays_in_its_envelope(admin, agent, clock):
    hold, stranger = run(admin), agent("stranger", "manage:q")
    own = run(stranger, "q")
    clock.advance("6h")
    admin.sweep()
    for call in (
        lambda: run(stranger),
        lambda: stranger.metered.get(hold.id),
        lambda: stranger.metered.list("p"),
        lambda: stranger.journal(hold.id),
        lambda: stranger.metered.reap({"gpu": bool}),
    ):
        with pytest.raises(earmark.Forbidden):
            call()
    assert [each.id for each in stranger.metered.list()] == [own.id]
    for kind in ("metered", "alert.unreaped"):
        assert [event.data["id"] for event in stranger.journal(kind=kind)] == [own.id]
    own.confirm()
    assert figures(admin, "q") == (60, 0, 40)
