// Draws the intervals in a chart's `data-chart` attribute with plotly.js.
"use strict";

// plotly.js reads tags and links in its labels, and entities as the characters they name.
const escaped = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

// Its date axes have no time zone, so the reader's offset is applied here.
function wallClock(seconds) {
  const offset = 60 * new Date(1000 * seconds).getTimezoneOffset();
  return new Date(1000 * (seconds - offset)).toISOString().slice(0, -1);
}

function traces(arm, { range: [low, high], rate }, axis, paper) {
  const x = axis === "time" ? arm.time.map(wallClock) : arm.samples;
  // An unbounded end is null. Ends are cut just outside the view, where SVG can still draw them.
  const [floor, ceiling] = [2 * low - high, 2 * high - low];
  const cut = (value) => Math.max(floor, Math.min(value, ceiling));
  const edge = { x, mode: "lines", line: { width: 0.75, color: `${arm.colour}70` }, hoverinfo: "skip" };
  const rounded = (value) => (rate ? `${Number((100 * value).toPrecision(4))}%` : Number(value.toPrecision(5)));
  const end = (value) => (value === null ? "unbounded" : rounded(value));
  const labels = arm.estimate.map(
    (estimate, i) => `\u2068${escaped(arm.name)}\u2069: ${end(estimate)} [${end(arm.lower[i])}, ${end(arm.upper[i])}]`,
  );
  const y = arm.estimate.map(cut);
  const last = Math.max(low, Math.min(y.at(-1), high));
  const arrow = last === high ? "triangle-up" : "triangle-down";
  const symbol = arm.off ? arrow : arm.eliminated ? "x" : "circle";
  const marker = { symbol, size: 12, color: arm.colour, line: { color: paper, width: 1.5 } };
  const band = [
    { ...edge, y: arm.lower.map((value) => cut(value ?? floor)) },
    { ...edge, y: arm.upper.map((value) => cut(value ?? ceiling)), fill: "tonexty", fillcolor: `${arm.colour}22` },
  ];
  const lines = [
    { x, y, mode: "lines", line: { color: arm.colour, width: 2.25 }, hovertext: labels, hoverinfo: "x+text" },
    { x: x.slice(-1), y: [last], mode: "markers", marker, hoverinfo: "skip", cliponaxis: false },
  ];
  return { band, lines };
}

function drawChart(node, axis) {
  const style = getComputedStyle(node);
  const [paper, grid, muted, ink] = ["--card", "--line", "--muted", "--ink"].map((name) =>
    style.getPropertyValue(name).trim(),
  );
  const [width, height] = [node.clientWidth, node.clientHeight];
  const drawn = [node.dataset.chart, axis, paper, width, height].join();
  if (!width || drawn === node.drawn) return;
  node.drawn = drawn;
  const chart = JSON.parse(node.dataset.chart);
  const arms = chart.series.map((arm) => traces(arm, chart, axis, paper));
  const common = { gridcolor: grid, zeroline: false, fixedrange: true, automargin: true };
  const horizontal = axis === "time" ? { type: "date" } : { type: "linear", rangemode: "tozero", hoverformat: ",d" };
  const zero = { zeroline: chart.zero, zerolinecolor: ink, zerolinewidth: 1.5 };
  Plotly.react(
    node,
    [...arms.flatMap((arm) => arm.band), ...arms.flatMap((arm) => arm.lines)],
    {
      width,
      height,
      margin: { l: 8, r: 8, t: 8, b: 8 },
      paper_bgcolor: paper,
      plot_bgcolor: paper,
      font: { family: style.fontFamily, size: 12, color: muted },
      showlegend: false,
      dragmode: false,
      hovermode: "x unified",
      hoverlabel: { bgcolor: paper, bordercolor: grid, font: { color: ink } },
      xaxis: { ...common, ...horizontal, showgrid: false, showline: true, linecolor: grid, ticks: "outside", tickcolor: grid, spikethickness: 1, spikecolor: muted },
      yaxis: { ...common, ...zero, range: chart.range, tickformat: chart.rate ? ".3~%" : "", ticklabelstandoff: 6 },
    },
    { displayModeBar: false, typesetMath: false },
  );
}
