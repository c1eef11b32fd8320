// The drawings. Whatever can be clicked has a `data-item` such as "step=3". Names only ever become text nodes.

const SVG = "http://www.w3.org/2000/svg";
const ROW_HEIGHT = 22;

function fill(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  for (const child of children.flat()) node.append(child);
  return node;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) => fill(document.createElementNS(SVG, tag), attributes, children);

function scaled(value, base, units) {
  let power = 0;
  while (power + 1 < units.length && value >= base ** (power + 1)) power++;
  const number = value / base ** power;
  return `${number >= 100 ? Math.round(number) : Number(number.toPrecision(3))} ${units[power]}`.trim();
}
const bytes = (count) => scaled(count, 1024, ["B", "KiB", "MiB", "GiB"]);
const amount = (count) => scaled(count, 1000, ["", "k", "M", "G", "T"]);
const time = (seconds) => scaled(seconds * 1e9, 1000, ["ns", "µs", "ms", "s"]);

const colour = (kind) => `--colour: var(--${kind === "page" ? "page-kind" : kind}, var(--input))`;

function legend(kinds, ...notes) {
  const entries = [...new Set(kinds)].map((kind) => html("span", {}, html("i", { style: colour(kind) }), kind));
  return html("div", { class: "legend" }, entries, notes.map((note) => html("span", {}, note)));
}

// One row for each node, in the order of the run. A result keeps a lane until its last reader.
function graph(kind, nodes, describe) {
  const lastReader = nodes.map((_, number) => number);
  nodes.forEach((node, number) => node.after.forEach((from) => (lastReader[from] = Math.max(lastReader[from], number))));
  const busyUntil = [];
  const lanes = nodes.map((_, number) => {
    const free = busyUntil.findIndex((until) => until <= number);
    const lane = free < 0 ? busyUntil.length : free;
    busyUntil[lane] = lastReader[number];
    return lane;
  });
  const spacing = Math.min(11, 90 / Math.max(busyUntil.length, 1));
  const x = (number) => 7 + lanes[number] * spacing;
  const y = (number) => (number + 0.5) * ROW_HEIGHT;
  const edge = (from, to) => {
    const bend = y(to) - ROW_HEIGHT;
    return `M${x(from)} ${y(from)}V${bend}C${x(from)} ${bend + 14} ${x(to)} ${bend + 8} ${x(to)} ${y(to)}`;
  };
  const edges = nodes.flatMap((node, to) => node.after.filter((from) => from < to).map((from) => edge(from, to)));
  const width = 14 + busyUntil.length * spacing;
  const cells = nodes.map(describe);
  const most = cells.reduce((most, cell) => Math.max(most, cell.value), 0) || 1;
  const rows = cells.map((cell, number) =>
    html(
      "div",
      { class: "row", "data-item": `${kind}=${number}`, style: `padding-left: ${width}px` },
      html("span", {}, cell.title),
      html("span", { class: "faint" }, cell.subtitle),
      html("span", { class: "amount", style: `--share: ${(100 * cell.value) / most}%` }, cell.value ? cell.amount : ""),
    ),
  );
  const dots = cells.map((cell, number) => svg("circle", { cx: x(number), cy: y(number), r: 3.5, class: cell.dot }));
  const drawing = svg("svg", { class: "lanes", width, height: nodes.length * ROW_HEIGHT }, svg("path", { d: edges.join("") }), dots);
  return html("div", { class: "scroller" }, rows, drawing);
}

function block(item, kind, title, { x, y, width, height }) {
  const thin = Math.min(width, height) < 2;
  const size = { width: Math.max(width, 0.6), height: Math.max(height, 0.6) };
  return svg("rect", { "data-item": item, style: colour(kind), class: thin ? "thin" : "", x, y, ...size }, svg("title", {}, title));
}

// Time runs to the right and addresses upward. A scratch buffer is drawn above the arena.
function arenaChart(tensors, alive, peak, width) {
  const [left, top, height] = [62, 18, 230];
  const end = (list) => list.reduce((end, tensor) => Math.max(end, tensor.offset + tensor.bytes), 0);
  const [inArena, inScratch] = ["arena", "scratch"].map((buffer) => end(tensors.filter((one) => one.buffer === buffer)));
  const x = (moment) => left + (moment * (width - left)) / alive.length;
  const y = (address) => top + height * (1 - address / (inArena + inScratch || 1));
  const grid = [0, 0.25, 0.5, 0.75, 1].map((share) => share * (inArena + inScratch)).flatMap((address) => [
    svg("line", { class: "grid", x1: left, x2: width, y1: y(address), y2: y(address) }),
    svg("text", { x: left - 6, y: y(address) + 4, "text-anchor": "end" }, bytes(Math.round(address))),
  ]);
  const blocks = tensors.map((tensor, number) => {
    const start = tensor.offset + (tensor.buffer === "scratch" ? inArena : 0);
    const [from, to] = [x(tensor.first), x(tensor.last + 1)];
    const place = { x: from, y: y(start + tensor.bytes), width: to - from, height: y(0) - y(tensor.bytes) };
    return block(`tensor=${number}`, tensor.kind, `${tensor.name}: ${bytes(tensor.bytes)}`, place);
  });
  const isLate = peak > alive.length / 2;
  return svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${width} ${top + height + 8}` },
    grid,
    blocks,
    svg("path", { class: "alive", d: `M${left} ${y(0)}${alive.map((used, at) => `V${y(used)}H${x(at + 1)}`).join("")}` }),
    svg("line", { class: "peak", x1: x(peak + 0.5), x2: x(peak + 0.5), y1: 4, y2: top + height }),
    svg("text", { class: "peak-label", x: x(peak + 0.5) + (isLate ? -5 : 5), y: 12, "text-anchor": isLate ? "end" : "start" }, `peak: ${bytes(alive[peak])}`),
  );
}

function constantsChart(entries, total, width) {
  const scale = width / (total || 1);
  const place = (entry) => ({ x: entry.offset * scale, y: 1, width: entry.bytes * scale, height: 30 });
  const blocks = entries.map((entry, number) => block(`constant=${number}`, entry.kind, `${entry.name}: ${bytes(entry.bytes)}`, place(entry)));
  return svg("svg", { class: "chart", viewBox: `0 0 ${width} 36` }, blocks);
}
