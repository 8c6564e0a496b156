// What a status says about an envelope's room, for the team as a whole.

import { least, percent, units } from "./amounts.js";

const NEARLY_FULL = 80;

/** Null if nothing limits it. `available` won't do: the reader's own limits bind that too. */
export function free(status) {
  if (status.frozen) return "0";
  const enforced = status.limits.filter((limit) => limit.enforce);
  const shared = enforced.filter((limit) => !limit.per_actor);
  const explained = least([status.max_hold, ...enforced.map((limit) => limit.available)]);
  const isBoundOutOfSight = explained !== status.available;
  return isBoundOutOfSight ? status.available : least(shared.map((limit) => limit.available));
}

/** Percentages of the cap, or null without one. */
export function use({ cap, spent, reserved }) {
  if (cap === null) return null;
  if (!units(cap)) return { spent: 100, taken: 100, tone: "bad" };
  const taken = percent(units(spent) + units(reserved), units(cap));
  const tone = taken >= 100 ? "bad" : taken >= NEARLY_FULL ? "warn" : "good";
  return { spent: percent(units(spent), units(cap)), taken, tone };
}

export const isOver = ({ cap, spent }) => cap !== null && units(spent) > units(cap);
