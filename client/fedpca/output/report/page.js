// All is drawn before this runs. It only moves points, swaps in ready-made parts and saves figures.
"use strict";

const PNG_SCALE = 4;
const HOVER_REACH = 12;

function download(blob, name) {
  const link = Object.assign(document.createElement("a"), { download: name });
  link.href = URL.createObjectURL(blob);
  link.click();
}

async function asPng(drawing) {
  const image = Object.assign(new Image(), { src: URL.createObjectURL(drawing) });
  await image.decode();
  const canvas = new OffscreenCanvas(image.width * PNG_SCALE, image.height * PNG_SCALE);
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob();
}

function offerDownloads(figure) {
  const caption = figure.appendChild(document.createElement("figcaption"));
  for (const [ending, convert] of [["svg", (drawing) => drawing], ["png", asPng]]) {
    const button = caption.appendChild(document.createElement("button"));
    button.textContent = `Save ${ending.toUpperCase()}`;
    button.onclick = async () => {
      const text = new XMLSerializer().serializeToString(figure.querySelector("svg"));
      const drawing = new Blob([text], { type: "image/svg+xml" });
      download(await convert(drawing), `${figure.dataset.name}.${ending}`);
    };
  }
}

function unpack(text, Type) {
  return new Type(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
}

function explore({ frame, ids, columns, colorings }) {
  const menus = ["across", "up", "color"].map((key) => document.getElementById(key));
  const svg = menus[0].closest("section").querySelector("svg");
  const part = (name) => svg.querySelector(`.${name}`);
  const points = [...part("points").children];
  const tip = document.getElementById("tip");
  let across, up, coloring, xs, ys;
  let picked = null;

  function choose() {
    [across, up] = menus.slice(0, 2).map((menu) => columns[menu.value]);
    coloring = colorings[menus[2].value];
    coloring.groups ??= unpack(coloring.codes, Uint8Array);
    for (const column of [across, up]) {
      column.shares ??= Float64Array.from(unpack(column.steps, Uint16Array), (n) => n / 0xffff);
    }
    xs = across.shares.map((share) => frame.left + frame.width * share);
    ys = up.shares.map((share) => frame.top + frame.height * (1 - share));
  }

  const dimmed = (group) => picked !== null && group !== picked;

  function redraw() {
    choose();
    part("across").innerHTML = across.across;
    part("up").innerHTML = up.up;
    part("legend").innerHTML = coloring.legend;
    points.forEach((point, row) => {
      const [glyph, color] = coloring.marks[coloring.groups[row]];
      point.setAttribute("d", `M${xs[row].toFixed(1)} ${ys[row].toFixed(1)}${glyph}`);
      point.setAttribute("fill", dimmed(coloring.groups[row]) ? "#a5adb522" : color);
    });
    svg.querySelectorAll("[data-group]").forEach((entry, group) => {
      if (dimmed(group)) entry.setAttribute("opacity", 0.35);
    });
    for (const figure of document.querySelectorAll("[data-column]")) {
      figure.hidden = ![across.name, up.name].includes(figure.dataset.column);
    }
  }

  function reading({ name, low, high, shares }, row) {
    const unit = 10 ** Math.floor(Math.log10(high - low) - 2.5);
    const value = Math.round((low + (high - low) * shares[row]) / unit) * unit;
    return `${name}: ${Number(value.toPrecision(10))}`;
  }

  function hover(event) {
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
    let nearest = -1;
    let least = HOVER_REACH ** 2;
    xs.forEach((x, row) => {
      const distance = (x - at.x) ** 2 + (ys[row] - at.y) ** 2;
      if (distance <= least && !dimmed(coloring.groups[row])) [nearest, least] = [row, distance];
    });
    tip.hidden = nearest < 0;
    if (tip.hidden) return;
    tip.textContent = [
      ids[nearest],
      ...colorings.filter(({ values }) => values[nearest]).map((c) => `${c.name}: ${c.values[nearest]}`),
      ...[across, up].map((column) => reading(column, nearest)),
    ].join("\n");
    tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)}px`;
    tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
  }

  menus[0].onchange = menus[1].onchange = redraw;
  menus[2].onchange = () => {
    picked = null;
    redraw();
  };
  part("legend").onclick = (event) => {
    const entry = event.target.closest("[data-group]");
    if (!entry) return;
    picked = picked === Number(entry.dataset.group) ? null : Number(entry.dataset.group);
    redraw();
  };
  svg.onpointermove = svg.onpointerdown = hover;
  svg.onmouseleave = () => (tip.hidden = true);
  choose();
}

document.querySelectorAll("figure").forEach(offerDownloads);
explore(JSON.parse(document.getElementById("scatter-data").textContent));
