// Active alarms, and what can be done about them.

import { assetLink } from "./address.js";
import { button, confirm, select } from "./controls.js";
import { h, table } from "./dom.js";
import { command } from "./live.js";
import { severityBadge, shelfMark } from "./marks.js";
import { SEVERITIES, ago, alarmName, located, utc, withPlainTimes } from "./words.js";

const SHELVES_H = [
  [1, "1 hour"],
  [4, "4 hours"],
  [12, "12 hours"],
  [24, "1 day"],
  [168, "7 days"],
  [720, "30 days"],
  [2160, "90 days"],
];

/** Those that wait for someone first, then the gravest, then the newest. */
export function activeAlarms(assets) {
  const rows = assets.flatMap((owner) =>
    owner.alarms.map((alarm) => ({
      ...alarm,
      owner,
      key: `${owner.key} ${alarm.alarm}`,
      isQuiet: alarm.acknowledged || owner.shelved_until !== null,
    })),
  );
  const rank = (row) => row.isQuiet * SEVERITIES.length - SEVERITIES.indexOf(row.severity);
  return rows.sort((a, b) => rank(a) - rank(b) || b.since.localeCompare(a.since));
}

export function alarmTable(rows, withAsset) {
  const header = ["Severity", withAsset && "Asset", "Alarm", "Since", "Action"];
  return table(
    header.filter(Boolean),
    rows.map((row) => alarmRow(row, withAsset)),
    withAsset ? "table.fixed.with-asset" : "table.fixed",
  );
}

function alarmRow(row, withAsset) {
  const { key, owner, alarm, acknowledged, first_raised, since, isGone } = row;
  const { gateway, asset, isLive } = owner;
  const acknowledge = () => command(gateway, { do: "acknowledge", asset, alarm });
  const began = first_raised ?? since;
  return h(
    "tr",
    { key, class: row.isQuiet || isGone ? "quiet" : "loud" },
    h("td", severityBadge(isGone ? "cleared" : row.severity), !isLive && h("small", "last known")),
    withAsset && h("td", h("a", { href: assetLink(owner) }, asset), h("small", gateway)),
    h(
      "td",
      h("span.detail", withPlainTimes(row.detail)),
      h("small", aboutAlarm(row, owner.status?.kind === "pump")),
      withAsset && shelfMark(owner),
    ),
    h(
      "td",
      utc(began),
      h("small", ago(began)),
      first_raised && h("small", { title: utc(since) }, `changed ${ago(since)}`),
    ),
    h(
      "td.actions",
      button(acknowledged ? "Acknowledged" : "Acknowledge", acknowledge, {
        key: "acknowledge",
        disabled: acknowledged || isGone || !isLive,
      }),
      withAsset && shelfButton(owner),
    ),
  );
}

function aboutAlarm(row, isVibration) {
  const advice = row.alarm === "unlearned" && "if all is well, label its capture and retrain";
  const parts = [row.kind === "instrument" && "instrument", located(row, isVibration), advice];
  return [alarmName(row.alarm), ...parts].filter(Boolean).join(" · ");
}

export function shelfButton({ gateway, asset, shelved_until, isLive }) {
  const set = (hours, reason = "") =>
    command(gateway, { do: "shelve", asset, duration_s: hours * 3600, reason });
  async function shelve() {
    const hours = select("For", SHELVES_H, 4);
    const reason = h("input", { maxLength: 500 });
    const fields = [h("label", "For", hours), h("label", "Reason", reason)];
    const effect = h("p", "It is still diagnosed, but announces no alarm until the shelf ends.");
    if (await confirm(`Shelve ${asset}`, "Shelve", effect, fields)) {
      await set(Number(hours.value), reason.value);
    }
  }
  const properties = { key: "shelf", disabled: !isLive };
  return shelved_until
    ? button("Unshelve", () => set(0), properties)
    : button("Shelve…", shelve, properties);
}
