// Draws each chart and timeline from the JSON beside its canvas. page.cpp writes that JSON.
"use strict";

const PALETTE = ["#1f62c4", "#e07b00", "#14936f", "#c2409a", "#7357c9", "#8a6a3b", "#2aa6c9",
                 "#cf3b32", "#7c9418", "#5d6879"];
// In the order of page::Tone and page::Mark.
const TONES = ["#1f77c4", "#8fc1e8", "#ee8a12", "#c4211a", "#7d8796", "#d5d9e0"];
const MARKS = [
  { showLine: true, pointRadius: 0 },
  { showLine: true, pointRadius: 0, borderDash: [5, 4], borderWidth: 1.5 },
  { pointRadius: 3.5 },
  { pointRadius: 3.5, backgroundColor: "#fff", borderWidth: 1.5 },
  { showLine: true, pointRadius: 3 },
  { type: "bar", borderWidth: 0 },
];

const exact = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });
const amount = (value, unit) =>
  `${(Math.abs(value) >= 1000 ? whole : exact).format(value)} ${unit}`.trim();
const tickText = (value) => (Math.abs(value) >= 1e4 ? compact : exact).format(value);

const colours = new Map();
function colourOf(name) {
  if (!colours.has(name)) colours.set(name, PALETTE[colours.size % PALETTE.length]);
  return colours.get(name);
}

function stroke(ctx, x0, y0, x1, y1) {
  ctx.beginPath();
  ctx.moveTo(x0, y0);
  ctx.lineTo(x1, y1);
  ctx.stroke();
}

// A plugin hook that draws inside the plot area only.
function clipped(draw) {
  return (chart) => {
    const { ctx, chartArea: area } = chart;
    ctx.save();
    ctx.beginPath();
    ctx.rect(area.left, area.top, area.width, area.height);
    ctx.clip();
    ctx.font = `11px ${Chart.defaults.font.family}`;
    draw(ctx, chart.scales, area, chart);
    ctx.restore();
  };
}

function guides(bands, levels) {
  const draw = (ctx, { x, y }, area) => {
    ctx.setLineDash([4, 3]);
    ctx.strokeStyle = "#5d6879";
    bands.forEach(([from, to, label], i) => {
      const [left, right] = [x.getPixelForValue(from), x.getPixelForValue(to)];
      ctx.fillStyle = "#5d687920";
      if (from === to) stroke(ctx, left, area.top, left, area.bottom);
      else ctx.fillRect(left, area.top, right - left, area.height);
      ctx.fillStyle = "#5d6879";
      const start = Math.min(left + 4, area.right - ctx.measureText(label).width - 2);
      if (left <= area.right) ctx.fillText(label, start, area.top + 12 + 13 * (i % 4));
    });
    ctx.strokeStyle = ctx.fillStyle = "#c4211a";
    for (const [value, label] of levels) {
      const at = y.getPixelForValue(value);
      stroke(ctx, area.left, at, area.right, at);
      ctx.fillText(label, area.left + 4, at - area.top < 16 ? at + 13 : at - 4);
    }
  };
  return { id: "guides", beforeDatasetsDraw: clipped(draw) };
}

const errorBars = {
  id: "errorBars",
  beforeDatasetsDraw: clipped((ctx, { x, y }, _area, chart) => {
    chart.data.datasets.forEach((set, i) => {
      if (!chart.isDatasetVisible(i)) return;
      ctx.strokeStyle = set.borderColor + "80";
      for (const point of set.data.filter((p) => p.low != null && p.high != null)) {
        const at = x.getPixelForValue(point.x);
        const ends = [point.low, point.high].map((value) => y.getPixelForValue(value));
        stroke(ctx, at, ends[0], at, ends[1]);
        for (const end of ends) stroke(ctx, at - 3, end, at + 3, end);
      }
    });
  }),
};

function scaleFor(axis) {
  return {
    title: { display: true, text: axis.unit ? `${axis.label} (${axis.unit})` : axis.label },
    grid: { color: "#eef0f4" },
    ticks: { callback: tickText, maxRotation: 0 },
  };
}

// With room for all of `values`. It is logarithmic only if they span a factor of ten.
function fittedScale(axis, values) {
  const positive = values.filter((value) => value > 0);
  const least = positive.reduce((a, b) => Math.min(a, b), Infinity);
  const most = positive.reduce((a, b) => Math.max(a, b), 0);
  const scale = { ...scaleFor(axis), type: "linear", suggestedMax: most, max: axis.max ?? undefined };
  if (!axis.log || most < 10 * least) return scale;
  const leads = most / least > 3000 ? "1" : "125";
  const afterBuildTicks = (built) => {
    const round = ({ value }) => leads.includes(Number(value.toExponential(2).split("e")[0]));
    built.ticks = built.ticks.filter(round);
  };
  return { ...scale, type: "logarithmic", min: least / 1.2, max: axis.max ?? most * 1.2, afterBuildTicks };
}

// One entry for all the series of a name.
function legendFor(datasets) {
  const names = datasets.map((set) => set.label);
  return {
    display: new Set(names).size > 1,
    labels: { boxWidth: 10, boxHeight: 10, filter: (i) => names.indexOf(i.text) === i.datasetIndex },
    onClick: (_event, item, { chart }) => {
      names.forEach((name, i) => name === item.text && chart.setDatasetVisibility(i, item.hidden));
      chart.update();
    },
  };
}

function drawChart(canvas, spec) {
  const { categories } = spec;
  const datasets = spec.series.filter((series) => series.points.length).map((series) => ({
    label: series.name,
    data: series.points.map(([x, y, note, low, high]) =>
      ({ x: categories[x] ?? x, y, note, low, high })),
    borderColor: colourOf(series.name),
    backgroundColor: colourOf(series.name),
    borderWidth: 2,
    ...MARKS[series.mark],
    ...(series.points.length === 1 && { pointRadius: 3.5 }),
  }));
  const points = datasets.flatMap((set) => set.data);
  const hasBars = datasets.some((set) => set.type === "bar");
  const widths = [...points.map((point) => point.x), ...spec.bands.map(([, to]) => to)];
  const x = fittedScale(spec.x, widths);
  Object.assign(x, { offset: hasBars, beginAtZero: !hasBars && x.type === "linear" });
  x.grid.offset = false;
  if (categories.length) Object.assign(x, { type: "category", labels: categories, ticks: {} });
  const heights = points.flatMap(({ y, low, high }) => [y, low, high]);
  const y = fittedScale(spec.y, [...heights, ...spec.levels.map(([value]) => value)]);
  y.beginAtZero = y.type === "linear";
  const callbacks = {
    title: ([{ raw }]) => `${spec.x.label}: ${categories.length ? raw.x : amount(raw.x, spec.x.unit)}`,
    label: ({ raw, dataset }) => `${dataset.label}: ${amount(raw.y, spec.y.unit)}` +
      (raw.low != null ? ` (${amount(raw.low, "")} to ${amount(raw.high, "")})` : ""),
    afterLabel: ({ raw }) => raw.note ?? "",
  };
  new Chart(canvas, {
    type: "scatter",
    data: { datasets },
    options: {
      interaction: { mode: "nearest", intersect: false },
      scales: { x, y },
      plugins: { legend: legendFor(datasets), tooltip: { callbacks } },
    },
    plugins: [guides(spec.bands, spec.levels), errorBars],
  });
}

function spanPainter({ rows, kinds, spans }) {
  const draw = (ctx, { x, y }, area) => {
    const height = area.height / rows.length;
    ctx.strokeStyle = "#e1e5ec";
    rows.forEach((label, row) => {
      const top = y.getPixelForValue(row - 0.5);
      if (label) stroke(ctx, area.left, top, area.right, top);
    });
    for (const [row, from, to, kind] of spans) {
      if (to < x.min || from > x.max) continue;
      const left = x.getPixelForValue(from);
      ctx.fillStyle = TONES[kinds[kind][1]];
      const thickness = height * (rows[row] ? 0.8 : 0.5);
      ctx.fillRect(left, y.getPixelForValue(row) - thickness / 2,
                   Math.max(1, x.getPixelForValue(to) - left - 0.5), thickness);
    }
  };
  return { id: "spans", afterDatasetsDraw: clipped(draw) };
}

// Hovering names a span, dragging zooms in and a double click zooms out.
function steerTimeline(chart, { kinds, spans }) {
  const { canvas } = chart;
  const hover = Object.assign(document.createElement("div"), { className: "hover", hidden: true });
  document.body.append(hover);
  const timeAt = (pixel) => chart.scales.x.getValueForPixel(pixel);
  const zoom = (min, max) => {
    Object.assign(chart.options.scales.x, { min, max });
    chart.update();
  };
  const { min, max } = chart.scales.x;
  let pressed = null;
  canvas.onmousedown = (event) => { pressed = event.offsetX; };
  canvas.onmouseup = ({ offsetX }) => {
    if (pressed !== null && Math.abs(offsetX - pressed) > 5) {
      zoom(timeAt(Math.min(pressed, offsetX)), timeAt(Math.max(pressed, offsetX)));
    }
    pressed = null;
  };
  canvas.ondblclick = () => zoom(min, max);
  canvas.onmouseleave = () => { hover.hidden = true; };
  canvas.onmousemove = ({ offsetX, offsetY, clientX, clientY }) => {
    const row = Math.round(chart.scales.y.getValueForPixel(offsetY));
    const [early, late] = [timeAt(offsetX - 2), timeAt(offsetX + 2)];
    const span = spans.find(([at, from, to]) => at === row && from <= late && to >= early);
    hover.hidden = !span;
    if (!span) return;
    const [, from, to, kind, note] = span;
    hover.textContent = `${kinds[kind][0]}: ${amount(to - from, "s")} from ${amount(from, "s")}\n${note}`;
    hover.style.left = `${Math.min(clientX + 12, innerWidth - hover.offsetWidth - 20)}px`;
    hover.style.top = `${clientY + 14}px`;
  };
}

function drawTimeline(canvas, spec) {
  const { rows, kinds, spans } = spec;
  canvas.parentNode.style.height = `${100 + rows.length * (rows.length > 30 ? 12 : 18)}px`;
  const x = {
    ...scaleFor({ label: "Time", unit: "s" }),
    min: spans.reduce((least, span) => Math.min(least, span[1]), Infinity),
    max: spans.reduce((most, span) => Math.max(most, span[2]), -Infinity),
  };
  x.ticks.includeBounds = false;
  const y = {
    reverse: true, min: -0.5, max: rows.length - 0.5, grid: { display: false },
    afterBuildTicks: (scale) => { scale.ticks = rows.map((_, value) => ({ value })); },
    ticks: { autoSkip: false, font: { size: 11 }, callback: (row) => rows[row] },
  };
  const datasets = kinds.map(([label, tone]) => ({ label, data: [], backgroundColor: TONES[tone] }))
    .filter((_, kind) => spans.some((span) => span[3] === kind));
  const legend = { labels: { boxWidth: 10, boxHeight: 10 } };
  steerTimeline(new Chart(canvas, {
    type: "scatter",
    data: { datasets },
    options: { events: [], scales: { x, y }, plugins: { legend } },
    plugins: [guides(spec.bands, []), spanPainter(spec)],
  }), spec);
}

Object.assign(Chart.defaults, { animation: false, maintainAspectRatio: false, color: "#5d6879" });
Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
for (const card of document.querySelectorAll(".chart, .timeline")) {
  const draw = card.classList.contains("chart") ? drawChart : drawTimeline;
  draw(card.querySelector("canvas"), JSON.parse(card.querySelector("script").textContent));
}
