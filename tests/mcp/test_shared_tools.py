import pytest


def test_work_is_claimed_by_one_agent_at_a_time(agent):
    a, b = agent("a"), agent("b")
    token = a("claim", name="ticket/1")["token"]
    assert "taken by a" in b.refused("Taken", "claim", name="ticket/1")
    a("update_claim", token=token, action="release")
    b("update_claim", token=b("claim", name="ticket/1")["token"], action="done")
    assert a.refused("Taken", "claim", name="ticket/1").endswith("Pick other work.")
    assert "from `claim`" in a.refused("Invalid", "update_claim", token="1", action="renew")


def test_a_claim_lasts_only_while_the_model_renews_it(agent, clock):
    a, b = agent("a"), agent("b")
    token = a("claim", name="ticket/1")["token"]
    clock.advance("9m")
    a("update_claim", token=token, action="renew")
    clock.advance("9m")
    b.refused("Taken", "claim", name="ticket/1")
    clock.advance("2m")
    assert b("claim", name="ticket/1")["fence"] == 2
    assert "b has it now" in a.refused("ClaimLost", "update_claim", token=token, action="done")
    a.refused("ClaimLost", "put_record", name="ticket/1", value=1, expect=0, claim=token)
    a.refused("ClaimLost", "begin_once", key="send:1", claim=token)


def test_a_job_is_done_once_and_the_library_gets_its_result(agent, lead):
    a, b = agent("a"), agent("b")
    begun = a("begin_once", key="send:1", claim=a("claim", name="ticket/1")["token"])
    assert begun["go_ahead"]
    for caller in (a, b):
        caller.refused("InProgress", "begin_once", key="send:1")
    b.refused("Forbidden", "finish_once", key="send:1", run=begun["run"], outcome="not_done")
    waiting = b.start("begin_once", key="send:1", wait="50s")
    ended = a("finish_once", key="send:1", run=begun["run"], outcome="done", result={"id": "m1"})
    assert (ended["state"], ended["id"]) == ("done", begun["id"])
    later = waiting.result().structured_content
    assert (later["go_ahead"], later["result"]) == (False, {"id": "m1"})
    assert lead.act("send:1", lambda act: pytest.fail("It ran again.")) == {"id": "m1"}
    lead.effects.erase("send:1")
    assert "Don't do it again" in b.refused("AlreadySettled", "begin_once", key="send:1")


def test_a_job_with_no_answer_stays_in_doubt_until_its_runner_knows(agent, clock):
    a, b = agent("a"), agent("b")
    run = a("begin_once", key="send:1")["run"]
    assert a("finish_once", key="send:1", run=run, outcome="unknown")["state"] == "in_doubt"
    assert "`finish_once`" in b.refused("InDoubt", "begin_once", key="send:1")
    assert a("finish_once", key="send:1", run=run, outcome="not_done")["state"] == "not_done"

    second = b("begin_once", key="send:1")["run"]
    assert a("finish_once", key="send:1", run=run, outcome="not_done")["state"] == "running"
    clock.advance("11m")
    assert "went silent" in a.refused("InDoubt", "begin_once", key="send:1")
    assert b("finish_once", key="send:1", run=second, outcome="done")["state"] == "done"
    assert not a("begin_once", key="send:1")["go_ahead"]
    missing = a.refused("NotFound", "finish_once", key="send:2", run=run, outcome="done")
    assert "`begin_once`" in missing


def test_a_record_changes_only_from_the_version_that_was_read(agent):
    a, b = agent("a"), agent("b")
    assert "expect 0" in a.refused("NotFound", "get_record", name="ticket/1")
    for version, value in enumerate([{"state": "open"}, "123", '{"a": 1}', None]):
        assert a("put_record", name="ticket/1", value=value, expect=version)["version"] > version
        assert b("get_record", name="ticket/1")["value"] == value
    assert "`get_record`" in b.refused("Stale", "put_record", name="ticket/1", value=2, expect=1)


def test_a_fact_is_shared_until_it_is_old_and_a_dispute_shows(agent, clock):
    a, b = agent("a"), agent("b")
    a("observe_fact", name="browser/in", value=True, source="cookie")
    seen = b("get_fact", name="browser/in")
    assert (seen["value"], seen["actor"], seen["source"]) == (True, "a", "cookie")
    assert "disagree" in b("observe_fact", name="browser/in", value=False)["message"]
    clock.advance("2m")
    assert "`observe_fact`" in a.refused("Outdated", "get_fact", name="browser/in", max_age="1m")
