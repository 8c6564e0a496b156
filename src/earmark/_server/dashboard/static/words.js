// How times and counts are written.

export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** A length of time, in its two largest units. */
export function lasting(milliseconds) {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  const parts = [
    [Math.floor(seconds / 86400), "d"],
    [Math.floor(seconds / 3600) % 24, "h"],
    [Math.floor(seconds / 60) % 60, "m"],
    [seconds % 60, "s"],
  ];
  const first = parts.findIndex(([count]) => count);
  const largest = parts.slice(first, first + 2).filter(([count]) => count);
  return largest.map(([count, unit]) => count + unit).join(" ") || "0s";
}

export const DAY = { month: "short", day: "numeric" };
export const MINUTE = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
export const SECOND = { ...MINUTE, second: "2-digit" };

const formats = new Map();

/** Without `timeZone`, in the reader's own. */
export function moment(at, parts, timeZone) {
  const options = { ...parts, timeZone };
  const key = JSON.stringify(options);
  if (!formats.has(key)) formats.set(key, new Intl.DateTimeFormat("en", options));
  return formats.get(key).format(new Date(at));
}
