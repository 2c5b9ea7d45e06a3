// Keeps the page current. The runner sends HTML, in which its templates have escaped all names.
"use strict";

const POLL_MS = 500;
const PATIENCE_MS = 10_000;
// The reader's own state, and what the other scripts fill in.
const KEPT_ATTRIBUTES = new Set(["hidden", "aria-pressed"]);

function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content.firstElementChild;
}

// Changes a node in place, so that focus, selection and the scroll position survive.
function update(node, fresh) {
  if (node.nodeName !== fresh.nodeName || node.matches?.(".chart") !== fresh.matches?.(".chart")) {
    node.replaceWith(fresh);
  } else if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== fresh.data) node.data = fresh.data;
  } else if (node.matches(".chart")) {
    node.dataset.chart = fresh.dataset.chart;
  } else {
    for (const { name } of [...node.attributes]) {
      if (!fresh.hasAttribute(name) && !KEPT_ATTRIBUTES.has(name)) node.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (node.getAttribute(name) !== value) node.setAttribute(name, value);
    }
    if (node.matches(".updated")) return;
    const [old, next] = [[...node.childNodes], [...fresh.childNodes]];
    next.forEach((child, i) => (old[i] ? update(old[i], child) : node.append(child)));
    for (const child of old.slice(next.length)) child.remove();
  }
}

// A reload or a restart of the runner may add, remove and reorder experiments.
function updateCards(cards) {
  const list = document.getElementById("cards");
  const anchors = new Set(cards.map(([anchor]) => anchor));
  for (const card of [...list.children]) if (!anchors.has(card.id)) card.remove();
  cards.forEach(([anchor, html], i) => {
    let card = document.getElementById(anchor);
    if (card === null) card = parse(html);
    else if (html !== null) update(card, parse(html));
    if (list.children[i] !== card) list.insertBefore(card, list.children[i] ?? null);
  });
}

function showConnection(state, text, problem) {
  document.body.dataset.connection = state;
  write(document.getElementById("connection"), text);
  write(document.getElementById("problem"), problem);
  document.getElementById("problem").hidden = state === "good";
}

async function refresh() {
  const query = new URLSearchParams(location.search);
  query.set("since", document.body.dataset.version);
  const response = await fetch(`page/news?${query}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Error(`the runner answered ${response.status}`);
  const { healthy, connected, problem, broker, version, title, overview, cards } = await response.json();
  update(document.getElementById("overview"), parse(overview));
  updateCards(cards);
  document.body.dataset.version = version;
  document.title = `${healthy ? "" : "Not live · "}${title} · streamcatoni`;
  showConnection(
    healthy ? "good" : "bad",
    `${connected ? "Connected" : "Not connected"} to ${broker}`,
    `No rewards are being counted, so these figures may be old. The runner says: ${problem ?? "not connected yet"}`,
  );
}

async function follow() {
  const began = performance.now();
  try {
    if (!document.hidden) await refresh();
  } catch (error) {
    console.warn(error);
    document.title = "Not live · streamcatoni";
    showConnection("lost", "Runner not answering", "The runner does not answer. This is the last state it sent.");
  }
  show();
  // A busy runner is asked less often, so that the page cannot slow the intake of rewards.
  setTimeout(follow, Math.min(POLL_MS + 4 * (performance.now() - began), 5000));
}

// The library is large, so the words and the tables do not wait for it.
const library = { src: "plotly.js", onload: libraryArrived, onerror: libraryArrived };
document.head.append(Object.assign(document.createElement("script"), library));
follow();
