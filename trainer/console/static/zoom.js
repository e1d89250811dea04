// Zooming along x. Bokeh's own tools keep a range of their own, which a double click would restore.

import { h } from "./dom.js";

const LEAST_DRAG_PX = 12; // a hand moves a little during a double click
const WHEEL_PER_PX = 0.002;

/**
 * `xAt(clientX)` is the value under the pointer, and `shown()` the range in view.
 * `onZoom` gets the range wanted, which is empty for all.
 */
export function addZoom(canvas, xAt, shown, onZoom) {
  const selection = h(".selection", { hidden: true });
  canvas.append(selection);
  let from = null;
  const dragged = ({ clientX }) => {
    if (from === null || Math.abs(clientX - from) < LEAST_DRAG_PX) return null;
    return [Math.min(from, clientX), Math.max(from, clientX)];
  };
  const zoom = (start, stop) => stop > start && onZoom({ start, stop });
  const handlers = {
    pointerdown(event) {
      if (event.button !== 0) return;
      from = event.clientX;
      canvas.setPointerCapture(event.pointerId);
    },
    pointermove(event) {
      const ends = dragged(event);
      selection.hidden = !ends;
      if (!ends) return;
      const left = ends[0] - canvas.getBoundingClientRect().left;
      selection.style = `left: ${left}px; width: ${ends[1] - ends[0]}px`;
    },
    pointerup(event) {
      const ends = dragged(event);
      if (ends) zoom(...ends.map(xAt));
    },
    lostpointercapture() {
      [from, selection.hidden] = [null, true];
    },
    dblclick: () => onZoom({}),
    wheel(event) {
      if (!event.ctrlKey) return;
      event.preventDefault();
      const [x, factor] = [xAt(event.clientX), Math.exp(WHEEL_PER_PX * event.deltaY)];
      const { start, stop } = shown();
      zoom(x + factor * (start - x), x + factor * (stop - x));
    },
  };
  for (const [type, handler] of Object.entries(handlers)) {
    canvas.addEventListener(type, handler, { passive: false });
  }
}
