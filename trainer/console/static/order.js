// Keeps the rows of a list where they are while the user is aiming at one.

// It ends by itself, so that a pointer left lying on a list never keeps a new alarm from the top.
const AIMING_MS = 10_000;
const LEAVING_MS = 1000; // a finger leaves between the two taps of a double tap

export class SteadyOrder {
  #rows = [];
  #heldUntil = 0;

  /** `element` holds the list. */
  constructor(element) {
    const hold = (ms) => () => (this.#heldUntil = performance.now() + ms);
    element.onpointermove = element.onpointerdown = hold(AIMING_MS);
    element.onpointerleave = hold(LEAVING_MS);
  }

  /**
   * `rows` have a `key`, and come in the order wanted. While the order is held, new ones go last,
   * and one that has left keeps its place with `isGone`.
   */
  arrange(rows) {
    const held = performance.now() < this.#heldUntil ? this.#rows : [];
    const byKey = new Map(held.map((row) => [row.key, { ...row, isGone: true }]));
    for (const row of rows) byKey.set(row.key, row);
    return (this.#rows = [...byKey.values()]);
  }
}
