// Following the page's own file as it is rewritten.
//
// A page on disk may not fetch anything, but it may frame a file. So it loads itself in a hidden frame,
// where the script at the top of page.html posts back what has changed. The writer also touches the
// file every second or two, and a file that stands still means that the writer has died.

const LOOK_SECONDS = 1;
const IDLE_LOOK_SECONDS = 5;
const QUIET_SECONDS = 20;

const about = () => JSON.parse(byId("progress").dataset.about);
const TITLE = document.title;
let content = about().content;  // the version of what is shown
let touched = document.lastModified;
// The file's clock may not be ours. Once it has been seen to change, only ours is used.
let lastSign = Math.min(Date.parse(touched), Date.now());
let frame = null;

function duration(seconds) {
  if (seconds < 55) return `${5 * Math.ceil(seconds / 5)} s`;
  const minutes = Math.round(seconds / 60);
  return minutes < 90 ? `${minutes} min` : `${(minutes / 60).toFixed(minutes < 600 ? 1 : 0)} h`;
}

// Shows the time left, or that the writer has gone quiet, on the page and in its tab.
function showLife() {
  const { followed, underWay, written, left } = about();
  const isQuiet = followed && Date.now() - lastSign > 1000 * QUIET_SECONDS;
  document.body.classList.toggle("quiet", isQuiet);
  const say = (id, text) => byId(id) && morph(byId(id), element("p", {}, text));
  say("last-sign", new Date(Date.parse(touched)).toLocaleString());
  const seconds = left - Math.max(Date.parse(touched) / 1000 - written, 0);
  say("time-left", seconds > 0 ? `About ${duration(seconds)}${byId("time-left")?.dataset.of} left.` : "The time left is not known yet.");
  const state = byId("stopped") || (underWay && isQuiet) ? "Stopped" : underWay && followed ? "Running" : "";
  document.title = state ? `${state}: ${TITLE}` : TITLE;
}

// Calls `change`, and then puts back what the reader was looking at: in the window, and in each table.
function keepingPlace(change) {
  const top = (node) => node.getBoundingClientRect().top;
  const inView = [...document.querySelectorAll("main figure, main .controls, main .answer")]
    .filter((node) => scrollY && node.getBoundingClientRect().bottom > 0 && top(node) < innerHeight)
    .map((node) => [node, top(node)]);
  const scrolled = [...document.querySelectorAll(".scroll")].map((node) => [node, node.scrollLeft, node.scrollTop]);
  const focused = document.activeElement;
  change();
  for (const [node, left, down] of scrolled) node.scrollTo(left, down);
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
  const kept = inView.filter(([node]) => node.isConnected);
  const [anchor, before] = kept.find(([node]) => node.contains(focused)) ?? kept.find(([, at]) => at >= 0) ?? kept[0] ?? [];
  if (anchor) scrollBy(0, top(anchor) - before);
}

function receive({ data, parts, touched: time }) {
  if (time !== touched) [touched, lastSign] = [time, Date.now()];
  const fresh = Object.assign(element("template"), { innerHTML: parts.join("") }).content;
  if (!data && fresh.getElementById("progress").dataset.about === byId("progress").dataset.about) return;
  keepingPlace(() => {
    for (const part of [...fresh.children]) morphElement(byId(part.id), part);
    showLife();
    if (!data) return;
    DATA = JSON.parse(data);
    content = about().content;
    showData();
  });
}

addEventListener("message", (event) => {
  if (!frame || event.source !== frame.contentWindow) return;
  frame.remove();
  frame = null;
  receive(event.data);
  showLife();
});

let lastLook = Date.now();

// A finished page goes on looking now and then, as its sweep may be extended, but not on a server.
function look() {
  const { followed } = about();
  const waited = (Date.now() - lastLook) / 1000;
  const isAlive = followed && !document.body.classList.contains("quiet");
  if (!(location.protocol === "file:" || (followed && location.protocol.startsWith("http")))) return;
  if (document.hidden && !isAlive) return;
  if (waited < (frame ? QUIET_SECONDS / 2 : isAlive ? LOOK_SECONDS : IDLE_LOOK_SECONDS)) return;
  if (frame) showLife();  // the file did not answer
  frame?.remove();
  lastLook = Date.now();
  frame = element("iframe", { hidden: true, src: `?since=${content || "nothing"}&at=${lastLook}` });
  document.body.append(frame);
}

showLife();
setInterval(look, 250);
