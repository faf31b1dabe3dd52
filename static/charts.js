// Draws each element with data-chart, whose value is the id of a JSON script with its data.

const plotly = new Promise((resolve) => {
  const script = document.createElement("script");
  script.src = new URL("plotly/plotly.min.js", import.meta.url);
  script.onload = () => resolve(window.Plotly);
  document.head.append(script);
});

function token(name) {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = `var(--${name})`;
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

const seriesColor = (index) => token(`series-${(index % 8) + 1}`);
// Plotly reads HTML tags in labels, and labels are users' text.
const asText = (label) => label.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
const asName = (name) => asText(name.length > 40 ? `${name.slice(0, 39)}…` : name);
const RATE_AXIS = { tickformat: ".0%", range: [-0.03, 1.03], dtick: 0.25 };

function ratesWithIntervals(series, mode) {
  return series.map(([label, points], index) => ({
    name: asName(label),
    mode,
    x: points.map((point) => point.x),
    y: points.map((point) => point.y),
    customdata: points.map((point) => point.link),
    error_y: {
      array: points.map((point) => point.high - point.y),
      arrayminus: points.map((point) => point.y - point.low),
      thickness: 1.2,
      width: 3,
    },
    marker: { color: seriesColor(index), size: 8, symbol: index % 5 },
    hovertemplate: "%{x}: %{y:.1%}",
  }));
}

const UNITS = {
  dollars: { tick: "$~r", hover: "$,.3~r" },
  count: { tick: "~s", hover: ",d" },
  rate: { tick: ".1~%", hover: ".1%" },
  seconds: { tick: "~r", hover: ".3~r", suffix: " s" },
};

// Buckets are numbered, and named by the server, so that days follow the reader's time zone.
function overTime({ series, unit, labels, link, ranges }, style, layout) {
  const { tick, hover, suffix = "" } = UNITS[unit];
  const buckets = labels.map((_, index) => index);
  const isFew = unit === "count" && series.every(({ values }) => Math.max(...values) < 4);
  const ticks = buckets.filter((index) => index % Math.ceil(labels.length / (innerWidth < 720 ? 3 : 7)) === 0);
  return {
    traces: series.map(({ name, values, filter }, index) => ({
      name: asName(name),
      x: buckets,
      y: values,
      hovertext: labels,
      customdata: ranges.map((range) => `${link}&${range}&${filter}`),
      hovertemplate: `%{hovertext}: %{y:${hover}}${suffix}`,
      ...style(index),
    })),
    layout: { barmode: "stack", bargap: 0.2, ...layout },
    xaxis: { tickvals: ticks, ticktext: ticks.map((index) => labels[index]), range: [-0.6, labels.length - 0.4] },
    yaxis: { tickformat: tick, ticksuffix: suffix, rangemode: "tozero", nticks: 5, ...(isFew && { dtick: 1 }) },
  };
}

const WEEK_MS = 7 * 24 * 3600 * 1000;
const weeksSpanned = (points) => 1 + (Date.parse(points.at(-1).x) - Date.parse(points[0].x)) / WEEK_MS;

const bars = (color) => ({ type: "bar", marker: { color } });

const KINDS = {
  bars: (data) => overTime(data, (index) => bars(seriesColor(index))),
  histogram: (data) => overTime(data, (index) => bars(token(index ? "error" : "series-1")), { showlegend: false }),
  lines: (data) =>
    overTime(data, (index) => ({ mode: "lines+markers", line: { width: 1.6 }, marker: { color: seriesColor(index), size: 5, symbol: index % 5 } })),
  pass_rate: (data) => {
    const [{ values }] = data.series;
    const gaps = (end) => data.intervals.map((interval, index) => interval && Math.abs(interval[end] - values[index]));
    const error_y = { array: gaps(1), arrayminus: gaps(0), thickness: 1.2, width: 3 };
    const style = () => ({ mode: "lines+markers", line: { width: 1.6 }, marker: { color: seriesColor(0), size: 7 }, error_y });
    return { ...overTime(data, style, { showlegend: false }), yaxis: RATE_AXIS };
  },
  outcomes: (data) => overTime(data, (index) => bars(token(["series-1", "error", "series-3", "series-8"][index])), { showlegend: false }),
  history: ({ series, order }) => ({
    traces: ratesWithIntervals(series, "lines+markers"),
    layout: { scattermode: "group", scattergap: 0.9 },
    xaxis: { type: "category", categoryarray: order },
    yaxis: RATE_AXIS,
  }),
  scores: ({ points }) => ({
    traces: ratesWithIntervals([["Score", points]], "lines+markers").map((trace) => ({ ...trace, hovertemplate: "%{x}: %{y:.2f}" })),
    layout: { showlegend: false },
    xaxis: { type: "date", tickformat: "%-d %b", hoverformat: "Week of %-d %b %Y", tick0: points[0].x, dtick: WEEK_MS * Math.ceil(weeksSpanned(points) / 4) },
    yaxis: { ...RATE_AXIS, tickformat: ".2f" },
  }),
  rate_by_cost: ({ series }) => ({
    traces: ratesWithIntervals(series, "markers"),
    xaxis: { tickformat: "$~r", rangemode: "tozero" },
    yaxis: RATE_AXIS,
  }),
};

function verticalMarks(marks = []) {
  const line = { color: token("line-strong"), width: 1, dash: "dot" };
  return {
    shapes: marks.map(({ x }) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line, layer: "below" })),
    annotations: marks.map(({ x, label }) => ({ x, yref: "paper", y: 1, yanchor: "bottom", xanchor: x === 0 ? "left" : "center", text: asText(label), showarrow: false })),
  };
}

// Of two marks' labels that would overlap, the later one stays.
function hideCrowdedLabels(element) {
  const labels = [...element.querySelectorAll(".annotation")].map((label) => [label, label.getBoundingClientRect()]);
  let edge = Infinity;
  for (const [label, { left, right }] of labels.sort(([, a], [, b]) => b.right - a.right)) {
    label.style.visibility = right <= edge ? "" : "hidden";
    if (right <= edge) edge = left;
  }
}

export async function drawCharts() {
  const Plotly = await plotly;
  for (const element of document.querySelectorAll("[data-chart]:not(.js-plotly-plot)")) {
    const data = JSON.parse(document.getElementById(element.dataset.chart).textContent);
    const { traces, layout, xaxis, yaxis } = KINDS[data.kind](data);
    const axis = { gridcolor: token("line"), zeroline: false, fixedrange: true, automargin: true, ticklabelstandoff: 5 };
    const common = {
      margin: { l: 8, r: 8, t: 20, b: 8 },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      font: { color: token("muted"), family: getComputedStyle(element).fontFamily, size: 12 },
      showlegend: true,
      legend: { orientation: "h", yref: "container", y: 0, traceorder: "normal" },
      hoverlabel: { namelength: 60 },
      xaxis: { ...axis, showgrid: false, ...xaxis },
      yaxis: { ...axis, ...yaxis },
      ...verticalMarks(data.marks),
    };
    await Plotly.newPlot(element, traces, { ...common, ...layout }, { displayModeBar: false, responsive: true });
    hideCrowdedLabels(element);
    element.on("plotly_afterplot", () => hideCrowdedLabels(element));
    element.on("plotly_click", ({ points: [point] }) => point.customdata && location.assign(point.customdata));
  }
}

// A drawn chart holds its colours as values, so it cannot follow the stylesheet by itself.
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", async () => {
  const Plotly = await plotly;
  for (const element of document.querySelectorAll(".js-plotly-plot")) {
    Plotly.purge(element);
    element.classList.remove("js-plotly-plot");
  }
  drawCharts();
});
