// What surrounds every view.

import { session } from "../api.js";
import { h } from "../dom.js";
import { href } from "../route.js";
import { span } from "../time.js";
import { icon } from "./status.js";

const SECTIONS = [
  ["", "Overview"],
  ["jobs", "Jobs"],
  ["runs", "Runs"],
  ["limits", "Limits"],
  ["nodes", "Nodes"],
];
const STATUS = {
  live: "Live",
  held: "Held while text is selected",
  slow: "Waiting for the server",
  offline: "Offline",
};
const LOGO = new URL("../icon.svg", import.meta.url).href;

/** With no `status`, the viewer has yet to sign in. */
export function header(section, status, signOut) {
  const link = ([name, label]) =>
    h("a", { href: href(name), "aria-current": name === section ? "page" : null }, label);
  return h(
    "div.bar",
    h("a.brand", { href: "#/" }, h("img", { src: LOGO, alt: "" }), "Scheduler"),
    status && h("nav", { "aria-label": "Sections" }, SECTIONS.map(link)),
    status &&
      h(
        "div.session",
        session.info?.read_only && h("span.tag", "Read-only"),
        h("span.pulse", { class: status }, STATUS[status]),
        session.token && h("button.small", { onclick: signOut }, "Sign out"),
      ),
  );
}

export function outageTitle(problem) {
  const titles = {
    unavailable: "The store can't be reached",
    stopped: "The scheduler has stopped",
  };
  return titles[problem.kind] ?? "The server can't be reached";
}

export function banner(problem, age) {
  return h(
    "p",
    icon("warning"),
    h("strong", `${outageTitle(problem)}.`),
    problem.status > 0 && h("span.detail", problem.message),
    h("span", "Trying again."),
    // A screen reader would announce every change of this.
    age > 0 && h("span", { "aria-hidden": true }, `What you see is ${span(age)} old.`),
  );
}
