// A small plot of an asset's deviation, without the plot library.

import { SEVERITY_COLOURS, figure, utc } from "./words.js";

const [WIDTH, HEIGHT, MARGIN] = [120, 30, 2];
const GAP_STEPS = 3;

/** Its scale reaches the first alarm level at least, so that noise looks flat. */
export function drawSketch({ x, y, levels }) {
  const level = levels.find((own) => own.is_high);
  const [least, most] = [Math.min(0, ...y), Math.max(level?.value ?? 0, ...y)];
  const along = (value, from, to, size) =>
    (MARGIN + ((size - 2 * MARGIN) * (value - from)) / (to - from || 1)).toFixed(1);
  const top = (value) => along(value, most, least, HEIGHT);
  const steps = x.slice(1).map((time, at) => time - x[at]);
  const longest = GAP_STEPS * steps.toSorted((a, b) => a - b)[(steps.length - 1) >> 1];
  const course = x.map((time, at) => {
    const point = `${along(time, x[0], x.at(-1), WIDTH)} ${top(y[at])}`;
    return steps[at - 1] <= longest ? `L${point}` : `M${point}h0`;
  });
  const words = `Deviation from ${figure(y[0])} to ${figure(y.at(-1))} since ${utc(x[0])}`;
  const colour = SEVERITY_COLOURS[level?.severity];
  return svg(
    "svg",
    { class: "sketch", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img" },
    svg("title", {}, words),
    level
      ? svg("path", { class: "level", stroke: colour, d: `M0 ${top(level.value)}H${WIDTH}` })
      : "",
    svg("path", { class: "course", d: course.join("") }),
  );
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}
