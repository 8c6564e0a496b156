// The frame around the panels.

import { h } from "./dom.js";
import { freezeDialog } from "./panels/freezes.js";
import { brand, button, empty, icon, name } from "./parts.js";
import { otherTheme, switchTheme } from "./theme.js";
import { SECOND, moment } from "./words.js";

const AREAS = ["notices", "decisions", "wide", "side"];

export function page(session, signOut) {
  const isDown = Boolean(session.pulse.error);
  const shown = session.panels.filter((each) => !each.panel.onlyWithItems || each.count());
  const area = (id) =>
    h(
      "div.area",
      { class: id },
      shown.filter(({ panel }) => panel.area === id).map((each) => frame(each, session, isDown)),
    );
  return h(
    "div",
    { class: isDown && "down" },
    h(
      "header.top",
      h("div.bar", brand(), navigation(shown), controls(session, isDown, signOut)),
      isDown && outage(session),
    ),
    h("main.panels", { tabindex: -1 }, AREAS.map(area)),
    h("div.toasts", { role: "status" }, session.toast && h("p", session.toast)),
  );
}

function navigation(shown) {
  const link = ({ panel, count }) =>
    h(
      "a",
      { key: panel.id, href: `#${panel.id}` },
      panel.link,
      panel.urgent && count() > 0 && h("span.count.urgent", count()),
    );
  return h("nav", { "aria-label": "Panels" }, shown.filter(({ panel }) => panel.link).map(link));
}

function controls(session, isDown, signOut) {
  const [managed] = session.scope.prefixes("manage");
  const iconButton = (shape, label, onclick) =>
    h("button.plain", { title: label, "aria-label": label, onclick }, icon(shape));
  function onSwitch() {
    switchTheme();
    session.redraw();
  }
  return h(
    "div.controls",
    h("span.pulse", isDown ? "Offline" : "Live"),
    managed &&
      h("button", { onclick: () => freezeDialog(session, managed) }, icon("freeze"), "Freeze…"),
    h("span.me", { title: session.me.reach.join("\n") }, h("bdi", session.me.actor)),
    iconButton(otherTheme(), `Switch to the ${otherTheme()} theme`, onSwitch),
    iconButton("leave", "Sign out", () => signOut()),
  );
}

function outage({ lastHeard }) {
  const since = moment(lastHeard, SECOND);
  return h(
    "p.outage",
    { role: "alert" },
    `Can't reach the ledger. These figures are from ${since}. Trying again…`,
  );
}

function frame(mounted, session, isDown) {
  const { panel, poller, state } = mounted;
  const { data, error } = poller;
  const count = mounted.count();
  const shown = data && viewOf(panel, data, session, state);
  return h(
    "section.card",
    { key: panel.id, id: panel.id, tabindex: -1, "aria-labelledby": `${panel.id}-title` },
    h(
      "div.heading",
      h("h2", { id: `${panel.id}-title` }, panel.title),
      count > 0 && h("span.count", { class: panel.urgent && "urgent" }, count, data.more && "+"),
      shown?.subject && h("span.subject", name(shown.subject)),
      h("div.tools", shown?.tools),
    ),
    error && !isDown && h("p.complaint", `This may be out of date. ${error.message}`),
    shown ? shown.body : !error && empty("Loading…"),
    data?.more && button("Show more", mounted.showMore, { about: panel.title, kind: "more" }),
  );
}

// One panel's fault must not leave the others standing still with old figures.
function viewOf(panel, data, session, state) {
  try {
    return panel.view(data, session, state);
  } catch (error) {
    reportError(error);
    return { body: h("p.complaint", `This can't be shown: ${error.message}`) };
  }
}
