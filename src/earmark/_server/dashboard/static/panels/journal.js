import { h } from "../dom.js";
import { button, empty, scroller } from "../parts.js";
import { DAY, SECOND, moment } from "../words.js";

const TYPING_MS = 250;
const TONES = [
  [/^alert\.|^hold\.doubted/, "warn"],
  [/^freeze\./, "cold"],
  [/^hold\.committed|^spend\.|^effect\.done|^request\.approved/, "good"],
];

export const journal = {
  id: "journal",
  title: "Journal",
  link: "Journal",
  area: "side",
  isFor: () => true,
  state: () => ({ paused: null, typing: null }),

  view(_, session, state) {
    const { feed, filter } = session;
    const asked = JSON.stringify(filter);
    if (state.paused?.asked !== asked) state.paused = null;
    const events = state.paused?.events ?? feed.events;
    function pause() {
      state.paused = state.paused ? null : { events, asked };
      session.redraw();
    }
    return {
      tools: button(state.paused ? "Resume" : "Pause", pause, { about: "Journal", kind: "quiet" }),
      body: [filters(session, state), lines(events, session)],
    };
  },
};

function filters(session, state) {
  const { filter } = session;
  function box(field, label) {
    function oninput(event) {
      filter[field] = event.target.value;
      clearTimeout(state.typing);
      state.typing = setTimeout(() => session.setFilter({}), TYPING_MS);
    }
    const props = {
      type: "search",
      placeholder: label,
      "aria-label": label,
      autocapitalize: "off",
    };
    return h("input", { ...props, value: filter[field], oninput });
  }
  const onchange = (event) => session.setFilter({ kind: event.target.checked ? "alert" : "" });
  return h(
    "div.filters",
    box("actor", "Actor"),
    box("subject", "Subject"),
    h("label", h("input", { type: "checkbox", checked: Boolean(filter.kind), onchange }), "Alerts"),
  );
}

function lines(events, { feed, filter, now }) {
  if (feed.refusal) return h("p.complaint", { role: "alert" }, feed.refusal.message);
  if (!events) return empty("Connecting…");
  if (events.length)
    return scroller(
      "Events",
      h(
        "ol.events",
        events.map((e) => line(e, now)),
      ),
    );
  const isFiltered = Object.values(filter).some(Boolean);
  return empty(isFiltered ? "No event matches. Give a name in full." : "Nothing has happened yet.");
}

function line({ cursor, at, actor, kind, text, data }, now) {
  const isToday = moment(at, DAY) === moment(now, DAY);
  const sentence = text.slice(actor.length);
  // An id is for looking things up, and here it only hides the sentence.
  const words = sentence.replace(` (${data.id})`, "").replace(`(${data.id}, key`, "(key");
  return h(
    "li",
    { key: cursor, class: TONES.find(([kinds]) => kinds.test(kind))?.[1], title: text },
    h("time", { datetime: at }, moment(at, isToday ? SECOND : DAY)),
    h("p", h("strong", h("bdi", actor)), h("bdi", { dir: "ltr" }, words)),
  );
}
