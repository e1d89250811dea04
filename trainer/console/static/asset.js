// One asset's page: its state now, above a tab.

import { assetLink } from "./address.js";
import { activeAlarms, alarmTable, shelfButton } from "./alarms.js";
import { button } from "./controls.js";
import { fill, h, redraw } from "./dom.js";
import { ask, command, findAsset, live, modelName, watch } from "./live.js";
import { shadowMark, shelfMark } from "./marks.js";
import { SteadyOrder } from "./order.js";

const TABS = { trend: "Trend", captures: "Captures", models: "Models" };

export async function showAsset(page, signal, subject, wanted) {
  const { gateway, asset } = subject;
  const tab = Object.hasOwn(TABS, wanted) ? wanted : "trend";
  const [state, actions, alarms] = [h("span.bar"), h("span.bar.last"), h("section.alarms")];
  const [body, order] = [h(".tab"), new SteadyOrder(alarms)];
  const links = Object.entries(TABS).map(([name, text]) =>
    h("a", { href: assetLink(subject, name), ariaCurrent: name === tab ? "page" : null }, text),
  );
  const title = h("h1", h("a", { href: "#/" }, gateway), " / ", asset);
  fill(page, h(".bar", title, state, actions), alarms, h("nav", links), body);

  const capturing = (id) => `Capturing as ${id}. Pull once it has finished recording.`;
  const capture = () => command(gateway, { do: "capture", asset }, capturing);

  watch(signal, () => {
    const found = findAsset(subject);
    const { tone, text, model, status, isLive } = found;
    const silent = isLive ? (status?.sources ?? []).filter((source) => !source.healthy) : [];
    redraw(
      state,
      h("span.state.large", { class: tone }, text),
      model && h("span.mark", `model ${modelName(model)}`),
      shelfMark(found),
      shadowMark(found),
      silent.map(({ name, problem }) => h("span.mark.source", `${name}: ${problem ?? "silent"}`)),
    );
    const canPull = live.fleet.gateways.some((one) => one.address === gateway && !one.trouble);
    redraw(
      actions,
      button("Capture now", capture, { disabled: !isLive }),
      button("Pull", () => ask("pull", { gateway }), { disabled: !canPull }),
      shelfButton(found),
    );
    const rows = order.arrange(activeAlarms([found]));
    redraw(alarms, rows.length > 0 && h(".card", alarmTable(rows, false)));
  });

  const { show } = await import(`./${tab}.js`);
  if (!signal.aborted) await show(body, signal, subject);
}
