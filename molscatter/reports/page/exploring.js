// Shows what one point of a plot stands for: by mouse, by touch and by keyboard.
//
// A plot's marks are {xs, ys, describe}, and perhaps the `sizes` by which ↑ and ↓ rank them.
// describe(i) gives {name, formula, quantity, facts: [[label, text], ...], atoms}.

const REACH = { mouse: 20, finger: 40 }; // pixels; a fingertip covers about 44
const LEAP = 10; // Page Up and Page Down cross a plot in so many steps
const tip = document.getElementById("tip");
let hideMark = () => {};

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

// Beside the marker, and within the window.
function showTip({ name, formula = "", quantity = "", facts, atoms = [] }, marker) {
  tip.querySelector(".name").textContent = name;
  tip.querySelector(".formula").textContent = formula;
  tip.querySelector(".quantity").textContent = quantity;
  tip.querySelector("dl").replaceChildren(...facts.flatMap(([label, text]) => [element("dt", label), element("dd", text)]));
  drawMolecule(tip.querySelector("canvas"), atoms);
  tip.hidden = false;
  const at = marker.getBoundingClientRect();
  const { clientWidth, clientHeight } = document.documentElement;
  const beside = (start, end, size, limit) => (end + size + 12 < limit ? end + 8 : start - size - 8);
  const within = (start, size, limit) => Math.max(4, Math.min(start, limit - size - 4));
  const left = beside(at.left, at.right, tip.offsetWidth, clientWidth);
  const top = beside(at.top, at.bottom, tip.offsetHeight, clientHeight);
  tip.style.left = `${scrollX + within(left, tip.offsetWidth, clientWidth)}px`;
  tip.style.top = `${scrollY + within(top, tip.offsetHeight, clientHeight)}px`;
}

// `frameOf` gives the plot as it is drawn now.
function explore(box, marks, frameOf) {
  const count = marks.xs.length;
  const marker = box.querySelector(".marker");
  const sortedBy = (values) => Uint32Array.from(values, (_, i) => i).sort((a, b) => values[a] - values[b]);
  const orders = {};
  const across = () => (orders.across ??= sortedBy(marks.xs));
  const upwards = () => (orders.upwards ??= sortedBy(marks.sizes ?? marks.ys));
  let shown = null;

  function show(i) {
    hideMark();
    hideMark = () => {
      tip.hidden = marker.hidden = true;
      shown = null;
    };
    const { toX, toY, width, height } = frameOf();
    const percent = (share) => `${100 * Math.min(Math.max(share, 0), 1)}%`; // 0 is off a log scale
    shown = i;
    marker.style.left = percent(toX(marks.xs[i]) / width);
    marker.style.top = percent(toY(marks.ys[i]) / height);
    marker.hidden = false;
    showTip(marks.describe(i), marker);
  }

  function showNearest(event, reach) {
    const frame = frameOf();
    frame.places ??= { xs: Float32Array.from(marks.xs, frame.toX), ys: Float32Array.from(marks.ys, frame.toY) };
    const { xs, ys } = frame.places;
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(frame.svg.getScreenCTM().inverse());
    let nearest = null;
    let least = reach ** 2;
    for (let i = 0; i < count; i++) {
      const distance = (xs[i] - x) ** 2 + (ys[i] - y) ** 2;
      if (distance < least) [nearest, least] = [i, distance];
    }
    if (nearest === null) hideMark();
    else if (nearest !== shown) show(nearest);
  }

  function step(order, by) {
    if (shown === null) return show(upwards().at(-1));
    show(order[Math.min(Math.max(order.indexOf(shown) + by, 0), count - 1)]);
  }
  const keys = {
    ArrowLeft: () => step(across(), -1),
    ArrowRight: () => step(across(), 1),
    ArrowDown: () => step(upwards(), -1),
    ArrowUp: () => step(upwards(), 1),
    PageDown: () => step(across(), -Math.ceil(count / LEAP)),
    PageUp: () => step(across(), Math.ceil(count / LEAP)),
    Home: () => show(across()[0]),
    End: () => show(across().at(-1)),
  };

  // A finger leaves as soon as it lifts, so only a mouse hides the point by leaving.
  box.onpointermove = (event) => event.pointerType === "mouse" && showNearest(event, REACH.mouse);
  box.onpointerleave = (event) => event.pointerType === "mouse" && hideMark();
  box.onpointerup = (event) => event.pointerType !== "mouse" && showNearest(event, REACH.finger);
  box.onfocus = () => box.matches(":focus-visible") && requestAnimationFrame(() => shown ?? step());
  box.onblur = () => shown !== null && hideMark();
  box.onkeydown = (event) => {
    if (!(event.key in keys) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    keys[event.key]();
    document.getElementById("spoken").textContent = tip.innerText;
  };
  box.tabIndex = 0;
}

addEventListener("keydown", (event) => event.key === "Escape" && hideMark());
addEventListener("pointerup", (event) => event.target.closest?.(".plot") || hideMark());
