// The table of runs, the curves of the chosen ones, and the one that is opened.

const chosen = new Set(DATA.chosen);
const boxes = [];

const runsTable = table({ ...DATA.table, title: "" }, {
  lead: "curves",
  row(row, i) {
    const [name, state] = row.children;
    name.title = name.textContent;
    name.replaceChildren(button(name.textContent, () => { openRun(i); byId("run").scrollIntoView(); }));
    state.replaceChildren(element("span", { className: `state ${state.textContent}` }, state.textContent));
    boxes[i] = element("input", { type: "checkbox", autocomplete: "off", ariaLabel: `Draw the curves of ${DATA.runs[i].name}` });
    boxes[i].onchange = () => { chosen[boxes[i].checked ? "add" : "delete"](i); drawCurves(); };
    row.prepend(element("td", {}, boxes[i]));
  },
});
byId("runs-table").append(runsTable.node);

const settingsOf = (run) => (run.settings ? { ...DATA.shared, ...run.settings } : {});

// What each run has under a name: a column of the table, or any setting. "lr" finds "model.lr".
function lookUp(name) {
  const { columns, values, cells } = DATA.table;
  const known = [...columns, ...Object.keys(settingsOf(DATA.runs[0]))];
  const depth = (key) => key.split(".").length;
  const found = [...new Set(known)].filter((key) => `.${key}`.toLowerCase().endsWith(`.${name.toLowerCase()}`));
  const [key, rival] = found.sort((a, b) => depth(a) - depth(b));
  if (!key) throw new Error(`there is no column or setting "${name}"`);
  if (rival && depth(rival) === depth(key)) throw new Error(`"${name}" could be ${key} or ${rival}`);
  const j = columns.indexOf(key);
  if (j >= 0) return values.map((row, i) => (cells[i][j] === "∞" ? Infinity : row[j]));
  return DATA.runs.map((run) => settingsOf(run)[key] ?? null);
}

const lowered = (value) => (typeof value === "string" ? value : JSON.stringify(value)).toLowerCase();

// A term is a word that the row must hold, or a comparison, as in seed=0.
function termTest(term) {
  const unquoted = (text) => text.replace(/^(["'])(.*)\1$/, "$2");
  if (!/^[^"']*[<>=]/.test(term)) return (i) => lowered(DATA.table.cells[i].join(" ")).includes(lowered(unquoted(term)));
  const [, name, sign, text] = term.match(/^([^<>=!]+)(<=|>=|!=|==|<|>|=)([^<>=]+)$/) ?? [];
  if (!name) throw new Error(`write "${term}" as a name, one of = != < <= > >=, and a value`);
  const values = lookUp(name);
  const wanted = toNumber(unquoted(text));
  const isNumeric = values.every((value) => value === null || !Number.isNaN(toNumber(value)));
  if (/[<>]/.test(sign) && !isNumeric) throw new Error(`${name} is not a number`);
  if (isNumeric && Number.isNaN(wanted) && !(text === "null" && !/[<>]/.test(sign))) throw new Error(`"${text}" is not a number`);
  return (i) => {
    const value = toNumber(values[i]);
    const near = Math.abs(value - wanted) <= 1e-9 * Math.abs(wanted);
    if (near || lowered(values[i]) === lowered(unquoted(text)).replaceAll(", ", ",")) return sign !== "!=" && sign.includes("=");
    return sign === "!=" || (value < wanted && sign.includes("<")) || (value > wanted && sign.includes(">"));
  };
}

function terms(text) {
  const tight = text.replaceAll("≤", "<=").replaceAll("≥", ">=").replace(/\s*([<>=/]|!=)\s*/g, "$1").replace(/\s+%/g, "%");
  return tight.match(/(?:"[^"]*"|'[^']*'|\[[^\]]*\]|\d,\d|[^\s,])+/g) ?? [];
}

function count() {
  byId("count").textContent = `${runsTable.shown().length} of ${DATA.runs.length} shown, ${chosen.size} chosen`;
}

byId("filter").oninput = (event) => {
  const fault = Object.assign(byId("filter-fault"), { hidden: true });
  try {
    const tests = terms(event.target.value).map(termTest);
    runsTable.filter((i) => tests.every((test) => test(i)));
  } catch (error) {
    Object.assign(fault, { hidden: false, textContent: `The filter is not understood: ${error.message}.` });
    runsTable.filter(() => false);
  }
  count();
};

function choose(indices) {
  chosen.clear();
  indices.forEach((i) => chosen.add(i));
  drawCurves();
}
byId("choose-shown").onclick = () => choose(runsTable.shown());
byId("choose-none").onclick = () => choose([]);

const escaped = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

// The mean of one setting's seeds at each step, and a band from the lowest to the highest.
function curveTraces(setting, runs, column, number) {
  const byStep = new Map();
  for (const { curves } of runs) {
    curves.step.forEach((step, k) => {
      if (curves[column][k] !== null) byStep.set(step, [...(byStep.get(step) ?? []), curves[column][k]]);
    });
  }
  const x = [...byStep.keys()].sort((a, b) => a - b);
  const along = (reduce) => x.map((step) => reduce(byStep.get(step)));
  const color = DATA.colours[number % DATA.colours.length];
  const dash = DATA.dashes[Math.floor(number / DATA.colours.length) % DATA.dashes.length];
  const mean = {
    x, y: along((values) => values.reduce((a, b) => a + b) / values.length), legendgroup: `${number}`,
    mode: x.length > 1 ? "lines" : "markers", line: { color, dash }, marker: { color },
    name: escaped(runs.length > 1 ? `${setting} (${runs.length} seeds)` : setting),
  };
  if (runs.length === 1) return [mean];
  const band = {
    x: [...x, ...[...x].reverse()],
    y: [...along((values) => Math.max(...values)), ...along((values) => Math.min(...values)).reverse()],
    mode: "none", fill: "toself", fillcolor: `${color}30`, hoverinfo: "skip", showlegend: false,
    legendgroup: `${number}`,
  };
  return [band, mean];
}

const curvePanel = plot({
  title: "", file: "curves",
  caption: "The runs chosen in the table. A line is the mean over a setting's finished seeds, and its band runs from the lowest to the highest.",
});
byId("curve-plot").append(curvePanel);

function drawCurves() {
  boxes.forEach((box, i) => { box.checked = chosen.has(i); });
  count();
  const column = byId("curve").value;
  const settings = new Map();
  for (const run of DATA.runs.filter((run, i) => chosen.has(i) && run.curves[column])) {
    const seeds = settings.get(run.setting) ?? [];
    if (seeds.every((other) => other.settings.seed !== run.settings.seed)) settings.set(run.setting, [...seeds, run]);
  }
  const empty = { text: "Choose runs that have this column.", showarrow: false, xref: "paper", yref: "paper" };
  drawPlot(curvePanel.querySelector(".plot"), {
    data: [...settings].flatMap(([setting, runs], number) => curveTraces(setting, runs, column, number)),
    layout: {
      xaxis: { title: { text: "Step" } },
      yaxis: { title: { text: escaped(column) }, type: byId("logarithmic").checked ? "log" : "linear" },
      annotations: settings.size ? [] : [empty],
      showlegend: true,
    },
  });
}

const columns = new Set(DATA.runs.flatMap((run) => Object.keys(run.curves)));
columns.delete("step");
byId("curve").append(...[...columns].map((name) => element("option", { value: name, selected: name === DATA.curve }, name)));
byId("curve").onchange = byId("logarithmic").onchange = drawCurves;

function commandNodes(command) {
  const text = element("pre", { id: "command" }, command);
  const copy = () => {
    getSelection().selectAllChildren(text);
    navigator.clipboard?.writeText(command).catch(() => {});  // it stays selected for copying by hand
  };
  return [element("div", { className: "bar" }, element("h3", {}, "To repeat it"), button("Copy", copy)), text];
}

function settingsNode(run) {
  const lines = Object.entries(settingsOf(run)).filter(([, value]) => value !== null)
    .map(([key, value]) => `${key}=${typeof value === "string" ? value : JSON.stringify(value)}`);
  return element("details", {}, element("summary", {}, "All its settings"), element("pre", {}, lines.sort().join("\n")));
}

function openRun(i) {
  const run = DATA.runs[i];
  byId("opened").value = i;
  byId("run-details").querySelectorAll(".js-plotly-plot").forEach((old) => Plotly.purge(old));
  const notes = run.notes.map((text) => element("li", {}, text));
  byId("run-details").replaceChildren(
    element("p", { className: "detail about" }, run.about ?? ""),
    ...(notes.length ? [element("ul", { className: "warnings" }, ...notes)] : []),
    ...(run.lines.length ? [element("pre", {}, run.lines.join("\n"))] : []),
    ...(run.command ? [...commandNodes(run.command), settingsNode(run)] : []),
    ...(run.withheld ? [element("p", { className: "detail", id: "withheld" }, run.withheld)] : []),
    element("div", { className: "panels" }, ...run.panels.map(panelNode)),
  );
}

byId("opened").append(...DATA.runs.map((run, i) => element("option", { value: i }, run.name)));
byId("opened").onchange = (event) => openRun(Number(event.target.value));

drawCurves();
openRun(DATA.opened);
