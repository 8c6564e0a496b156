import { figure, units } from "../amounts.js";
import { h } from "../dom.js";
import { button, empty, icon, meter, name, table, tag } from "../parts.js";
import { free, isOver } from "../room.js";
import { isUnder } from "../scope.js";

const COLUMNS = [
  ["Envelope"],
  ["Used", "use"],
  ["Spent", "num"],
  ["Held", "num"],
  ["Free", "num"],
  ["Cap", "num"],
];
const OPEN_UP_TO = 40; // A larger tree starts folded.
const ROWS_AT_A_TIME = 200;

export const envelopes = {
  id: "envelopes",
  title: "Envelopes",
  link: "Envelopes",
  area: "wide",
  isFor: (scope) => scope.sees("spend"),
  state: () => ({ search: "", opened: new Map(), rows: ROWS_AT_A_TIME, startsOpen: null }),
  load: ({ api }) => api.list("statuses", {}, Infinity),

  view({ items }, session, state) {
    if (!items.length) return { body: empty("There are no envelopes yet.") };
    state.startsOpen ??= items.length <= OPEN_UP_TO;
    const change = (values) => {
      Object.assign(state, values);
      session.redraw();
    };
    const chosen = session.envelope ?? items[0].path;
    const search = state.search.trim().toLowerCase();
    const shown = search ? matches(items, search) : unfolded(items, chosen, state);
    const rows = shown.slice(0, state.rows).map((node) => row(node, chosen, session, state));
    return {
      tools: h("input", {
        type: "search",
        placeholder: "Find an envelope",
        "aria-label": "Find an envelope",
        oninput: (event) => change({ search: event.target.value }),
      }),
      body: [
        rows.length
          ? table("Envelope tree", COLUMNS, rows)
          : empty("No envelope has that in its name."),
        shown.length > rows.length &&
          button("Show more", () => change({ rows: state.rows + ROWS_AT_A_TIME }), {
            about: "Envelopes",
            kind: "more",
          }),
      ],
    };
  },
};

function matches(statuses, search) {
  const found = statuses.filter(({ path }) => path.toLowerCase().includes(search));
  return found.map((status) => ({ status, label: status.path, depth: 0 }));
}

/** The statuses come parents first, with all that is below one right after it. */
function unfolded(statuses, chosen, { opened, startsOpen }) {
  const [shown, above] = [[], []];
  for (const status of statuses) {
    while (above.length && !isUnder(status.path, above.at(-1).status.path)) above.pop();
    const parent = above.at(-1);
    if (parent) parent.hasChildren = true;
    const node = {
      status,
      label: parent ? status.path.slice(parent.status.path.length + 1) : status.path,
      depth: above.length,
      isOpen: opened.get(status.path) ?? (startsOpen || chosen.startsWith(`${status.path}/`)),
    };
    if (above.every((each) => each.isOpen)) shown.push(node);
    above.push(node);
  }
  return shown;
}

function row({ status, label, depth, isOpen, hasChildren }, chosen, session, state) {
  const { path, unit, cap, period } = status;
  const room = free(status);
  function fold() {
    state.opened.set(path, !isOpen);
    session.redraw();
  }
  function choose() {
    session.choose(path);
    document.getElementById("spend").scrollIntoView({ block: "nearest" });
  }
  const amount = (value) => h("span", { class: !units(value) && "muted" }, figure(value, unit));
  return {
    key: path,
    class: path === chosen && "chosen",
    cells: [
      h(
        "div.branch",
        { style: `--depth: ${Math.min(depth, 8)}` },
        hasChildren
          ? h(
              "button.plain.fold",
              { onclick: fold, "aria-expanded": isOpen, "aria-label": `Below ${path}` },
              icon("chevron"),
            )
          : h("span.fold"),
        h(
          "div",
          h(
            "button.link",
            { onclick: choose, "aria-current": path === chosen, "aria-label": path },
            name(label),
          ),
          !depth && h("span.unit", unit),
          tags(status),
        ),
      ),
      meter(status),
      amount(status.spent),
      amount(status.reserved),
      room === null ? h("span.muted", "no limit") : h("strong", figure(room, unit)),
      cap === null
        ? h("span.muted", "none")
        : [figure(cap, unit), period && h("span.period", `/${period}`)],
    ],
  };
}

function tags(status) {
  return [
    status.frozen && tag("frozen", "cold"),
    isOver(status) && tag("over cap", "bad"),
    status.delegated && tag("delegated"),
    !status.enforce && tag("not enforced", "warn"),
  ];
}
