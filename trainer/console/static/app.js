// The frame around every page, and the choice of page.

import { addressedAsset } from "./address.js";
import { takeToken } from "./api.js";
import { attempt, clearNotices } from "./controls.js";
import { fill, h, redraw } from "./dom.js";
import { showFleet } from "./fleet.js";
import { drawJob } from "./job.js";
import { assets, live, startPolling } from "./live.js";
import { counted } from "./words.js";

const TALLIES = {
  alarm: "in alarm",
  warning: "to check",
  shelved: "shelved",
  dead: "not live",
  idle: "stopped or with no model",
  ok: "normal",
};
const BROKERS = { none: "No broker", lost: "Broker lost", connected: "Broker connected" };

let leaving = new AbortController();

function route() {
  takeToken();
  clearNotices();
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const [page, top] = [h(".page"), history.state?.scrollY ?? 0];
  fill(document.querySelector("main"), page);
  attempt(async () => {
    const wanted = addressedAsset();
    if (wanted) {
      const { showAsset } = await import("./asset.js");
      if (!signal.aborted) await showAsset(page, signal, wanted.subject, wanted.tab);
    } else await showFleet(page, signal);
    if (signal.aborted) return;
    // A page is drawn after the browser would have restored its position, so that is done here.
    if (top) scrollTo({ top });
    addEventListener("scrollend", () => history.replaceState({ scrollY }, ""), { signal });
  });
}

function drawFrame() {
  const { fleet, error } = live;
  const all = assets();
  const count = (tone) => all.filter((asset) => asset.tone === tone).length;
  const tally = (tone, n, text) => n > 0 && h("span.state", { class: tone }, `${n} ${text}`);
  const down = fleet?.gateways.filter((gateway) => gateway.trouble).length;
  redraw(
    document.getElementById("summary"),
    fleet && h("span", counted(all.length, "asset")),
    !error && fleet.broker === "connected" && tally("dead", down, "gateway(s) down"),
    fleet?.broker !== "none" &&
      Object.entries(TALLIES).map(([tone, text]) => tally(tone, count(tone), text)),
  );
  document.title = `${count("alarm") ? `(${count("alarm")}) ` : ""}valvewatch`;
  const link = error ? "No console" : BROKERS[fleet.broker];
  redraw(document.getElementById("link"), `${link} · times are UTC`);

  const problems = error ? [error] : fleet.problems;
  const isCutOff = error || fleet.broker === "lost";
  const banner = document.getElementById("banner");
  banner.hidden = !(isCutOff || problems.length);
  redraw(banner, `${isCutOff ? "Nothing here is live: " : ""}${problems.join("; ")}`);
  drawJob(document.getElementById("job"));
}

history.scrollRestoration = "manual";
live.addEventListener("change", drawFrame);
addEventListener("hashchange", route);
route();
startPolling();
