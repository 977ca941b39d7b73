// Lets a reader explore the scatter plot, from the data that scatter.py put into the page.

const HOVER_REACH = 14;
const MOST_RINGED = 200;
const MOST_LISTED = 5;
const PRINTED_LAYOUT = 1;
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function unpack(text, Type) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  return new Type(bytes.buffer);
}

function explore({ ids, total, drawn, layers, aside, columns, colorings, details, densities, layouts }) {
  const byId = (id) => document.getElementById(id);
  const menus = ["across", "up", "color"].map(byId);
  const [figure, tip, search] = ["plot", "tip", "find"].map(byId);
  const svg = figure.querySelector("svg");
  const part = (name) => svg.querySelector(`.${name}`);
  const texts = [...details, ...colorings];
  for (const each of texts) each.which = unpack(each.which, each.levels.length <= 256 ? Uint8Array : Uint32Array);
  const steps = unpack(byId("scatter-steps").textContent, Uint16Array);
  columns.forEach((column, n) => (column.steps = steps.subarray(n * ids.length, (n + 1) * ids.length)));
  part("legend").insertAdjacentHTML("beforebegin", ["matches", "cursor"].map(
    (name) => `<path class="${name}" fill="none" stroke="#1f2933" stroke-width="2"/>`).join(""));

  let layout, across, up, color, folded;
  let picked = null;
  let cursor = -1;
  let matches = [];

  const x = (row) => layout.frame.left + (layout.frame.width * columns[across].steps[row]) / 0xffff;
  const y = (row) => layout.frame.top + layout.frame.height * (1 - columns[up].steps[row] / 0xffff);
  const place = (row) => `M${Math.round(10 * x(row)) / 10} ${Math.round(10 * y(row)) / 10}`;
  const groupOf = (row) => colorings[color].groupOf[colorings[color].which[row]];
  const dimmed = (group) => picked !== null && group !== picked;

  function ring(name, rows, glyph = "m-9 0a9 9 0 1 0 18 0a9 9 0 1 0-18 0") {
    part(name).setAttribute("d", rows.map((row) => place(row) + glyph).join(""));
  }

  function drawPoints() {
    const marks = layout.marks[color];
    const paths = Array(layers * marks.length).fill("");
    for (let row = 0; row < drawn; row++) {
      const group = groupOf(row);
      paths[Math.floor((row * layers) / drawn) * marks.length + group] += place(row) + marks[group][0];
    }
    part("points").innerHTML = paths.map((path, number) => {
      const group = number % marks.length;
      const fading = dimmed(group) ? ' fill-opacity=".04" stroke-opacity=".04"' : "";
      return path && `<path d="${path}" ${marks[group][1]}${fading}/>`;
    }).join("");
    ring("aside", aside.filter((row) => !dimmed(groupOf(row))), layout.ring);
    svg.querySelectorAll("[data-group]").forEach((entry, group) => {
      entry.setAttribute("opacity", dimmed(group) ? 0.45 : 1);
      entry.setAttribute("aria-pressed", group === picked);
    });
  }

  function draw() {
    [across, up, color] = menus.map((menu) => Number(menu.value));
    const { markup, width, height } = layout.keys[color];
    const about = `Scatter plot of ${columns[up].name} against ${columns[across].name}`;
    const attributes = { width, height, viewBox: `0 0 ${width} ${height}`, "aria-label": about };
    for (const entry of Object.entries(attributes)) svg.setAttribute(...entry);
    part("across").innerHTML = layout.across[across];
    part("up").innerHTML = layout.up[up];
    part("legend").innerHTML = markup.replaceAll("<g data-group=", '<g tabindex="0" role="button" data-group=');
    part("density").innerHTML = densities
      .filter(({ pair }) => across !== up && pair.includes(across) && pair.includes(up))
      .map(({ pair, markup }) => `<g transform="${layout.fits[Number(pair[0] !== across)]}">${markup}</g>`)
      .join("");
    drawPoints();
    for (const each of document.querySelectorAll("[data-column]")) {
      each.hidden = ![columns[across].name, columns[up].name].includes(each.dataset.column);
    }
    point(-1);
    find();
  }

  function use(wanted) {
    if (wanted === layout) return;
    layout = wanted;
    draw();
  }

  function fit() {
    if (matchMedia("print").matches) return;
    use(layouts.find(({ keys }) => 0.92 * keys[0].width <= figure.clientWidth) ?? layouts.at(-1));
  }

  function reading({ name, low, high, steps }, row) {
    const unit = 10 ** Math.floor(Math.log10(high - low) - 2.5);
    const value = Math.round((low + ((high - low) * steps[row]) / 0xffff) / unit) * unit;
    return `${name}: ${Number(value.toPrecision(10))}`;
  }

  function describe(row) {
    const said = texts.map(({ name, levels, which }) => levels[which[row]] && `${name}: ${levels[which[row]]}`);
    return [ids[row], ...new Set(said.filter(Boolean)), ...[across, up].map((n) => reading(columns[n], row))];
  }

  // Names a row beside its point, or no row for -1.
  function point(row) {
    cursor = row;
    tip.hidden = row < 0;
    ring("cursor", row < 0 ? [] : [row]);
    if (row < 0) return;
    tip.textContent = describe(row).join("\n");
    const at = new DOMPoint(x(row), y(row)).matrixTransform(svg.getScreenCTM());
    const beside = (from, size, room) => Math.max(4, from + 14 + size < room ? from + 14 : from - 14 - size);
    tip.style.left = `${beside(at.x, tip.offsetWidth, document.documentElement.clientWidth)}px`;
    tip.style.top = `${beside(at.y, tip.offsetHeight, innerHeight)}px`;
  }

  // The row in view whose offset from a place costs least, if that is under `limit`.
  function nearest(from, cost, limit = Infinity) {
    let best = -1;
    const consider = (row) => {
      const own = cost(x(row) - from.x, y(row) - from.y, row);
      if (own < limit) [best, limit] = [row, own];
    };
    matches.forEach(consider);
    for (let row = 0; row < drawn; row++) if (!dimmed(groupOf(row))) consider(row);
    return best;
  }

  const squared = (dx, dy) => dx * dx + dy * dy;

  function hover(event) {
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
    point(nearest(at, squared, HOVER_REACH ** 2));
  }

  function step([right, down]) {
    const { left, top, width, height } = layout.frame;
    const ahead = (dx, dy, row) => {
      const along = dx * right + dy * down;
      // Rows on one spot are visited in turn.
      const onward = along > 0 || (along === 0 && (row - cursor) * (right + down) > 0);
      return onward ? along + 2 * Math.abs(dx * down + dy * right) + Math.abs(row - cursor) * 1e-12 : Infinity;
    };
    const next = cursor < 0
      ? matches[0] ?? nearest({ x: left + width / 2, y: top + height / 2 }, squared)
      : nearest({ x: x(cursor), y: y(cursor) }, ahead);
    if (next < 0) return;
    point(next);
    byId("spoken").textContent = tip.textContent;
  }

  // Rings the rows with this very ID or, if there are none, those whose ID holds the text.
  function find() {
    const wanted = search.value.trim().toLowerCase();
    const [equal, holding] = [[], []];
    if (wanted) {
      folded ??= ids.map((id) => id.trim().toLowerCase());
      folded.forEach((id, row) => id.includes(wanted) && (id === wanted ? equal : holding).push(row));
    }
    const all = equal.length ? equal : holding;
    matches = all.slice(0, MOST_RINGED);
    ring("matches", matches);
    const number = (count) => count.toLocaleString("en");
    const lines = all.slice(0, MOST_LISTED).map((row) => describe(row).join(" · "));
    if (all.length > MOST_LISTED) lines.push(`${number(all.length)} IDs match, and ${matches.length} are ringed.`);
    if (wanted && !all.length) lines.push("No ID matches.");
    if (wanted && ids.length < total && !equal.length) {
      lines.push(`This page holds only ${number(ids.length)} of the ${number(total)} IDs. The CSV files hold all.`);
    }
    byId("found").textContent = lines.join("\n");
  }

  function pick(entry) {
    picked = picked === Number(entry.dataset.group) ? null : Number(entry.dataset.group);
    drawPoints();
  }

  menus[0].onchange = menus[1].onchange = draw;
  menus[2].onchange = () => {
    picked = null;
    draw();
  };
  search.oninput = find;
  for (const button of document.querySelectorAll("[data-find]")) {
    button.onclick = () => {
      search.value = button.dataset.find;
      find();
      search.focus();
      search.scrollIntoView();
    };
  }
  svg.setAttribute("role", "application");
  svg.setAttribute("tabindex", 0);
  svg.onclick = ({ target }) => target.closest("[data-group]") && pick(target.closest("[data-group]"));
  svg.onkeydown = (event) => {
    if (event.target.dataset.group && ["Enter", " "].includes(event.key)) pick(event.target);
    else if (event.key in DIRECTIONS && !event.altKey) step(DIRECTIONS[event.key]);
    else if (event.key === "Escape") point(-1);
    else return;
    event.preventDefault();
  };
  svg.onpointermove = svg.onpointerdown = hover;
  svg.onmouseleave = svg.onblur = () => point(-1);
  addEventListener("scroll", () => point(cursor));
  addEventListener("resize", fit);
  addEventListener("beforeprint", () => use(layouts[PRINTED_LAYOUT]));
  addEventListener("afterprint", fit);
  fit();
}

const scatterData = document.getElementById("scatter-data");
if (scatterData) explore(JSON.parse(scatterData.textContent));
