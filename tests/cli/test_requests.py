from tests.support.waiting import in_background, until


def test_a_request_is_listed_and_approved_once(either_way, cli, client):
    assert cli("requests", "list") == "No request is waiting.\n"
    id = cli("requests", "ask", "proj", 500, "--reason", "launch", "--actor", "a", "-q").strip()
    assert 'a asked for 500.00 USD more in proj just now: "launch"' in cli("requests", "list")
    assert cli.run("requests", "show", id, "--wait", 0).status == 3
    approved = cli("requests", "approve", id, 300, "--note", "no more")
    assert 'test granted 300.00 USD, which raised proj: "no more"' in approved
    assert client.status("proj").available == 1300
    assert cli.json("requests", "show", id, "--wait", "1m")["granted"] == "300"
    assert "already approved" in cli.fails(5, "requests", "deny", id)
    assert (cli.json("requests", "list"), len(cli.json("requests", "list", "--all"))) == ([], 1)
    assert "--reason" in cli.fails(2, "requests", "ask", "proj", 1)


def test_an_agent_waits_for_the_answer_and_cannot_give_it(under_token, cli, client):
    under_token("a", "spend:proj")
    id = cli.json("requests", "ask", "proj", 5, "--reason", "x")["id"]
    assert "manage:proj" in cli.fails(3, "requests", "approve", id)
    client.requests.deny(id)

    in_background(lambda: client.requests.deny(until(client.requests.list)[0].id, note="enough"))
    status, out, _ = cli.run("requests", "ask", "proj", 6, "--reason", "y", "--wait", "2m")
    assert (status, out.splitlines()[-1]) == (3, '  lead denied it: "enough"')
