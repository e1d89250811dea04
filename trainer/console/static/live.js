// The fleet and the running job, polled. Without an answer, everything is shown as dead.

import { call, newestOnly } from "./api.js";
import { notify } from "./dom.js";

const POLL_MS = 1000;
const PATIENCE_MS = 4000;

/** Fires "change" after each poll, and "worked" when a job has ended. */
export const live = Object.assign(new EventTarget(), { fleet: null, job: null, error: null });

export const refresh = newestOnly(async () => {
  const before = live.job;
  const isFirst = !live.fleet;
  try {
    Object.assign(live, await call("fleet", {}, AbortSignal.timeout(PATIENCE_MS)), { error: null });
  } catch (error) {
    live.error = error.message;
    for (const gateway of live.fleet?.gateways ?? []) {
      gateway.trouble = "no console";
      for (const asset of gateway.assets) Object.assign(asset, { tone: "dead", text: "not known" });
    }
  }
  live.dispatchEvent(new Event("change"));
  const { job } = live;
  const isNews = job?.number !== before?.number || job?.outcome !== before?.outcome;
  if (isNews && !isFirst && job?.outcome !== "running") live.dispatchEvent(new Event("worked"));
});

export function startPolling() {
  refresh();
  setInterval(refresh, POLL_MS);
  document.addEventListener("visibilitychange", refresh); // a hidden tab's timers are slowed
}

/** Calls `listener` now and after each poll, until `signal` aborts. */
export function watch(signal, listener) {
  live.addEventListener("change", () => live.fleet && listener(), { signal });
  if (live.fleet) listener();
}

/** Every asset, each with its gateway's address. */
export function assets() {
  return (live.fleet?.gateways ?? []).flatMap(({ address, assets }) =>
    assets.map((asset) => ({ ...asset, gateway: address })),
  );
}

export function findAsset({ gateway, asset }) {
  return assets().find((one) => one.gateway === gateway && one.name === asset);
}

export async function command(gateway, action, wording = (text) => text) {
  notify(wording(await call("command", { gateway, action })));
  await refresh();
}

export async function startJob(name, body) {
  await call(name, body);
  await refresh();
}

export function assetLink(gateway, name, tab = "trend") {
  return `#/${[...gateway.split("/"), name, tab].map(encodeURIComponent).join("/")}`;
}
