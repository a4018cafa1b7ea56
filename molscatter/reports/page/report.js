// What each plot of the report shows. Besides its axes and layers, a plot has the `marks` that
// can be explored, and the `rows` of its table.

const { figures, words, points, slice, formulaStarts } = JSON.parse(document.getElementById("data").textContent);
const heldOut = figures.held_out;
const accuracy = heldOut?.chemical_accuracy ?? null;
const PRINTED = { width: 340, height: 250 }; // two to a row on A4 and on Letter
const MAX_DOTS = 40; // on a curve; more would hide it
const SERIES = 7; // colours in the style sheet
const DASHES = ["none", "6 3", "2 2", "8 3 2 3"]; // for readers and printers without colour

const quantity = (phrase) => `${phrase} ${figures.target} (${words.unit})`;
const amount = (value) => `${short(value)} ${words.unit}`;
const MAE = quantity("MAE of");
const BASELINE_MAE = quantity(`MAE from ${words.baseline}, of`);
const level = (y) => (xEnds) => xEnds.map((x) => [x, y]);
const accuracyGuide = (guide) => (accuracy ? [{ colour: "accuracy", name: "1 kcal/mol", guide }] : []);

// Draws a plot now, whenever its size changes, and for printing, if the page has a place for it.
function place(id, make) {
  const box = document.getElementById(id);
  if (!box) return;
  const plot = make();
  let frame = null;
  let isPrinting = false;
  function draw({ width, height }) {
    if (!width || (frame?.width === width && frame.height === height)) return;
    frame?.svg.remove();
    frame = drawPlot(plot, { width, height, paint: (name) => `var(--${name})` });
    frame.svg.setAttribute("aria-hidden", "true");
    box.prepend(frame.svg);
    hideMark();
  }
  const fit = () => isPrinting || draw({ width: box.clientWidth, height: box.clientHeight });
  fit();
  new ResizeObserver(fit).observe(box);
  addEventListener("beforeprint", () => {
    isPrinting = true;
    draw(PRINTED);
  });
  addEventListener("afterprint", () => {
    isPrinting = false;
    fit();
  });
  explore(box, plot.marks, () => frame);
  const svg = () => svgText(plot, `${box.ariaLabel}: ${figures.target}`);
  offer(box.parentElement, { name: `${[...figures.target].slice(0, 60).join("")}-${id}`, svg, rows: plot.rows, formulaStarts });
}

function marksOf(rows, at, describe) {
  const places = rows.map(at);
  return { xs: places.map(([x]) => x), ys: places.map(([, y]) => y), describe: (i) => describe(rows[i]) };
}

function curve(places, { joined = true, ...style }) {
  const hasDots = !joined || places.length <= MAX_DOTS;
  return { ...style, line: joined ? places : null, dots: hasDots ? places : null };
}

// The MAE against `key`, beside the baseline's own curve or else its overall level.
function errorPlot(rows, { key, counted = false, ...axis }) {
  const at = (field) => (row, index) => [axis.names ? index : row[key], row[field]];
  const baselineOf = (row) => row.baseline_mae ?? heldOut.baseline_mae;
  const joined = !axis.names;
  const baseline = { colour: "baseline", name: words.baseline };
  const marks = marksOf(rows, at("mae"), (row) => ({
    name: `${axis.label}: ${axis.names ? row[key] : short(row[key], 7)}`,
    formula: counted ? `${short(row.n, 9)} tested` : "",
    facts: [["MAE", amount(row.mae)], [words.baseline, amount(baselineOf(row))]],
  }));
  return {
    x: { ...axis, values: marks.xs },
    y: { label: MAE, log: true, values: [...marks.ys, ...rows.map(baselineOf), accuracy] },
    layers: [
      curve(rows.map(at("mae")), { colour: "model", name: "model", joined }),
      "baseline_mae" in rows[0]
        ? curve(rows.map(at("baseline_mae")), { ...baseline, joined })
        : { ...baseline, guide: level(heldOut.baseline_mae) },
      ...accuracyGuide(level(accuracy)),
    ],
    marks,
    rows: () => [
      [axis.label, MAE, BASELINE_MAE, ...(counted ? ["tested molecules"] : [])],
      ...rows.map((row) => [row[key], row.mae, baselineOf(row), ...(counted ? [row.n] : [])]),
    ],
  };
}

function distributionPlot() {
  const rows = heldOut.distribution;
  const label = quantity("absolute error of");
  const percent = (row) => Math.round(100 * row.share);
  const at = (field) => (row) => [row[field], percent(row)];
  return {
    // The smallest errors would stretch the axis over many empty decades.
    x: { label, log: true, values: [accuracy, ...rows.slice(4).flatMap((row) => [row.error, row.baseline])] },
    y: { label: "molecules (%)", values: [0, 100] },
    layers: [
      { colour: "model", name: "model", line: rows.map(at("error")) },
      { colour: "baseline", name: words.baseline, line: rows.map(at("baseline")) },
      ...accuracyGuide((_, yEnds) => yEnds.map((y) => [accuracy, y])),
    ],
    marks: marksOf(rows, at("error"), (row) => ({
      name: `${percent(row)}% of the errors are up to`,
      facts: [["model", amount(row.error)], [words.baseline, amount(row.baseline)]],
    })),
    rows: () => [
      ["molecules (%)", label, quantity(`absolute error from ${words.baseline}, of`)],
      ...rows.map((row) => [percent(row), row.error, row.baseline]),
    ],
  };
}

function calibrationPlot() {
  const rows = heldOut.calibration;
  const at = (row) => [row.half_width, row.error_90];
  const values = [0, ...rows.flatMap(at)];
  const x = { label: quantity("interval's half-width for"), values };
  const y = { label: quantity("90th-percentile error of"), values };
  return {
    x,
    y,
    layers: [
      { colour: "model", name: "model", dots: rows.map(at) },
      { colour: "muted", name: "well calibrated", guide: (ends) => ends.map((end) => [end, end]) },
    ],
    marks: marksOf(rows, at, (row) => ({
      name: `${Math.round(100 * row.coverage)}% of ${short(row.n, 9)} molecules are inside`,
      facts: [["half-width", amount(row.half_width)], ["90th percentile", amount(row.error_90)]],
    })),
    rows: () => [
      [x.label, y.label, "tested molecules", "share inside the interval"],
      ...rows.map((row) => [...at(row), row.n, row.coverage]),
    ],
  };
}

function sharesPlot(axis, shares) {
  const rows = Object.entries(shares).map(([name, share]) => ({ name, percent: 100 * share })).reverse();
  const at = (row, index) => [row.percent, index];
  const label = `share of the predicted ${figures.target} (%)`;
  return {
    x: { label, values: [0, ...rows.map((row) => row.percent)] },
    y: { label: axis, names: rows.map((row) => row.name) },
    layers: [{ colour: "model", bars: rows.map(at) }],
    marks: marksOf(rows, at, (row) => ({ name: `${axis}: ${row.name}`, facts: [["share", `${short(row.percent)}%`]] })),
    rows: () => [[axis, label], ...rows.map((row) => [row.name, row.percent]).reverse()],
  };
}

// A candidate has one colour in every plot.
function comparisonPlot(field, label) {
  const rows = figures.comparison.flatMap(({ name, [field]: places }) => places.map(([x, mae]) => ({ name, x, mae })));
  const marks = marksOf(rows, (row) => [row.x, row.mae], (row) => ({
    name: row.name,
    facts: [[label, short(row.x, 9)], ["MAE", amount(row.mae)]],
  }));
  const layers = figures.comparison.map(({ name, [field]: places }, index) =>
    curve(places, { name, colour: `series-${index % SERIES}`, dashes: DASHES[index % DASHES.length] }),
  );
  return {
    x: { label, log: true, whole: true, values: marks.xs },
    y: { label: MAE, log: true, values: marks.ys },
    layers: layers.filter((layer) => layer.line.length),
    marks,
    rows: () => [["candidate", label, MAE], ...rows.map((row) => [row.name, row.x, row.mae])],
  };
}

function describeMolecule(molecules, i) {
  const [name, formula] = molecules.labels[i];
  const places = Math.min(12, Math.max(0, 2 - Math.floor(Math.log10(heldOut.mae || 1))));
  const fixed = (value) => value.toFixed(places).replace("-", "−");
  const { reference, error, halfWidth } = molecules;
  const facts = [
    ["reference", fixed(reference[i])],
    ["predicted", fixed(reference[i] + error[i])],
    ["error", fixed(error[i])],
    ["90% interval", Number.isFinite(halfWidth[i]) ? `± ${fixed(halfWidth[i])}` : "unbounded"],
  ];
  return { name, formula, quantity: `${figures.target} (${words.unit})`, facts, atoms: molecules.atomsOf(i) };
}

function moleculeRows({ labels, reference, error, baselineError, halfWidth }) {
  const single = (value) => Number(value.toPrecision(7)); // the digits that were packed
  const columns = ["reference", "predicted", "error of", "interval's half-width for", `from ${words.baseline},`];
  return [
    ["name", "formula", ...columns.map(quantity)],
    ...labels.map((label, i) => {
      const plus = (difference) => Number((reference[i] + single(difference)).toPrecision(15));
      return [...label, reference[i], plus(error[i]), single(error[i]), single(halfWidth[i]), plus(baselineError[i])];
    }),
  ];
}

// One point for each molecule, at `height(reference, error)`.
function moleculePlot(molecules, { label, height, span }) {
  const xs = molecules.reference;
  const heights = (errors) => xs.map((reference, i) => height(reference, errors[i]));
  const ys = heights(molecules.error);
  const along = (error) => () => heldOut.reference_range.map((x) => [x, height(x, error)]);
  return {
    x: { label: quantity("reference"), values: xs },
    y: { label: quantity(label), values: [...ys, ...span] },
    layers: [
      { colour: "model", name: "model", cloud: { xs, ys } },
      { colour: "baseline", name: words.baseline, cloud: { xs, ys: heights(molecules.baselineError), faint: true } },
      { colour: "muted", guide: along(0) },
      ...accuracyGuide(along(accuracy)),
      ...accuracyGuide(along(-accuracy)).map((layer) => ({ ...layer, name: null })),
    ],
    marks: { xs, ys, sizes: molecules.error.map(Math.abs), describe: (i) => describeMolecule(molecules, i) },
    rows: () => moleculeRows(molecules),
  };
}

function sliceRows() {
  const values = new Float32Array(bytesOf(slice.values).buffer);
  const [width, height] = slice.shape;
  const rows = Array.from({ length: width * height }, (_, i) => [
    ...[Math.floor(i / height), i % height].map((step) => Number((step * slice.spacing).toFixed(3))),
    ...slice.kinds.map((_, plane) => Number(values[plane * width * height + i].toPrecision(7))),
  ]);
  return [["x (Å)", "y (Å)", ...slice.kinds.map((kind) => `${kind} density (electrons/Å³)`)], ...rows];
}

place("trend", () => errorPlot(figures.runs.filter((run) => run.n), { key: "number", label: "run", whole: true, counted: true }));
place("compared-learning", () => comparisonPlot("learning_curve", "training molecules"));
place("compared-terms", () => comparisonPlot("terms_curve", "terms"));
if (slice) {
  const image = document.getElementById("slice");
  offer(image.parentElement, { name: "density-slice", svg: () => bytesOf(image.src.split(",")[1]), rows: sliceRows, formulaStarts });
}
if (heldOut) {
  const names = heldOut.by_element.map((row) => row.element);
  place("distribution", distributionPlot);
  place("by-size", () => errorPlot(heldOut.by_size, { key: "atoms", label: "atoms", whole: true, counted: true }));
  place("by-element", () => errorPlot(heldOut.by_element, { key: "element", label: "element", names, counted: true }));
  place("learning", () => errorPlot(heldOut.learning_curve, { key: "n", label: "training molecules", log: true, whole: true }));
  place("terms", () => errorPlot(heldOut.terms_curve, { key: "terms", label: "terms", log: true, whole: true }));
  place("calibration", calibrationPlot);
  for (const box of document.querySelectorAll("[data-axis]")) {
    place(box.id, () => sharesPlot(box.dataset.axis, heldOut.importance[box.id.replace("shares-", "")]));
  }
  unpackMolecules(points).then((molecules) => {
    const band = accuracy ? [-accuracy, accuracy] : [0];
    place("parity", () => moleculePlot(molecules, { label: "predicted", height: (x, error) => x + error, span: heldOut.reference_range }));
    place("residuals", () => moleculePlot(molecules, { label: "error of", height: (_, error) => error, span: band }));
  });
}
