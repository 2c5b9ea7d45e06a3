// What a reader can do on the page and in a report: filter, switch the charts' axis, and print.
"use strict";

const view = { group: "", axis: "samples", library: "loading" };
const all = (selector) => document.querySelectorAll(selector);

// Text that has not changed is left alone, so that a reader's selection survives.
function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function lastChange(time) {
  const { connection } = document.body.dataset;
  const [seconds, date] = [Date.now() / 1000 - time, new Date(1000 * time).toLocaleString()];
  if (connection === undefined) return `Last change ${date}`;
  if (connection !== "good") return `Not live: as of ${date}`;
  if (seconds < 5) return "Updated just now";
  if (seconds < 120) return `Updated ${Math.round(seconds)} s ago`;
  return seconds < 7200 ? `Updated ${Math.round(seconds / 60)} min ago` : `Updated ${date}`;
}

// Drawing is slow, so a chart waits until it is near the screen or about to be printed.
function drawCharts(everywhere = false) {
  for (const node of all(".chart")) {
    const { top, bottom } = node.getBoundingClientRect();
    if (view.library === "failed") {
      node.role = "note";
      node.removeAttribute("aria-label");
      write(node, "The chart library did not load. The tables are current; reload to try again.");
    } else if (view.library === "ready" && (everywhere || (bottom > -innerHeight && top < 2 * innerHeight))) {
      drawChart(node, view.axis);
    }
  }
}

function show() {
  const search = document.getElementById("search");
  const words = search?.value.trim().toLowerCase() ?? "";
  for (const node of all("[data-group]")) {
    const { name, group } = node.dataset;
    node.hidden = search !== null && !(name.toLowerCase().includes(words) && ["", group].includes(view.group));
  }
  for (const node of all("#nothing")) node.hidden = all("article:not([hidden])").length > 0;
  for (const button of all("[data-show]")) button.setAttribute("aria-pressed", button.dataset.show === view.group);
  for (const button of all("[data-axis]")) button.setAttribute("aria-pressed", button.dataset.axis === view.axis);
  for (const node of all(".updated")) write(node, lastChange(Number(node.dataset.time)));
  drawCharts();
}

function libraryArrived() {
  view.library = window.Plotly ? "ready" : "failed";
  show();
}

addEventListener("click", ({ target: { dataset } }) => {
  view.group = dataset.show ?? view.group;
  view.axis = dataset.axis ?? view.axis;
  show();
});
addEventListener("input", show);
addEventListener("scroll", () => drawCharts());
addEventListener("resize", () => drawCharts());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawCharts());

// The print layout is not measurable yet, so this class gives the charts their size on paper.
addEventListener("beforeprint", () => {
  document.documentElement.classList.add("paper");
  drawCharts(true);
});
addEventListener("afterprint", () => {
  document.documentElement.classList.remove("paper");
  drawCharts();
});

// A report carries the library after this script.
if (!document.body.dataset.connection) addEventListener("load", libraryArrived);
show();
