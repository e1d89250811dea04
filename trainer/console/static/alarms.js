// Active alarms, and the marks that an asset carries wherever it is shown.

import { button, confirm, h, select, table, utc } from "./dom.js";
import { assetLink, command } from "./live.js";

const SEVERITIES = ["critical", "high", "medium", "low"];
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
  const rows = assets.flatMap(({ gateway, name, tone, status }) =>
    (status?.alarms ?? []).map((alarm) => ({
      ...alarm,
      gateway,
      asset: name,
      isLive: tone !== "dead",
      shelvedUntil: status.shelved_until,
    })),
  );
  const isQuiet = (row) => row.acknowledged || row.shelvedUntil !== null;
  const rank = (row) => isQuiet(row) * SEVERITIES.length + SEVERITIES.indexOf(row.severity);
  return rows.sort((a, b) => rank(a) - rank(b) || b.since.localeCompare(a.since));
}

export function alarmTable(rows, withAsset) {
  const header = ["Severity", "Asset", "Alarm", "Detail", "Since", "Status", ""];
  return table(
    header.filter((name) => withAsset || name !== "Asset"),
    rows.map((row) => alarmRow(row, withAsset)),
  );
}

function alarmRow(row, withAsset) {
  const { gateway, asset, alarm, isLive, acknowledged, shelvedUntil } = row;
  const notes = [
    !isLive && "last known",
    shelvedUntil && `shelved until ${utc(shelvedUntil)}`,
    acknowledged ? "acknowledged" : "not acknowledged",
  ];
  const acknowledge = () => command(gateway, { do: "acknowledge", asset, alarm });
  return h(
    "tr",
    { class: acknowledged || shelvedUntil ? "quiet" : "loud" },
    h("td", h("span.severity", { class: row.severity }, row.severity)),
    withAsset && h("td", h("a", { href: assetLink(gateway, asset) }, asset), h("small", gateway)),
    h("td", alarm, row.kind === "instrument" && h("small", "instrument")),
    h("td.wrap", row.detail),
    h("td", utc(row.since)),
    h("td", notes.filter(Boolean).join(", ")),
    h(
      "td.actions",
      !acknowledged && button("Acknowledge", acknowledge, { disabled: !isLive }),
      withAsset && shelfButton(gateway, asset, shelvedUntil, isLive),
    ),
  );
}

export function shelfButton(gateway, asset, shelvedUntil, isLive) {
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
  const properties = { disabled: !isLive };
  return shelvedUntil
    ? button("Unshelve", () => set(0), properties)
    : button("Shelve…", shelve, properties);
}

export function differingCount(shadow) {
  return Object.values(shadow.differing).reduce((sum, count) => sum + count, 0);
}

export function shadowText(shadow) {
  const differing = differingCount(shadow);
  if (!differing) return shadow.compared ? "shadow agrees" : "shadow waits";
  return `shadow differs ${Math.ceil((100 * differing) / shadow.compared)}%`;
}
