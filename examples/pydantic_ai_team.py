"""A lead agent and a researcher on one budget, with Pydantic AI.

Needs `earmark[pydantic-ai]` and OPENAI_API_KEY. It spends at most 1 USD a day.
"""

import asyncio

from openai import AsyncOpenAI
from pydantic_ai import Agent

import earmark
from earmark.adapters.pydantic_ai import Budget

em = earmark.connect("team.db", actor="lead")
em.envelopes.ensure("team", cap="1", period="day")
budget = Budget(em, "team")
model = budget.model("gpt-4o", AsyncOpenAI())

researcher = Agent(model, instructions="Answer in two sentences.")
lead = Agent(model, instructions="Do the job. If a tool is refused, find a cheaper way.")


@lead.tool_plain
@budget.tool(price=lambda rows: rows / 100)
def buy_data(rows: int) -> str:
    """Buy rows of market data, at a cent each."""
    return f"{rows} rows: tea sells best in winter."


@lead.tool_plain
@budget.tool(delegate="0.25")
async def research(question: str) -> str:
    """Ask a researcher."""
    return (await researcher.run(question)).output


@lead.tool_plain
@budget.tool(once="report:{customer}")
def send_report(customer: str, text: str) -> str:
    """Email the report to a customer."""
    print(f"Email to {customer}: {text}")
    return "Sent."


job = "Buy 500 rows on tea sales, have them researched, and send acme the report."
print(asyncio.run(lead.run(job)).output)
print(f"Spent today: {em.status('team').spent} USD")
