import { get } from "../api.js";
import { errorsOnly, history } from "../parts/history.js";
import { card, heading, pager } from "../parts/widgets.js";

export function runs() {
  const pages = pager("Newer", "Older");
  return {
    title: "Runs",
    section: "runs",
    load: ({ errors, after }) => get("runs", { errors, after }),
    draw: (page, params) => [
      heading("Runs"),
      card(
        "Latest first",
        errorsOnly(params),
        history(page.runs, params, { showsJob: true }),
        pages(page.next),
      ),
    ],
  };
}
