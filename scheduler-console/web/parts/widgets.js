// Small pieces that several views share.

import { h } from "../dom.js";
import { notes } from "../history-entry.js";
import { stringify } from "../json.js";
import { href, hrefWith, route } from "../route.js";
import { asWritten, dateTime, relative, viewerZone } from "../time.js";

export const count = (number, noun) =>
  `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

export const jobLink = (id) => h("a.name", { href: href("job", { id }) }, id);

export const runLink = (run, label = "View run") =>
  h("a", { href: href("run", { id: run.run_id }) }, label);

/** An enqueued run has an id but no job to link to. */
export const jobName = (run) => (run.has_job ? jobLink(run.job_id) : h("bdi", run.job_id));

/** Leads from a nested run to the workflow's run that started it. */
export const parentLink = ({ nested_in: parent }) =>
  parent &&
  h(
    "a",
    { href: href("workflow", { id: parent.run_id }) },
    "Step ",
    h("bdi", parent.step),
    " of its parent run",
  );

export const when = (instant) =>
  h("time", { datetime: instant, title: dateTime(instant) }, relative(instant));

export const moment = (instant) => [dateTime(instant), " ", h("span.muted", when(instant))];

export const json = (value) => h("pre", { tabindex: 0 }, stringify(value, 2));

export const heading = (title, detail, ...actions) =>
  h(
    "div.heading",
    h("div", h("h1", title), detail && h("p.about", detail)),
    h("div.actions", actions),
  );

export const card = (title, tools, ...content) =>
  h(
    "section.card",
    { key: title, "aria-label": title },
    h("div.card-head", h("h2", title), tools),
    content,
  );

export const empty = (title, ...text) =>
  h(
    "div.empty",
    h("h2", title),
    text.map((line) => h("p", line)),
  );

/** From `[name, value]` pairs. Those with no value are left out. */
export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs
      .filter(([, value]) => value != null && value !== false)
      .map(([name, value]) => h("div", { key: name }, h("dt", name), h("dd", value))),
  );

/** From rows of `{ key, cells }`. On a phone, each cell shows its column's name itself. */
export function table(label, columns, rows) {
  const cell = (content, index) => h("td", { "data-label": columns[index] }, h("div", content));
  return h(
    "table.rows",
    { "aria-label": label },
    h(
      "thead",
      h(
        "tr",
        columns.map((name) => h("th", { scope: "col" }, name)),
      ),
    ),
    h(
      "tbody",
      rows.map(({ key, cells }) => h("tr", { key, "data-key": key }, cells.map(cell))),
    ),
  );
}

export function toggle(label, checked, change) {
  const onchange = (event) => change(event.target.checked);
  return h(
    "label.toggle",
    { key: label },
    h("input", { type: "checkbox", checked, onchange }),
    label,
  );
}

export const options = (pairs) => pairs.map(([value, label]) => h("option", { value }, label));

/** The API's cursors only lead forward, so this remembers the way back. */
export function pager(backLabel, nextLabel) {
  return (next) => {
    const before = new Map(notes().previousPages);
    const { after = "" } = route().params;
    const link = (label, cursor, onclick) =>
      h("a.button.small", { key: label, href: hrefWith({ after: cursor }), onclick }, label);
    const leave = (event) => {
      if (next) notes().previousPages = [...before.set(next, after)];
      const section = event.target.closest("section");
      // Not at once, or Back would return to there and not to this link.
      const scroll = () => section.scrollIntoView({ block: "start" });
      addEventListener("hashchange", scroll, { once: true });
    };
    return (
      Boolean(after || next) &&
      h(
        "nav.pager",
        { "aria-label": "Pages" },
        after && before.get(after) !== "" && link("First page", "", leave),
        before.has(after) && link(backLabel, before.get(after), leave),
        next && link(nextLabel, next, leave),
      )
    );
  };
}

/** A trigger's next times in its own zone, and in the viewer's if that differs. */
export function nextTimes({ zone, next_times: times }) {
  if (!times.length) return h("p.muted", "No time is coming.");
  const differs = times.some((at) => asWritten(at).text !== dateTime(at));
  const row = (at) => {
    const { text, offset } = asWritten(at);
    return h(
      "tr",
      h("td", text, " ", h("span.muted", offset)),
      differs && h("td", dateTime(at)),
      h("td.muted", when(at)),
    );
  };
  const columns = [zone, differs && `Your time (${viewerZone})`, "Due"].filter(Boolean);
  return h(
    "table.times",
    { "aria-label": "Next times" },
    h(
      "thead",
      h(
        "tr",
        columns.map((name) => h("th", { scope: "col" }, name)),
      ),
    ),
    h("tbody", times.map(row)),
  );
}
