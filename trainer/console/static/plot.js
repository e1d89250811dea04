// A zoomable BokehJS plot. Bokeh gets numbers only: titles, legends and readouts are ours.

import { figure, fill, h } from "./dom.js";

export const COLOURS = ["#1f66b3", "#d9730d", "#1b8a6b", "#9350a8", "#b0903a", "#3aa0c4", "#c4517a"];
export const BASELINE_COLOUR = "#8d99a6";
const LEFT_PX = 58;
const ZOOM_SETTLE_MS = 60;

let loading;

/** Fetches the library on first use. */
export function loadPlots() {
  loading ??= Promise.all(["bokeh.min.js", "bokeh-api.min.js"].map(loadScript)).then(() =>
    Bokeh.set_log_level("warn"),
  );
  return loading;
}

function loadScript(name) {
  return new Promise((onload, reject) => {
    const onerror = () => reject(new Error(`${name} did not load; reload the page`));
    document.head.append(h("script", { src: `/plots/${name}`, async: false, onload, onerror }));
  });
}

export class Plot {
  #figure;
  #layers = [];
  #curves = [];
  #hidden = new Set();
  #view;
  #shown = {};
  #options;
  #title = h("strong");
  #legend = h("span.legend");
  #cursor = h("span.cursor");
  #canvas = h(".canvas");

  /** Options: heightPx, xAxis ("linear" or "datetime"), log, formatX, onZoom(range), controls. */
  constructor(signal, options) {
    const { heightPx, xAxis = "linear", log = false, onZoom, controls } = (this.#options = options);
    const caption = h("figcaption", this.#title, this.#legend, h("span.spacer"), this.#cursor, controls);
    this.element = h("figure.card", caption, this.#canvas);
    this.#canvas.style.height = `${heightPx}px`;
    const box = new Bokeh.BoxZoomTool({ dimensions: "width" });
    const wheel = new Bokeh.WheelZoomTool({ dimensions: "width", modifiers: { ctrl: true } });
    const plot = (this.#figure = Bokeh.Plotting.figure({
      sizing_mode: "stretch_width",
      height: heightPx,
      x_range: new Bokeh.Range1d({ start: 0, end: 1 }),
      y_range: new Bokeh.Range1d({ start: 1, end: 10 }),
      x_axis_type: xAxis,
      y_axis_type: log ? "log" : "linear",
      tools: [box, wheel],
      toolbar_location: null,
      min_border_left: LEFT_PX,
      min_border_right: 16,
      outline_line_color: null,
      lod_threshold: null,
    }));
    plot.toolbar.setv({ active_drag: box, active_scroll: wheel });
    for (const axis of [...plot.xaxes, ...plot.yaxes]) {
      axis.setv({
        axis_line_color: "#c5cdd6",
        major_tick_line_color: "#c5cdd6",
        minor_tick_line_color: null,
        major_label_text_color: "#566472",
      });
    }
    for (const grid of [...plot.xgrids, ...plot.ygrids]) grid.grid_line_color = "#edf0f3";
    plot.yaxes[0].ticker.desired_num_ticks = heightPx < 250 ? 4 : 6;
    if (xAxis === "datetime") plot.xaxes[0].formatter = dateFormatter();

    let timer;
    const zoomed = () => {
      const { start, end } = plot.x_range;
      if (start !== this.#shown.start || end !== this.#shown.stop) onZoom?.({ start, stop: end });
    };
    plot.x_range.change.connect(() => {
      clearTimeout(timer);
      timer = setTimeout(zoomed, ZOOM_SETTLE_MS);
    });
    this.#canvas.ondblclick = () => onZoom?.({});
    this.#canvas.onmousemove = (event) => this.#readOut(event.clientX);
    this.#canvas.onmouseleave = () => this.#readOut(null);
    signal.addEventListener("abort", () => this.#view?.then((view) => view.remove()));
  }

  /** How many buckets to ask the server for. */
  get buckets() {
    return Math.min(Math.max(this.#canvas.clientWidth - LEFT_PX, 600), 2000);
  }

  /** Adds a glyph behind the curves, and returns a function that sets its columns. */
  layer(glyph, columns, properties) {
    const data = Object.fromEntries(columns.map((name) => [name, []]));
    const source = new Bokeh.ColumnDataSource({ data });
    const fields = Object.fromEntries(columns.map((field) => [field, { field }]));
    this.#figure[glyph]({ source, ...fields, ...properties });
    return (given) => (source.data = given || data);
  }

  /** A second y axis from 0 to 1, for marks that keep their place whatever the values. */
  get unitRange() {
    if (!this.#figure.extra_y_ranges.unit) {
      this.#figure.extra_y_ranges = { unit: new Bokeh.Range1d({ start: 0, end: 1 }) };
    }
    return { y_range_name: "unit" };
  }

  /**
   * Curves have name, colour, x, low and high. `style` is "band" (the range, with its top drawn),
   * "zigzag" (both extremes joined) or "peaks". `include` are further values to keep in view.
   */
  async draw({ title, curves, start, stop, style, include = [], footroom = 0, keys = [] }) {
    this.#title.textContent = title;
    this.#curves = curves.map((curve) => ({ ...curve, readout: h("span.value") }));
    const again = () => this.draw({ title, curves, start, stop, style, include, footroom, keys });
    fill(
      this.#legend,
      this.#curves.map((curve) => this.#legendEntry(curve, again)),
      keys.map(([name, colour]) => h("span.key", swatch(colour), name)),
    );
    const visible = curves.filter((curve) => !this.#hidden.has(curve.name));
    while (this.#layers.length < visible.length) {
      const band = this.#figure.patch([], [], { line_color: null, fill_alpha: 0.22 });
      const line = this.#figure.line([], [], { line_cap: "round", line_join: "bevel" });
      this.#layers.push({ band, line });
    }
    this.#layers.forEach(({ band, line }, at) => {
      const curve = visible[at];
      band.visible = Boolean(curve) && style === "band";
      line.visible = Boolean(curve);
      if (!curve) return;
      const shape = outline(curve, style);
      band.glyph.fill_color = curve.colour;
      line.glyph.setv({ line_color: curve.colour, line_width: curve.x.length < 200 ? 2 : 1 });
      band.data_source.data = shape.band;
      line.data_source.data = shape.line;
    });
    const margin = stop > start ? 0 : 1;
    this.#shown = { start: start - margin, stop: stop + margin };
    this.#figure.x_range.setv({ start: this.#shown.start, end: this.#shown.stop });
    this.#figure.y_range.setv(yRange(visible, style, include, footroom, this.#options.log));
    this.#view ??= Bokeh.Plotting.show(this.#figure, this.#canvas);
    const view = await this.#view;
    await view.ready;
  }

  #legendEntry({ name, colour, readout }, redraw) {
    const onclick = () => {
      if (!this.#hidden.delete(name)) this.#hidden.add(name);
      redraw();
    };
    const ariaPressed = String(!this.#hidden.has(name));
    return h("button.key", { onclick, ariaPressed, title: "Show or hide" }, swatch(colour), name, readout);
  }

  async #readOut(clientX) {
    const view = await this.#view;
    const offset = clientX - this.#canvas.getBoundingClientRect().left;
    const x = view && clientX !== null ? view.frame.x_scale.invert(offset) : NaN;
    const { start, stop } = this.#shown;
    const isInside = x >= start && x <= stop;
    const reach = (stop - start) / 100;
    this.#cursor.textContent = isInside ? this.#options.formatX(x) : "";
    for (const curve of this.#curves) {
      // The highest value within a few pixels, so that a narrow peak can be read.
      const near = (width) => curve.high.filter((_, at) => Math.abs(curve.x[at] - x) <= width);
      const values = isInside ? [reach / 4, reach].map(near).find((found) => found.length) : null;
      curve.readout.textContent = values ? figure(Math.max(...values)) : "";
    }
  }
}

function swatch(colour) {
  return h("i", { style: { background: colour } });
}

function dateFormatter() {
  const clock = "%H:%M:%S";
  return new Bokeh.DatetimeTickFormatter({
    seconds: clock,
    minsec: clock,
    minutes: "%H:%M",
    hourmin: "%H:%M",
    hours: "%d %b %H:%M",
    days: "%d %b",
    months: "%b %Y",
  });
}

/** The points of a curve's line and band. A band is broken where data is missing. */
function outline({ x, low, high }, style) {
  const band = { x: [], y: [] };
  if (style === "peaks") return { band, line: { x, y: high } };
  if (style === "zigzag") {
    const y = x.flatMap((_, at) => [low[at], high[at]]);
    return { band, line: { x: x.flatMap((value) => [value, value]), y } };
  }
  const steps = x.slice(1).map((value, at) => value - x[at]);
  const longest = 5 * steps.toSorted((a, b) => a - b)[steps.length >> 1];
  const line = { x: [], y: [] };
  for (let first = 0, last = 0; first < x.length; first = ++last) {
    while (steps[last] <= longest) last++;
    const [xs, lows, highs] = [x, low, high].map((values) => values.slice(first, last + 1));
    const dot = first === last ? [xs[0] + steps[0] / 100 || xs[0] + 1] : []; // or it would not show
    line.x.push(...xs, ...dot, NaN);
    line.y.push(...highs, ...dot.map(() => lows[0]), NaN);
    band.x.push(...xs, ...xs.toReversed(), NaN);
    band.y.push(...highs, ...lows.toReversed(), NaN);
  }
  return { band, line };
}

function yRange(curves, style, include, footroom, log) {
  const ends = curves.flatMap((curve) => (style === "peaks" ? curve.high : [...curve.low, ...curve.high]));
  const values = [...ends, ...include].filter((value) => !log || value > 0);
  if (!values.length) return { start: 1, end: 10 };
  const most = values.reduce((a, b) => Math.max(a, b));
  const least = values.reduce((a, b) => Math.min(a, b));
  if (log) return { start: Math.max(least, most / 1e5) / 1.3, end: most * 1.6 };
  const span = most - least || Math.abs(most) || 1;
  const start = style === "peaks" ? 0 : least - (0.06 + footroom) * span;
  return { start, end: most + 0.08 * span };
}
