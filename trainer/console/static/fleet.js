// The first page: every alarm, and then every asset, the most urgent first.

import { remember, settings } from "./address.js";
import { activeAlarms, alarmTable } from "./alarms.js";
import { button } from "./controls.js";
import { fill, h, redraw } from "./dom.js";
import { ask, assets, live, watch } from "./live.js";
import { SteadyOrder } from "./order.js";
import { loadRanking, rankedAssets, rankingProgress, rankingTable } from "./ranking.js";
import { counted, utc } from "./words.js";

const NO_ASSETS = "There are no assets yet. They appear once a gateway is heard or pulled from.";

export function showFleet(page, signal) {
  const filter = h("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter" });
  const [alarms, ranking, gateways] = [h("section.alarms"), h("section.ranking"), h(".gateways")];
  const [alarmOrder, assetOrder] = [new SteadyOrder(alarms), new SteadyOrder(ranking)];
  const [progress, pullAll] = [h("span.hint"), h("span.last")];
  const bar = h(".bar", h("h2", "Assets, the most urgent first"), filter, progress, pullAll);
  fill(page, alarms, gateways, bar, ranking);

  function draw() {
    if (!live.fleet) return;
    const [all, hasBroker] = [assets(), live.fleet.broker !== "none"];
    redraw(alarms, hasBroker && drawAlarms(alarmOrder.arrange(activeAlarms(all)), all));
    const words = filter.value.toLowerCase().split(/\s+/);
    const matching = assetOrder
      .arrange(rankedAssets(all))
      .filter((row) => words.every((word) => row.searched.includes(word)));
    redraw(
      ranking,
      matching.length
        ? h(".card", rankingTable(matching, hasBroker))
        : h("p.card.empty", all.length ? "Nothing matches." : NO_ASSETS),
    );
    redraw(progress, rankingProgress());
    const disabled = live.fleet.gateways.every((gateway) => gateway.trouble);
    redraw(pullAll, hasBroker && button("Pull all", () => ask("pull", {}), { disabled }));
    redraw(gateways, hasBroker && live.fleet.gateways.map(drawGateway));
  }

  filter.value = settings().filter ?? "";
  filter.oninput = () => {
    remember({ filter: filter.value });
    draw();
  };
  watch(signal, draw);
  const load = loadRanking(signal, draw);
  live.addEventListener("outdated", load, { signal });
  load();
}

function drawAlarms(rows, all) {
  const isAllLive =
    all.length > 0 &&
    all.every((asset) => asset.isLive) &&
    live.fleet.gateways.every((gateway) => !gateway.trouble);
  const count = rows.filter((row) => !row.isGone).length;
  return [
    h("h2", count ? counted(count, "active alarm") : "Alarms"),
    rows.length
      ? h(".card.scroll", alarmTable(rows, true))
      : h("p.card.empty", isAllLive ? "None is active." : "None is known, but not all is live."),
  ];
}

function drawGateway({ address, trouble, last_heard, problems, backlog }) {
  const since = trouble && last_heard ? `, last heard ${utc(last_heard, true)}` : "";
  const notes = [...problems, backlog > 100 && `${counted(backlog, "message")} not yet sent`];
  return h(
    "span.bar.card",
    { key: address },
    h("h3", address),
    h("span.state", { class: trouble ? "dead" : "ok" }, trouble ? trouble + since : "online"),
    notes.map((note) => note && h("span.state.warning", note)),
    button("Pull", () => ask("pull", { gateway: address }), { disabled: trouble }),
  );
}
