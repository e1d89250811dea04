// The assets in the order of `report`, each with its state now beside its pulled history.

import { assetLink } from "./address.js";
import { call, newestOnly } from "./api.js";
import { h, table } from "./dom.js";
import { modelName } from "./live.js";
import { severityBadge, shadowMark, shelfMark } from "./marks.js";
import { drawSketch } from "./sketch.js";
import { SEVERITIES, ago, located, severityName } from "./words.js";
import { utc, withPlainTimes } from "./words.js";

// Kept between pages, so that the fleet is whole at once on a return.
let ranking = { standings: [], to_label: {}, problems: {}, read: 0, total: null };

/** Returns a function that reads it anew. The first time, it is shown as it grows. */
export function loadRanking(signal, onChange) {
  return newestOnly(async () => {
    let answer = { read: 0 };
    do {
      // The banner says why a call has failed.
      answer = await call("ranking", { read: answer.read }).catch(() => null);
      if (signal.aborted || !answer) return;
      if (answer.read >= Math.min(ranking.read, answer.total)) ranking = answer;
      onChange();
    } while (answer.read < answer.total);
  });
}

export function rankingProgress() {
  const { read, total } = ranking;
  if (total === null) return "Reading histories";
  return read < total && `Reading histories: ${read} of ${total}`;
}

/** An alarm that is graver than anything pulled moves its asset up. */
export function rankedAssets(assets) {
  const places = new Map(ranking.standings.map(({ key }, at) => [key, at]));
  const gravity = (alarm) => SEVERITIES.indexOf(alarm?.severity) + 1;
  const rows = assets.map((asset) => {
    const place = places.get(asset.key) ?? places.size;
    const standing = ranking.standings[place];
    const [gravest] = asset.alarms.toSorted((a, b) => gravity(b) - gravity(a));
    const news = gravity(gravest) > (standing?.severity ?? 0) ? gravest : null;
    const severity = news ? gravity(news) : standing?.last ? standing.severity : null;
    const { finding, where } = news ?? standing ?? {};
    const cause = news?.detail ?? ranking.problems[asset.key] ?? standing?.reason ?? "";
    const row = {
      ...asset,
      place,
      standing,
      severity,
      isNews: news !== null,
      finding: located({ finding, where: !cause.includes(where) && where }),
      reason: cause,
      model: modelName(asset.model ?? (asset.isLive ? null : standing?.model)),
    };
    const { key, text, reason, model } = row;
    const said = [severityName(severity), row.finding, reason, standing?.forecast];
    return { ...row, searched: [key, text, model, ...said].join(" ").toLowerCase() };
  });
  return rows.sort((a, b) => b.severity - a.severity || b.isNews - a.isNews || a.place - b.place);
}

export function rankingTable(rows, hasBroker) {
  const header = ["Severity", "Asset", hasBroker && "Now", "Finding and forecast", "Deviation"];
  return table(
    header.filter(Boolean),
    rows.map((row) => assetRow(row, hasBroker)),
    hasBroker ? "table.fixed.with-now" : "table.fixed",
  );
}

function assetRow(row, hasBroker) {
  const { key, asset, gateway, tone, text, severity, finding, reason, model, standing } = row;
  const toLabel = ranking.to_label[key];
  const { forecast, has_forecast, sketch, last } = standing ?? {};
  return h(
    "tr.asset",
    { key, class: hasBroker ? tone : "" },
    h("td", severity !== null && severityBadge(severityName(severity))),
    h(
      "td",
      h("a", { href: assetLink(row) }, asset),
      h("small", gateway, model && [" · ", h("span", { title: "Model" }, model)]),
    ),
    hasBroker &&
      h(
        "td.now",
        h("span.state", { class: tone }, text),
        h(".marks", shelfMark(row), shadowMark(row)),
      ),
    h(
      "td",
      finding && [h("strong", finding), ": "],
      withPlainTimes(reason),
      toLabel > 0 && [
        " ",
        h(
          "a.mark",
          { href: assetLink(row, "captures", { show: "To label" }) },
          `${toLabel} to label`,
        ),
      ],
      last &&
        !reason.includes(forecast) &&
        h(has_forecast ? "p.forecast" : "small", `Forecast: ${forecast}`),
    ),
    h(
      "td",
      sketch && drawSketch(sketch),
      last && h("small", { title: utc(last) }, `as of ${ago(last)}`),
    ),
  );
}
