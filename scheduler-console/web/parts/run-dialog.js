// The dialog that takes data for one run.

import { field } from "./fields.js";
import { openForm } from "./form-dialog.js";
import { readData } from "./job-draft.js";
import { requestRun } from "./run-request.js";

/**
 * What was last typed for each job, so that closing the dialog loses nothing.
 * @type {Map<string, { data: string }>}
 */
const typed = new Map();

/** @param {string} id The job's. */
export function askForData(id) {
  const texts = typed.get(id) ?? { data: "" };
  typed.set(id, texts);
  openForm({
    title: `Run ${id} with data`,
    about: "This JSON is for one run. An object is merged over the job's data, key by key.",
    fields: (isRefused) =>
      field(texts, {
        name: "data",
        label: "Data for this run",
        tag: "textarea",
        usual: '{"customer": 42}',
        attributes: { class: "code", rows: 6, "aria-invalid": isRefused },
      }),
    action: "Run",
    submit: () => requestRun(id, readData(texts.data)),
    explain: ({ message }, isOpen) => (isOpen ? message : `Run failed: ${message}`),
  });
}
