// A list of any length that draws only the rows in sight.

import { h, redraw } from "./dom.js";

const ROW_PX = 30;
const SPARE_ROWS = 6;

export class LongList {
  #count = 0;
  #row;
  #rows = h(".rows");

  /** `row(index, style)` makes one row. */
  constructor(label, row) {
    this.#row = row;
    const properties = {
      role: "listbox",
      ariaLabel: label,
      ariaMultiSelectable: "true",
      tabIndex: 0,
    };
    this.element = h(".long-list", { ...properties, onscroll: () => this.draw() }, this.#rows);
  }

  draw(count = this.#count) {
    this.#count = count;
    this.#rows.style.height = `${count * ROW_PX}px`;
    const first = Math.max(Math.floor(this.element.scrollTop / ROW_PX) - SPARE_ROWS, 0);
    const end = Math.min(first + Math.ceil(innerHeight / ROW_PX) + 2 * SPARE_ROWS, count);
    const rows = [];
    for (let index = first; index < end; index++) {
      rows.push(this.#row(index, `top: ${index * ROW_PX}px; height: ${ROW_PX}px`));
    }
    redraw(this.#rows, rows);
  }

  reveal(index) {
    const { scrollTop, clientHeight } = this.element;
    const top = index * ROW_PX;
    this.element.scrollTop = Math.min(Math.max(scrollTop, top + ROW_PX - clientHeight), top);
  }
}
