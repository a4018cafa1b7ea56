// Unpacks the molecules that points.py packed, and draws one as balls and sticks.

function bytesOf(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

async function unpackMolecules(points) {
  const stream = new Blob([bytesOf(points.labels)]).stream().pipeThrough(new DecompressionStream("gzip"));
  const labels = await new Response(stream).json();
  const n = labels.length;
  const errors = new Float32Array(bytesOf(points.errors).buffer);
  const atoms = new Int8Array(bytesOf(points.atoms).buffer);
  const counts = bytesOf(points.counts);
  const reaches = bytesOf(points.reaches);
  const starts = new Uint32Array(n + 1);
  counts.forEach((count, i) => (starts[i + 1] = starts[i] + 4 * count));
  return {
    labels,
    reference: new Float64Array(bytesOf(points.reference).buffer),
    error: errors.subarray(0, n),
    baselineError: errors.subarray(n, 2 * n),
    halfWidth: errors.subarray(2 * n),
    atomsOf: (i) =>
      Array.from({ length: counts[i] }, (_, k) => {
        const [number, ...position] = atoms.subarray(starts[i] + 4 * k, starts[i] + 4 * k + 4);
        const [x, y, z] = position.map((value) => (value * reaches[i]) / 127);
        const kind = points.elements[number];
        return { ...kind, bondRadius: points.stretch * kind.radius, x, y, z };
      }),
  };
}

// Lengths are in Å. The sizes and shades were chosen by eye.
function drawMolecule(canvas, atoms) {
  canvas.hidden = !atoms.length;
  if (canvas.hidden) return;
  const pen = canvas.getContext("2d");
  const { width, height } = canvas;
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
      if (length > atom.bondRadius + other.bondRadius) continue;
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
