// Times and lengths of time as text. "Now" is the server's, since the viewer's clock may be wrong.

const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
];
const formats = new Map();
let offset = 0;

export const viewerZone = Intl.DateTimeFormat().resolvedOptions().timeZone;

export function setNow(instant) {
  offset = Date.parse(instant) - Date.now();
}

export const now = () => Date.now() + offset;

/** In two units at most, as in "3h 5m". */
export function span(millis) {
  const seconds = Math.round(Math.abs(millis) / 1000);
  const index = UNITS.findIndex(([, size]) => seconds >= size);
  if (index < 0) return "0s";
  const [[unit, size], [smaller, smallerSize] = []] = UNITS.slice(index);
  const [whole, rest] = [Math.floor(seconds / size), Math.floor((seconds % size) / smallerSize)];
  return rest && whole < 10 ? `${whole}${unit} ${rest}${smaller}` : `${whole}${unit}`;
}

export function duration(millis) {
  if (millis < 1) return millis > 0 ? "<1ms" : "0ms";
  if (millis < 999.5) return `${Math.round(millis)}ms`;
  return millis < 59_950 ? `${Number((millis / 1000).toFixed(1))}s` : span(millis);
}

export function relative(instant) {
  const ahead = new Date(instant) - now();
  if (Math.abs(ahead) < 1000) return "now";
  return ahead > 0 ? `in ${span(ahead)}` : `${span(ahead)} ago`;
}

/** Making a formatter is slow, so each is kept. */
export function format(instant, options) {
  const key = JSON.stringify(options);
  if (!formats.has(key)) {
    formats.set(key, new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options }));
  }
  return formats.get(key).format(new Date(instant));
}

/** In the viewer's zone, unless another is given. */
export function dateTime(instant, timeZone) {
  const isThisYear = new Date(instant).getFullYear() === new Date(now()).getFullYear();
  const date = { weekday: "short", day: "numeric", month: "short", timeZone };
  const day = format(instant, isThisYear ? date : { ...date, year: "numeric" });
  return `${day}, ${format(instant, { timeStyle: "medium", timeZone })}`;
}

/** As the server wrote it, since the browser may not know the zone, or have other rules for it. */
export function asWritten(instant) {
  const [, local, zoneOffset] = instant.match(/^(.*?)(Z|[+-][\d:]+)$/);
  return { text: dateTime(`${local}Z`, "UTC"), offset: zoneOffset === "Z" ? "+00:00" : zoneOffset };
}
