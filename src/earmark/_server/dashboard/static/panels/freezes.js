import { confirmChange } from "../dialog.js";
import { h } from "../dom.js";
import { ago, button, icon, name, scroller } from "../parts.js";
import { EVERYTHING } from "../scope.js";

export const freezes = {
  id: "freezes",
  title: "Frozen",
  area: "notices",
  onlyWithItems: true,
  isFor: () => true,
  load: async ({ api }) => ({ items: await api.get("freezes") }),
  view: ({ items }, session) => ({
    body: scroller(
      "Freezes",
      h(
        "ul.items",
        items.map((freeze) => row(freeze, session)),
      ),
    ),
  }),
};

function target({ prefix, actor }) {
  return `${prefix === EVERYTHING ? "everything" : prefix}${actor ? ` for ${actor}` : ""}`;
}

function row(freeze, session) {
  return h(
    "li",
    { key: `${freeze.prefix}\n${freeze.actor}` },
    icon("freeze"),
    h(
      "div",
      h("strong", name(`${freeze.frozen_by} froze ${target(freeze)}`)),
      h(
        "div.muted",
        ago(freeze.frozen_at, session.now),
        freeze.reason && [" · ", name(freeze.reason)],
      ),
    ),
    session.scope.allows("manage", freeze.prefix) &&
      button("Thaw", () => thawDialog(session, freeze), { about: target(freeze) }),
  );
}

export function freezeDialog(session, prefix) {
  const mayAll = session.scope.allows("manage", EVERYTHING);
  confirmChange(session, {
    title: "Freeze",
    effect:
      "Nothing new is granted there until it is thawed. Agents can still settle what they hold.",
    fields: [
      {
        name: "prefix",
        label: "Name",
        value: prefix,
        required: true,
        hint: `An envelope or another name, with all below it.${mayAll ? " * is everything." : ""}`,
      },
      { name: "actor", label: "Only for this actor", placeholder: "Every actor" },
      { name: "reason", label: "Reason", hint: "Refused agents read this." },
    ],
    verb: "Freeze",
    isGrave: true,
    operation: "freeze",
    done: (freeze) => `Froze ${target(freeze)}.`,
  });
}

function thawDialog(session, freeze) {
  confirmChange(session, {
    title: "Thaw",
    facts: [
      ["Frozen", target(freeze)],
      ["By", freeze.frozen_by],
      ["Reason", freeze.reason],
    ],
    effect: "Agents can reserve, claim and act there again, unless another freeze covers it.",
    verb: "Thaw",
    operation: "thaw",
    body: { prefix: freeze.prefix, actor: freeze.actor ?? EVERYTHING },
    done: (was) => (was ? `Thawed ${target(freeze)}.` : "That freeze was already lifted."),
  });
}
