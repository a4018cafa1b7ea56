"use strict";
// Axes and curves in SVG, and clouds of points on a canvas. Text is only ever set as text.

const MARGIN = { top: 8, right: 14, bottom: 40 };

function short(value, digits = 3) {
  return value.toLocaleString("en", { maximumSignificantDigits: digits }).replace("-", "−");
}

function add(parent, tag, attributes = {}, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}

// An axis that spans `values`. A logarithmic one passes over those that are not positive.
function axis({ label, values, log, names, whole }, room) {
  const warp = log ? Math.log10 : (value) => value;
  let low = Infinity, high = -Infinity;
  for (const value of values) {
    if (value === null || !Number.isFinite(warp(value))) continue;
    low = Math.min(low, warp(value));
    high = Math.max(high, warp(value));
  }
  if (low > high) low = high = 0;
  const padding = names ? 0.5 : Math.max((high - low) * 0.05, log ? 0.1 : 0) || 0.5;
  low -= padding;
  high += padding;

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
    const [from, to] = log ? [10 ** low, 10 ** high] : [low, high];
    const least = Math.max((to - from) / room, whole ? 1 : 0);
    const step = [1, 2, 5, 10].map((lead) => lead * 10 ** Math.floor(Math.log10(least))).find((s) => s >= least);
    const first = Math.ceil(from / step);
    ticks = Array.from({ length: room + 1 }, (_, index) => (first + index) * step);
  }
  const share = (value) => (warp(value) - low) / (high - low);
  ticks = ticks.filter((tick) => share(tick) >= 0 && share(tick) <= 1);
  const texts = ticks.map((tick) => (names ? names[tick] : short(tick + 0, 10)));
  return { label, ticks, texts, share, ends: [low, high].map((end) => (log ? 10 ** end : end)) };
}

// Draws the axes into `box`, and returns what draws within them.
function frame(box, horizontal, vertical) {
  const { clientWidth: width, clientHeight: height } = box;
  const x = axis(horizontal, Math.max(3, Math.floor(width / 70)));
  const y = axis(vertical, Math.floor(height / 34));
  const left = 28 + 6.8 * Math.max(1, ...y.texts.map((text) => text.length));
  const right = width - MARGIN.right, bottom = height - MARGIN.bottom, top = MARGIN.top;
  const toX = (value) => left + x.share(value) * (right - left);
  const toY = (value) => bottom - y.share(value) * (bottom - top);
  const inside = (px, py) => px >= left - 1 && px <= right + 1 && py >= top - 1 && py <= bottom + 1;

  box.replaceChildren();
  const svg = add(box, "svg");
  x.ticks.forEach((tick, index) => {
    add(svg, "line", { class: "gridline", x1: toX(tick), x2: toX(tick), y1: top, y2: bottom });
    add(svg, "text", { x: toX(tick), y: bottom + 16 }, x.texts[index]);
  });
  y.ticks.forEach((tick, index) => {
    add(svg, "line", { class: "gridline", x1: left, x2: right, y1: toY(tick), y2: toY(tick) });
    add(svg, "text", { class: "left", x: left - 6, y: toY(tick) + 4 }, y.texts[index]);
  });
  add(svg, "text", { x: (left + right) / 2, y: height - 6 }, x.label);
  add(svg, "text", { transform: `translate(11 ${(top + bottom) / 2}) rotate(-90)` }, y.label);

  const placed = (points) =>
    points.map(([u, v, hint]) => [toX(u), toY(v), hint]).filter(([px, py]) => inside(px, py));
  const line = (kind, points) =>
    add(svg, "polyline", { class: kind, points: placed(points).map(([px, py]) => `${px},${py}`).join(" ") });
  return {
    svg, toX, toY, line, xEnds: x.ends, yEnds: y.ends,
    level: (kind, value) => line(`${kind} guide`, x.ends.map((end) => [end, value])),
    dots(kind, points) {
      for (const [cx, cy, hint] of placed(points)) {
        add(add(svg, "circle", { class: kind, cx, cy, r: 4 }), "title", {}, hint);
      }
    },
    cloud(colour, us, vs) {
      const canvas = box.insertBefore(document.createElement("canvas"), svg);
      const ratio = devicePixelRatio, radius = us.length > 20000 ? 1.1 : us.length > 1000 ? 1.7 : 3;
      [canvas.width, canvas.height] = [width * ratio, height * ratio];
      const pen = canvas.getContext("2d");
      pen.scale(ratio, ratio);
      pen.fillStyle = colour;
      pen.globalAlpha = us.length > 1000 ? 0.45 : 0.75;
      const layers = new Uint8Array(width * height); // a pixel is opaque after a few points
      for (let i = 0; i < us.length; i++) {
        const px = toX(us[i]), py = toY(vs[i]), pixel = Math.floor(py) * width + Math.floor(px);
        if (!inside(px, py) || layers[pixel] > 1) continue;
        layers[pixel]++;
        pen.beginPath();
        pen.arc(px, py, radius, 0, 2 * Math.PI);
        pen.fill();
      }
    },
  };
}
