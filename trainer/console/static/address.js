// The address holds the page and how it is set, so that Back, a reload and a link all restore it:
// #/STATION/GATEWAY/ASSET/TAB?setting=value

export function assetLink({ gateway, asset }, tab = "trend", settings = {}) {
  const path = [...gateway.split("/"), asset, tab].map(encodeURIComponent).join("/");
  return `#/${path}${query(settings)}`;
}

/** The asset and tab that the address names, or null for the fleet. */
export function addressedAsset() {
  const [path] = location.hash.slice(2).split("?");
  const [station, gateway, asset, tab] = path.split("/").map(decodeURIComponent);
  return asset ? { subject: { gateway: `${station}/${gateway}`, asset }, tab } : null;
}

export function settings() {
  return Object.fromEntries(new URLSearchParams(location.hash.split("?")[1]));
}

/** Changes settings without a new step in the history. An empty one is left out. */
export function remember(changes) {
  const [path] = location.hash.split("?");
  history.replaceState(history.state, "", (path || "#/") + query({ ...settings(), ...changes }));
}

/** A zoom as a setting, and back. All is the empty one. */
export function rangeText({ start, stop } = {}) {
  return start === undefined ? "" : `${start}_${stop}`;
}

export function parseRange(text = "") {
  const [start, stop] = text.split("_").map(Number);
  return Number.isFinite(stop - start) && stop > start ? { start, stop } : {};
}

function query(values) {
  const text = String(new URLSearchParams(Object.entries(values).filter(([, value]) => value)));
  return text && `?${text}`;
}
