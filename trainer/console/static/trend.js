// An asset's trend, with its diagnoses, alarms and model changes.

import { parseRange, rangeText, remember, settings } from "./address.js";
import { call, newestOnly } from "./api.js";
import { attempt, button, select } from "./controls.js";
import { fill, h, redraw, table } from "./dom.js";
import { live, modelName } from "./live.js";
import { severityBadge } from "./marks.js";
import { Panel, stripKeys } from "./panel.js";
import { loadPlots } from "./plot.js";
import { alarmName, counted, located, severityName } from "./words.js";
import { utc, withPlainTimes } from "./words.js";

const DAY_MS = 86_400_000;
const SPANS = [
  ["All", null],
  ["90 d", 90],
  ["30 d", 30],
  ["7 d", 7],
  ["24 h", 1],
];
const PANELS_PX = [300, 220];
const WORDS = { raised: "alarm raised", cleared: "alarm cleared", model: "model changed" };

export async function show(body, signal, subject) {
  let [quantity, range, trend] = [settings().quantity, parseRange(settings().range), null];
  const [standing, controls, plots, events] = [h("p.standing"), h(".bar"), h(""), h("section")];
  const hint = h("span.hint.last", "Drag or Ctrl+scroll to zoom, double-click for all");
  const content = h("", plots, h(".legend.foot", stripKeys(), hint), events);
  const nothing = h("p.card.empty");
  const panels = [];

  const zoom = (wanted) => {
    range = wanted;
    return load();
  };
  const shift = (share) => {
    const step = share * (trend.stop - trend.start);
    return zoom({ start: trend.start + step, stop: trend.stop + step });
  };
  const last = (days) => {
    const stop = trend.extent[1];
    return zoom(days ? { start: stop - days * DAY_MS, stop } : {});
  };
  const choose = (chosen) => {
    quantity = chosen;
    load();
  };

  const load = newestOnly(async (isOutdated) => {
    if (signal.aborted) return;
    body.ariaBusy = "true";
    remember({ quantity, range: rangeText(range) });
    const asked = { ...subject, quantity, zoom: { ...range, buckets: panels[0]?.buckets } };
    const [answer, error] = await Promise.all([call("trend", asked), loadPlots()]).then(
      ([found]) => [found, null],
      (failure) => [null, failure],
    );
    if (signal.aborted || isOutdated()) return;
    // What is plotted is always what the controls name, so a failure takes the plots away.
    [content.hidden, nothing.hidden] = [!answer, Boolean(answer)];
    nothing.classList.toggle("failed", Boolean(error));
    nothing.textContent = error?.message ?? "No history has been pulled for this asset yet.";
    trend = answer ?? trend;
    if (answer) await attempt(() => draw(answer));
    body.ariaBusy = "false";
  });

  function draw({ quantities, start, stop }) {
    drawStanding(trend.standing, trend.panels);
    redraw(
      controls,
      quantities.length > 0 && select("Quantity", quantities, trend.quantity, choose),
      h("span.period", [start, stop].map((time) => utc(time, stop - start < DAY_MS)).join(" to ")),
      h(
        "span.bar.last",
        button("◀", () => shift(-0.5), { ariaLabel: "Earlier" }),
        SPANS.map(([text, days]) => button(text, () => last(days))),
        button("▶", () => shift(0.5), { ariaLabel: "Later" }),
      ),
    );
    drawEvents(trend);
    const shown = trend.panels.map(
      (_, at) => (panels[at] ??= new Panel(signal, PANELS_PX[at], zoom)),
    );
    plots.append(...shown.map((panel) => panel.element).filter((own) => !own.isConnected));
    for (const panel of panels) panel.element.hidden = !shown.includes(panel);
    return Promise.all(shown.map((panel, at) => panel.draw(trend.panels[at], trend)));
  }

  function drawStanding({ severity, reason, forecast, last: time }, shown) {
    const isSaid = [reason, ...shown.map((one) => one.forecast?.text)].join().includes(forecast);
    redraw(
      standing,
      severityBadge(severityName(severity)),
      ` ${withPlainTimes(reason)}`,
      h("small", `As of ${utc(time)}.`, !isSaid && ` Forecast: ${forecast}.`),
    );
  }

  function drawEvents({ events: shown, event_count: count }) {
    const cut = count > shown.length ? `, the newest ${shown.length} listed` : "";
    const header = ["Time", "Severity", "Event", "Detail"];
    redraw(
      events,
      h("h2", `${counted(count, "event")} in view${cut}`),
      count > 0 && h(".card.scroll", table(header, shown.map(eventRow), "table.fixed.events")),
    );
  }

  function eventRow(row) {
    const { time, event, alarm, severity, detail, model } = row;
    const around = () => zoom({ start: time - DAY_MS / 24, stop: time + DAY_MS / 24 });
    return h(
      "tr",
      { key: `${time} ${event} ${alarm}` },
      h("td", h("button.link", { onclick: around, title: "Zoom to it" }, utc(time, true))),
      h("td", event === "raised" && severityBadge(severity)),
      h("td", WORDS[event] ?? event, h("small", alarm ? alarmName(alarm) : modelName(model))),
      h("td", withPlainTimes(detail), event === "raised" && h("small", located(row))),
    );
  }

  content.hidden = nothing.hidden = true;
  fill(body, standing, controls, nothing, content);
  live.addEventListener("outdated", load, { signal });
  await load();
}
