// The address's fragment, as in `#/job?id=a%2Fb`, holds the view and all of its settings.

export function route() {
  const [, name, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { name, params: Object.fromEntries(new URLSearchParams(query)) };
}

export function href(name, params = {}) {
  const query = String(new URLSearchParams(Object.entries(params).filter(([, value]) => value)));
  return `#/${name}${query && "?"}${query}`;
}

/** This view, with some settings changed. */
export function hrefWith(changes) {
  const { name, params } = route();
  return href(name, { ...params, ...changes });
}

/** Changes settings without adding to the browser's history. */
export function setParams(changes) {
  history.replaceState(history.state, "", hrefWith(changes));
}

/** Takes the token out of `#token=…`, so that it stays in neither the address nor a bookmark. */
export function takeToken() {
  const token = location.hash.match(/^#token=(.*)$/s)?.[1];
  if (token === undefined) return null;
  history.replaceState(history.state, "", "#/");
  try {
    return decodeURIComponent(token);
  } catch {
    return token;
  }
}
