// Tables, plots and pictures. Text only ever enters the page as text nodes.

let DATA = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const button = (text, onclick) => element("button", { onclick }, text);

function download(name, text, type) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10000);
}

// Gives `parent` these children, and moves only those that are out of place: a moved node loses
// its focus and its scroll position.
function arrange(parent, children) {
  const kept = new Set(children);
  for (const child of [...parent.children]) if (!kept.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

// Makes the children of `old` like those of `fresh`, and touches only what differs.
function morph(old, fresh) {
  const [ours, theirs] = [old, fresh].map((node) => [...node.childNodes]);
  ours.slice(theirs.length).forEach((node) => node.remove());
  theirs.forEach((node, i) => {
    const own = ours[i];
    if (!own) old.append(node);
    else if (own.nodeName !== node.nodeName || own.id !== node.id) own.replaceWith(node);
    else if (own.nodeType === Node.ELEMENT_NODE) morphElement(own, node);
    else if (own.data !== node.data) own.data = node.data;
  });
}

function morphElement(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;  // the reader opens <details>
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  old.onclick = fresh.onclick;
  if (!old.hasAttribute("data-panels")) morph(old, fresh);
}

function framed(panel, className, buttons, body) {
  const bar = element("div", { className: "bar" }, element("h3", {}, panel.title), ...buttons);
  return element("figure", { className }, bar, body, element("figcaption", {}, panel.caption));
}

function setCaption(node, panel) {
  morph(node.querySelector("figcaption"), element("p", {}, panel.caption ?? ""));
}

// 0.2, 20% or 8/255 as a number, and NaN for anything else.
function toNumber(value) {
  if (typeof value === "number") return value;
  const [, top, percent, bottom] = String(value).replace("−", "-").match(/^([^%/\s]+)(?:(%)|\/(.+))?$/) ?? [];
  return Number(top) / (percent ? 100 : Number(bottom ?? 1));
}

const collator = new Intl.Collator("en", { numeric: true });

// A heading's text, which a narrow column may break between the words of a key too.
const breakable = (text) => text.split(/(?<=[a-z]{2}[._])(?=[a-z])/).flatMap((part) => [element("wbr"), part]).slice(1);

// A number's text, which a narrow column may break only before its interval.
function figures(text) {
  const at = text.indexOf(" [");
  const whole = (part, className) => element("span", { className }, part);
  return at < 0 ? [whole(text, "")] : [whole(text.slice(0, at), ""), " ", whole(text.slice(at + 1), "interval")];
}

// The sentences, with those that differ in just one number made into one: "… at ε = 0, 0.5 or 1."
function merged(sentences) {
  const kept = [];  // for each sentence, its numbers and the texts between them, each with its alternatives
  for (const parts of sentences.map((text) => text.split(/(\d+(?:[.,/]\d+)*(?:e-\d+)?)/))) {
    const differing = (other) => parts.flatMap((part, k) => (other[k].length > 1 || other[k][0] !== part ? [k] : []));
    const like = kept.find((other) => other.length === parts.length && differing(other).length === 1 && differing(other)[0] % 2);
    if (like) like[differing(like)[0]].push(parts[differing(like)[0]]);
    else kept.push(parts.map((part) => [part]));
  }
  const bySize = (a, b) => toNumber(a.replaceAll(",", "")) - toNumber(b.replaceAll(",", ""));
  const list = new Intl.ListFormat("en-GB", { type: "disjunction" });
  return kept.map((parts) => parts.map((each) => list.format(each.sort(bySize))).join(""));
}

// A table that can be sorted, filtered, and updated with a newer `panel`. `options.row` may add to
// each row, `options.lead` heads a column that it puts first, and `options.key` names each row.
function table(panel, options = {}) {
  const [head, body] = [element("tr"), element("tbody")];
  let rows = new Map();
  let order = [];
  let sorts = [];  // [column, sign], in the order that they were clicked
  let accepts = () => true;
  const keyOf = (i) => options.key?.(i) ?? i;
  const shown = () => order.filter(accepts);

  function draw() {
    arrange(body, shown().map((i) => rows.get(keyOf(i)).node));
    setCaption(node, { caption: filteredCaption(0) ?? panel.caption });
  }

  // What holds for the shown rows alone, as text (`form` 0) or LaTeX (1). Null if all are shown.
  function filteredCaption(form) {
    const kept = shown();
    if (kept.length === order.length) return null;
    const wanted = new Set(kept.flatMap((i) => panel.sentencesOf[i] ?? []));
    const sentences = panel.sentences.filter((_, k) => wanted.has(k)).map((forms) => forms[form]);
    return [`Filtered to ${kept.length} of ${order.length} rows.`, ...merged(sentences)].join(" ");
  }

  function sortAndDraw() {
    order = panel.cells.map((_, i) => i);
    for (const [name, sign] of sorts.filter(([name]) => panel.columns.includes(name))) {
      const j = panel.columns.indexOf(name);
      const value = (i) => (panel.cells[i][j] === "∞" ? Infinity : panel.values[i][j]);
      order.sort((first, second) => {
        const [a, b] = [value(first), value(second)];
        if (a === null || b === null) return (a === null) - (b === null);
        const [x, y] = [a, b].map((each) => toNumber(String(each).split(" ")[0]));  // "2 to 3" sorts by 2
        return sign * (Number.isNaN(x) - Number.isNaN(y) || x - y || collator.compare(a, b));
      });
    }
    const [sorted, sign] = sorts.at(-1) ?? [];
    const heads = panel.columns.map((name, j) => element(
      "th",
      { className: isNumber(j) ? "number" : "", ariaSort: name !== sorted ? null : sign > 0 ? "ascending" : "descending" },
      element("button", {
        onclick() {
          sorts = [...sorts.filter(([other]) => other !== name), [name, name === sorted ? -sign : 1]];
          sortAndDraw();
        },
      }, ...breakable(name)),
    ));
    morph(head, element("tr", {}, ...(options.lead ? [element("th", {}, options.lead)] : []), ...heads));
    draw();
  }

  const isNumber = (j) => panel.values.some((row) => typeof row[j] === "number");

  function update(newer) {
    panel = newer;
    const numeric = panel.columns.map((_, j) => isNumber(j));
    rows = new Map(panel.cells.map((cells, i) => {
      const [old, content] = [rows.get(keyOf(i)), JSON.stringify([cells, numeric])];
      if (old?.content === content) return [keyOf(i), old];
      const row = element("tr", {}, ...cells.map((text, j) =>
        element("td", { className: numeric[j] ? "number" : text.length > 50 ? "long" : "" }, ...(numeric[j] ? figures(text) : [text]))));
      options.row?.(row, i);
      if (old) morph(old.node, row);
      return [keyOf(i), { node: old?.node ?? row, content }];
    }));
    sortAndDraw();
  }

  const joined = ({ head, rows, tail }, kept) => head + kept.map((i) => rows[i]).join("") + tail;
  // The byte-order mark tells Excel that the file is UTF-8.
  const saveCsv = () => download(`${panel.file}.csv`, `\ufeff${joined(panel.csv, shown())}`, "text/csv");

  function saveLatex() {
    const [{ head, blocks, rows_per_page: step, page_break, tail }, kept, pages] = [panel.tex, shown(), []];
    for (let first = 0; first < (kept.length || 1); first += step) {
      pages.push(blocks.map((block) => joined(block, kept.slice(first, first + step))).join(""));
    }
    const caption = filteredCaption(1);
    const start = caption ? head.replace(/^ {2}\\caption.*/m, () => `  \\caption{${caption}}`) : head;
    download(`${panel.file}.tex`, start + pages.join(page_break) + tail, "text/x-tex");
  }

  const node = framed(
    panel,
    "table",
    [button("CSV", saveCsv), button("LaTeX", saveLatex)],
    element("div", { className: "scroll" }, element("table", {}, element("thead", {}, head), body)),
  );
  update(panel);
  return {
    node, shown,
    update(newer, test = accepts) { accepts = test; update(newer); },
    filter(test) { accepts = test; draw(); },
  };
}

const AXIS = {
  automargin: true, gridcolor: "#e8ebef", zerolinecolor: "#b9c1cb", showline: true,
  linecolor: "#566170", ticks: "outside", ticklen: 4, title: { standoff: 8 },
};

const ruler = element("canvas").getContext("2d");

const [LEGEND_KEY, AXIS_ROOM, LEGEND_LIMIT] = [50, 100, 220];  // in pixels

const legendNames = (data) => data.filter((trace) => trace.showlegend !== false).map((trace) => trace.name ?? "");
const widestLine = (names) => Math.max(0, ...names.flatMap((name) => name.split("<br>")).map((line) => ruler.measureText(line).width));

// An escaped name in lines of about `width` pixels at most, broken at spaces where it has any.
function wrapped(name, width) {
  const letters = Math.max(8, Math.floor((0.9 * name.length * width) / widestLine([name])));
  const line = `(?:&\\w+;|.){1,${letters}}`;
  return widestLine([name]) <= width ? name : name.match(new RegExp(`${line}(?: |$)|${line}`, "gu")).join("<br>");
}

// The layout that puts the legend under a plot. One that is higher than `limit` scrolls.
function withLegend({ data, layout }, width, limit) {
  const names = layout.showlegend ? legendNames(data) : [];
  const across = Math.max(1, Math.floor((width - AXIS_ROOM) / (LEGEND_KEY + widestLine(names))));
  const heights = names.map((name) => 4 + 16 * name.split("<br>").length);
  const tallest = heights.map((_, i) => (i % across ? 0 : Math.max(...heights.slice(i, i + across))));
  const height = names.length ? Math.min(tallest.reduce((a, b) => a + b, 16), limit) : 0;
  return {
    margin: layout.margin ?? { l: 10, r: 12, t: 12, b: 52 + height },
    height: (layout.height ?? 320) + height,
    legend: {
      orientation: "h", xref: "container", yref: "container", x: 0.01, y: 0, yanchor: "bottom",
      maxheight: Math.max(height, 2), font: { size: 12 }, traceorder: "normal",
    },
  };
}

const drawn = new WeakMap();  // the figure that each plot shows

function drawPlot(target, figure) {
  drawn.set(target, figure);
  const family = getComputedStyle(target).fontFamily;
  ruler.font = `12px ${family}`;
  const room = target.clientWidth - LEGEND_KEY - 20;
  const data = figure.data.map((trace) => (trace.name ? { ...trace, name: wrapped(trace.name, room) } : trace));
  const layout = {
    uirevision: "kept",  // the reader's zoom and rotation outlast new data
    ...structuredClone(figure.layout),
    ...withLegend({ ...figure, data }, target.clientWidth, LEGEND_LIMIT),
    font: { family, size: 13, color: "#1c2430" },
    hoverlabel: { namelength: -1 },
    template: { layout: { xaxis: AXIS, yaxis: AXIS } },
  };
  target.style.height = `${layout.height}px`;  // when the window is resized, Plotly fills this
  return Plotly.react(target, data, layout, { responsive: true, displayModeBar: false });
}

// A plot as SVG, zoomed as it is on the page, and large enough for its whole legend.
async function asSvg(target) {
  const figure = drawn.get(target);
  const data = target.data.map((trace, i) => ({ ...trace, name: figure.data[i].name }));
  const width = Math.max(target.clientWidth, widestLine(legendNames(data)) + LEGEND_KEY + AXIS_ROOM);
  const layout = { ...target.layout, ...withLegend(figure, width, Infinity) };
  const url = await Plotly.toImage({ data, layout }, { format: "svg", width, height: layout.height });
  return decodeURIComponent(url.slice(url.indexOf(",") + 1));
}

// A plot is drawn when it comes near the screen, so a long page opens at once.
const waiting = new Map();
const approaching = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    approaching.unobserve(target);
    drawPlot(target, waiting.get(target));
    waiting.delete(target);
  }
}, { rootMargin: "3000px" });

function plot(panel) {
  const target = element("div", { className: "plot" });
  target.style.minHeight = "320px";
  const save = async () => download(`${panel.file}.svg`, await asSvg(target), "image/svg+xml");
  const hint = panel.figure?.layout.scene ? [element("span", { className: "detail" }, "Drag to rotate")] : [];
  const node = framed(panel, "", [...hint, button("SVG", save)], target);
  function update(newer) {
    panel = newer;
    setCaption(node, panel);
    if (!panel.figure) return;
    waiting.set(target, panel.figure);
    approaching.observe(target);
  }
  update(panel);
  return { node, update };
}

function picture(panel) {
  const image = element("img", { alt: panel.title });
  const update = (newer) => { image.src = `data:image/png;base64,${newer.png}`; };
  update(panel);
  return { node: framed(panel, "picture", [], image), update };
}

// The panels on the page: for each owner, such as a review, a map from each one's key to it.
const owners = new Map();

// Shows an owner's panels in `container`. One that was there before keeps its node, sort and zoom.
function showPanels(owner, container, panels) {
  const [before, now] = [owners.get(owner) ?? new Map(), new Map()];
  for (const panel of panels) {
    const kind = panel.columns ? table : panel.figure ? plot : picture;
    let key = `${kind.name} ${panel.title}`;
    while (now.has(key)) key += "'";
    const [old, content] = [before.get(key), JSON.stringify(panel)];
    if (old && old.content !== content) old.update(panel);
    now.set(key, { ...(old ?? kind(panel)), content });
  }
  for (const [key, { node }] of before) {
    const target = !now.has(key) && node.querySelector(".plot");
    if (!target) continue;
    approaching.unobserve(target);
    waiting.delete(target);
    Plotly.purge(target);
  }
  owners.set(owner, now);
  if (container) arrange(container, [...now.values()].map(({ node }) => node));
}

function showReviews() {
  const present = new Set();
  DATA.reviews.forEach((review, i) => {
    for (const [part, panels] of [["answer", review.answer ? [review.answer] : []], ["panels", review.panels]]) {
      // A lone review keeps its panels when it gains a title.
      let owner = `review's ${part} ${DATA.reviews.length > 1 ? review.title : ""}`;
      while (present.has(owner)) owner += "'";
      present.add(owner);
      showPanels(owner, byId(`${part}-${i}`), panels);
    }
  });
  for (const owner of owners.keys()) {
    if (owner.startsWith("review") && !present.has(owner)) showPanels(owner, null, []);
  }
}
