// A zoomable BokehJS plot. Bokeh gets numbers only: titles, legends and readouts are ours.

import { h, redraw } from "./dom.js";
import { figure } from "./words.js";
import { addZoom } from "./zoom.js";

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
const FEW_POINTS = 150;

let loading;

/** Fetches the library on first use. */
export function loadPlots() {
  loading ??= Promise.all(["bokeh.min.js", "bokeh-api.min.js"].map(loadScript)).then(
    () => Bokeh.set_log_level("warn"),
    (error) => {
      loading = null;
      throw error;
    },
  );
  return loading;
}

function loadScript(name) {
  return new Promise((onload, reject) => {
    const onerror = () => reject(new Error(`${name} did not load; is the console still running?`));
    document.head.append(h("script", { src: `/plots/${name}`, async: false, onload, onerror }));
  });
}

export class Plot {
  #figure;
  #layers = [];
  #guides;
  #content;
  #hidden = new Set();
  #mounting;
  #view;
  #options;
  #title = h("strong");
  #legend = h("span.legend");
  #cursor = h("span.cursor");
  #canvas = h(".canvas");

  /** Options: heightPx, xAxis ("linear" or "datetime"), log, formatX, onZoom(range), controls. */
  constructor(signal, options) {
    const { heightPx, onZoom, controls } = (this.#options = options);
    const caption = h("figcaption", this.#title, this.#legend, controls);
    this.element = h("figure.card", caption, this.#canvas);
    this.#canvas.append(this.#cursor);
    this.#canvas.style.height = `${heightPx}px`;
    this.#figure = makeFigure(options);
    const zoom = (range) => {
      if (range.stop) this.#showRange(range); // at once, so that turns of the wheel add up
      onZoom(range);
    };
    const shown = () => ({ start: this.#figure.x_range.start, stop: this.#figure.x_range.end });
    if (onZoom) addZoom(this.#canvas, (clientX) => this.#xAt(clientX), shown, zoom);
    this.#canvas.onmousemove = (event) => this.#readOut(this.#xAt(event.clientX));
    this.#canvas.onmouseleave = () => this.#readOut(NaN);
    signal.addEventListener("abort", () => this.#mounting?.then(release));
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
   * Curves have name, colour, x, low and high. `style` is "band" (that range, a line through
   * `mean`, and none to the points in `breaks`), "zigzag" (both extremes joined) or "peaks".
   * A curve that `isEstimate` is dashed, and may leave the view; `include` are values that may not.
   * Guides have name, colour, and lists `x` or `y` at which they cross the plot.
   */
  async draw(content) {
    this.#content = content;
    const { title, curves, start, stop, style, guides = [] } = content;
    const isShown = ({ name }) => !this.#hidden.has(name);
    const visible = curves.filter(isShown);
    const y = yRange(visible, content, this.#options.log);
    this.#title.textContent = title;
    this.#readOut(NaN);
    this.#drawGuides(guides.filter(isShown), start, stop, y);
    this.#drawCurves(visible, style);
    this.#showRange(content);
    this.#figure.y_range.setv(y);
    this.#view = await (this.#mounting ??= mount(this.#figure, this.#canvas));
    await this.#view.ready;
  }

  #showRange({ start, stop }) {
    const margin = stop > start ? 0 : 1;
    this.#figure.x_range.setv({ start: start - margin, end: stop + margin });
  }

  #drawGuides(guides, start, stop, y) {
    const columns = ["x0", "x1", "y0", "y1", "line_color"];
    const lines = guides.flatMap(({ colour, x: xs = [], y: ys = [] }) => [
      ...xs.map((at) => [at, at, y.start, y.end, colour]),
      ...ys.map((at) => [start, stop, at, at, colour]),
    ]);
    this.#guides ??= this.layer("segment", columns, { line_dash: "dashed" });
    this.#guides(Object.fromEntries(columns.map((name, at) => [name, lines.map((l) => l[at])])));
  }

  #drawCurves(curves, style) {
    while (this.#layers.length < curves.length) {
      this.#layers.push({
        // The outline keeps a peak visible that is only one point wide.
        band: this.#figure.patch([], [], { fill_alpha: 0.16, line_alpha: 0.3, line_join: "bevel" }),
        line: this.#figure.line([], [], { line_join: "bevel" }),
        dots: this.#figure.scatter([], [], { size: 3 }),
      });
    }
    this.#layers.forEach((layer, at) => {
      const curve = curves[at];
      const shape = curve && outline(curve, style);
      for (const [part, renderer] of Object.entries(layer)) {
        renderer.visible = Boolean(shape?.[part].x.length);
        if (!renderer.visible) continue;
        renderer.glyph.line_color = curve.colour;
        if (part === "line") renderer.glyph.line_dash = curve.isEstimate ? [6, 3] : [];
        else renderer.glyph.fill_color = curve.colour;
        renderer.data_source.data = shape[part];
      }
    });
  }

  #xAt(clientX) {
    const offset = clientX - this.#canvas.getBoundingClientRect().left;
    return this.#view?.frame.x_scale.invert(offset) ?? NaN;
  }

  /** Draws the legend, and the values at `x` over the plot, where they can move nothing. */
  #readOut(x) {
    if (!this.#content) return;
    const { curves, guides = [], keys = [], start, stop } = this.#content;
    const reach = (stop - start) / 100;
    const value = (curve) => {
      // The highest value within a few pixels, so that a narrow peak can be read.
      const ys = curve.mean ?? curve.high;
      const near = (width) => ys.filter((_, at) => Math.abs(curve.x[at] - x) <= width);
      const found = [reach / 4, reach].map(near).find((values) => values.length);
      return found && h("span.key", swatch(curve.colour), h("b.value", figure(Math.max(...found))));
    };
    const isInside = x >= start && x <= stop;
    redraw(this.#cursor, isInside && [this.#options.formatX(x), curves.map(value)]);
    redraw(
      this.#legend,
      [...curves, ...guides].map((entry) => this.#legendEntry(entry)),
      keys.map(([name, colour]) => h("span.key", swatch(colour), name)),
    );
  }

  #legendEntry({ name, colour }) {
    const onclick = () => {
      if (!this.#hidden.delete(name)) this.#hidden.add(name);
      this.draw(this.#content);
    };
    const ariaPressed = String(!this.#hidden.has(name));
    const properties = { key: name, onclick, ariaPressed, title: "Show or hide" };
    return h("button.key", properties, swatch(colour), name);
  }
}

function makeFigure({ heightPx, xAxis = "linear", log = false }) {
  const plot = Bokeh.Plotting.figure({
    sizing_mode: "stretch_width",
    height: heightPx,
    x_range: new Bokeh.Range1d({ start: 0, end: 1 }),
    y_range: new Bokeh.Range1d({ start: 1, end: 10 }),
    x_axis_type: xAxis,
    y_axis_type: log ? "log" : "linear",
    tools: [],
    toolbar_location: null,
    min_border_left: LEFT_PX,
    min_border_right: 16,
    outline_line_color: null,
    lod_threshold: null,
  });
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
  plot.xaxes[0].ticker.desired_num_ticks = 8;
  if (xAxis === "datetime") plot.xaxes[0].formatter = dateFormatter();
  return plot;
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
  return h("i", { style: `background: ${colour}` });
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
function outline({ x, low, high, mean, breaks, isEstimate }, style) {
  const [line, band, dots] = [0, 1, 2].map(() => ({ x: [], y: [] }));
  if (style === "peaks") return { line: { x, y: high }, band, dots };
  if (style === "zigzag") {
    const y = x.flatMap((_, at) => [low[at], high[at]]);
    return { line: { x: x.flatMap((value) => [value, value]), y }, band, dots };
  }
  [0, ...breaks].forEach((first, run) => {
    const [xs, lows, highs, means] = [x, low, high, mean].map((own) =>
      own.slice(first, breaks[run]),
    );
    line.x.push(...xs, NaN);
    line.y.push(...means, NaN);
    band.x.push(...xs, ...xs.toReversed(), NaN);
    band.y.push(...highs, ...lows.toReversed(), NaN);
    if (xs.length === 1 || (x.length < FEW_POINTS && !isEstimate)) {
      dots.x.push(...xs);
      dots.y.push(...means);
    }
  });
  return { line, band, dots };
}

function yRange(curves, { style, include = [], footroom = 0 }, log) {
  const ends = curves
    .filter((curve) => !curve.isEstimate)
    .flatMap((curve) => (style === "peaks" ? curve.high : [...curve.low, ...curve.high]));
  const values = [...ends, ...include].filter((value) => !log || value > 0);
  if (!values.length) return { start: 1, end: 10 };
  const most = values.reduce((a, b) => Math.max(a, b));
  const least = values.reduce((a, b) => Math.min(a, b));
  if (log) return { start: Math.max(least, most / 1e5) / 1.3, end: most * 1.6 };
  const span = most - least || Math.abs(most) || 1;
  const start = style === "peaks" ? 0 : least - (0.06 + footroom) * span;
  return { start, end: most + 0.08 * span };
}
