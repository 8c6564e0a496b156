"""A lead agent and a researcher on one budget, with the OpenAI Agents SDK.

Needs `earmark[openai-agents]` and OPENAI_API_KEY. It spends at most 1 USD a day.
"""

import asyncio

from agents import Agent, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI

import earmark
from earmark.adapters.openai_agents import Budget

set_tracing_disabled(True)

em = earmark.connect("team.db", actor="lead")
em.envelopes.ensure("team", cap="1", period="day")
budget = Budget(em, "team")
model = budget.model("gpt-4o", AsyncOpenAI())

researcher = Agent("researcher", model=model, instructions="Answer in two sentences.")


@function_tool
@budget.tool(price=lambda rows: rows / 100)
def buy_data(rows: int) -> str:
    """Buy rows of market data, at a cent each."""
    return f"{rows} rows: tea sells best in winter."


@function_tool
@budget.tool(delegate="0.25")
async def research(question: str) -> str:
    """Ask a researcher."""
    return (await Runner.run(researcher, question)).final_output


@function_tool
@budget.tool(once="report:{customer}")
def send_report(customer: str, text: str) -> str:
    """Email the report to a customer."""
    print(f"Email to {customer}: {text}")
    return "Sent."


lead = Agent(
    "lead",
    model=model,
    instructions="Do the job. If a tool is refused, find a cheaper way.",
    tools=[buy_data, research, send_report],
)
job = "Buy 500 rows on tea sales, have them researched, and send acme the report."
print(asyncio.run(Runner.run(lead, job)).final_output)
print(f"Spent today: {em.status('team').spent} USD")
