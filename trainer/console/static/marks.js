// The small signs that an asset carries wherever it is shown.

import { h } from "./dom.js";
import { SEVERITIES, timeLeft, utc } from "./words.js";

export function severityBadge(severity) {
  return h("span.severity", { class: SEVERITIES.includes(severity) ? severity : "" }, severity);
}

export function shelfMark({ shelved_until: until, status }) {
  if (!until) return null;
  const reason = status?.shelf_reason ? `: ${status.shelf_reason}` : "";
  return h("span.mark.shelved", `shelved until ${utc(until)} (${timeLeft(until)})${reason}`);
}

export function differingCount(shadow) {
  return Object.values(shadow.differing).reduce((sum, count) => sum + count, 0);
}

export function shadowMark({ status }) {
  if (!status?.shadow) return null;
  const [differing, { compared }] = [differingCount(status.shadow), status.shadow];
  const agreement = compared ? "agrees" : "waits";
  const text = differing ? `differs ${Math.ceil((100 * differing) / compared)}%` : agreement;
  return h("span.mark.shadow", `shadow ${text}`);
}
