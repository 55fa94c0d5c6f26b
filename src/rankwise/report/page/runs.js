// The table of runs, the curves of the chosen ones, and the one that is opened.

// Runs are known by name, since their places change as others arrive. Until the reader has set one
// of these, it follows what the newest data suggests.
const reader = { chosen: null, opened: null, curve: null };
const chosenNames = () => reader.chosen ?? new Set(DATA.chosen.map((i) => DATA.runs[i].name));

// Lets the note of a run without metrics take the room of their cells.
function widenNote(row) {
  const note = row.lastChild;
  note.replaceChildren(element("div", { className: "note" }, note.textContent));
  for (let span = 2; note.previousSibling.textContent === "–"; span += 1) {
    note.previousSibling.remove();
    note.colSpan = span;
  }
}

const runsTable = table({ ...DATA.table, title: "" }, {
  lead: "curves",
  key: (i) => DATA.runs[i].name,
  row(row, i) {
    const { name } = DATA.runs[i];
    const [first, state] = row.children;
    const open = () => { reader.opened = name; showRun(); byId("run").scrollIntoView(); };
    // A long name wraps, if it can before one of its settings.
    const parts = name.split(/(?<=\/)|(?<=-[^_]*_|_\d+_)(?=[a-z])/).flatMap((part) => [element("span", { className: part.length < 36 ? "whole" : "" }, part), element("wbr")]);
    first.className = "";
    first.replaceChildren(element("button", { onclick: open }, ...parts));
    state.replaceChildren(element("span", { className: `state ${state.textContent}` }, state.textContent));
    if (!["finished", "repeat"].includes(state.textContent)) widenNote(row);
    const box = element("input", { type: "checkbox", autocomplete: "off", value: name, ariaLabel: `Draw the curves of ${name}` });
    row.prepend(element("td", {}, box));
  },
});
byId("runs-table").append(runsTable.node);

// Ticks the boxes of the chosen runs, and says how many are shown and chosen.
function showChoice() {
  const chosen = chosenNames();
  for (const box of runsTable.node.querySelectorAll("input")) box.checked = chosen.has(box.value);
  byId("count").textContent = `${runsTable.shown().length} of ${DATA.runs.length} shown${chosen.size ? `, ${chosen.size} chosen` : ""}`;
}

// The test of the filter's text for the rows of today's data. It also shows why none passes.
function currentFilter() {
  const { test, reason } = readFilter(byId("filter").value);
  Object.assign(byId("filter-fault"), { hidden: !reason, textContent: reason });
  return test;
}

byId("filter").oninput = () => { runsTable.filter(currentFilter()); showChoice(); };

function choose(names) {
  reader.chosen = new Set(names);
  showChoice();
  drawCurves();
}
byId("choose-shown").onclick = () => choose(runsTable.shown().map((i) => DATA.runs[i].name));
byId("choose-none").onclick = () => choose([]);
runsTable.node.onchange = ({ target }) =>
  choose(target.checked ? [...chosenNames(), target.value] : [...chosenNames()].filter((name) => name !== target.value));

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

const CURVES_CAPTION = "The runs chosen in the table. A line is the mean over a setting's finished seeds, and its band runs from the lowest to the highest.";
let curvePlots = new Map();

// Draws the chosen runs, in a plot for each data set and kind of model.
function drawCurves() {
  const [column, names] = [byId("curve").value, chosenNames()];
  const chosen = DATA.runs.filter((run) => names.has(run.name));
  const drawn = chosen.filter((run) => run.curves[column]);
  const plots = groupedBy(drawn, "plot");
  for (const [title, node] of curvePlots) if (!plots.has(title)) Plotly.purge(node.querySelector(".plot"));
  curvePlots = new Map([...plots.keys()].map((title) =>
    [title, curvePlots.get(title) ?? plot({ title, file: "curves", caption: CURVES_CAPTION }).node]));
  arrange(byId("curve-plot"), [...curvePlots.values()]);
  const lacking = chosen.length - drawn.length;
  byId("no-curve").textContent = !chosen.length ? "Tick runs in the table to see their curves."
    : lacking ? `${lacking} of the chosen runs ${lacking > 1 ? "have" : "has"} no such column.` : "";
  for (const [title, runs] of plots) {
    const data = [...groupedBy(runs, "setting")].flatMap(([setting, seeds], number) => curveTraces(setting, seeds, column, number));
    Object.assign(data.find((trace) => trace.fill) ?? {}, { name: "lowest to highest seed", showlegend: true, legendrank: 2000 });
    drawPlot(curvePlots.get(title).querySelector(".plot"), {
      data,
      layout: {
        xaxis: { title: { text: "Step" } },
        yaxis: { title: { text: escaped(column) }, type: byId("logarithmic").checked ? "log" : "linear" },
        showlegend: true,
        uirevision: `${column} ${byId("logarithmic").checked}`,
      },
    });
  }
}

function groupedBy(runs, key) {
  const groups = new Map(runs.map((run) => [run[key], []]));
  for (const run of runs) groups.get(run[key]).push(run);
  return groups;
}

// Gives a <select> these [value, text] options, and selects the first of the `wanted` that it has.
function setOptions(select, options, ...wanted) {
  morph(select, element("select", {}, ...options.map(([value, text]) => element("option", { value }, text))));
  const value = [...wanted, options[0]?.[0]].find((each) => options.some(([known]) => known === each));
  if (select.value !== String(value)) select.value = value;
}

byId("curve").onchange = (event) => { reader.curve = event.target.value; drawCurves(); };
byId("logarithmic").onchange = drawCurves;

function commandNodes({ title, text: command }, i) {
  const text = element("pre", { id: i ? `command-${i}` : "command" }, command);
  const copy = (event) => {
    getSelection().selectAllChildren(event.target.parentNode.nextSibling);
    navigator.clipboard?.writeText(command).catch(() => {});  // it stays selected for copying by hand
  };
  return [element("div", { className: "bar" }, element("h3", {}, title), button("Copy", copy)), text];
}

function settingsNode(run) {
  const lines = Object.entries(settingsOf(run)).filter(([, value]) => value !== null)
    .map(([key, value]) => `${key}=${typeof value === "string" ? value : JSON.stringify(value)}`);
  return element("details", {}, element("summary", {}, "All its settings"), element("pre", {}, lines.sort().join("\n")));
}

let openedBefore = null;

function showRun() {
  const names = DATA.runs.map((run) => run.name);
  setOptions(byId("opened"), names.map((name, i) => [i, name]), names.indexOf(reader.opened), DATA.opened);
  const run = DATA.runs[byId("opened").value];
  const notes = run.notes.map((text) => element("li", {}, text));
  morph(byId("run-text"), element(
    "div",
    {},
    element("p", { className: "detail about" }, run.about ?? ""),
    element("div", {}, ...(notes.length ? [element("ul", { className: "warnings" }, ...notes)] : [])),
    element("div", {}, ...(run.lines.length ? [element("pre", {}, run.lines.join("\n"))] : [])),
    element("div", {}, ...(run.commands ?? []).flatMap(commandNodes)),
    ...(run.settings ? [settingsNode(run)] : []),
    ...(run.withheld ? [element("p", { className: "detail", id: "withheld" }, run.withheld)] : []),
  ));
  if (run.name !== openedBefore) showPanels("run", null, []);
  showPanels("run", byId("run-panels"), run.panels);
  openedBefore = run.name;
}

byId("opened").onchange = (event) => { reader.opened = DATA.runs[event.target.value].name; showRun(); };

// Shows all of DATA, and keeps what the reader has typed, sorted, chosen and opened.
function showData() {
  showReviews();
  runsTable.update({ ...DATA.table, title: "" }, currentFilter());
  showChoice();
  const columns = new Set(DATA.runs.flatMap((run) => Object.keys(run.curves)));
  columns.delete("step");
  document.body.classList.toggle("without-curves", !columns.size && !byId("under-way"));  // more may come
  setOptions(byId("curve"), [...columns].map((name) => [name, name]), reader.curve, DATA.curve);
  drawCurves();
  showRun();
}

showData();
