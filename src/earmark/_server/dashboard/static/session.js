// One signed-in reader: their token, what they have chosen, and the data of each panel.

import { Feed } from "./feed.js";
import { PANELS } from "./panels/index.js";
import { Poller } from "./poller.js";
import { Scope } from "./scope.js";

const USUAL_SECONDS = 3;
const ROWS_AT_A_TIME = 50;
const TOAST_MS = 6000;

export class Session {
  /** The envelope that the reader chose. It stands in the address, so a link can be shared. */
  envelope = new URLSearchParams(location.search).get("envelope");
  filter = { actor: "", subject: "", kind: "" };
  toast = null;
  #clockOffset;
  #toastTimer;

  constructor(api, { me, now }, redraw) {
    Object.assign(this, { api, me, redraw, scope: new Scope(me.allow) });
    this.#heardAt(now);
    this.feed = new Feed(api, redraw);
    this.pulse = new Poller(() => this.#takePulse(), USUAL_SECONDS, redraw);
    this.panels = PANELS.filter((panel) => panel.isFor(this.scope)).map((p) => this.#mounted(p));
    this.wake();
  }

  /** The ledger's time: the reader's clock may be off. */
  get now() {
    return Date.now() + this.#clockOffset;
  }

  get waiting() {
    return this.panels.reduce((sum, each) => sum + (each.panel.urgent ? each.count() : 0), 0);
  }

  refresh() {
    return Promise.all(this.panels.map((each) => each.poller.refresh()));
  }

  /** A browser has six connections to a server, so a hidden tab gives its stream up. */
  wake() {
    if (document.hidden) this.feed.stop();
    else this.setFilter({});
    this.pulse.refresh();
    this.refresh();
  }

  choose(envelope) {
    this.envelope = envelope;
    history.replaceState(null, "", `?${new URLSearchParams({ envelope })}`);
    this.redraw();
    this.refresh();
  }

  setFilter(change) {
    const { actor, subject, kind } = Object.assign(this.filter, change);
    this.feed.follow({ actor: actor.trim(), subject: subject.trim(), kind });
    this.redraw();
  }

  announce(words) {
    clearTimeout(this.#toastTimer);
    this.toast = words;
    if (words) this.#toastTimer = setTimeout(() => this.announce(null), TOAST_MS);
    this.redraw();
  }

  end() {
    for (const each of [this.feed, this.pulse, ...this.panels.map((p) => p.poller)]) each.stop();
    this.api.close();
  }

  async #takePulse() {
    this.#heardAt((await this.api.whoAmI()).now);
    if (this.pulse.error) this.refresh();
  }

  #heardAt(now) {
    this.lastHeard = now;
    this.#clockOffset = now - Date.now();
  }

  #mounted(panel) {
    const state = { most: ROWS_AT_A_TIME, ...panel.state?.() };
    const load = async () => (await panel.load?.(this, state)) ?? {};
    const poller = new Poller(load, panel.seconds ?? USUAL_SECONDS, this.redraw);
    return {
      panel,
      state,
      poller,
      count: () => poller.data?.items?.length ?? 0,
      showMore() {
        state.most += ROWS_AT_A_TIME;
        poller.refresh();
      },
    };
  }
}
