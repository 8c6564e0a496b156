import { money } from "../amounts.js";
import { confirmChange } from "../dialog.js";
import { h } from "../dom.js";
import { ago, button, empty, icon, name, scroller } from "../parts.js";
import { maySettle, settleButtons } from "./holds.js";

const EFFECTS_PER_PAGE = 50;
const NONE = { items: [], more: false };

export const doubts = {
  id: "doubts",
  title: "In doubt",
  link: "In doubt",
  area: "decisions",
  urgent: true,
  isFor: (scope) => scope.sees("act") || scope.sees("spend"),

  /** Each item is an effect, a hold, or an effect with its hold. */
  async load({ api, scope }, { most }) {
    const query = { state: "in_doubt" };
    const [effects, holds] = await Promise.all([
      scope.sees("act") ? api.list("effects/list", query, most, EFFECTS_PER_PAGE) : NONE,
      scope.sees("spend") ? api.list("holds/list", query, most) : NONE,
    ]);
    async function withHold(effect) {
      const id = scope.sees("spend") ? effect.hold_id : null;
      const listed = holds.items.find((hold) => hold.id === id);
      return { effect, hold: listed ?? (id && (await api.find("holds/get", { id }))) };
    }
    const alone = holds.items.filter(({ id }) => !effects.items.some((e) => e.hold_id === id));
    return {
      items: [
        ...(await Promise.all(effects.items.map(withHold))),
        ...alone.map((hold) => ({ hold })),
      ],
      more: effects.more || holds.more,
    };
  },

  view({ items }, session) {
    const row = ({ effect, hold }) =>
      effect ? effectRow(effect, hold, session) : holdRow(hold, session);
    return {
      body: items.length
        ? scroller("Doubts", h("ul.items", items.map(row)))
        : empty(icon("check"), "Nothing is in doubt."),
    };
  },
};

const held = (hold) => `${money(hold.amount, hold.unit)} in ${hold.envelope}`;

function effectRow(effect, hold, session) {
  const mayResolve =
    session.scope.managesKey(effect.key) && (!effect.hold_id || (hold && maySettle(hold, session)));
  const choice = (label, done) =>
    button(label, () => resolve(session, effect, hold, done), { about: effect.key });
  return h(
    "li",
    { key: `effect ${effect.key}` },
    h(
      "div.lead",
      h("strong", name(effect.key)),
      h("span.muted", ago(effect.started_at, session.now)),
    ),
    h("p.muted", name(effect.actor), effect.cause && [" · ", name(effect.cause)]),
    hold && h("p", "Holds ", name(held(hold))),
    mayResolve && h("div.buttons", choice("It happened", true), choice("It didn't", false)),
  );
}

function holdRow(hold, session) {
  return h(
    "li",
    { key: `hold ${hold.id}` },
    h(
      "div.lead",
      h("strong", name(held(hold))),
      h("span.muted", ago(hold.granted_at, session.now)),
    ),
    h("p.muted", name(hold.actor), " · ", name(hold.note ?? hold.key ?? hold.id)),
    settleButtons(hold, session),
  );
}

function resolve(session, effect, hold, done) {
  const outcome = done
    ? `It will never run again${hold ? ", and its hold is booked as spent" : ""}.`
    : `It may run again${hold ? ", and its hold is released" : ""}. If it did happen, that makes twice.`;
  confirmChange(session, {
    title: done ? "Resolve as done" : "Resolve as not done",
    facts: [
      ["Effect", effect.key],
      ["Idempotency key", effect.id],
      ["Run by", `${effect.actor}, attempt ${effect.attempt}`],
      ["Cause", effect.cause],
      ["Holds", hold && held(hold)],
    ],
    effect: `Ask the provider first. ${outcome}`,
    verb: done ? "It happened" : "It didn't happen",
    isGrave: !done,
    operation: "effects/resolve",
    body: { key: effect.key, done },
    done: () => `Resolved ${effect.key} as ${done ? "done" : "not done"}.`,
  });
}
