"""The tools, in the order in which a model sees them."""

from earmark._mcp.tools import claims, effects, memory, requests, spending, status

TOOLS = {
    each.name: each
    for each in (
        status.status,
        spending.reserve,
        spending.commit,
        spending.release,
        spending.extend,
        spending.book,
        requests.request_budget,
        requests.await_request,
        claims.claim,
        claims.update_claim,
        effects.begin_once,
        effects.finish_once,
        memory.get_record,
        memory.put_record,
        memory.get_fact,
        memory.observe_fact,
    )
}
