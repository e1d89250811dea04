// A zoomable BokehJS plot. Bokeh gets numbers only: titles, legends and readouts are ours.

import { figure, fill, h } from "./dom.js";

export const COLOURS = [
  "#1f66b3",
  "#d9730d",
  "#1b8a6b",
  "#9350a8",
  "#b0903a",
  "#3aa0c4",
  "#c4517a",
];
export const BASELINE_COLOUR = "#8d99a6";
const LEFT_PX = 58;
const ZOOM_SETTLE_MS = 60;
const FEW_POINTS = 150;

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
    const caption = h(
      "figcaption",
      this.#title,
      this.#legend,
      h("span.spacer"),
      this.#cursor,
      controls,
    );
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
    signal.addEventListener("abort", () => this.#view?.then(release));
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
   * "zigzag" (both extremes joined) or "peaks". `include` are further values to keep in view, and
   * a band is broken at any step in x over `longestStep`.
   */
  async draw(content) {
    const { title, curves, start, stop, style } = content;
    const { include = [], footroom = 0, keys = [], longestStep = Infinity } = content;
    this.#title.textContent = title;
    this.#curves = curves.map((curve) => ({ ...curve, readout: h("span.value") }));
    fill(
      this.#legend,
      this.#curves.map((curve) => this.#legendEntry(curve, () => this.draw(content))),
      keys.map(([name, colour]) => h("span.key", swatch(colour), name)),
    );
    const visible = curves.filter((curve) => !this.#hidden.has(curve.name));
    while (this.#layers.length < visible.length) {
      this.#layers.push({
        band: this.#figure.patch([], [], { line_color: null, fill_alpha: 0.22 }),
        line: this.#figure.line([], [], { line_join: "bevel" }),
        dots: this.#figure.scatter([], [], { line_color: null, size: 4 }),
      });
    }
    this.#layers.forEach((layer, at) => {
      const curve = visible[at];
      const shape = curve && outline(curve, style, longestStep);
      for (const [part, renderer] of Object.entries(layer)) {
        renderer.visible = Boolean(shape?.[part].x.length);
        if (!renderer.visible) continue;
        renderer.glyph[part === "line" ? "line_color" : "fill_color"] = curve.colour;
        renderer.data_source.data = shape[part];
      }
    });
    const margin = stop > start ? 0 : 1;
    this.#shown = { start: start - margin, stop: stop + margin };
    this.#figure.x_range.setv({ start: this.#shown.start, end: this.#shown.stop });
    this.#figure.y_range.setv(yRange(visible, style, include, footroom, this.#options.log));
    this.#view ??= mount(this.#figure, this.#canvas);
    const view = await this.#view;
    await view.ready;
  }

  #legendEntry({ name, colour, readout }, redraw) {
    const onclick = () => {
      if (!this.#hidden.delete(name)) this.#hidden.add(name);
      redraw();
    };
    const ariaPressed = String(!this.#hidden.has(name));
    return h(
      "button.key",
      { onclick, ariaPressed, title: "Show or hide" },
      swatch(colour),
      name,
      readout,
    );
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

async function mount(plot, element) {
  const doc = new Bokeh.Document({ roots: [plot] });
  doc.config.notifications = null;
  const [view] = await Bokeh.Plotting.show(doc, element);
  return view;
}

/** Bokeh keeps every document that it has made, and a console stays open for days. */
function release(view) {
  const doc = view.model.document;
  doc.clear();
  Bokeh.documents.splice(Bokeh.documents.indexOf(doc), 1);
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

/** A curve's line, its band, and dots where a line would mislead or not show. */
function outline({ x, low, high }, style, longestStep) {
  const [line, band, dots] = [0, 1, 2].map(() => ({ x: [], y: [] }));
  if (style === "peaks") return { line: { x, y: high }, band, dots };
  if (style === "zigzag") {
    const y = x.flatMap((_, at) => [low[at], high[at]]);
    return { line: { x: x.flatMap((value) => [value, value]), y }, band, dots };
  }
  for (let first = 0, last = 0; first < x.length; first = ++last) {
    while (x[last + 1] - x[last] <= longestStep) last++;
    const [xs, lows, highs] = [x, low, high].map((values) => values.slice(first, last + 1));
    line.x.push(...xs, NaN);
    line.y.push(...highs, NaN);
    band.x.push(...xs, ...xs.toReversed(), NaN);
    band.y.push(...highs, ...lows.toReversed(), NaN);
    if (first === last || x.length < FEW_POINTS) {
      dots.x.push(...xs, ...xs);
      dots.y.push(...highs, ...lows);
    }
  }
  return { line, band, dots };
}

function yRange(curves, style, include, footroom, log) {
  const ends = curves.flatMap((curve) =>
    style === "peaks" ? curve.high : [...curve.low, ...curve.high],
  );
  const values = [...ends, ...include].filter((value) => !log || value > 0);
  if (!values.length) return { start: 1, end: 10 };
  const most = values.reduce((a, b) => Math.max(a, b));
  const least = values.reduce((a, b) => Math.min(a, b));
  if (log) return { start: Math.max(least, most / 1e5) / 1.3, end: most * 1.6 };
  const span = most - least || Math.abs(most) || 1;
  const start = style === "peaks" ? 0 : least - (0.06 + footroom) * span;
  return { start, end: most + 0.08 * span };
}
