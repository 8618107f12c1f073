// The text in a set of fields, beside the text that they opened with. Only a field in which the two
// differ is sent, so a value that nobody touched is never read back from its text.

/**
 * @typedef {object} Spec What `field` needs to draw a field, and how its text is read.
 * @property {string} name Its key in the API.
 * @property {string} label
 * @property {Record<string, string>} [choices] The label of each value.
 * @property {boolean} [isCount]
 * @property {boolean} [isSigned] Whether it is a whole number that may be negative.
 * @property {boolean} [isDuration]
 * @property {boolean} [isDate]
 * @property {boolean} [isVerbatim] Whether full-width characters are left as they are.
 */

/**
 * @typedef {object} Change What someone else has done to the job.
 * @property {string} label
 * @property {string} [text] It in words, if it isn't the value of one field.
 * @property {string} [theirs]
 * @property {string} [mine] Set if the form keeps another value.
 */

/** Input that the page refuses by itself. As with the API's refusals, `field` is a path. */
export class Mistake extends Error {
  /**
   * @param {string} field
   * @param {string} message
   */
  constructor(field, message) {
    super(message);
    this.field = field;
  }
}

/**
 * A refusal's message, without the path that the API puts in front of it.
 * @param {Error & { field?: string }} error
 * @returns {string}
 */
export function reason({ field, message }) {
  const path = `\`${field}\`: `;
  return message.startsWith(path) ? message.slice(path.length) : message;
}

export class Draft {
  /** @param {Record<string, string | undefined>} texts */
  constructor(texts) {
    this.opened = texts;
    this.typed = { ...texts };
  }

  /**
   * @param {string} name
   * @returns {boolean}
   */
  isChanged(name) {
    return trimmed(this.typed[name]) !== trimmed(this.opened[name]);
  }

  /**
   * A field's value for the API, or null if it is blank.
   * @param {Spec} spec
   * @param {string} path What comes before the field's name in a `Mistake`.
   * @returns {string | number | null}
   */
  read({ name, isCount, isSigned, isDuration, isVerbatim }, path) {
    // Input methods for Chinese and Japanese give full-width digits, letters and colons.
    const text = trimmed(isVerbatim ? this.typed[name] : this.typed[name]?.normalize("NFKC"));
    if (isCount && /^\+?(\d+|\d{1,3}([, _]\d{3})+)$/.test(text)) {
      return Number(text.replace(/\D/g, ""));
    }
    if (isSigned && /^[-+−]?\d+$/.test(text)) return Number(text.replace("−", "-"));
    // The API would take it for milliseconds, which people seldom mean.
    if (isDuration && /^\d+(\.\d+)?$/.test(text) && Number(text) > 0) {
      const why = `give a unit, as in ${text}s or ${text}m; a bare number would be milliseconds`;
      throw new Mistake(path + name, why);
    }
    return text || null;
  }

  /**
   * Takes up someone else's texts, except in the fields that have been changed here.
   * @param {Record<string, string | undefined>} texts
   * @param {Spec[]} specs
   * @returns {Change[]}
   */
  rebase(texts, specs) {
    const changes = [];
    for (const { name, label, choices } of specs) {
      if (trimmed(texts[name]) === trimmed(this.opened[name])) continue;
      if (!this.isChanged(name)) this.typed[name] = texts[name];
      const [theirs, mine] = [texts[name], this.typed[name]].map(
        (text) => choices?.[text] ?? trimmed(text),
      );
      changes.push({ label, theirs, mine: mine === theirs ? undefined : mine });
    }
    this.opened = texts;
    return changes;
  }
}

/**
 * @param {string | undefined} text
 * @returns {string}
 */
const trimmed = (text) => (text ?? "").trim();

/**
 * The texts that fields open with.
 * @param {Record<string, unknown>} values
 * @param {Spec[]} specs
 * @returns {Record<string, string>}
 */
export const textsOf = (values, specs) =>
  Object.fromEntries(specs.map(({ name }) => [name, String(values[name] ?? "")]));
