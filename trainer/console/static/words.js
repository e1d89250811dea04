// Times, numbers and the gateway's names, as a person reads them.

export const SEVERITY_COLOURS = {
  low: "#6fa3d8",
  medium: "#f0b429",
  high: "#e04b3a",
  critical: "#7f1212",
};
export const SEVERITIES = Object.keys(SEVERITY_COLOURS);
const STAMP = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z/g;

export function utc(time, seconds = false) {
  const date = new Date(time);
  if (Number.isNaN(date.getTime())) return String(time);
  return date
    .toISOString()
    .slice(0, seconds ? 19 : 16)
    .replace("T", " ");
}

/** A gateway's text, whose times are written for programs. */
export function withPlainTimes(text) {
  return text?.replace(STAMP, (stamp) => utc(stamp));
}

/** Training words its advice for its own command, whose options this page does not have. */
export function withAdvice(text) {
  const [option] = text.match(/(?<=\s)--[a-z-]+/) ?? [];
  return option ? `${text} (${option} needs the command line.)` : text;
}

export function ago(time) {
  return duration(Date.now() - new Date(time), " ago") ?? "just now";
}

export function timeLeft(time) {
  return duration(new Date(time) - Date.now(), " left") ?? "ending";
}

/** Null under a minute. */
function duration(ms, suffix) {
  const minutes = ms / 60_000;
  if (!(minutes >= 1)) return null;
  if (minutes < 120) return `${Math.round(minutes)} min${suffix}`;
  const hours = Math.round(minutes / 60);
  return hours < 48 ? `${hours} h${suffix}` : `${Math.round(hours / 24)} days${suffix}`;
}

export function figure(value) {
  if (value === null || value === undefined) return "–";
  return String(Number(value.toPrecision(Math.abs(value) >= 100 ? 5 : 3)));
}

export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** Of 0 to 4. */
export function severityName(severity) {
  return ["normal", ...SEVERITIES][severity];
}

export function alarmName(alarm) {
  const [, quantity, side] = alarm.match(/^limit:(.*):(high|low)$/s) ?? [];
  if (side) return `${side} limit of ${quantity}`;
  return alarm === "unlearned" ? "unlearned operating point" : alarm.replaceAll("_", " ");
}

/** "outer race at casing, deviation 13.4 dB", or as much of it as there is. */
export function located({ finding, where, deviation }, isVibration) {
  const what = [finding?.replaceAll("_", " "), where].filter(Boolean).join(" at ");
  const size = `deviation ${figure(deviation)}${isVibration ? " dB" : ""}`;
  return [what, Number.isFinite(deviation) && size].filter(Boolean).join(", ");
}
