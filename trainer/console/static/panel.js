// One plot of a trend: its curves, levels and forecast, over the asset's diagnoses and events.

import { h, redraw } from "./dom.js";
import { COLOURS, Plot } from "./plot.js";
import { SEVERITY_COLOURS, figure, utc } from "./words.js";

// By rising gravity.
const CONDITIONS = {
  stopped: "#d9dee4",
  normal: "#9fcdb0",
  "no diagnosis": "#8d99a6",
  ...SEVERITY_COLOURS,
};
const [ALARM_COLOUR, INK, FORECAST_COLOUR] = ["#cf2e2e", "#1c2733", "#5b3fa6"];

export class Panel {
  #plot;
  #layers;
  #forecast = h("p.forecast");

  constructor(signal, heightPx, onZoom) {
    const options = { heightPx, xAxis: "datetime", formatX: (x) => utc(x, true), onZoom };
    const plot = (this.#plot = new Plot(signal, options));
    const unit = plot.unitRange;
    const strip = { ...unit, bottom: 0, top: 0.045 };
    const upright = { ...unit, y0: 0, y1: 1, line_color: INK, line_dash: "dotted" };
    const triangle = { ...unit, y: 0.98, marker: "inverted_triangle", size: 9 };
    this.#layers = {
      strip: plot.layer("quad", ["left", "right", "fill_color", "line_color"], strip),
      dates: plot.layer("quad", ["left", "right"], { ...strip, color: FORECAST_COLOUR }),
      models: plot.layer("segment", ["x0", "x1"], upright),
      alarms: plot.layer("scatter", ["x"], { ...triangle, color: ALARM_COLOUR }),
    };
    this.element = plot.element;
    this.element.append(this.#forecast);
  }

  get buckets() {
    return this.#plot.buckets;
  }

  draw({ title, curves: measured, expected, levels, forecast }, trend) {
    const { start, stop, alarm_times, model_times } = trend;
    // The graver ones last, so that a short fault is not painted over.
    const gravity = ({ condition }) => Object.keys(CONDITIONS).indexOf(condition);
    const stretches = trend.stretches.toSorted((a, b) => gravity(a) - gravity(b));
    const colours = stretches.map((stretch) => CONDITIONS[stretch.condition]);
    this.#layers.strip({
      left: stretches.map((stretch) => stretch.start),
      right: stretches.map((stretch) => stretch.stop),
      fill_color: colours,
      line_color: colours,
    });
    this.#layers.dates(forecast && { left: [forecast.early], right: [forecast.late] });
    this.#layers.alarms({ x: alarm_times });
    this.#layers.models({ x0: model_times, x1: model_times });
    redraw(this.#forecast, forecast && `Forecast: ${forecast.text}.`);

    const curves = [
      expected && { ...expected, low: expected.mean, high: expected.mean, colour: COLOURS[1] },
      ...measured.map((curve, at) => ({ ...curve, colour: COLOURS[at % COLOURS.length] })),
      forecast && { ...forecast.band, colour: FORECAST_COLOUR, isEstimate: true },
    ].filter(Boolean);
    const include = nextLevels(levels, measured);
    if (forecast?.late > start && forecast.early < stop) include.push(forecast.level.value);
    const guides = levelGuides(levels);
    const content = { title, curves, guides, include, start, stop };
    return this.#plot.draw({ ...content, style: "band", footroom: 0.07 });
  }
}

export function stripKeys() {
  const key = (sign, name) => h("span.key", sign, name);
  const block = (colour) => h("i.block", { style: `background: ${colour}` });
  return [
    Object.entries(CONDITIONS).map(([name, colour]) => key(block(colour), name)),
    key(block(FORECAST_COLOUR), "forecast dates"),
    key(h("b.alarm-mark", "▼"), "alarm"),
    key(h("b", "┊"), "model change"),
  ];
}

function levelGuides(levels) {
  return [...Map.groupBy(levels, (level) => level.severity)].map(([severity, own]) => {
    const y = own.map((level) => level.value);
    const name = y.length > 2 ? severity : `${severity} at ${y.map(figure).join(" and ")}`;
    return { name, colour: SEVERITY_COLOURS[severity], y };
  });
}

/** Each side's first level shows whether a change is large. Once one is passed, that will do. */
function nextLevels(levels, curves) {
  const means = curves.flatMap((curve) => curve.mean);
  const sides = [1, -1].flatMap((sign) => {
    const own = levels.filter((level) => level.is_high === sign > 0);
    const nearest = Math.min(...own.map((level) => sign * level.value));
    const isPassed = means.some((mean) => sign * mean >= nearest);
    return own.length ? [{ value: sign * nearest, isPassed }] : [];
  });
  const passed = sides.filter((side) => side.isPassed);
  return (passed.length ? passed : sides).map((side) => side.value);
}
