// Tables, plots and pictures. Text only ever enters the page as text nodes.

const DATA = JSON.parse(document.getElementById("data").textContent);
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

function framed(panel, className, buttons, body) {
  const bar = element("div", { className: "bar" }, element("h3", {}, panel.title), ...buttons);
  return element("figure", { className }, bar, body, element("figcaption", {}, panel.caption));
}

// 0.2, 20% or 8/255 as a number, and NaN for anything else.
function toNumber(value) {
  if (typeof value === "number") return value;
  const [, top, percent, bottom] = String(value).replace("−", "-").match(/^([^%/\s]+)(?:(%)|\/(.+))?$/) ?? [];
  return Number(top) / (percent ? 100 : Number(bottom ?? 1));
}

const collator = new Intl.Collator("en", { numeric: true });

// `options.row` may add to each row, and `options.lead` heads a column that it puts first.
function table(panel, options = {}) {
  const isNumber = panel.columns.map((_, j) => panel.values.some((row) => typeof row[j] === "number"));
  const rows = panel.cells.map((cells, i) => {
    const row = element("tr", {}, ...cells.map((text, j) => {
      const className = isNumber[j] ? "number" : text.length > 50 ? "long" : "";
      return element("td", { className }, text);
    }));
    options.row?.(row, i);
    return row;
  });
  const body = element("tbody");
  let order = rows.map((_, i) => i);
  let accepts = () => true;
  const shown = () => order.filter(accepts);
  const draw = () => body.replaceChildren(...shown().map((i) => rows[i]));

  function sort(j) {
    const sign = heads[j].ariaSort === "ascending" ? -1 : 1;
    heads.forEach((head) => head.removeAttribute("aria-sort"));
    heads[j].ariaSort = sign > 0 ? "ascending" : "descending";
    const value = (i) => (panel.cells[i][j] === "∞" ? Infinity : panel.values[i][j]);
    order.sort((first, second) => {
      const [a, b] = [value(first), value(second)];
      if (a === null || b === null) return (a === null) - (b === null);
      const [x, y] = [a, b].map((each) => toNumber(String(each).split(" ")[0]));  // "2 to 3" sorts by 2
      return sign * (Number.isNaN(x) - Number.isNaN(y) || x - y || collator.compare(a, b));
    });
    draw();
  }

  const heads = panel.columns.map((name, j) =>
    element("th", { className: isNumber[j] ? "number" : "" }, button(name, () => sort(j))));
  const lead = options.lead ? [element("th", {}, options.lead)] : [];
  const save = (kind, start, type) => () => {
    const parts = panel[kind];
    const text = start + parts.head + shown().map((i) => parts.rows[i]).join("") + parts.tail;
    download(`${panel.file}.${kind}`, text, type);
  };
  draw();
  const head = element("thead", {}, element("tr", {}, ...lead, ...heads));
  const node = framed(
    panel,
    "table",
    // The byte-order mark tells Excel that the file is UTF-8.
    [button("CSV", save("csv", "\ufeff", "text/csv")), button("LaTeX", save("tex", "", "text/x-tex"))],
    element("div", { className: "scroll" }, element("table", {}, head, body)),
  );
  return { node, shown, filter(test) { accepts = test; draw(); } };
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
  if (panel.figure) {
    waiting.set(target, panel.figure);
    approaching.observe(target);
  }
  const save = async () => {
    const size = { width: target.clientWidth, height: target.clientHeight };
    const url = await Plotly.toImage(target, { format: "svg", ...size });
    download(`${panel.file}.svg`, decodeURIComponent(url.slice(url.indexOf(",") + 1)), "image/svg+xml");
  };
  return framed(panel, "", [button("SVG", save)], target);
}

function panelNode(panel) {
  if (panel.columns) return table(panel).node;
  if (panel.figure) return plot(panel);
  const image = element("img", { src: `data:image/png;base64,${panel.png}`, alt: panel.title });
  return framed(panel, "picture", [], image);
}

DATA.reviews.forEach((review, i) => {
  if (review.answer) byId(`answer-${i}`).append(panelNode(review.answer));
  byId(`panels-${i}`).append(...review.panels.map(panelNode));
});
