// Saves a plot as SVG and its data as CSV. Nothing leaves the computer.

const SAVED = { width: 480, height: 360 }; // at one column of a journal, the text is 6 pt

function download(name, content, type) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([content], { type }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// In the light theme and at one size, whatever the window is like.
function svgText(plot, title) {
  const light = getComputedStyle(document.querySelector(".light"));
  const { svg } = drawPlot(plot, { ...SAVED, paint: (name) => light.getPropertyValue(`--${name}`).trim() });
  svg.setAttribute("width", SAVED.width);
  svg.setAttribute("height", SAVED.height);
  svg.prepend(add(svg, "title", {}, title));
  return `<?xml version="1.0" encoding="UTF-8"?>\n${new XMLSerializer().serializeToString(svg)}\n`;
}

// Text that a spreadsheet would run as a formula gets a leading apostrophe, as in `export`.
function csvText(rows, formulaStarts) {
  function cell(value) {
    if (typeof value === "number") return String(value).replace("Infinity", "inf");
    const text = printable(value ?? "");
    const guard = formulaStarts.includes(text.trimStart()[0]) ? "'" : "";
    return `"${guard}${text.replaceAll('"', '""')}"`;
  }
  return rows.map((row) => `${row.map(cell).join(",")}\n`).join("");
}

// Brings a figure's two buttons to life. `svg` gives the picture's content, `rows` the table.
function offer(figure, { name, svg, rows, formulaStarts }) {
  const file = name.replace(/[^\p{L}\p{N}_-]+/gu, "-");
  figure.querySelector(".save-svg").onclick = () => download(`${file}.svg`, svg(), "image/svg+xml");
  figure.querySelector(".save-csv").onclick = () => download(`${file}.csv`, csvText(rows(), formulaStarts), "text/csv");
  figure.querySelector(".save").hidden = false;
}
