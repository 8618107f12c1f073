// Requests to the API, and the token that they carry.

import { parse, stringify } from "./json.js";
import { setNow } from "./time.js";

const BASE = new URL("../api/", import.meta.url);
const TOKEN_KEY = `scheduler-console ${BASE.pathname}`;
const PATIENCE = 30_000;

/** A refusal, or with status 0 the lack of any answer. */
export class Problem extends Error {
  constructor(status, kind, message, field) {
    super(message);
    Object.assign(this, { status, kind, field });
  }
}

/** Whether a change may have been made all the same: its answer, or the store's, may be lost. */
export const isUncertain = ({ status, kind }) =>
  status === 0 || (status >= 500 && kind !== "stopped");

/** The token, and what `api/info` last said. */
export const session = { token: null, info: null };

try {
  session.token = sessionStorage.getItem(TOKEN_KEY);
} catch {
  // With storage blocked, the token lasts until a reload.
}

export function setToken(token) {
  Object.assign(session, { token, info: null });
  try {
    token ? sessionStorage.setItem(TOKEN_KEY, token) : sessionStorage.removeItem(TOKEN_KEY);
  } catch {
    // As above.
  }
}

export const mayChange = () => session.info?.read_only === false;

/** Resolves once the headers of a successful answer have come. */
export async function open(method, path, query, { body, signal, headers: more }) {
  const url = new URL(path, BASE);
  url.search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  const headers = { ...more, ...(body && { "content-type": "application/json" }) };
  if (session.token) {
    // No token has other characters, and `fetch` would throw on some.
    if (!/^[!-~]+$/.test(session.token))
      throw new Problem(401, "unauthorized", "the token is wrong");
    headers.authorization = `Bearer ${session.token}`;
  }
  // Chromium's cache would hold a request back behind a stuck one for the same address.
  const response = await fetch(url, { method, headers, body, signal, cache: "no-store" }).catch(
    noAnswer,
  );
  if (response.ok) return response;
  // A proxy's refusal has some other shape.
  const { kind, message, field } = (await response.json().catch(() => null))?.error ?? {};
  const { status } = response;
  throw new Problem(status, kind, message ?? `the server answered ${status}`, field);
}

function noAnswer() {
  throw new Problem(0, undefined, "the server doesn't answer");
}

export async function send(method, path, query = {}, value, headers) {
  const options = { body: value && stringify(value), signal: AbortSignal.timeout(PATIENCE) };
  const response = await open(method, path, query, { ...options, headers });
  if (response.status === 204) return null;
  const answer = await response.text().then(parse).catch(noAnswer);
  if (answer.now) setNow(answer.now);
  return answer;
}

export const get = (path, query) => send("GET", path, query);

/** For `catch`, where it is no fault that the thing doesn't exist. */
export function nullIfMissing(problem) {
  if (problem.kind === "not_found") return null;
  throw problem;
}
