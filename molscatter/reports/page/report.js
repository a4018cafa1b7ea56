// The report's plots, and the molecule under the pointer.

const { figures, points } = JSON.parse(document.getElementById("data").textContent);
const heldOut = figures.held_out;
const accuracy = heldOut?.chemical_accuracy ?? null;
const tip = document.getElementById("tip");
const withUnit = (label) => (figures.unit ? `${label} (${figures.unit})` : label);
const colourOf = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

// Draws a plot now and whenever its size changes, if the page has a place for it.
function place(id, draw) {
  const box = document.getElementById(id);
  if (box) new ResizeObserver(() => box.clientWidth && draw(box)).observe(box);
}

// MAE against `horizontal`, beside the baseline's own curve or else its overall level.
function errorPlot(id, rows, key, horizontal) {
  place(id, (box) => {
    const us = rows.map((row, index) => (horizontal.names ? index : row[key]));
    const baselines = rows.map((row) => row.baseline_mae ?? heldOut.baseline_mae);
    const values = [...rows.map((row) => row.mae), ...baselines, accuracy];
    const plot = frame(box, { ...horizontal, values: us }, { label: withUnit("MAE"), values, log: true });
    if (accuracy) plot.level("accuracy", accuracy);
    for (const [kind, field] of [["baseline", "baseline_mae"], ["model", "mae"]]) {
      if (!(field in rows[0])) {
        plot.level(kind, heldOut[field]);
        continue;
      }
      const hint = (row) => `MAE ${short(row[field])}` + (row.n ? `, ${short(row.n, 9)} molecules` : "");
      const curve = rows.map((row, index) => [us[index], row[field], hint(row)]);
      if (!horizontal.names) plot.line(kind, curve);
      if (rows.length <= 40) plot.dots(kind, curve);
    }
  });
}

function distributionPlot(box) {
  const rows = heldOut.distribution;
  const values = [accuracy, ...rows.slice(4).flatMap((row) => [row.error, row.baseline])];
  const plot = frame(
    box,
    { label: withUnit("absolute error"), values, log: true },
    { label: "molecules (%)", values: [0, 100] },
  );
  if (accuracy) plot.line("accuracy guide", plot.yEnds.map((end) => [accuracy, end]));
  plot.line("baseline", rows.map((row) => [row.baseline, 100 * row.share]));
  plot.line("model", rows.map((row) => [row.error, 100 * row.share]));
}

function calibrationPlot(box) {
  const rows = heldOut.calibration;
  const values = [0, accuracy, ...rows.flatMap((row) => [row.half_width, row.error_90])];
  const plot = frame(
    box,
    { label: withUnit("half-width of the interval"), values },
    { label: "90th percentile of the error", values },
  );
  if (accuracy) plot.level("accuracy", accuracy);
  plot.line("guide", plot.xEnds.map((end) => [end, end]));
  const hint = (row) => `${Math.round(100 * row.coverage)}% of ${row.n} molecules are inside`;
  plot.dots("model", rows.map((row) => [row.half_width, row.error_90, hint(row)]));
}

async function unpackMolecules() {
  function bytes(text) {
    const binary = atob(text), array = new Uint8Array(binary.length);
    for (let i = 0; i < array.length; i++) array[i] = binary.charCodeAt(i);
    return array;
  }
  const stream = new Blob([bytes(points.labels)]).stream().pipeThrough(new DecompressionStream("gzip"));
  const labels = await new Response(stream).json(), n = labels.length;
  const values = new Float32Array(bytes(points.values).buffer), atoms = new Int8Array(bytes(points.atoms).buffer);
  const counts = bytes(points.counts), reaches = bytes(points.reaches), starts = new Uint32Array(n + 1);
  counts.forEach((count, i) => (starts[i + 1] = starts[i] + 4 * count));
  return {
    labels,
    reference: Float64Array.from(values.subarray(0, n)).map((value) => value + points.origin),
    error: values.subarray(n, 2 * n),
    baselineError: values.subarray(2 * n),
    atomsOf: (i) =>
      Array.from({ length: counts[i] }, (_, k) => {
        const [number, ...position] = atoms.subarray(starts[i] + 4 * k, starts[i] + 4 * k + 4);
        const [x, y, z] = position.map((value) => (value * reaches[i]) / 127);
        return { ...points.elements[number], x, y, z };
      }),
  };
}

function drawMolecule(canvas, atoms) {
  canvas.hidden = !atoms.length;
  const pen = canvas.getContext("2d"), { width, height } = canvas;
  const reach = (key) => 0.6 + Math.max(...atoms.map((atom) => Math.abs(atom[key])));
  const scale = Math.min(width / 2 / reach("x"), height / 2 / reach("y"), 70);
  pen.reset();
  pen.setTransform(scale, 0, 0, scale, width / 2, height / 2);
  pen.lineCap = "round";
  atoms.sort((a, b) => a.z - b.z).forEach((atom, index) => {
    const radius = 0.14 + 0.3 * atom.radius;
    const shine = pen.createRadialGradient(atom.x - radius / 3, atom.y - radius / 3, 0, atom.x, atom.y, radius);
    shine.addColorStop(0, `rgb(${atom.colour.map((value) => 110 + 0.6 * value)})`);
    shine.addColorStop(1, `rgb(${atom.colour.map((value) => 0.78 * value)})`);
    pen.fillStyle = shine;
    pen.beginPath();
    pen.arc(atom.x, atom.y, radius, 0, 2 * Math.PI);
    pen.fill();
    // Bonds to the atoms in front start on this one's surface, and end beneath them.
    [pen.strokeStyle, pen.lineWidth] = ["#79828e", 0.13];
    for (const other of atoms.slice(index + 1)) {
      const [dx, dy, dz] = ["x", "y", "z"].map((key) => other[key] - atom[key]);
      const length = Math.hypot(dx, dy, dz);
      if (length > points.stretch * (atom.radius + other.radius)) continue;
      pen.beginPath();
      pen.moveTo(atom.x + (dx * radius) / length, atom.y + (dy * radius) / length);
      pen.lineTo(other.x, other.y);
      pen.stroke();
    }
    if (atom.symbol === "C" || atom.symbol === "H" || scale < 25) return;
    pen.save();
    pen.resetTransform();
    Object.assign(pen, { font: `bold ${radius * scale * 1.1}px sans-serif`, fillStyle: "#101720", textAlign: "center", textBaseline: "middle" });
    pen.fillText(atom.symbol, width / 2 + atom.x * scale, height / 2 + atom.y * scale + 1);
    pen.restore();
  });
}

function showMolecule(molecules, i, event) {
  const [name, formula] = molecules.labels[i], reference = molecules.reference[i], error = molecules.error[i];
  tip.querySelector(".name").textContent = name;
  tip.querySelector(".formula").textContent = formula;
  const places = Math.min(12, Math.max(0, 2 - Math.floor(Math.log10(heldOut.mae || 1))));
  const facts = Object.entries({ reference, predicted: reference + error, error });
  tip.querySelector("dl").replaceChildren(
    ...facts.flatMap(([label, value]) => [
      Object.assign(document.createElement("dt"), { textContent: label }),
      Object.assign(document.createElement("dd"), { textContent: value.toFixed(places).replace("-", "−") }),
    ]),
  );
  drawMolecule(tip.querySelector("canvas"), molecules.atomsOf(i));
  tip.hidden = false;
  const fit = (at, size, limit) => Math.max(4, at + size + 20 < limit ? at + 16 : at - size - 16);
  tip.style.left = `${fit(event.clientX, tip.offsetWidth, innerWidth)}px`;
  tip.style.top = `${fit(event.clientY, tip.offsetHeight, innerHeight)}px`;
}

// One point for each molecule, with the reference (times `slope`) added to its error.
function moleculePlot(box, molecules, label, slope) {
  const { reference } = molecules;
  const heights = (errors) => reference.map((value, i) => slope * value + errors[i]);
  const vs = heights(molecules.error), band = accuracy ? [-accuracy, accuracy] : [];
  const plot = frame(
    box,
    { label: withUnit("reference"), values: reference },
    { label: withUnit(label), values: slope ? [...vs, ...heldOut.reference_range] : [...vs, ...band] },
  );
  plot.cloud(colourOf("baseline") + "70", reference, heights(molecules.baselineError));
  plot.cloud(colourOf("model"), reference, vs);
  for (const offset of [...band, 0]) {
    const ends = slope ? heldOut.reference_range : plot.xEnds;
    plot.line(offset ? "accuracy guide" : "guide", ends.map((end) => [end, slope * end + offset]));
  }

  const xs = reference.map(plot.toX), ys = vs.map(plot.toY);
  const marker = add(plot.svg, "circle", { class: "marker", r: 0 });
  box.onpointerleave = () => {
    tip.hidden = true;
    marker.setAttribute("r", 0);
  };
  box.onpointermove = box.onpointerdown = (event) => {
    const corner = box.getBoundingClientRect(), px = event.clientX - corner.left, py = event.clientY - corner.top;
    let nearest = -1, least = 20 ** 2;
    for (let i = 0; i < xs.length; i++) {
      const distance = (xs[i] - px) ** 2 + (ys[i] - py) ** 2;
      if (distance < least) [nearest, least] = [i, distance];
    }
    if (nearest < 0) return box.onpointerleave();
    for (const [name, value] of Object.entries({ cx: xs[nearest], cy: ys[nearest], r: 6 })) marker.setAttribute(name, value);
    showMolecule(molecules, nearest, event);
  };
}

errorPlot("trend", figures.runs.filter((run) => run.n), "number", { label: "run", whole: true });
if (heldOut) {
  errorPlot("by-size", heldOut.by_size, "atoms", { label: "atoms", whole: true });
  errorPlot("by-element", heldOut.by_element, "element", { label: "", names: heldOut.by_element.map((row) => row.element) });
  errorPlot("learning", heldOut.learning_curve, "n", { label: "training molecules", log: true, whole: true });
  errorPlot("terms", heldOut.terms_curve, "terms", { label: "terms", log: true, whole: true });
  place("distribution", distributionPlot);
  place("calibration", calibrationPlot);
  unpackMolecules().then((molecules) => {
    place("parity", (box) => moleculePlot(box, molecules, "prediction", 1));
    place("residuals", (box) => moleculePlot(box, molecules, "error", 0));
  });
}
