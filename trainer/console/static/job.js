// The strip that shows the running job, or how the last one ended.

import { call } from "./api.js";
import { button, fill, h, redraw } from "./dom.js";
import { live } from "./live.js";

export function showJob(strip) {
  const [head, line, log, action] = [h("strong"), h("span.line"), h("pre"), h("span")];
  const output = h("details", h("summary", "Output"), log);
  fill(strip, h(".row", head, line, action), output);
  let dismissed = null;

  function draw() {
    const { job } = live;
    strip.hidden = !job || job.number === dismissed;
    if (strip.hidden) return;
    const isRunning = job.outcome === "running";
    const state = isRunning ? `${Math.round(job.elapsed_s)} s` : job.outcome;
    strip.className = job.outcome;
    head.textContent = `${job.title}: ${state}`;
    redraw(line, isRunning ? job.lines.at(-1) : job.result, (text) => text);
    redraw(log, job.lines, (lines) => lines.join("\n"));
    redraw(action, isRunning, () =>
      isRunning
        ? [h("progress"), button("Cancel", () => call("cancel"))]
        : button("Dismiss", () => {
            dismissed = live.job.number;
            draw();
          }),
    );
  }
  live.addEventListener("change", draw);
}
