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
  const draw = () => arrange(body, shown().map((i) => rows.get(keyOf(i)).node));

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
      button(name, () => {
        sorts = [...sorts.filter(([other]) => other !== name), [name, name === sorted ? -sign : 1]];
        sortAndDraw();
      }),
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
        element("td", { className: numeric[j] ? "number" : text.length > 50 ? "long" : "" }, text)));
      options.row?.(row, i);
      if (old) morph(old.node, row);
      return [keyOf(i), { node: old?.node ?? row, content }];
    }));
    setCaption(node, panel);
    sortAndDraw();
  }

  const save = (kind, start, type) => () => {
    const parts = panel[kind];
    const text = start + parts.head + shown().map((i) => parts.rows[i]).join("") + parts.tail;
    download(`${panel.file}.${kind}`, text, type);
  };
  const node = framed(
    panel,
    "table",
    // The byte-order mark tells Excel that the file is UTF-8.
    [button("CSV", save("csv", "\ufeff", "text/csv")), button("LaTeX", save("tex", "", "text/x-tex"))],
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

function drawPlot(target, figure) {
  const names = figure.data.filter((trace) => trace.showlegend !== false).map((trace) => trace.name ?? "");
  const family = getComputedStyle(target).fontFamily;
  ruler.font = `12px ${family}`;
  const widest = 50 + Math.max(0, ...names.map((name) => ruler.measureText(name).width));
  const legendRows = Math.ceil(names.length / Math.max(1, Math.floor((target.clientWidth - 20) / widest)));
  const legendHeight = figure.layout.showlegend ? Math.min(20 * legendRows + 16, 220) : 0;
  const layout = {
    uirevision: "kept",  // the reader's zoom and rotation outlast new data
    margin: { l: 10, r: 12, t: 12, b: 52 + legendHeight },
    ...structuredClone(figure.layout),
    height: (figure.layout.height ?? 320) + legendHeight,
    font: { family, size: 13, color: "#1c2430" },
    hoverlabel: { namelength: -1 },
    legend: {
      orientation: "h", xref: "container", yref: "container", x: 0.01, y: 0, yanchor: "bottom",
      maxheight: Math.max(legendHeight, 2), font: { size: 12 }, tracegroupgap: 0,
    },
    template: { layout: { xaxis: AXIS, yaxis: AXIS } },
  };
  return Plotly.react(target, figure.data, layout, { responsive: true, displayModeBar: false });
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
  const save = async () => {
    const size = { width: target.clientWidth, height: target.clientHeight };
    const url = await Plotly.toImage(target, { format: "svg", ...size });
    download(`${panel.file}.svg`, decodeURIComponent(url.slice(url.indexOf(",") + 1)), "image/svg+xml");
  };
  const node = framed(panel, "", [button("SVG", save)], target);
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
