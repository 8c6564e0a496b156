// The newest events that match a filter, kept up over one stream.

const AT_FIRST = 50;
const KEPT = 200;
const RETRY_MS = 2000;

export class Feed {
  /** Newest first, or null until the server has answered. */
  events = null;
  refusal = null;
  #following = null;

  constructor(api, onChange) {
    Object.assign(this, { api, onChange });
  }

  async follow(filter) {
    this.stop();
    const { signal } = (this.#following = new AbortController());
    let after = null;
    let events = [];
    while (!signal.aborted) {
      try {
        const from = after === null ? { last: AT_FIRST } : { after };
        for await (const { cursor, event } of this.api.events({ ...filter, ...from }, signal)) {
          if (signal.aborted) return;
          after = cursor;
          if (event) events = [event, ...events.slice(0, KEPT - 1)];
          this.#show(events, null);
        }
      } catch (problem) {
        if (!problem.isOutage && !signal.aborted) return this.#show([], problem);
      }
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      if (after === null && !signal.aborted) this.#show(null, null);
    }
  }

  stop() {
    this.#following?.abort();
  }

  #show(events, refusal) {
    Object.assign(this, { events, refusal });
    this.onChange();
  }
}
