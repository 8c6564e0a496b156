// The panels, in the order in which they are read. A panel is an object with:
//
//   id, title    and `link`, its short name in the navigation, if it should have one
//   area         "notices", "decisions", "wide" or "side"
//   isFor        (scope) => whether this token may read it
//   load         async (session, state) => data, asked again every `seconds` (3). If the data has
//                `items`, they are counted; with `more`, a button raises `state.most`.
//   view         (data, session, state) => {body, tools, subject}
//   state        () => what it keeps between refreshes
//   urgent       its items wait for a person, and count in the tab's title
//   onlyWithItems

import { agents } from "./agents.js";
import { bills } from "./bills.js";
import { claims } from "./claims.js";
import { contention } from "./contention.js";
import { credentials } from "./credentials.js";
import { doubts } from "./doubts.js";
import { envelopes } from "./envelopes.js";
import { freezes } from "./freezes.js";
import { holds } from "./holds.js";
import { journal } from "./journal.js";
import { requests } from "./requests.js";
import { spend } from "./spend.js";

export const PANELS = [
  freezes,
  requests,
  doubts,
  spend,
  envelopes,
  holds,
  bills,
  claims,
  credentials,
  contention,
  journal,
  agents,
];
