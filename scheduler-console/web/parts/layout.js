// Places a workflow's steps in columns, each to the right of all that it waits for.

const GAP = { x: 40, y: 16 };
const MARGIN = 12;

function toColumns(steps) {
  const places = new Map(
    steps.map(({ name }) => [name, { name, column: 0, before: [], next: [] }]),
  );
  for (const { name, after } of steps) {
    const place = places.get(name);
    place.before = after.map((other) => places.get(other));
    place.unplaced = after.length;
    for (const earlier of place.before) earlier.next.push(place);
  }
  const columns = [];
  // The list grows as it is walked.
  const ready = [...places.values()].filter((place) => !place.unplaced);
  for (const place of ready) {
    (columns[place.column] ??= []).push(place);
    for (const later of place.next) {
      later.column = Math.max(later.column, place.column + 1);
      if (--later.unplaced === 0) ready.push(later);
    }
  }
  return { places, columns };
}

export function layOut(steps, box) {
  const { places, columns } = toColumns(steps);
  const rows = Math.max(...columns.map((column) => column.length));
  const hasLongEdge = [...places.values()].some(({ before, column }) =>
    before.some((earlier) => earlier.column < column - 1),
  );
  for (const [index, column] of columns.entries()) {
    // Edges cross less when a step is level with those that it waits for.
    for (const place of column) {
      place.pull = place.before.reduce((sum, { y }) => sum + y, 0) / (place.before.length || 1);
    }
    column.sort((a, b) => a.pull - b.pull);
    // Centring a tall graph would put its start out of sight. Long edges need the rows in line.
    const spare = rows > 8 ? 0 : (rows - column.length) / 2;
    for (const [row, place] of column.entries()) {
      place.row = row;
      place.x = MARGIN + index * (box.width + GAP.x);
      place.y = MARGIN + (row + (hasLongEdge ? Math.floor(spare) : spare)) * (box.height + GAP.y);
    }
  }
  const width = 2 * MARGIN + columns.length * (box.width + GAP.x) - GAP.x;
  return { places, columns, width, height: 2 * MARGIN + rows * (box.height + GAP.y) - GAP.y };
}

/** An edge that passes a column does so between its rows, and so behind no step. */
export function edge(from, to, box) {
  const [x1, y1] = [from.x + box.width, from.y + box.height / 2];
  const [x2, y2] = [to.x, to.y + box.height / 2];
  const bend = (x, start, end) =>
    `C${x + GAP.x / 2} ${start} ${x + GAP.x / 2} ${end} ${x + GAP.x} ${end}`;
  const lane = to.y + box.height + GAP.y / 2;
  const way =
    to.column === from.column + 1
      ? bend(x1, y1, y2)
      : `${bend(x1, y1, lane)}H${x2 - GAP.x}${bend(x2 - GAP.x, lane, y2)}`;
  return `M${x1} ${y1}${way}m-5 -4l5 4l-5 4`;
}
