// The report's charts, and the chart of a game's values.

import { useEffect, useRef } from "./vendor/hooks.js";
import { h } from "./vendor/preact.js";
import uPlot from "./vendor/uplot.js";

// Told apart with any kind of colour vision, on light and on dark.
const COLOURS = ["#1f86c9", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#888888", "#b5a800"];
const LINES = { stroke: "#8883", width: 1 };
const AXIS = { stroke: "#808080", grid: LINES, ticks: LINES };

/** @param {number | null} value */
const number = (value) => value?.toLocaleString("en", { maximumSignificantDigits: 4 }) ?? "";

/**
 * It is built again only when `shape` changes, so that new data leave the cursor where it is.
 * @param {{shape: string, options: Omit<uPlot.Options, "width">, data: uPlot.AlignedData, label: string}} props
 */
function Plot({ shape, options, data, label }) {
  const holder = useRef(/** @type {HTMLDivElement | null} */ (null));
  const plot = useRef(/** @type {uPlot | null} */ (null));
  const newest = useRef(data);
  newest.current = data;
  useEffect(() => {
    const element = /** @type {HTMLDivElement} */ (holder.current);
    const size = () => ({ width: element.clientWidth, height: options.height });
    const watch = new ResizeObserver(() => plot.current?.setSize(size()));
    // Each is a task of its own, so that the first charts show before the last are built.
    const building = setTimeout(() => {
      plot.current = new uPlot({ ...options, ...size() }, newest.current, element);
      watch.observe(element);
    });
    return () => {
      clearTimeout(building);
      watch.disconnect();
      plot.current?.destroy();
      plot.current = null;
    };
  }, [shape]);
  useEffect(() => plot.current?.setData(data), [JSON.stringify(data)]);
  return h("div", { ref: holder, class: "plot", role: "img", "aria-label": label });
}

/** @param {import("./types").Chart} chart */
function lines({ title, unit, named = {} }) {
  const drawn = Object.entries(named).filter(([, line]) => line.x.length);
  if (!drawn.length) return null;
  const longest = Math.max(...drawn.flatMap(([, line]) => line.x));
  const [scale, span] = longest > 7200 ? [3600, "hours"] : longest > 120 ? [60, "minutes"] : [1, "seconds"];
  /** @type {uPlot.Series[]} */
  const series = [{ label: span, value: (_, value) => number(value) }];
  /** @type {uPlot.Band[]} */
  const bands = [];
  const tables = drawn.map(([name, { x, y, interval }], index) => {
    const stroke = COLOURS[index % COLOURS.length];
    const edges = interval.length
      ? [1, -1].map((sign) => y.map((value, at) => value + sign * interval[at]))
      : [];
    series.push({
      label: name || unit,
      stroke,
      width: 2,
      spanGaps: true,
      value: (_, value) => number(value),
    });
    if (edges.length) bands.push({ series: [series.length, series.length + 1], fill: `${stroke}33` });
    series.push(...edges.map(() => ({ class: "edge", width: 0, spanGaps: true, points: { show: false } })));
    return /** @type {uPlot.AlignedData} */ ([x.map((seconds) => seconds / scale), y, ...edges]);
  });
  /** @type {Omit<uPlot.Options, "width">} */
  const options = {
    height: 220,
    series,
    bands,
    cursor: { drag: { x: false }, y: false },
    scales: {
      x: { time: false, range: (_, __, high) => [0, high] },
      y: { range: (_, low, high) => uPlot.rangeNum(Math.min(low, 0), Math.max(high, 0), 0.1, true) },
    },
    axes: [
      { ...AXIS, label: `${span} of running`, size: 30, labelFont: "12px system-ui", labelSize: 18 },
      { ...AXIS, label: unit, size: 62, labelFont: "12px system-ui", labelSize: 18 },
    ],
  };
  return h(Plot, {
    shape: `${span} ${drawn.map(([name]) => name)}`,
    options,
    data: uPlot.join(tables),
    label: title,
  });
}

/** @param {import("./types").Chart} chart */
function bars({ unit, groups = {} }) {
  const rows = Object.values(groups).flatMap((group) => Object.entries(group));
  const max = Math.max(...rows.map(([, value]) => value));
  const cells = rows.flatMap(([name, value]) => [
    h("span", null, name),
    h("progress", { max, value, "aria-label": name }),
    h("span", null, value.toLocaleString("en", { maximumSignificantDigits: 2 })),
  ]);
  return rows.length ? h("div", { class: "bars" }, cells, h("small", { class: "quiet" }, unit)) : null;
}

/** @param {import("./types").Chart} chart */
export const figure = (chart) =>
  h(
    "figure",
    { key: chart.title },
    h("figcaption", null, h("h3", null, chart.title), h("p", { class: "quiet" }, chart.caption)),
    (chart.named ? lines(chart) : bars(chart)) ?? h("p", null, "Nothing has been measured yet."),
  );

/** @param {{review: import("./types").Review, seat: number, at: number, goTo: (at: number) => void}} props */
export function ValueChart({ review: { points }, seat, at, goTo }) {
  const step = useRef(goTo);
  step.current = goTo;
  /** @param {(point: typeof points[0]) => unknown} isShown */
  const values = (isShown) => points.map((point) => (isShown(point) ? point.value[seat] : null));
  /** @param {string} colour @param {number} size */
  const dots = (colour, size) => ({
    paths: () => null,
    points: { show: true, size, fill: colour, stroke: colour },
  });
  /** @param {uPlot} plot */
  const onReady = (plot) =>
    plot.over.addEventListener("click", () => step.current(plot.data[0][plot.cursor.idx ?? 0]));
  /** @type {Omit<uPlot.Options, "width">} */
  const options = {
    height: 140,
    legend: { show: false },
    cursor: { drag: { x: false }, y: false },
    scales: { x: { time: false }, y: { range: (_, low, high) => [Math.min(low, -1), Math.max(high, 1)] } },
    axes: [
      { ...AXIS, size: 28, incrs: [1, 2, 5, 10, 20, 50, 100, 500] },
      { ...AXIS, size: 40 },
    ],
    series: [
      {},
      { stroke: COLOURS[0], fill: `${COLOURS[0]}33`, width: 2, points: { show: false } },
      dots("#808080", 12),
      dots(COLOURS[1], 8),
    ],
    hooks: { ready: [onReady] },
  };
  /** @type {uPlot.AlignedData} */
  const data = [
    points.map((p) => p.at),
    values(() => true),
    values((p) => p.at === at),
    values((p) => p.better),
  ];
  return h(Plot, { shape: "", options, data, label: "The value after each move" });
}
