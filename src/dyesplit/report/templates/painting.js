// Painting a panel as pictures.py does, for any view: a rectangle {x, y, width, height} in the image's pixels.

function newCanvas(width, height) {
  return Object.assign(document.createElement("canvas"), { width, height });
}

// A layer's codes, and for each code its place on the component's scale, from 0 to 1.
function sharesOf(part, [row, band, factor]) {
  const { codes, values } = part.planes[band === null ? `map ${row}` : `band ${band}`];
  const { low, high } = components[row];
  const shares = Float32Array.from(values, (value) => Math.min(Math.max((value / factor - low) / (high - low), 0), 1));
  return { codes, shares, component: components[row] };
}

const BLENDS = {
  bar(pixels, [{ codes, shares, component }]) {
    const starts = Uint16Array.from(shares, (share) => 3 * Math.round(255 * share));
    for (let at = 0; at < codes.length; at++) {
      for (let c = 0; c < 3; c++) pixels[4 * at + c] = component.table[starts[codes[at]] + c];
    }
  },
  add(pixels, layers) {
    for (const { codes, shares, component: { rgb } } of layers) {
      for (let at = 0; at < codes.length; at++) {
        for (let c = 0; c < 3; c++) pixels[4 * at + c] += rgb[c] * shares[codes[at]];
      }
    }
  },
  lighten(pixels, layers) {
    for (const { codes, shares, component: { rgb } } of layers) {
      for (let at = 0; at < codes.length; at++) {
        for (let c = 0; c < 3; c++) pixels[4 * at + c] = Math.max(pixels[4 * at + c], rgb[c] * shares[codes[at]]);
      }
    }
  },
  brightest(pixels, layers) {
    const best = new Float32Array(pixels.length / 4);
    for (const { codes, shares, component: { rgb } } of layers) {
      for (let at = 0; at < codes.length; at++) {
        if (shares[codes[at]] <= best[at]) continue;
        best[at] = shares[codes[at]];
        for (let c = 0; c < 3; c++) pixels[4 * at + c] = rgb[c] * best[at];
      }
    }
  },
  over(pixels, [{ codes, shares, component: { rgb } }], part) {
    const grey = part.planes.backdrop.codes;
    for (let at = 0; at < codes.length; at++) {
      for (let c = 0; c < 3; c++) pixels[4 * at + c] = grey[at] + (rgb[c] - grey[at]) * shares[codes[at]];
    }
  },
};

// One part of a panel at its own resolution. It is kept until the panel's layers or their scales change.
function painted(panel, part) {
  if (panel.raster) return part.rasters[panel.raster];
  if (!panel.painted.has(part)) {
    const pixels = new ImageData(part.columns, part.rows);
    for (let at = 3; at < pixels.data.length; at += 4) pixels.data[at] = 255;
    BLENDS[panel.blend](pixels.data, panel.layers.map((layer) => sharesOf(part, layer)), part);
    const canvas = newCanvas(part.columns, part.rows);
    canvas.getContext("2d").putImageData(pixels, 0, 0);
    panel.painted.set(part, canvas);
  }
  return panel.painted.get(part);
}

// Only the pixels in view are drawn, since a browser cannot place a whole slide at the scale of a close-up.
function drawPart(context, source, part, view, width, height) {
  const [stepX, stepY] = [part.width / part.columns, part.height / part.rows];
  const left = Math.max(Math.floor((view.x - part.x) / stepX), 0);
  const top = Math.max(Math.floor((view.y - part.y) / stepY), 0);
  const columns = Math.min(Math.ceil((view.x + view.width - part.x) / stepX), part.columns) - left;
  const rows = Math.min(Math.ceil((view.y + view.height - part.y) / stepY), part.rows) - top;
  if (columns <= 0 || rows <= 0) return;
  const [scaleX, scaleY] = [width / view.width, height / view.height];
  context.imageSmoothingEnabled = stepX * scaleX < 2 && !Number.isInteger(stepX * scaleX);
  context.imageSmoothingQuality = "high";
  context.drawImage(
    source, left, top, columns, rows,
    (part.x + left * stepX - view.x) * scaleX, (part.y + top * stepY - view.y) * scaleY,
    columns * stepX * scaleX, rows * stepY * scaleY,
  );
}

// The panel that is `under` another shows to the left of the divider.
function drawPanel(context, panel, view, width, height) {
  // A close-up is left out of a wide view, where it would only be a patch with another grain.
  const shown = parts.filter((part) => part === whole || (whole.columns * view.width) / whole.width < width);
  context.fillStyle = "#000";
  context.fillRect(0, 0, width, height);
  for (const part of shown) drawPart(context, painted(panel, part), part, view, width, height);
  if (panel.under) {
    context.save();
    context.beginPath();
    context.rect(0, 0, Math.round(panel.split * width), height);
    context.clip();
    drawPanel(context, panel.under, view, width, height);
    context.restore();
  }
}

// A round length of up to a quarter of the view, as in scales.py.
function scaleBar(view) {
  const across = view.width * (image.pixelSize || 1);
  const most = image.pixelSize ? across / 4 : Math.max(across / 4, 1);
  const power = 10 ** Math.floor(Math.log10(most));
  const length = power * ([5, 2].find((step) => step * power <= most) ?? 1);
  const label = !image.pixelSize ? `${length} px` : length >= 1000 ? `${brief(length / 1000)} mm` : `${brief(length)} µm`;
  return { share: length / across, label };
}
