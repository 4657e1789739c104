// The image as the page holds it. Its first part is the whole field, and any others are close-ups.

const image = JSON.parse(document.getElementById("image").textContent);
const { components, parts } = image;
const [whole] = parts;
const isReduced = whole.columns < whole.width || whole.rows < whole.height;

function bytesFrom(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

// Each pixel has a code, and `values` says what each code stands for. See viewer.py.
async function readPlane(element) {
  const part = parts[element.dataset.part];
  const [levels, low, high] = ["levels", "low", "high"].map((name) => Number(element.dataset[name]));
  const inflated = new Blob([bytesFrom(element.textContent)]).stream().pipeThrough(new DecompressionStream("deflate"));
  const codes = new (levels > 255 ? Uint16Array : Uint8Array)(await new Response(inflated).arrayBuffer());
  for (let at = part.columns; at < codes.length; at++) codes[at] += codes[at - part.columns];
  const values = Array.from({ length: levels + 1 }, (_, code) => low + (high - low) * (code / levels) ** 2);
  part.planes[element.dataset.plane] = { codes, values };
}

async function readRaster(element) {
  const picture = element.querySelector("img") ?? element;
  parts[element.dataset.part ?? 0].rasters[element.dataset.raster] = picture;
  if (!picture.complete) await new Promise((loaded) => picture.addEventListener("load", loaded));
}

async function readImage() {
  for (const part of parts) Object.assign(part, { planes: {}, rasters: {} });
  for (const component of components) {
    component.table = bytesFrom(component.table);
    component.rgb = [1, 3, 5].map((at) => parseInt(component.colour.slice(at, at + 2), 16));
  }
  await Promise.all([
    ...[...document.querySelectorAll("[data-plane]")].map(readPlane),
    ...[...document.querySelectorAll('[data-raster]:not([data-raster=""])')].map(readRaster),
  ]);
}

function brief(value) {
  return value.toLocaleString("en-US", { maximumSignificantDigits: 3 });
}

// With no more digits than the page holds.
function valueAt({ codes, values }, at) {
  const code = codes[at];
  const step = code ? values[code] - values[code - 1] : 0;
  if (!step) return brief(values[code]);
  const power = Math.floor(Math.log10(step));
  const rounded = Math.round(values[code] / 10 ** power) * 10 ** power || 0;
  const decimals = Math.min(Math.max(-power, 0), 20);
  return rounded.toLocaleString("en-US", { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
}

// The finest part that covers a point, and the index of its pixel there.
function pixelAt(x, y) {
  const part = parts.findLast((it) => x >= it.x && x < it.x + it.width && y >= it.y && y < it.y + it.height);
  if (!part) return null;
  const column = Math.floor(((x - part.x) * part.columns) / part.width);
  const row = Math.floor(((y - part.y) * part.rows) / part.height);
  return { part, at: row * part.columns + column };
}
