// Every change is confirmed here. A dialog stands outside the page, so no refresh touches it, and
// it acts on what it showed even if the row has since moved.

import { h, render } from "./dom.js";
import { button } from "./parts.js";

export function closeDialog() {
  document.querySelector("dialog")?.remove();
}

/**
 * Posts `body` and the filled-in `fields` to `operation`. `facts` are `[label, text]`, and
 * `done(answer)` gives the words to announce.
 */
export function confirmChange(session, change) {
  const { title, facts = [], effect, fields = [], verb, isGrave } = change;
  const panel = document.activeElement.closest("section");
  const dialog = document.body.appendChild(document.createElement("dialog"));
  let [problem, isSending, unanswered] = [null, false, null];

  async function onsubmit(event) {
    event.preventDefault();
    if (isSending) return;
    const typed = [...new FormData(event.target)].map(([name, value]) => [name, value.trim()]);
    const body = { ...change.body, ...Object.fromEntries(typed.filter(([, value]) => value)) };
    // A try that got no answer may have landed, so its repeat goes under the same key.
    const text = JSON.stringify(body);
    if (unanswered?.text !== text) unanswered = { text, key: randomKey() };
    [problem, isSending] = [null, true];
    draw();
    try {
      const answer = await session.api.post(change.operation, body, unanswered.key);
      dialog.close();
      session.announce(change.done(answer));
    } catch (error) {
      [problem, isSending] = [error, false];
      if (!error.isOutage) unanswered = null;
      draw();
      if (!dialog.open) session.announce(complaint(problem));
      event.target.elements.namedItem(problem.field)?.focus();
    }
    await session.refresh();
    requestAnimationFrame(keepFocusNearby);
  }

  function keepFocusNearby() {
    if (document.activeElement !== document.body) return;
    (panel?.isConnected ? panel : document.querySelector("main")).focus({ preventScroll: true });
  }

  function field({ label, hint, ...input }) {
    const described = { "aria-describedby": hint && `hint-${input.name}` };
    const state = { "aria-invalid": problem?.field === input.name, autocomplete: "off" };
    return h(
      "div",
      h("label.field", label, h("input", { ...input, ...described, ...state })),
      hint && h("p.hint", { id: `hint-${input.name}` }, hint),
    );
  }

  function draw() {
    const known = facts.filter(([, text]) => text);
    render(
      dialog,
      h(
        "form",
        { onsubmit },
        h("h2", { id: "dialog-title" }, title),
        known.length > 0 &&
          h(
            "dl",
            known.map(([label, text]) => [h("dt", label), h("dd", text)]),
          ),
        h("p.muted", { id: "dialog-effect" }, effect),
        fields.map(field),
        problem && h("p.complaint", { role: "alert" }, complaint(problem)),
        h(
          "div.buttons",
          button("Cancel", () => dialog.close()),
          h("button", { class: isGrave ? "grave" : "primary", "aria-disabled": isSending }, verb),
        ),
      ),
    );
  }

  dialog.setAttribute("aria-labelledby", "dialog-title");
  dialog.setAttribute("aria-describedby", "dialog-effect");
  // The second half of a double click must not confirm what the first half opened.
  dialog.onclick = (event) => void (event.detail > 1 && event.preventDefault());
  dialog.onclose = () => dialog.remove();
  draw();
  dialog.showModal();
}

function complaint(problem) {
  if (!problem.isOutage) return problem.message;
  return "The ledger gave no answer, so this may or may not have happened. Trying again is safe.";
}

// `randomUUID` exists only under TLS and on loopback.
const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
