// One capture against its baseline: three plots of vibration, or a table of columns.

import { parseRange, rangeText, remember, settings } from "./address.js";
import { call, newestOnly } from "./api.js";
import { select } from "./controls.js";
import { fill, h, redraw, table } from "./dom.js";
import { BASELINE_COLOUR, COLOURS, Plot, loadPlots } from "./plot.js";
import { alarmName, figure, located, severityName, utc } from "./words.js";

export const REASONS = { schedule: "routine", request: "requested" };
const NOT_LEARNED = { stopped: "standstill", impaired: "an instrument's fault" };
const AXES = { recorded: "as recorded", velocity: "velocity", orders: "by order" };
const PLOTS = ["waveform", "spectrum", "envelope"];
const SPAN_COLOUR = "#fbeec9";

export class CaptureView {
  element = h(".capture");
  #head = h(".bar");
  #said = h("p.said");
  #baseline = h("p.baseline");
  #problem = h("p.card.empty.failed", { hidden: true });
  #body = h("");
  #bands = h("span.last");
  #choiceOfAxes = h("span.last");
  #measures = h(".measures");
  #columns = h(".card.scroll.columns", { tabIndex: 0 });
  #plots = {};
  #ranges = {};
  #due = new Set();
  #position = 0;
  #isOnly = false;
  #channel;
  #band;
  #axes;
  #shownAxes;
  #signal;
  #subject;
  #event;
  #info;
  #column;

  constructor(signal, subject) {
    [this.#signal, this.#subject] = [signal, subject];
    fill(this.element, this.#head, this.#said, this.#baseline, this.#problem, this.#body);
    const wanted = settings();
    [this.#channel, this.#band] = [Number(wanted.channel) || 0, Number(wanted.band) || 0];
    [this.#axes, this.#column] = [wanted.axes, wanted.column];
    for (const name of PLOTS) this.#ranges[name] = parseRange(wanted[name]);
  }

  show(event, again = false) {
    this.element.hidden = !event;
    if (!event || (event.id === this.#event?.id && !again)) return;
    if (!this.#event) this.#position = Math.max(event.captures.indexOf(settings().capture), 0);
    else if (event.id !== this.#event.id) {
      [this.#position, this.#isOnly, this.#ranges.waveform] = [0, false, {}];
    }
    this.#event = event;
    this.#reload();
  }

  step(by) {
    const count = this.#event?.captures.length ?? 0;
    if (count < 2) return;
    [this.#position, this.#ranges.waveform] = [(this.#position + by + count) % count, {}];
    this.#reload();
  }

  /** The id of the one capture that a label is for, or null if it is for the whole event. */
  get singledOut() {
    return this.#isOnly ? this.#event.captures[this.#position] : null;
  }

  toggleOnly() {
    if (!(this.#info && this.#event?.captures.length > 1)) return;
    this.#isOnly = !this.#isOnly;
    this.#drawHead();
  }

  nextChannel() {
    if (!this.#info?.channels.length) return;
    this.#channel = (this.#channel + 1) % this.#info.channels.length;
    this.#reload();
  }

  #reload(plots = PLOTS) {
    for (const name of plots) this.#due.add(name);
    this.element.ariaBusy = "true";
    this.#load();
  }

  #load = newestOnly(async (isOutdated) => {
    if (this.#signal.aborted) return;
    const zoom = (name) => [name, { ...this.#ranges[name], buckets: this.#plots[name]?.buckets }];
    const id = this.#event.captures[this.#position];
    const plots = Object.fromEntries([...this.#due].map(zoom));
    const chosen = { channel: this.#channel, band: this.#band, axes: this.#axes };
    const asked = { ...this.#subject, ...chosen, id, plots };
    const [answer] = await Promise.all([call("capture", asked), loadPlots()]).catch((error) => [
      { error },
    ]);
    if (this.#signal.aborted || isOutdated()) return;
    this.#due.clear();
    const { error, info } = answer;
    const ranges = Object.fromEntries(PLOTS.map((name) => [name, rangeText(this.#ranges[name])]));
    remember({ event: this.#event.id, capture: this.#position > 0 && id, ...chosen, ...ranges });
    this.#problem.hidden = !error;
    for (const part of [this.#head, this.#said, this.#baseline, this.#body]) part.hidden = !!error;
    if (error) this.#problem.textContent = error.message;
    else {
      [this.#info, this.#channel] = [info, answer.channel ?? 0];
      this.#drawHead();
      redraw(this.#said, drawSaid(info, answer.said));
      this.#baseline.textContent = `Baseline: ${answer.baseline}.`;
      await (answer.columns ? this.#drawRows(answer) : this.#drawVibration(answer));
    }
    if (!isOutdated()) this.element.ariaBusy = "false";
  });

  #drawHead() {
    const { time, id, channels } = this.#info;
    const count = this.#event.captures.length;
    const names = channels.map(({ name }, at) => [at, name || `channel ${at}`]);
    const onchange = (value) => {
      this.#channel = Number(value);
      this.#reload();
    };
    const arrow = (text, ariaLabel, by) =>
      h("button", { ariaLabel, onclick: () => this.step(by) }, text);
    const only = { type: "checkbox", checked: this.#isOnly, onchange: () => this.toggleOnly() };
    redraw(this.#head, [
      h("h2", utc(time, true)),
      h("span.hint", id),
      count > 1 && [
        arrow("◀", "Previous capture", -1),
        h("span", `${this.#position + 1} of ${count}`),
        arrow("▶", "Next capture", 1),
        h("label.inline", h("input", only), "Label only this one"),
      ],
      h("span.spacer"),
      names.length > 0 && select("Channel", names, this.#channel, onchange),
    ]);
  }

  #plot(name, options) {
    if (this.#plots[name]) return this.#plots[name];
    const onZoom = (range) => {
      this.#ranges[name] = range;
      this.#reload([name]);
    };
    const unit = () => (name === "waveform" ? "s" : this.#shownAxes === "orders" ? "orders" : "Hz");
    const formatX = (x) => `${Number(x.toPrecision(4))} ${unit()}`;
    return (this.#plots[name] = new Plot(this.#signal, {
      heightPx: 165,
      formatX,
      onZoom,
      ...options,
    }));
  }

  /** A plot over time, with the labelled span and the baseline's range behind it. */
  #drawCourse(plot, { span, extremes, ...shown }) {
    const sides = ["left", "right"];
    plot.backdrop ??= {
      span: plot.layer("quad", sides, {
        ...plot.unitRange,
        bottom: 0,
        top: 1,
        color: SPAN_COLOUR,
        alpha: 0.55,
      }),
      range: plot.layer("quad", [...sides, "bottom", "top"], {
        fill_color: BASELINE_COLOUR,
        fill_alpha: 0.3,
        line_color: "#44515e",
        line_dash: "dashed",
        level: "annotation",
      }),
    };
    const { start, stop } = shown;
    plot.backdrop.span(span && { left: [span[0]], right: [span[1]] });
    plot.backdrop.range(
      extremes && { left: [start], right: [stop], bottom: [extremes[0]], top: [extremes[1]] },
    );
    const keys = [
      extremes && ["baseline range", BASELINE_COLOUR],
      span && ["what a label covers", "#f0d58a"],
    ];
    return plot.draw({ ...shown, include: extremes ?? [], keys: keys.filter(Boolean) });
  }

  #drawVibration(answer) {
    const { info, plots, markers, axes, span_s, extremes, measures, speed_rpm } = answer;
    const unit = info.channels[this.#channel].unit ?? "raw units";
    const waveform = this.#plot("waveform");
    const spectrum = this.#plot("spectrum", { log: true, controls: this.#choiceOfAxes });
    const envelope = this.#plot("envelope", { controls: this.#bands });
    fill(this.#body, this.#measures, waveform.element, spectrum.element, envelope.element);
    this.#shownAxes = axes;
    this.#drawChoices(answer);
    const speed = speed_rpm ? [["Speed, rpm", Math.round(speed_rpm), null]] : [];
    redraw(this.#measures, [...speed, ...measures].map(drawMeasure));
    const drawings = Object.entries(plots).map(([name, given]) => {
      const curves = given.map(coloured);
      const { start = 0, stop = curves.at(-1)?.x.at(-1) ?? 1 } = this.#ranges[name];
      const shown = { curves, start, stop };
      if (name === "waveform") {
        const title = `Waveform: ${unit} against seconds`;
        const backdrop = { span: span_s, extremes };
        return this.#drawCourse(waveform, { ...shown, ...backdrop, title, style: "zigzag" });
      }
      const kind = name === "spectrum" ? "Spectrum" : "Envelope spectrum";
      const size = name === "spectrum" && answer.is_velocity ? "mm/s" : unit;
      const sides = `${size} RMS against ${axes === "orders" ? "orders" : "Hz"}`;
      const title = `${kind}: ${curves.length ? sides : "too few samples"}`;
      return this.#plots[name].draw({ ...shown, title, style: "peaks", guides: markers[name] });
    });
    return Promise.all(drawings);
  }

  #drawChoices({ bands_hz, offered, axes }) {
    const bands = bands_hz.map(([low, high], at) => [at, `band ${figure(low)}–${figure(high)} Hz`]);
    const chooseBand = (value) => {
      [this.#band, this.#ranges.envelope] = [Number(value), {}];
      this.#reload(["envelope"]);
    };
    const chooseAxes = (value) => {
      [this.#axes, this.#ranges.spectrum, this.#ranges.envelope] = [value, {}, {}];
      this.#reload(["spectrum", "envelope"]);
    };
    const choices = offered.map((name) => [name, AXES[name]]);
    redraw(this.#bands, select("Envelope band", bands, this.#band, chooseBand));
    redraw(this.#choiceOfAxes, offered.length > 1 && select("Axes", choices, axes, chooseAxes));
  }

  #drawRows(answer) {
    const { info, columns } = answer;
    const plot = this.#plot("rows", {
      heightPx: 220,
      formatX: (x) => `row ${Math.round(x)}`,
      onZoom: null,
    });
    fill(this.#body, plot.element, this.#columns);
    const numeric = columns.filter((column) => column.curve);
    const chosen = numeric.find((column) => column.name === this.#column) ?? numeric[0];
    const rows = columns.map(({ name, capture, baseline, outside, curve }) => {
      const onclick = () => {
        this.#column = name;
        remember({ column: name });
        this.#drawRows(answer);
      };
      return h(
        "tr",
        { key: name, class: name === chosen?.name ? "chosen" : "" },
        h("td.wrap", curve ? h("button.link", { onclick }, name) : name),
        h("td.wrap", spread(capture)),
        h("td.wrap", spread(baseline)),
        h(
          "td",
          { class: outside > 0.5 ? "outside" : "" },
          outside === null ? "–" : `${Math.round(100 * outside)}%`,
        ),
      );
    });
    const header = ["Column", "Capture: median (range)", "Baseline", "Rows outside it"];
    redraw(this.#columns, table(header, rows));
    plot.element.hidden = !chosen;
    if (!chosen) return;
    const usual = chosen.baseline.numbers;
    return this.#drawCourse(plot, {
      title: `${chosen.name}, by row`,
      curves: [coloured(chosen.curve)],
      start: 0.5,
      stop: Math.max(chosen.curve.x.at(-1) ?? 0, info.span[1]) + 0.5,
      style: "band",
      span: [info.span[0] + 0.5, info.span[1] + 0.5],
      extremes: usual && [usual[0], usual[2]],
    });
  }
}

function drawSaid(
  { reason, alarms, rate_hz, diagnosis: said },
  { diagnosis, judged, counts, label, doubt },
) {
  const fact = (name, value) => h("span", h("small", name), " ", value);
  const why = [REASONS[reason] ?? reason, alarms.map(alarmName).join(", ")]
    .filter(Boolean)
    .join(": ");
  const tally = counts.map(([verdict, count]) => `${count} ${verdict}`).join(", ");
  const finding = said?.severity > 0 && located(said, Boolean(rate_hz));
  return [
    fact("Reason", h("span", { class: `reason-${reason}` }, why)),
    diagnosis && fact("Diagnosis", diagnosis),
    said?.severity > 0 && fact("Severity", severityName(said.severity)),
    finding && fact("Finding", finding),
    tally && fact(rate_hz ? "All windows" : "All rows", tally),
    fact("Label", label ?? "none"),
    doubt && h("span.state.warning", `Check the label: the gateway said ${doubt}.`),
    NOT_LEARNED[judged] && h("span.hint", `It shows ${NOT_LEARNED[judged]}, which is not learned.`),
  ];
}

function drawMeasure([title, value, usual]) {
  const baseline = usual !== null && h("small", `baseline ${figure(usual)}`);
  return h(".card", h("small", title), h("strong", figure(value)), baseline);
}

function coloured(curve) {
  return { ...curve, colour: curve.name === "baseline" ? BASELINE_COLOUR : COLOURS[0] };
}

function spread({ numbers, words }) {
  if (!numbers) return words.join(", ") || "–";
  const [least, median, most] = numbers.map(figure);
  return [median, least !== most && h("small", `(${least} to ${most})`)];
}
