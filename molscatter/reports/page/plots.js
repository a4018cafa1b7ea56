"use strict";
// Draws a plot as one SVG, whose points and axes share their coordinates and so scale together.
// Text is only ever set as text.
//
// A plot is {x, y, layers}. An axis is {label, values, log, whole, names}, and spans its values.
// A layer is {colour, name} with some of:
//   line: [[x, y], ...]       dots: [[x, y], ...]       bars: [[x, y], ...]
//   cloud: {xs, ys, faint}    guide: (x, y) => [[x, y], ...], given the ends of the axes

const SVG = "http://www.w3.org/2000/svg";
// Lengths are in pixels, and were chosen by eye.
const FONT = { size: 12, family: "Helvetica, Arial, sans-serif" };
const LINE_HEIGHT = 15;
const MAX_LINES = 3;
const CLOUD_PATHS = 2000; // more elements than this make a page slow
const CLOUD_DEPTH = 3; // further points on one spot add nothing that can be seen

const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `${FONT.size}px ${FONT.family}`;
const widthOf = (text) => ruler.measureText(printable(text)).width;

function short(value, digits = 3) {
  return value.toLocaleString("en", { maximumSignificantDigits: digits }).replace("-", "−");
}

// On one line, with control characters spelled out: XML forbids them, and a terminal obeys them.
function printable(text) {
  return text.replace(/[\p{C}\u2028\u2029]/gu, (c) => `\\u${c.codePointAt(0).toString(16).padStart(4, "0")}`);
}

function add(parent, tag, attributes = {}, text = "") {
  const node = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = printable(text);
  return parent.appendChild(node);
}

// Its middle gives way, since a label ends with its unit and a candidate with its base.
function shortened(text, width) {
  const letters = [...text];
  for (let kept = Math.min(letters.length >> 1, 100); kept > 1 && widthOf(text) > width; kept--) {
    text = `${letters.slice(0, kept).join("")}…${letters.slice(-kept).join("")}`;
  }
  return text;
}

function wrapped(text, width) {
  const lines = [];
  for (const word of text.split(/ (?![^(]*\)$)/)) { // the unit stays in one piece
    const joined = `${lines.at(-1)} ${word}`;
    if (lines.length === MAX_LINES || (lines.length && widthOf(joined) <= width)) lines[lines.length - 1] = joined;
    else lines.push(word);
  }
  return lines.map((line) => shortened(line, width));
}

// With at most about `room` ticks. A logarithmic axis passes over values that are not positive.
function scaleOf({ values, log, names, whole }, room) {
  const warp = log ? Math.log10 : (value) => value;
  let low = Infinity;
  let high = -Infinity;
  for (const value of names ? [0, names.length - 1] : values) {
    if (value === null || !Number.isFinite(warp(value))) continue;
    low = Math.min(low, warp(value));
    high = Math.max(high, warp(value));
  }
  if (low > high) low = high = 0;
  const least = log ? 0.1 : Math.abs(high) * 1e-9; // values that differ by round-off have no scale
  const padding = names ? 0.5 : Math.max((high - low) * 0.05, least, high > low || log ? 0 : 0.5);
  low -= padding;
  high += padding;
  const ends = [low, high].map((end) => (log ? 10 ** end : end));

  let ticks = [];
  if (names) {
    ticks = names.map((_, index) => index);
  } else if (log && high - low > 0.8) {
    const leads = high - low < room / 3 ? [1, 2, 5] : high - low < room / 2 ? [1, 3] : [1];
    const stride = Math.ceil((high - low) / room);
    for (let power = Math.floor(low); power <= high; power += stride) {
      ticks.push(...leads.map((lead) => lead * 10 ** power));
    }
  } else {
    const multiples = (step) => {
      const first = Math.ceil(ends[0] / step);
      return Array.from({ length: Math.floor(ends[1] / step) - first + 1 }, (_, index) => (first + index) * step);
    };
    const decade = 10 ** Math.floor(Math.log10(Math.max((ends[1] - ends[0]) / (room + 1), whole ? 1 : 0)));
    const choices = [1, 2, 5, 10].map((lead) => multiples(lead * decade));
    // The finest that fits; but one tick is no scale.
    const fitting = choices.findIndex((each) => each.length <= room + 1);
    ticks = choices[fitting]?.length > 1 ? choices[fitting] : (choices.findLast((each) => each.length > 1) ?? choices[0]);
  }
  const share = (value) => (warp(value) - low) / (high - low);
  ticks = ticks.filter((tick) => share(tick) >= 0 && share(tick) <= 1);
  const texts = ticks.map((tick) => (names ? names[tick] : short(tick || 0, 12))); // never −0
  return { ticks, texts, share, ends };
}

// Returns the height that it takes.
function drawLegend(svg, layers, width, paint) {
  const named = layers.filter((layer) => layer.name);
  if (named.length < 2) return 6;
  const legend = add(svg, "g", { class: "legend", "text-anchor": "start" });
  let x = 2;
  let y = 11;
  for (const layer of named) {
    const name = shortened(layer.name, width - 28);
    if (x > 2 && x + 22 + widthOf(name) > width) [x, y] = [2, y + LINE_HEIGHT];
    if (layer.line || layer.guide) add(legend, "path", { d: `M${x} ${y - 4}h17`, ...pen(layer, paint) });
    else add(legend, "circle", { cx: x + 12, cy: y - 4, r: 3.5, fill: paint(layer.colour) });
    add(legend, "text", { x: x + 21, y }, name);
    x += 33 + widthOf(name);
  }
  return y + 10;
}

function pen({ colour, guide, dashes }, paint) {
  return {
    fill: "none",
    stroke: paint(colour),
    "stroke-width": guide ? 1.2 : 2,
    "stroke-dasharray": dashes ?? (guide ? "5 4" : "none"),
  };
}

// Each point is a stroke with round ends and next to no length.
function drawCloud(svg, { colour, cloud: { xs, ys, faint } }, { toX, toY, inside, width, height }, paint) {
  const diameter = xs.length > 20000 ? 2.4 : xs.length > 1000 ? 3.4 : 6;
  const group = add(svg, "g", {
    class: `cloud ${colour}`,
    fill: "none",
    stroke: paint(colour),
    "stroke-width": diameter,
    "stroke-linecap": "round",
    "stroke-opacity": (xs.length > 1000 ? 0.5 : 0.75) * (faint ? 0.45 : 1),
  });
  const cell = xs.length > 20000 ? 2 : 1;
  const depths = new Uint8Array(width * height);
  const strokes = [];
  for (let i = 0; i < xs.length; i++) {
    const x = toX(xs[i]);
    const y = toY(ys[i]);
    const spot = Math.floor(y / cell) * width + Math.floor(x / cell);
    if (!inside(x, y) || (xs.length > CLOUD_PATHS && depths[spot] >= (faint ? 1 : CLOUD_DEPTH))) continue;
    depths[spot]++;
    strokes.push(`M${x.toFixed(2)} ${y.toFixed(2)}h.01`);
  }
  const size = Math.ceil(strokes.length / CLOUD_PATHS);
  for (let start = 0; start < strokes.length; start += size) {
    add(group, "path", { d: strokes.slice(start, start + size).join("") });
  }
}

function drawLayer(svg, layer, frame, paint) {
  const { toX, toY, inside } = frame;
  const placed = (points) => points.map(([x, y]) => [toX(x), toY(y)]).filter(([x, y]) => inside(x, y));
  const line = layer.guide?.(frame.xEnds, frame.yEnds) ?? layer.line;
  if (layer.cloud) drawCloud(svg, layer, frame, paint);
  if (line) add(svg, "polyline", { points: placed(line).join(" "), ...pen(layer, paint) });
  for (const [cx, cy] of placed(layer.dots ?? [])) {
    add(svg, "circle", { cx, cy, r: 4, fill: paint(layer.colour), stroke: paint("paper") });
  }
  for (const [end, y] of placed(layer.bars ?? [])) {
    add(svg, "rect", { class: "bar", x: toX(0), y: y - 5, width: end - toX(0), height: 10, fill: paint(layer.colour) });
  }
}

// Returns the SVG, and where values lie in it. `paint` gives the colour that has some name.
function drawPlot(plot, { width, height, paint }) {
  const svg = add(new DocumentFragment(), "svg", {
    viewBox: `0 0 ${width} ${height}`,
    fill: paint("ink"),
    "font-family": FONT.family,
    "font-size": FONT.size,
    "text-anchor": "middle",
  });
  add(svg, "rect", { width, height, fill: paint("paper") });
  const top = drawLegend(svg, plot.layers, width, paint);
  const xLines = wrapped(plot.x.label, width - 24);
  // Many names take turns on several rows.
  const crowding = plot.x.names ? (plot.x.names.length * 20) / (width - 70) : 1;
  const tickRows = Math.ceil(crowding);
  const labelTop = height - 6 - LINE_HEIGHT * xLines.length;
  const bottom = labelTop - 6 - FONT.size * tickRows;
  const yLines = plot.y.label ? wrapped(plot.y.label, bottom - top + 24) : [];
  const y = scaleOf(plot.y, Math.max(3, Math.floor((bottom - top) / 30)));
  y.texts = y.texts.map((text) => shortened(text, width * 0.45));
  const left = Math.ceil(12 + LINE_HEIGHT * yLines.length + Math.max(0, ...y.texts.map(widthOf)));
  const widest = Math.max(0, ...scaleOf(plot.x, 8).texts.map(widthOf));
  const right = width - Math.max(8, widest / 2);
  const x = scaleOf(plot.x, Math.max(2, Math.floor((right - left) / Math.max(40, widest + 14))));

  const frame = {
    svg,
    width,
    height,
    xEnds: x.ends,
    yEnds: y.ends,
    toX: (value) => left + x.share(value) * (right - left),
    toY: (value) => bottom - y.share(value) * (bottom - top),
    inside: (px, py) => px >= left - 1 && px <= right + 1 && py >= top - 1 && py <= bottom + 1,
  };
  const grid = add(svg, "g", { stroke: paint("rule") });
  const xTicks = add(svg, "g", { class: "x-ticks" });
  const yTicks = add(svg, "g", { class: "y-ticks", "text-anchor": "end" });
  const places = x.ticks.map(frame.toX);
  const gap = Math.min(...places.slice(1).map((at, index) => at - places[index]));
  const stride = plot.x.names ? 1 : Math.ceil((Math.max(0, ...x.texts.map(widthOf)) + 6) / gap) || 1; // no labels collide
  places.forEach((at, index) => {
    add(grid, "line", { x1: at, x2: at, y1: top, y2: bottom });
    if (index % stride === 0) add(xTicks, "text", { x: at, y: bottom + 16 + FONT.size * (index % tickRows) }, x.texts[index]);
  });
  y.ticks.map(frame.toY).forEach((at, index) => {
    if (!plot.y.names) add(grid, "line", { x1: left, x2: right, y1: at, y2: at });
    add(yTicks, "text", { x: left - 6, y: at + 4 }, y.texts[index]);
  });
  add(svg, "path", { d: `M${left} ${top}V${bottom}H${right}`, fill: "none", stroke: paint("muted") });

  const xLabel = add(svg, "g", { class: "x-label" });
  const half = Math.max(...xLines.map(widthOf)) / 2;
  const middle = Math.min((left + right) / 2, width - half - 4);
  xLines.forEach((line, index) => add(xLabel, "text", { x: middle, y: labelTop + 16 + LINE_HEIGHT * index }, line));
  const centre = Math.max((top + bottom) / 2, top + Math.max(0, ...yLines.map(widthOf)) / 2 - 4);
  const yLabel = add(svg, "g", { class: "y-label", transform: `translate(0 ${centre}) rotate(-90)` });
  yLines.forEach((line, index) => add(yLabel, "text", { y: 12 + LINE_HEIGHT * index }, line));

  // The first layer leads the legend, and lies on top. Guides lie above all.
  const layers = [...plot.layers].reverse().sort((a, b) => Boolean(a.guide) - Boolean(b.guide));
  for (const layer of layers) drawLayer(svg, layer, frame, paint);
  return frame;
}
