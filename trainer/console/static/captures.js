// An asset's events, labelled by keyboard, beside the chosen capture.

import { remember, settings } from "./address.js";
import { call } from "./api.js";
import { CaptureView, REASONS } from "./capture.js";
import { attempt, confirm, select } from "./controls.js";
import { each, fill, h, redraw } from "./dom.js";
import { LongList } from "./list.js";
import { live } from "./live.js";
import { counted, utc } from "./words.js";

const FILTERS = {
  "All events": () => true,
  "To label": (event) =>
    event.reason !== "schedule" && event.learnable && event.labels.includes(""),
  "Not routine": (event) => event.reason !== "schedule",
  Routine: (event) => event.reason === "schedule",
  Unlabelled: (event) => event.labels.includes(""),
  Labelled: (event) => event.labels.some(Boolean),
};
const HELP = "↑ ↓ move · Shift extends · A all · ← → captures · O only this one · C channel";

// Kept for each asset while the page is open, so that undo keeps its steps.
const undoSteps = new Map();
// Writes go one after another, in the order of the keys.
let writing = Promise.resolve();

export async function show(body, signal, subject) {
  const key = `${subject.gateway}/${subject.asset}`;
  if (!undoSteps.has(key)) undoSteps.set(key, []);
  const steps = undoSteps.get(key);
  let [all, names, shown, cursor, anchor] = [new Map(), [], [], 0, 0];

  const view = new CaptureView(signal, subject);
  const list = new LongList("Events", row);
  const [tally, keys] = [h("span.hint"), h(".keys")];
  const wanted = settings();
  const first = Object.hasOwn(FILTERS, wanted.show) ? wanted.show : "All events";
  const filter = select("Show", Object.keys(FILTERS), first, (show) => {
    remember({ show });
    choose();
    list.reveal(cursor);
  });
  const head = h(".event.head", each("span", ["Time", "Reason", "Diagnosis", "Label"]));
  const side = h(
    ".card.side",
    h(".bar", filter, tally),
    head,
    list.element,
    keys,
    h(".hint", HELP),
  );
  const layout = h(".captures", side, view.element);

  const selected = () => shown.slice(Math.min(anchor, cursor), Math.max(anchor, cursor) + 1);

  function row(index, style) {
    const { id, time, reason, diagnosis, labels, captures } = shown[index];
    const label = labels.map((name) => name || "no label").join(", ");
    const isSelected = (index - anchor) * (index - cursor) <= 0;
    return h(
      ".event",
      {
        key: id,
        style,
        role: "option",
        ariaSelected: String(isSelected),
        onmousedown: (event) => move(index, event.shiftKey),
      },
      h("span", utc(time)),
      h(
        "span",
        { class: `reason-${reason}` },
        REASONS[reason] ?? reason,
        captures.length > 1 && ` ×${captures.length}`,
      ),
      h("span", { title: diagnosis }, diagnosis),
      h("span.label", { title: label }, labels.some(Boolean) && label),
    );
  }

  function draw() {
    list.draw(shown.length);
    const count = selected().length;
    tally.textContent = counted(shown.length, "event") + (count > 1 ? `, ${count} selected` : "");
    redraw(keys, [
      names.map((name, at) => keyButton(at < 9 && at + 1, name, () => label(name))),
      keyButton("N", "New label…", newLabel),
      keyButton("0", "Clear", () => label(null)),
      keyButton("U", "Undo", undo, !steps.length),
    ]);
  }

  function move(index, extend = false) {
    place(index, extend);
    list.reveal(cursor);
  }

  function place(index, extend = false) {
    cursor = Math.min(Math.max(index, 0), Math.max(shown.length - 1, 0));
    if (!extend) anchor = cursor;
    draw();
    view.show(shown[cursor]);
  }

  /** Applies the filter. Events stay listed once labelled, until this is done again. */
  function choose(id = shown[cursor]?.id ?? wanted.event) {
    shown = [...all.values()].filter(FILTERS[filter.value]);
    place(shown.findIndex((event) => event.id === id));
  }

  function write(action) {
    writing = writing.then(() => attempt(action));
  }

  function update(answer) {
    names = answer.names;
    for (const event of answer.events) Object.assign(all.get(event.id) ?? {}, event);
    if (signal.aborted) return;
    draw();
    view.show(shown[cursor], true); // its baseline may have changed
  }

  function label(name) {
    const events = selected().map((event) => event.id);
    if (!events.length) return;
    const capture = events.length === 1 ? view.singledOut : null;
    write(async () => {
      const answer = await call("label", { ...subject, events, capture, label: name });
      steps.push({ labels: answer.undo, id: events[0] });
      update(answer);
    });
    if (name && !capture) move(Math.max(anchor, cursor) + 1);
  }

  async function newLabel() {
    const input = h("input", { required: true, maxLength: 80 });
    const count = selected().length;
    const what = count === 1 && view.singledOut ? "this capture" : counted(count, "event");
    if (!(await confirm(`Label ${what}`, "Label", h("label", "Name", input)))) return;
    const name = input.value.trim().replace(/\s+/g, " ");
    label(names.find((known) => known.toLowerCase() === name.toLowerCase()) ?? name);
  }

  function undo() {
    write(async () => {
      if (!steps.length) return;
      const answer = await call("undo", { ...subject, labels: steps.at(-1).labels });
      const { id } = steps.pop();
      update(answer);
      const index = shown.findIndex((event) => event.id === id);
      if (index >= 0) move(index);
    });
  }

  function onKey(event) {
    if (event.target.closest("input, select, dialog") || event.altKey) return;
    const step = (rows) => () => move(cursor + rows, event.shiftKey);
    const selectAll = () => {
      anchor = shown.length - 1;
      move(0, true);
    };
    const numbered = names.slice(0, 9).map((name, at) => [at + 1, () => label(name)]);
    const plain = {
      ...Object.fromEntries(numbered),
      ...{ arrowdown: step(1), j: step(1), arrowup: step(-1), k: step(-1) },
      ...{ pagedown: step(20), pageup: step(-20), end: step(Infinity), home: step(-Infinity) },
      ...{
        arrowright: () => view.step(1),
        arrowleft: () => view.step(-1),
        o: () => view.toggleOnly(),
        c: () => view.nextChannel(),
      },
      ...{ a: selectAll, n: newLabel, 0: () => label(null), u: undo },
    };
    const action = (event.ctrlKey || event.metaKey ? { z: undo } : plain)[event.key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    action();
  }

  async function load() {
    await writing;
    const answer = await call("events", subject);
    if (signal.aborted) return;
    all = new Map(answer.events.map((event) => [event.id, event]));
    names = answer.names;
    if (!all.size) fill(body, h("p.card.empty", "No capture has been pulled for this asset yet."));
    else if (!layout.isConnected) fill(body, layout);
    choose();
  }

  document.body.classList.add("labelling");
  signal.addEventListener("abort", () => document.body.classList.remove("labelling"));
  // After a choice with the pointer, the keys are the list's again. One who tabbed there stays.
  let byPointer = false;
  layout.onpointerdown = layout.onkeydown = ({ type }) => (byPointer = type === "pointerdown");
  layout.onchange = ({ target }) => byPointer && target.blur();
  addEventListener("keydown", onKey, { signal });
  live.addEventListener("outdated", () => attempt(load), { signal });
  await load();
  list.reveal(cursor);
}

function keyButton(key, text, onclick, disabled = false) {
  return h(
    "button",
    { key: text, onclick, ariaDisabled: String(disabled) },
    key && h("kbd", key),
    text,
  );
}
