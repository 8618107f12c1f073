// Breaks text into lines for SVG, which doesn't wrap it.

const ruler = document.createElement("canvas").getContext("2d");
/** Each piece ends after a separator, which is where a name reads best when it is broken. */
const PIECE = /[^-_/.: ]+[-_/.: ]*|[-_/.: ]+/g;
const letters = new Intl.Segmenter();

/**
 * @param {string} text
 * @param {number} limit The most pixels in a line.
 * @param {string} font As in CSS.
 * @returns {{ lines: string[], width: number }} All of the text, and its widest line's pixels.
 */
export function wrap(text, limit, font) {
  ruler.font = font;
  const widthOf = (part) => ruler.measureText(part).width;
  const split = (piece) =>
    widthOf(piece) > limit ? [...letters.segment(piece)].map(({ segment }) => segment) : piece;
  const lines = [""];
  for (const piece of widthOf(text) > limit ? text.match(PIECE).flatMap(split) : [text]) {
    if (lines.at(-1) && widthOf(lines.at(-1) + piece) > limit) lines.push(piece);
    else lines[lines.length - 1] += piece;
  }
  return { lines, width: Math.max(...lines.map(widthOf)) };
}
