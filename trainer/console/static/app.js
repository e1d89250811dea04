// The frame around every page, and the choice of page.

import { takeToken } from "./api.js";
import { attempt, counted, fill, h, redraw } from "./dom.js";
import { showFleet } from "./fleet.js";
import { showJob } from "./job.js";
import { assets, live, startPolling } from "./live.js";

let leaving = new AbortController();

function route() {
  takeToken();
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const page = h(".page");
  fill(document.querySelector("main"), page);
  attempt(async () => {
    const [station, gateway, asset, tab] = location.hash
      .slice(2)
      .split("/")
      .map(decodeURIComponent);
    if (!asset) return showFleet(page, signal);
    const { showAsset } = await import("./asset.js");
    if (!signal.aborted)
      await showAsset(page, signal, { gateway: `${station}/${gateway}`, asset }, tab);
  });
}

function drawFrame() {
  const { fleet, error } = live;
  const all = assets();
  const count = (tone) => all.filter((asset) => asset.tone === tone).length;
  const tallies = [
    ["alarm", "in alarm"],
    ["warning", "to check"],
    ["dead", "not live"],
    ["idle", "stopped or with no model"],
    ["ok", "normal"],
  ].map(([tone, text]) => [tone, count(tone), text]);
  const down = fleet?.gateways.filter((gateway) => gateway.trouble).length;
  if (!error && fleet.broker === "connected") tallies.unshift(["dead", down, "gateway(s) down"]);
  redraw(document.getElementById("summary"), [all.length, tallies], () => [
    fleet && h("span", counted(all.length, "asset")),
    tallies.map(([tone, n, text]) => n > 0 && h("span.state", { class: tone }, `${n} ${text}`)),
  ]);
  document.title = `${count("alarm") ? `(${count("alarm")}) ` : ""}valvewatch`;

  const brokers = { none: "No broker", lost: "Broker lost", connected: "Broker connected" };
  const link = error ? "No console" : brokers[fleet.broker];
  redraw(document.getElementById("link"), link, () => `${link} · times are UTC`);

  const problems = error ? [error] : fleet.problems;
  const isCutOff = error || fleet.broker === "lost";
  const banner = document.getElementById("banner");
  banner.hidden = !(isCutOff || problems.length);
  const text = `${isCutOff ? "Nothing here is live: " : ""}${problems.join("; ")}`;
  redraw(banner, text, () => text);
}

live.addEventListener("change", drawFrame);
showJob(document.getElementById("job"));
addEventListener("hashchange", route);
route();
startPolling();
