// Paths are relative to the repository's root, from where `.ci/lint` runs ESLint.

import js from "@eslint/js";
import globals from "globals";

const WEB = "scheduler-console/web";

/** The files of the first release, which are not held to these rules. */
const EXEMPT = [
  "benches/stores/graphile-worker/worker.js",
  `${WEB}/{api,app,dom,json,live,route,screen,time}.js`,
  `${WEB}/parts/{actions,durations,fields,frame,graph,history,layout,notices}.js`,
  `${WEB}/parts/{policies,status,timeline,trigger-editor,widgets}.js`,
  `${WEB}/views/{form,job,jobs,nodes,overview,runs,sign-in,workflow}.js`,
];

/** @type {import("eslint").Linter.Config[]} */
export default [
  { ignores: ["**/target/", ...EXEMPT] },
  js.configs.recommended,
  { files: [`${WEB}/**`, "tests/console/**"], languageOptions: { globals: globals.browser } },
  { files: [".ci/**", "benches/**"], languageOptions: { globals: globals.node } },
];
