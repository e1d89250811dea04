// Buttons, choices, dialogs and notices.

import { fill, h } from "./dom.js";
import { withPlainTimes } from "./words.js";

const NOTICE_MS = 4000;

/** An option is [value, text], or a text that is its own value. */
export function select(label, options, value, onchange) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  return h(
    "select",
    { key: label, ariaLabel: label, value, onchange: ({ target }) => onchange?.(target.value) },
    pairs.map(([value, text]) => h("option", { value }, text)),
  );
}

/**
 * A button that ignores clicks while its action runs, and reports the action's failure.
 * It is only marked as `disabled`, since a browser takes the focus from one that really is.
 */
export function button(text, action, { disabled = false, ...properties } = {}) {
  async function onclick({ currentTarget: { dataset } }) {
    if (disabled || dataset.working) return;
    dataset.working = true;
    clearNotices();
    await attempt(action);
    delete dataset.working;
  }
  const ariaDisabled = String(Boolean(disabled));
  return h("button", { type: "button", key: text, ariaDisabled, onclick, ...properties }, text);
}

export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    notify(error.message, true);
  }
}

/** A failure stays until it is clicked away, or the user goes on to another action or page. */
export function notify(text, failed = false) {
  const notices = document.getElementById("notices");
  const properties = { class: failed ? "failed" : "", title: "Dismiss" };
  const notice = h(".notice", properties, withPlainTimes(text));
  notice.onclick = () => notice.remove();
  for (const old of [...notices.children]) {
    if (old.textContent === notice.textContent || !old.classList.contains("failed")) old.remove();
  }
  notices.append(notice);
  if (!failed) setTimeout(() => notice.remove(), NOTICE_MS);
}

export function clearNotices() {
  fill(document.getElementById("notices"));
}

/** Resolves to whether the user went ahead. */
export function confirm(title, verb, ...body) {
  const dialog = h("dialog", { ariaLabel: title });
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const form = h("form", h("h2", title), body, h(".buttons", cancel, h("button.primary", verb)));
  form.onsubmit = (event) => {
    event.preventDefault();
    dialog.close("yes");
  };
  document.body.append(fill(dialog, form));
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
