import { money } from "../amounts.js";
import { confirmChange } from "../dialog.js";
import { h } from "../dom.js";
import { button, empty, left, name, table, tag } from "../parts.js";

const COLUMNS = [
  ["Envelope"],
  ["Held by"],
  ["Amount", "num"],
  ["Expires", "num"],
  ["Settle", "actions"],
];

export const holds = {
  id: "holds",
  title: "Open holds",
  link: "Holds",
  area: "wide",
  isFor: (scope) => scope.sees("spend"),
  load: ({ api }, { most }) => api.list("holds/list", { state: "open" }, most),
  view: ({ items }, session) => ({
    body: items.length
      ? table(
          "Holds",
          COLUMNS,
          items.map((hold) => row(hold, session)),
        )
      : empty("No money is held."),
  }),
};

function row(hold, session) {
  const purpose = hold.note ?? hold.key ?? hold.kind;
  const isInDoubt = hold.state === "in_doubt";
  return {
    key: hold.id,
    cells: [
      [name(hold.envelope), purpose && h("div.detail", name(purpose))],
      name(hold.actor),
      money(hold.amount, hold.unit),
      isInDoubt ? tag("in doubt", "warn") : hold.expires_at && left(hold.expires_at, session.now),
      settleButtons(hold, session, "quiet"),
    ],
  };
}

export function maySettle({ actor, envelope }, { scope, me }) {
  return scope.allows(actor === me.actor ? "spend" : "manage", envelope);
}

export function settleButtons(hold, session, kind) {
  if (!maySettle(hold, session)) return null;
  const about = `${money(hold.amount, hold.unit)} held by ${hold.actor}`;
  return h(
    "div.buttons",
    button("Commit", () => commit(session, hold), { about, kind }),
    button("Release", () => release(session, hold), { about, kind }),
  );
}

const facts = (hold) => [
  ["Hold", hold.id],
  ["Held by", hold.actor],
  ["Envelope", hold.envelope],
  ["Amount", money(hold.amount, hold.unit)],
  ["Key", hold.key],
  ["Note", hold.note],
];

function commit(session, hold) {
  confirmChange(session, {
    title: "Commit this hold",
    facts: facts(hold),
    effect: "This books what was spent, and frees the rest.",
    fields: [
      {
        name: "actual",
        label: `Spent in ${hold.unit}`,
        inputmode: "decimal",
        placeholder: hold.amount,
        hint: "Leave it empty to book the whole hold as an estimate.",
      },
    ],
    verb: "Commit",
    operation: "commit",
    body: { id: hold.id },
    done: ({ actual, unit, envelope }) => `Committed ${money(actual, unit)} in ${envelope}.`,
  });
}

function release(session, hold) {
  confirmChange(session, {
    title: "Release this hold",
    facts: facts(hold),
    effect:
      "Other agents can take its room at once. Release it only if nothing was spent or will be.",
    verb: "Release",
    isGrave: true,
    operation: "release",
    body: { id: hold.id },
    done: ({ state, amount, unit, envelope }) =>
      state === "released"
        ? `Released ${money(amount, unit)} in ${envelope}.`
        : `That hold was already ${state}.`,
  });
}
