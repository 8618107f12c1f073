// JSON that keeps its numbers as they were written. `JSON.parse` alone would round a 64-bit id, and
// turn 1.0 into 1, in data that is then shown or saved.

const MARK = `number-${crypto.getRandomValues(new Uint32Array(4)).join("-")}:`;
const MARKED = new RegExp(`"${MARK}([^"]+)"`, "g");
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

class Written {
  constructor(text) {
    this.text = text;
  }
  valueOf() {
    return Number(this.text);
  }
  toString() {
    return this.text;
  }
  toJSON() {
    return MARK + this.text;
  }
}

export function parse(text) {
  // So that a syntax error is found, and speaks of the text as it was given.
  const plain = JSON.parse(text);
  const marked = text.replace(STRING_OR_NUMBER, (token) =>
    token[0] === '"' || String(Number(token)) === token ? token : `"${MARK}${token}"`,
  );
  if (marked.length === text.length) return plain;
  return JSON.parse(marked, (_, value) =>
    typeof value === "string" && value.startsWith(MARK)
      ? new Written(value.slice(MARK.length))
      : value,
  );
}

export function stringify(value, indent) {
  return JSON.stringify(value, null, indent).replace(MARKED, "$1");
}

/** Whether two values are the same JSON, whatever the order of their keys. */
export function isSame(a, b) {
  const hasKeys = (value) => value && typeof value === "object" && !(value instanceof Written);
  if (!hasKeys(a) || !hasKeys(b)) return stringify(a ?? null) === stringify(b ?? null);
  const keys = Object.keys(a);
  return (
    Array.isArray(a) === Array.isArray(b) &&
    keys.length === Object.keys(b).length &&
    keys.every((key) => Object.hasOwn(b, key) && isSame(a[key], b[key]))
  );
}
