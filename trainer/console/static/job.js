// The strip that shows the running job, or how the last one ended.

import { button } from "./controls.js";
import { h, redraw } from "./dom.js";
import { ask, live } from "./live.js";
import { withAdvice } from "./words.js";

export function drawJob(strip) {
  const { job, error } = live;
  strip.hidden = !job?.is_shown || error !== null;
  if (strip.hidden) return;
  const isRunning = job.outcome === "running";
  const state = isRunning ? `${Math.round(job.elapsed_s)} s` : job.outcome;
  strip.className = job.outcome;
  redraw(
    strip,
    h(
      ".row",
      h("strong", `${job.title}: ${state}`),
      h("span.line", isRunning ? job.lines.at(-1) : withAdvice(job.result)),
      isRunning && h("progress"),
      isRunning ? button("Cancel", () => ask("cancel")) : button("Dismiss", () => ask("dismiss")),
    ),
    h("details", h("summary", "Output"), h("pre", { tabIndex: 0 }, job.lines.join("\n"))),
  );
}
