"""A lead agent and a researcher on one budget, with LangChain on LangGraph.

Needs `earmark[langchain]`, `langchain-openai` and OPENAI_API_KEY. It spends at most 1 USD a day.
"""

from langchain.agents import create_agent
from langchain.tools import tool
from langchain_openai import ChatOpenAI

import earmark
from earmark.adapters.langchain import Budget

em = earmark.connect("team.db", actor="lead")
em.envelopes.ensure("team", cap="1", period="day")
budget = Budget(em, "team")
model = budget.model(ChatOpenAI(model="gpt-4o"))

researcher = create_agent(model, system_prompt="Answer in two sentences.")


@tool
@budget.tool(price=lambda rows: rows / 100)
def buy_data(rows: int) -> str:
    """Buy rows of market data, at a cent each."""
    return f"{rows} rows: tea sells best in winter."


@tool
@budget.tool(delegate="0.25")
def research(question: str) -> str:
    """Ask a researcher."""
    return researcher.invoke({"messages": question})["messages"][-1].text


@tool
@budget.tool(once="report:{customer}")
def send_report(customer: str, text: str) -> str:
    """Email the report to a customer."""
    print(f"Email to {customer}: {text}")
    return "Sent."


lead = create_agent(
    model,
    [buy_data, research, send_report],
    system_prompt="Do the job. If a tool is refused, find a cheaper way.",
)
job = "Buy 500 rows on tea sales, have them researched, and send acme the report."
print(lead.invoke({"messages": job})["messages"][-1].text)
print(f"Spent today: {em.status('team').spent} USD")
