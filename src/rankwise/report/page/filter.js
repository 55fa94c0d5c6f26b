// The filter of the table of runs: from its text to a test of each row.

const settingsOf = (run) => (run.settings ? { ...DATA.shared, ...run.settings } : {});
const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
const unquoted = (text) => text.replace(/^(["'])(.*)\1$/, "$2");

// Text without the differences that nobody means: case, spaces, and the two minus signs.
const plain = (text) => text.toLowerCase().replaceAll("−", "-").replace(/\s+/g, "");

// What each run has under a name: a column of the table, or any setting. "lr" finds "model.lr".
// Each entry has the `value`, and the `text` that it is shown as.
function lookUp(name) {
  const { columns, values, cells } = DATA.table;
  const known = [...columns, ...Object.keys(settingsOf(DATA.runs[0]))];
  const depth = (key) => key.split(".").length;
  const found = [...new Set(known)].filter((key) => `.${key}`.toLowerCase().endsWith(`.${name.toLowerCase()}`));
  const [key, rival] = found.sort((a, b) => depth(a) - depth(b));
  if (!key) throw new Error(`there is no column or setting "${name}"`);
  if (rival && depth(rival) === depth(key)) throw new Error(`"${name}" could be ${key} or ${rival}`);
  const j = columns.indexOf(key);
  if (j >= 0) return values.map((row, i) => ({ value: cells[i][j] === "∞" ? Infinity : row[j], text: cells[i][j] }));
  return DATA.runs.map((run) => settingsOf(run)[key] ?? null).map((value) => ({ value, text: asText(value) }));
}

const ungrouped = (text) => (/^\d{1,3}(,\d{3})+$/.test(text) ? text.replaceAll(",", "") : text);  // 1,000
const isNear = (a, b) => a === b || Math.abs(a - b) <= 1e-9 * Math.abs(b);

// Whether the `typed` text names an entry: by its exact value, or as it is shown, which may be rounded.
function isNamed({ value, text }, typed) {
  const number = toNumber(ungrouped(typed));
  return [value, text].some((each) => plain(asText(each)) === plain(typed) || isNear(toNumber(each), number));
}

// The test of a comparison such as seed=0, seed=0,1 or w1<0.2.
function comparison(name, sign, entries, text) {
  const isEquality = !/[<>]/.test(sign);
  const isKnown = (typed) => entries.some((entry) => isNamed(entry, typed));
  const isList = isEquality && !isKnown(unquoted(text)) && !/^["'[]/.test(text);
  const wanted = isList ? text.split(",") : [unquoted(text)];
  const isNumeric = entries.every(({ value }) => value === null || !Number.isNaN(toNumber(value)));
  if (!isEquality && !isNumeric) throw new Error(`${name} is not a number`);
  const limit = (typed) => toNumber(entries.find((entry) => plain(entry.text) === plain(typed))?.value ?? ungrouped(typed));
  const fault = wanted.find((typed) => Number.isNaN(limit(typed)) && !(isEquality && (typed === "null" || isKnown(typed))));
  if (isNumeric && fault !== undefined) throw new Error(`"${fault}" is not a number`);
  const bound = limit(wanted[0]);
  return (i) => {
    if (wanted.some((typed) => isNamed(entries[i], typed))) return sign !== "!=" && sign.includes("=");
    const value = toNumber(entries[i].value);
    return sign === "!=" || (value < bound && sign.includes("<")) || (value > bound && sign.includes(">"));
  };
}

function words(text) {
  const tight = text.replaceAll("≤", "<=").replaceAll("≥", ">=").replace(/\s*([<>=/]|!=)\s*/g, "$1").replace(/\s+%/g, "%");
  // A comma parts two terms, unless it stands between two values.
  return tight.match(/(?:"[^"]*"|'[^']*'|\[[^\]]*\]|,(?=[^\s<>=]+(?:\s|$))(?<=\S,)|[^\s,])+/g) ?? [];
}

// Takes the next term from the `rest` of the words: a word that the row must hold, or a comparison.
function takeTerm(rest) {
  const word = rest.shift();
  if (!/^[^"']*[<>=]/.test(word)) {
    const sought = unquoted(word).toLowerCase().replaceAll("−", "-");
    const holds = (i) => DATA.table.cells[i].join(" ").toLowerCase().replaceAll("−", "-").includes(sought);
    return { test: holds, miss: `No run's row holds "${unquoted(word)}".` };
  }
  const [, name, sign, first] = word.match(/^([^<>=!]+)(<=|>=|!=|==|<|>|=)([^<>=]+)$/) ?? [];
  if (!name) throw new Error(`write "${word}" as a name, one of = != < <= > >=, and a value`);
  const entries = lookUp(name);
  // A value may have several words, as "not started" has. It takes as many as name one.
  const shown = new Set([...entries.map((entry) => plain(entry.text)), "notstarted"]);
  let more = rest.length;
  while (more && !shown.has(plain([first, ...rest.slice(0, more)].join("")))) more -= 1;
  const text = [first, ...rest.splice(0, more)].join(" ");
  const values = [...new Set(entries.map((entry) => entry.text))].sort(collator.compare);
  const listed = values.length > 8 ? [...values.slice(0, 4), "…", ...values.slice(-3)] : values;
  return { test: comparison(name, sign, entries, text), miss: `No run has ${name}${sign}${text}. There are: ${listed.join(", ")}.` };
}

// The `test` of a row's number that a filter's text asks for, and the `reason` if no row passes it.
// A row must match all terms, or all of those on one side of an "or".
function readFilter(text) {
  const [rest, alternatives] = [words(text), [[]]];
  try {
    while (rest.length) {
      const joint = rest[0].toLowerCase();
      if (joint === "or") alternatives.push([]);
      if (["or", "and"].includes(joint)) rest.shift();
      else alternatives.at(-1).push(takeTerm(rest));
    }
  } catch (error) {
    return { test: () => false, reason: `The filter is not understood: ${error.message}.` };
  }
  const given = alternatives.filter((terms) => terms.length);
  const test = (i) => !given.length || given.some((terms) => terms.every((term) => term.test(i)));
  const keepsAny = (each) => DATA.runs.some((_, i) => each(i));
  if (keepsAny(test)) return { test, reason: "" };
  const misses = given.flat().filter((term) => !keepsAny(term.test)).map((term) => term.miss);
  return { test, reason: misses.join(" ") || 'No run matches all these terms at once. For either of two, write "or" between them.' };
}
