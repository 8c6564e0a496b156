// Spend through a period, against the cap and an even pace. Floats only place things here.

import { amountOf, figure, money, units } from "./amounts.js";
import { h } from "./dom.js";
import { DAY, MINUTE, moment } from "./words.js";

const SIZE = 1000;
const HOUR_MS = 3_600_000;
const KEY_STEPS = {
  ArrowLeft: -1,
  ArrowDown: -1,
  ArrowRight: 1,
  ArrowUp: 1,
  Home: -SIZE,
  End: SIZE,
};

/** `reading` is the index of the point that is read out, or null; `onRead` changes it. */
export function chart(curve, timeZone, reading, onRead) {
  const [start, end] = [curve.start, curve.end].map(Date.parse);
  const cap = curve.cap === null ? null : units(curve.cap);
  const totals = curve.points.map((point) => units(point.spent));
  const levels = gridLevels([...totals, cap ?? 0n].reduce((a, b) => (a > b ? a : b)));
  const y = (amount) => SIZE - (SIZE * Number(amount)) / Number(levels.at(-1));
  const x = (at) => Math.max(0, Math.min(SIZE, (SIZE * (at - start)) / (end - start)));
  const points = curve.points.map((p, i) => ({ ...p, x: x(Date.parse(p.at)), y: y(totals[i]) }));
  const last = points.length - 1;
  const index = Math.min(reading ?? last, last);
  const read = points[index];
  const when = moment(read.at, { ...DAY, ...MINUTE }, timeZone);
  // Steps, as nothing is spent between two points.
  const line = `M0 ${points[0].y}${points.map((point) => `H${point.x}V${point.y}`).join("")}`;

  function onpointermove(event) {
    const box = event.currentTarget.getBoundingClientRect();
    const at = (SIZE * (event.clientX - box.left)) / box.width;
    const distances = points.map((point) => Math.abs(point.x - at));
    onRead(distances.lastIndexOf(Math.min(...distances)));
  }
  function onkeydown(event) {
    if (!Object.hasOwn(KEY_STEPS, event.key)) return;
    event.preventDefault();
    onRead(Math.max(0, Math.min(last, index + KEY_STEPS[event.key])));
  }
  const slider = {
    role: "slider",
    tabindex: 0,
    "aria-label": "Spend over time",
    "aria-valuemin": 0,
    "aria-valuemax": last,
    "aria-valuenow": index,
    "aria-valuetext": `${money(read.spent, curve.unit)} by ${when}`,
    onkeydown,
    onpointermove,
    onpointerdown: onpointermove,
    onpointerleave: () => onRead(null),
    onblur: () => onRead(null),
  };
  const place = `left: ${read.x / 10}%; top: ${read.y / 10}%`;
  return h(
    "div.chart",
    h(
      "div.levels",
      { "aria-hidden": true },
      levels.map((each) => h("span", figure(amountOf(each)))),
    ),
    h(
      "div.plot",
      slider,
      h(
        "svg",
        { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none", "aria-hidden": true },
        h("path.grid", { d: levels.map((level) => `M0 ${y(level)}H${SIZE}`).join("") }),
        h("path.fill", { d: `${line}V${SIZE}H0z` }),
        cap !== null && curve.paced && h("path.pace", { d: `M0 ${SIZE}L${SIZE} ${y(cap)}` }),
        cap !== null && h("path.cap", { d: `M0 ${y(cap)}H${SIZE}` }),
        h("path.spent", { d: line }),
      ),
      h("span.dot", { style: place }),
      reading !== null &&
        h(
          "span.readout",
          { style: place, class: read.x > SIZE / 2 && "leftward" },
          h("strong", money(read.spent, curve.unit)),
          when,
        ),
    ),
    h(
      "div.dates",
      { "aria-hidden": true },
      dates(start, end, timeZone).map((at) => h("span", at)),
    ),
  );
}

/** Round amounts from 0 up to `most` or just over. */
function gridLevels(most) {
  const top = most || units("1");
  for (let power = 1n; ; power *= 10n) {
    const step = [power, 2n * power, 5n * power].find((each) => 5n * each >= top);
    if (!step) continue;
    const count = Number((top + step - 1n) / step);
    return Array.from({ length: count + 1 }, (_, index) => BigInt(index) * step);
  }
}

function dates(start, end, timeZone) {
  const isShort = end - start <= 25 * HOUR_MS;
  const times = [0, 1, 2, 3, 4].map((quarter) => start + ((end - start) * quarter) / 4);
  if (!isShort) times[4]--; // The period's last day, not the next one's first.
  return times.map((at) => moment(at, isShort ? MINUTE : DAY, timeZone));
}
