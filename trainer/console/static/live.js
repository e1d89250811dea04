// The fleet and the running job, polled. Without an answer, everything is shown as dead.

import { call, newestOnly } from "./api.js";
import { notify } from "./controls.js";

const POLL_MS = 1000;
const PATIENCE_MS = 4000;

/**
 * Fires "change" after each poll. It fires "outdated" when what a page has loaded may have changed:
 * a job has ended, or the console answers again.
 */
export const live = Object.assign(new EventTarget(), {
  fleet: null,
  job: null,
  model_names: {},
  error: null,
});

const refresh = newestOnly(async () => {
  const before = { ...live };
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
  const isNews = job?.number !== before.job?.number || job?.outcome !== before.job?.outcome;
  const hasEnded = before.fleet && isNews && job?.outcome !== "running";
  if (hasEnded || (before.error && !live.error)) live.dispatchEvent(new Event("outdated"));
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
  return (live.fleet?.gateways ?? []).flatMap(({ address: gateway, assets }) =>
    assets.map(({ name: asset, ...rest }) => ({
      ...rest,
      gateway,
      asset,
      key: `${gateway}/${asset}`,
      isLive: rest.tone !== "dead",
    })),
  );
}

export function findAsset(subject) {
  const found = assets().find(({ key }) => key === `${subject.gateway}/${subject.asset}`);
  return found ?? { ...subject, tone: "dead", text: "no such asset", alarms: [], isLive: false };
}

/** The name of its folder, if the console has that. */
export function modelName(id) {
  return Object.hasOwn(live.model_names, id) ? live.model_names[id] : id;
}

export async function command(gateway, action, wording = (text) => text) {
  notify(wording(await call("command", { gateway, action })));
  await refresh();
}

/** Starts, cancels or dismisses a job, and shows that at once. */
export async function ask(name, body) {
  await call(name, body);
  await refresh();
}
