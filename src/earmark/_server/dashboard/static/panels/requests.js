import { money } from "../amounts.js";
import { confirmChange } from "../dialog.js";
import { h } from "../dom.js";
import { ago, button, empty, icon, name, scroller } from "../parts.js";
import { isUnder } from "../scope.js";

export const requests = {
  id: "requests",
  title: "Budget requests",
  link: "Requests",
  area: "decisions",
  urgent: true,
  isFor: (scope) => scope.sees("spend"),

  async load(session, { most }) {
    const list = await session.api.list("requests/list", { state: "pending" }, most);
    const decide = async (each) => ({ ...each, isMine: await mayDecide(each.envelope, session) });
    return { ...list, items: await Promise.all(list.items.map(decide)) };
  },

  view: ({ items }, session) => ({
    body: items.length
      ? scroller(
          "Requests",
          h(
            "ul.items",
            items.map((request) => row(request, session)),
          ),
        )
      : empty(icon("check"), "No agent is asking for more."),
  }),
};

// More for a delegation comes out of the envelope above it, so that is what must be managed.
async function mayDecide(path, { api, scope }) {
  if (scope.allows("manage", path.split("/")[0])) return true;
  const managed = scope.prefixes("manage").filter((prefix) => isUnder(path, prefix));
  const statuses = await Promise.all(managed.map((envelope) => api.find("status", { envelope })));
  return statuses.some((status) => status && !status.delegated);
}

function row(request, session) {
  const amount = money(request.amount, request.unit);
  const about = `${amount} for ${request.actor}`;
  return h(
    "li",
    { key: request.id },
    h("div.lead", h("strong", amount), h("span.muted", ago(request.asked_at, session.now))),
    h("p.muted", name(request.actor), " in ", name(request.envelope)),
    h("blockquote", name(request.reason)),
    request.isMine &&
      h(
        "div.buttons",
        button("Approve", () => approve(session, request), { about, kind: "primary" }),
        button("Deny", () => deny(session, request), { about }),
      ),
  );
}

const NOTE = { name: "note", label: "Note", hint: "The agent reads this." };

const facts = (request) => [
  ["Agent", request.actor],
  ["Envelope", request.envelope],
  ["Asks for", money(request.amount, request.unit)],
  ["Reason", request.reason],
];

function approve(session, request) {
  const label = `Amount in ${request.unit}`;
  confirmChange(session, {
    title: "Approve this request",
    facts: facts(request),
    effect: "This tops up each limit that is in the agent's way, for the current period only.",
    fields: [
      { name: "amount", label, value: request.amount, inputmode: "decimal", required: true },
      NOTE,
    ],
    verb: "Approve",
    operation: "requests/approve",
    body: { id: request.id },
    done: ({ granted, unit, actor }) => `Granted ${actor} ${money(granted, unit)}.`,
  });
}

function deny(session, request) {
  confirmChange(session, {
    title: "Deny this request",
    facts: facts(request),
    effect: "No cap changes. The agent may ask again.",
    fields: [NOTE],
    verb: "Deny",
    isGrave: true,
    operation: "requests/deny",
    body: { id: request.id },
    done: ({ actor }) => `Denied the request of ${actor}.`,
  });
}
