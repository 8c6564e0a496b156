import { amountOf, figure, money, units } from "../amounts.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { button, name, showInJournal } from "../parts.js";
import { free, isOver, use } from "../room.js";
import { DAY, MINUTE, moment } from "../words.js";
import { freezeDialog } from "./freezes.js";

const SOONEST_FORECAST = 0.05; // Of the period. Before that, a rate says little.

export const spend = {
  id: "spend",
  title: "Spend",
  link: "Spend",
  area: "wide",
  isFor: (scope) => scope.sees("spend"),
  state: () => ({ reading: null }),

  async load({ api, envelope }) {
    const chosen = envelope && (await api.find("status", { envelope }));
    const status = chosen || (await api.get("statuses", { limit: 1 })).items[0];
    const curve = status && (await api.get("curve", { envelope: status.path }));
    return { status, curve, missing: !chosen && envelope };
  },

  view({ status, curve, missing }, session, state) {
    if (!status) return { body: firstSteps(session.scope) };
    function onRead(reading) {
      state.reading = reading;
      session.redraw();
    }
    const { path } = status;
    return {
      subject: path,
      tools: [
        button("Journal", () => showInJournal(session, { subject: path }), {
          about: path,
          kind: "quiet",
        }),
        session.scope.allows("manage", path) &&
          button("Freeze", () => freezeDialog(session, path), { about: path, kind: "quiet" }),
      ],
      body: [
        missing && h("p.complaint", `You have no envelope ${missing}, so this is the first one.`),
        figures(status),
        chart(curve, status.tz, state.reading, onRead),
        h("div.caption", h("p", outlook(status, curve)), legend(status, curve)),
        otherLimits(status),
      ],
    };
  },
};

function firstSteps(scope) {
  if (!scope.prefixes("manage").length)
    return h("p.empty", "There is no envelope that you may see yet.");
  return h(
    "div.first-steps",
    h("h3", "Give your agents a budget"),
    h("p.muted", "Create an envelope, and its spend shows here as it happens."),
    h("code", "earmark envelope set proj-17 --cap 20000 --period month"),
  );
}

function figures(status) {
  const { unit, cap, period } = status;
  const amount = (value, otherwise) =>
    value === null ? otherwise : [figure(value, unit), " ", h("small", unit)];
  const one = (label, value, tone) => h("div", { class: tone }, h("dt", label), h("dd", value));
  return h(
    "dl.figures",
    one("Spent", amount(status.spent), isOver(status) && "bad"),
    one("Held", amount(status.reserved)),
    one("Free", status.frozen ? "Frozen" : amount(free(status), "No limit")),
    one(period ? `Cap this ${period}` : "Cap", amount(cap, "None")),
  );
}

function outlook(status, curve) {
  const { cap, spent, unit, tz } = status;
  if (isOver(status)) {
    return h("strong.bad", `${money(amountOf(units(spent) - units(cap)), unit)} over the cap.`);
  }
  if (!curve.paced) return "The last 30 days.";
  const period = status.period ?? "delegation's time";
  const [start, end, now] = [curve.start, curve.end, curve.now].map(Date.parse);
  const gone = Math.min(1, (now - start) / (end - start));
  const timeGone = `${Math.floor(100 * gone)}% of the ${period}`;
  if (cap === null) return `${timeGone} has gone.`;
  const share = use(status).spent;
  const soFar = `${share}% of the cap in ${timeGone}.`;
  if (share >= 100) return [h("strong.bad", "The cap is used up."), " ", soFar];
  if (gone < SOONEST_FORECAST) return soFar;
  const runsOut = start + ((now - start) * Number(cap)) / Number(spent);
  if (runsOut >= end) return [h("strong.good", "Within pace."), " ", soFar];
  const day = moment(runsOut, DAY, tz);
  const when = day === moment(now, DAY, tz) ? `at ${moment(runsOut, MINUTE, tz)}` : `on ${day}`;
  return [h("strong.warn", `At this rate it runs out ${when}.`), " ", soFar];
}

/** Why less may be free than the cap leaves. */
function otherLimits({ path, period, unit, limits, max_hold }) {
  const others = limits.filter((l) => l.envelope !== path || l.period !== period || l.per_actor);
  const lines = others.map((limit) => {
    const per = [limit.period, limit.per_actor && "actor"].filter(Boolean).join(" and ");
    const cap = `${money(limit.cap, unit)}${per && ` per ${per}`} in ${limit.envelope}`;
    if (!limit.enforce) return `${cap}, not enforced`;
    return limit.per_actor ? cap : `${figure(limit.available, unit)} left of ${cap}`;
  });
  if (max_hold !== null) lines.push(`Holds up to ${money(max_hold, unit)}`);
  const item = (line) => h("li", name(line));
  return lines.length > 0 && h("ul.limits", h("li", h("strong", "Other limits")), lines.map(item));
}

function legend(status, { cap, paced }) {
  return h(
    "ul.legend",
    { "aria-hidden": true },
    h("li.spent", "Spent"),
    cap !== null && [paced && h("li.pace", "Even pace"), h("li.cap", "Cap")],
    h("li", status.tz),
  );
}
