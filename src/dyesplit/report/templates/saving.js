// A panel as a PNG that stands alone: its title, the view, the scale bar, and the colour bar or key.

const LEAST_SAVED = 1000; // pixels along the longer side; a smaller view is enlarged by a whole factor

// Each has a name and a swatch, or the colours and ends of a bar.
function legendOf(panel) {
  const { figure, layers, blend } = panel;
  if (panel.raster && figure.querySelector(".ramp")) {
    const colours = figure.querySelector(".ramp").style.backgroundImage.match(/rgb\(.*?\)/g);
    const [low, high] = [...figure.querySelector(".ends").children].map((end) => end.textContent);
    return [{ name: "", colours, low, high }];
  }
  if (panel.raster) {
    const items = [...figure.querySelectorAll(".key > span")];
    return items.map((item) => ({ name: item.textContent, swatch: item.firstChild.style.backgroundColor }));
  }
  return layers.map(([row, , factor]) => {
    const { name, colour, table, low, high } = components[row];
    const stops = Array.from({ length: 16 }, (_, stop) => `rgb(${table.slice(51 * stop, 51 * stop + 3).join()})`);
    return {
      name: blend === "bar" ? "" : name,
      colours: blend === "bar" ? stops : [blend === "over" ? "#4b4b4b" : "#000", colour],
      low: brief(low * factor),
      high: `${brief(high * factor)} ${image.units}`,
    };
  });
}

function drawLegendItem(context, item, x, y, width, em) {
  context.textAlign = "left";
  if (item.name) context.fillText(item.name, x + (item.swatch ? 1.5 * em : 0), y + em, width - 1.5 * em);
  const top = y + (item.name && !item.swatch ? 1.4 : 0.15) * em;
  const box = item.swatch ? [x, top, em, em] : [x, top, width, 0.6 * em];
  if (!item.swatch) {
    context.fillText(item.low, x, top + 1.7 * em);
    context.textAlign = "right";
    context.fillText(item.high, x + width, top + 1.7 * em, 0.8 * width);
  }
  const fill = context.createLinearGradient(x, 0, x + width, 0);
  item.colours?.forEach((colour, stop) => fill.addColorStop(stop / (item.colours.length - 1), colour));
  context.save();
  context.fillStyle = item.swatch ?? fill;
  context.fillRect(...box);
  context.strokeRect(...box);
  context.restore();
}

function drawScaleBar(context, view, width, height, em) {
  const { share, label } = scaleBar(view);
  const [right, bottom] = [width - 0.8 * em, height - 0.8 * em];
  const room = Math.max(share * width, context.measureText(label).width);
  context.save();
  context.fillStyle = "#000a";
  context.fillRect(right - room - 0.3 * em, bottom - 1.7 * em, room + 0.6 * em, 2 * em);
  context.fillStyle = "#fff";
  context.fillRect(right - share * width, bottom - 0.25 * em, share * width, 0.25 * em);
  context.textAlign = "right";
  context.fillText(label, right, bottom - 0.6 * em);
  context.restore();
}

function wholeFigure(panel, shown) {
  // Whole pixels, and as many as the page holds.
  const view = Object.fromEntries(Object.entries(shown).map(([name, value]) => [name, Math.round(value)]));
  const held = view.width > Math.max(...parts.slice(1).map((part) => 2 * part.width), 0) ? whole.columns / whole.width : 1;
  const scale = held * Math.ceil(LEAST_SAVED / (held * Math.max(view.width, view.height)));
  const [width, height] = [view.width, view.height].map((length) => Math.max(Math.round(length * scale), 1));
  const em = Math.round(Math.max(width, height) / 38);
  const legend = legendOf(panel);
  const across = Math.max(width, 16 * em);
  const columns = Math.max(Math.min(legend.length, Math.floor(across / (12 * em))), 1);
  const rowHeight = legend[0]?.swatch ? 1.6 * em : legend[0]?.name ? 3.7 * em : 2.4 * em;
  const [top, gap] = [2 * em, em];
  const canvas = newCanvas(across + 2 * gap, top + height + gap + Math.ceil(legend.length / columns) * rowHeight);
  const context = canvas.getContext("2d");
  context.fillStyle = "#fff";
  context.fillRect(0, 0, canvas.width, canvas.height);
  Object.assign(context, { fillStyle: "#000", strokeStyle: "#8793a0", font: `bold ${em}px Helvetica, Arial, sans-serif` });
  context.fillText(panel.title.textContent, gap, 1.4 * em, across);
  context.font = `${em}px Helvetica, Arial, sans-serif`;

  const picture = newCanvas(width, height).getContext("2d");
  picture.font = context.font;
  drawPanel(picture, panel, view, width, height);
  picture.fillStyle = "#fff";
  if (panel.under) picture.fillRect(panel.split * width - em / 16, 0, em / 8, height);
  drawScaleBar(picture, view, width, height, em);
  context.drawImage(picture.canvas, gap, top);

  const itemWidth = (across + gap) / columns - gap;
  legend.forEach((item, place) => {
    const [x, y] = [gap + (place % columns) * (itemWidth + gap), top + height + gap / 2 + Math.floor(place / columns) * rowHeight];
    drawLegendItem(context, item, x, y, itemWidth, em);
  });
  return canvas;
}

function save(panel, view) {
  wholeFigure(panel, view).toBlob((png) => {
    const download = `${image.name} ${panel.title.textContent}.png`;
    Object.assign(document.createElement("a"), { download, href: URL.createObjectURL(png) }).click();
  });
}
