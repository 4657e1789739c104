// The controls. All panels show one view, but for the close-ups, which stay where they are.

const FEWEST_PIXELS = 16; // across the longer side of the closest view
const MOST_LISTED = 10; // components in the readout
const page = document.querySelector(".dyesplit");
const comparison = page.querySelector(".comparison");
let view = { x: 0, y: 0, width: whole.width, height: whole.height };

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const button = (text, title, onclick) => make("button", { type: "button", title, onclick }, text);
const chip = (row) => make("span", { className: "chip", style: `background: ${components[row].colour}` });
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function viewOf(panel) {
  const { x, y, width, height } = panel.part ?? view;
  return { x, y, width, height };
}

function draw(panel, density = devicePixelRatio) {
  const { canvas, figure } = panel;
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((length) => Math.round(length * density));
  if (!width || !height) return;
  Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  const shown = viewOf(panel);
  drawPanel(context, panel, shown, width, height);
  if (!panel.part && figure.closest(".comparison")) outlineCloseUps(context, width / shown.width, density);
  const { share, label } = scaleBar(shown);
  Object.assign(figure.querySelector(".scale"), { textContent: label }).style.width = `${100 * share}%`;
  panel.isStale = false;
}

function outlineCloseUps(context, scale, density) {
  for (const part of parts.slice(1)) {
    const box = [part.x - view.x, part.y - view.y, part.width, part.height].map((length) => Math.round(length * scale));
    for (const [strokeStyle, lineWidth] of [["#000", 4 * density], ["#fff", 2 * density]]) {
      Object.assign(context, { strokeStyle, lineWidth }).strokeRect(...box);
    }
  }
}

// Panels that are off the screen wait until they come near it.
function drawStale() {
  for (const panel of panels) {
    const { top, bottom } = panel.canvas.getBoundingClientRect();
    if (panel.isStale && bottom > -innerHeight / 2 && top < 1.5 * innerHeight) draw(panel);
  }
}

let frameRequest;
function redraw() {
  for (const panel of panels) panel.isStale = true;
  cancelAnimationFrame(frameRequest);
  frameRequest = requestAnimationFrame(drawStale);
}

// The view keeps the image's proportions, and stays inside it.
function show(x, y, width) {
  const height = (width * whole.height) / whole.width;
  view = { x: clamp(x, 0, whole.width - width), y: clamp(y, 0, whole.height - height), width, height };
  page.classList.toggle("zoomed", width < whole.width);
  zoomLabel.textContent = `${brief(whole.width / width)}×`;
  redraw();
}

// About a point that is given as shares of the panel.
function zoom(factor, [u, v] = [0.5, 0.5]) {
  const least = whole.width * Math.min(FEWEST_PIXELS / Math.max(whole.width, whole.height), 1);
  const kept = clamp(view.width / factor, least, whole.width) / view.width;
  show(view.x + u * view.width * (1 - kept), view.y + v * view.height * (1 - kept), view.width * kept);
}

const pan = (u, v) => show(view.x + u * view.width, view.y + v * view.height, view.width);

// The view lies inside the part, so all of it is sharp.
function goTo(part) {
  const share = Math.min(part.width / whole.width, part.height / whole.height);
  const [width, height] = [share * whole.width, share * whole.height];
  show(part.x + (part.width - width) / 2, part.y + (part.height - height) / 2, width);
}

function sharesAt(event, element) {
  const { left, top, width, height } = element.getBoundingClientRect();
  return [(event.clientX - left) / width, (event.clientY - top) / height];
}

const KEYS = {
  "+": () => zoom(2),
  "=": () => zoom(2),
  "-": () => zoom(0.5),
  0: () => goTo(whole),
  ArrowLeft: () => pan(-0.1, 0),
  ArrowRight: () => pan(0.1, 0),
  ArrowUp: () => pan(0, -0.1),
  ArrowDown: () => pan(0, 0.1),
};

function steerWith(canvas) {
  const held = new Map(); // where each pointer that is down last was
  canvas.tabIndex = 0;
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    canvas.setPointerCapture(event.pointerId);
    held.set(event.pointerId, sharesAt(event, canvas));
  });
  canvas.addEventListener("lostpointercapture", (event) => held.delete(event.pointerId));
  canvas.addEventListener("pointermove", (event) => {
    const [from, to] = [held.get(event.pointerId), sharesAt(event, canvas)];
    if (!from) return;
    const [, other] = [...held].find(([pointer]) => pointer !== event.pointerId) ?? [];
    const reach = ([u, v]) => Math.hypot(u - other[0], v - other[1]) || 1;
    if (other) zoom(reach(to) / reach(from), other);
    else pan(from[0] - to[0], from[1] - to[1]);
    held.set(event.pointerId, to);
  });
  canvas.addEventListener("dblclick", (event) => zoom(event.shiftKey ? 0.5 : 2, sharesAt(event, canvas)));
  // The wheel scrolls the page until a picture is clicked. A touchpad's pinch comes as Ctrl and the wheel.
  canvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey && document.activeElement !== canvas) return;
    event.preventDefault();
    zoom(2 ** clamp(-event.deltaY / (event.ctrlKey ? 60 : 240), -0.5, 0.5), sharesAt(event, canvas));
  }, { passive: false });
  canvas.addEventListener("keydown", (event) => {
    if (!KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    KEYS[event.key]();
  });
}

function mark(x, y) {
  for (const panel of panels) {
    const shown = viewOf(panel);
    const [u, v] = [(x - shown.x) / shown.width, (y - shown.y) / shown.height];
    panel.marker.hidden = !(u >= 0 && u < 1 && v >= 0 && v < 1);
    Object.assign(panel.marker.style, { left: `${100 * u}%`, top: `${100 * v}%` });
  }
}

function hideReadout() {
  readout.hidden = true;
  mark(NaN, NaN);
}

function readOut(event, panel) {
  const shown = viewOf(panel);
  const [u, v] = sharesAt(event, panel.canvas);
  const [x, y] = [shown.x + u * shown.width, shown.y + v * shown.height];
  const pixel = pixelAt(x, y);
  if (!pixel) return hideReadout();
  const { part, at } = pixel;
  const amount = (row) => part.planes[`map ${row}`].values[part.planes[`map ${row}`].codes[at]] / components[row].high;
  const rows = [...components.keys()].sort((a, b) => amount(b) - amount(a)).slice(0, MOST_LISTED).sort((a, b) => a - b);
  const hasChannels = components.some(({ band }) => band !== null);
  const line = (...cells) => make("tr", {}, ...cells.map((cell) => make("td", {}, ...[cell].flat())));
  const lines = rows.map((row) => {
    const { name, band } = components[row];
    const before = band === null ? "" : valueAt(part.planes[`band ${band}`], at);
    return line([chip(row), name], ...(hasChannels ? [before] : []), valueAt(part.planes[`map ${row}`], at));
  });
  const flags = Object.keys(image.flags).filter((flag) => part.planes.flags?.codes[at] & flag);
  readout.replaceChildren(
    make("b", {}, `${part === whole && isReduced ? "Near " : ""}x = ${Math.floor(x)}, y = ${Math.floor(y)}`),
    make("table", {}, hasChannels ? line(image.units, "before", "after") : line("", image.units), ...lines),
    ...flags.map((flag) => make("div", {}, `This pixel is ${image.flags[flag]}.`)),
  );
  readout.hidden = false;
  const beside = (pointer, size, room) => Math.max(pointer + 18 + size < room ? pointer + 18 : pointer - 18 - size, 0);
  readout.style.left = `${beside(event.clientX, readout.offsetWidth, document.documentElement.clientWidth)}px`;
  readout.style.top = `${beside(event.clientY, readout.offsetHeight, innerHeight)}px`;
  mark(Math.floor(x) + 0.5, Math.floor(y) + 0.5);
}

const shows = (panel, row) => panel.layers.some(([its]) => its === row);

// After a change to a component's scale, or to whether it is shown.
function repaint(row, isShown = null) {
  for (const panel of panels.filter(({ choices }) => choices.some(([its]) => its === row))) {
    panel.painted.clear();
    if (panel.isMerged && isShown !== null) {
      panel.layers = panel.choices.filter(([its]) => (its === row ? isShown : shows(panel, its)));
      const items = panel.layers.map(([its]) => make("span", {}, chip(its), components[its].name));
      panel.figure.querySelector(".key")?.replaceChildren(...items);
    } else if (panel.limit) {
      panel.limit.value = brief(components[row].high * panel.layers[0][2]);
    }
  }
  redraw();
}

function offerLimit(panel) {
  const [[row, , factor]] = panel.layers;
  const stated = panel.figure.querySelector(".high");
  panel.limit = make("input", { value: stated.textContent, title: "The amount shown brightest. Type another.", inputMode: "decimal" });
  panel.limit.addEventListener("change", () => {
    const text = panel.limit.value.replace(/(?<=[1-9]\d*),(?=\d{3}\b)/g, "").replace(",", ".");
    const high = Number(Number(text).toPrecision(3)) / factor;
    if (high > Math.max(components[row].low, 0) && Number.isFinite(high)) components[row].high = high;
    repaint(row);
  });
  stated.replaceWith(panel.limit);
}

function newPanel(figure) {
  const { blend, raster, part } = figure.dataset;
  const layers = JSON.parse(figure.dataset.layers);
  const panel = {
    figure, blend, layers,
    choices: layers,
    raster: layers.length ? "" : raster,
    isMerged: blend !== "bar" && blend !== "over",
    part: parts[part],
    title: figure.querySelector(".heading b"),
    canvas: make("canvas"),
    marker: make("div", { className: "marker", hidden: true }),
    painted: new Map(),
  };
  // Any component can be switched on in After.
  if (panel.isMerged && !raster) panel.choices = components.map((_, row) => [row, null, 1]);
  figure.querySelector("img").after(panel.canvas, panel.marker);
  panel.title.after(button("Save PNG", "Save this view, with its scale bar and key", () => save(panel, viewOf(panel))));
  if (!panel.part) steerWith(panel.canvas);
  if (layers.length && blend === "bar") offerLimit(panel);
  for (const name of ["pointermove", "pointerup", "wheel"]) {
    panel.canvas.addEventListener(name, (event) => readOut(event, panel), { passive: true });
  }
  panel.canvas.addEventListener("pointerleave", (event) => event.pointerType === "touch" || hideReadout());
  return panel;
}

function offerSlider(before, after) {
  const divider = make("div", { className: "divider", hidden: true, tabIndex: 0, role: "slider", ariaLabel: "Before and after" });
  const place = (share) => {
    after.split = clamp(share, 0, 1);
    divider.style.left = `${100 * after.split}%`;
    divider.ariaValueNow = Math.round(100 * after.split);
    redraw();
  };
  divider.addEventListener("pointerdown", (event) => {
    event.preventDefault();
    divider.setPointerCapture(event.pointerId);
  });
  divider.addEventListener("pointermove", (event) => {
    if (divider.hasPointerCapture(event.pointerId)) place(sharesAt(event, after.canvas)[0]);
  });
  divider.addEventListener("keydown", (event) => place(after.split + ({ ArrowLeft: -0.05, ArrowRight: 0.05 }[event.key] ?? 0)));
  after.marker.after(divider);
  place(0.5);
  const toggle = button("Slider", "Compare before and after in one picture", () => {
    const isSliding = comparison.classList.toggle("sliding");
    toggle.ariaPressed = before.figure.hidden = isSliding;
    divider.hidden = !isSliding;
    after.under = isSliding ? before : null;
    after.title.textContent = isSliding ? "Before (left) and after (right)" : "After";
    redraw();
  });
  return toggle;
}

function switchFor(row, after) {
  const box = make("input", { type: "checkbox", checked: shows(after, row) });
  box.addEventListener("change", () => repaint(row, box.checked));
  return make("label", {}, box, " ", chip(row), components[row].name);
}

await readImage();
const panels = [...page.querySelectorAll(".picture")].map(newPanel);
const [before, after] = panels;
const readout = page.appendChild(make("div", { className: "readout", hidden: true }));
const zoomLabel = make("small");
const places = parts.slice(1).map((part) => button(part.title, "Go to this close-up", () => goTo(part)));
const tools = page.querySelector(".tools");
tools.append(
  make("span", {}, button("−", "Zoom out", KEYS["-"]), button("+", "Zoom in", KEYS["+"]),
    button("Whole", "Show the whole image", KEYS[0]), ...places, zoomLabel),
  offerSlider(before, after),
  make("small", {}, "Click a picture and scroll to zoom, drag to pan, point for values."),
);
tools.hidden = false;
const switches = make("div", { className: "switches" }, ...components.map((_, row) => switchFor(row, after)));
const switchAll = (isOn) => switches.querySelectorAll("input").forEach((box) => box.checked === isOn || box.click());
if (components.length > MOST_LISTED) {
  switches.append(button("All", "Show all", () => switchAll(true)), button("None", "Hide all", () => switchAll(false)));
}
comparison.before(switches);
addEventListener("scroll", () => (hideReadout(), drawStale()), { passive: true });
addEventListener("resize", redraw);
addEventListener("beforeprint", () => panels.forEach((panel) => draw(panel, 2)));
goTo(whole);
