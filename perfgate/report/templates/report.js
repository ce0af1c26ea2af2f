const MOST_POINTS = 150, MOST_SHAPES = 24, LONGEST_SHAPE = 36;
const TONES = { slower: "bad", faster: "good", accepted: "doubt", inconclusive: "doubt" };

// Those of the chosen case's operator, in their natural order. Of many, its neighbours.
function shapesBeside(chosen) {
  const order = new Intl.Collator("en", { numeric: true }).compare;
  const all = data
    .filter((row) => row.operator === chosen.operator && row.runner === chosen.runner && row.change !== undefined)
    .sort((a, b) => order(a.shape, b.shape));
  const first = Math.max(0, Math.min(all.indexOf(chosen) - MOST_SHAPES / 2, all.length - MOST_SHAPES));
  return { rows: all.slice(first, first + MOST_SHAPES), total: all.length };
}

function plotChanges(chosen) {
  const { rows, total } = shapesBeside(chosen);
  const tone = (row) => colour(TONES[row.timeVerdict] ?? "before"), y = (_, n) => n;
  const title = (row) => `${row.label}: ${row.cells[2]}`;
  const name = (n) => {
    const shape = rows[n].shape || rows[n].label, half = LONGEST_SHAPE / 2;
    return shape.length > LONGEST_SHAPE ? `${shape.slice(0, half - 1)}…${shape.slice(-half)}` : shape;
  };
  const some = total > rows.length ? `, ${rows.length} of ${total.toLocaleString("en")}` : "";
  find("#operator").textContent = rows.length ? `Change in time by shape: ${chosen.operator}${some}` : "";
  plot("#changes", rows, {
    height: 50 + 14 * rows.length,
    marginBottom: 25,
    marginLeft: 20 + 6.5 * Math.max(0, ...rows.map((_, n) => name(n).length)),
    x: { tickFormat: (change) => d3.format(change ? "+.1~%" : ".0%")(change), ticks: 3, grid: true, label: null, inset: 8 },
    y: { type: "point", tickFormat: name, tickSize: 0, label: null },
    color: { type: "identity" },
    r: { type: "identity" },
    marks: [
      Plot.ruleX([0], { stroke: colour("quiet") }),
      Plot.ruleY(rows, { y, x1: "low", x2: "high", stroke: tone, strokeWidth: 2, className: "intervals" }),
      Plot.dot(rows, { y, x: "change", fill: tone, title, r: (row) => (row === chosen ? 5.5 : 3), sort: null }),
    ],
  });
}

function plotRounds(row) {
  const rounds = ["before", "after"].flatMap((side) => row[side + "Rounds"].map((value) => ({ side, value })));
  const marks = { x: "value", y: "side" };
  plot("#rounds", rounds, {
    height: 130,
    x: { tickFormat: (value) => d3.format(".4~s")(value) + row.unit, ticks: 5, grid: true, label: null, inset: 8 },
    y: { domain: ["before", "after"], label: null, padding: 0.4 },
    color: { type: "identity" },
    marks: [
      Plot.boxX(rounds, { ...marks, fill: colour("line"), r: 0 }),
      Plot.dot(rounds, { ...marks, fill: (round) => colour(round.side), title: "value", className: "rounds" }),
    ],
  });
}

function plotBandwidth(chosen) {
  const rows = data
    .filter((row) => row.family === chosen.family && row.runner === chosen.runner && row.timeAfter)
    .sort((a, b) => a.bytes - b.bytes)
    .filter((row, n, all) => row === chosen || n % Math.ceil(all.length / MOST_POINTS) === 0);
  const points = rows.flatMap((row) =>
    Object.entries({ before: row.timeBefore, after: row.timeAfter, reference: row.timeAfter * row.speedUp })
      .filter(([, time]) => time)
      .map(([name, time]) => ({ name, row, rate: row.bytes / time / 1e9 })));
  const names = [...new Set(points.map((point) => point.name))];
  const marks = { x: (point) => point.row.bytes, y: "rate" };
  const title = (point) => `${point.row.label}, ${point.name}: ${d3.format(",.4~r")(point.rate)} GB/s`;
  find("#family").textContent = rows.length ? `Bandwidth against size: ${chosen.family} on ${chosen.runner}` : "";
  plot("#bandwidth", points, {
    marginTop: 25,
    x: { type: "log", ticks: 4, grid: true, label: "bytes moved", inset: 8 },
    y: { zero: true, nice: true, grid: true, label: "GB/s" },
    color: { domain: names, range: names.map(colour), legend: true },
    marks: [Plot.line(points, { ...marks, stroke: "name" }), Plot.dot(points, { ...marks, fill: "name", title })],
  });
}

function showCase(row) {
  const extra = Object.entries(row.extra).map(([name, value]) => `${name}: ${value}`);
  find("#chosen").textContent = row.id;
  find("#remarks").replaceChildren(...[...row.remarks, ...extra].map((text) => element("li", text)));
  plotChanges(row);
  plotRounds(row);
  plotBandwidth(row);
}

const severalRunners = data.some((row) => row.runner !== data[0].runner);
const unbroken = (text) => text.replace(/(?<![,→]) (?!\()/g, "\u00a0");
const figure = (title, cell, key) => ({ title, key, number: true, text: (row) => unbroken(row.cells[cell]) });
showTable(
  [
    { title: "verdict", text: (row) => row.verdict, style: (row) => row.verdict },
    { title: "case", text: (row) => row.label, style: () => "name" },
    { title: "runner", text: (row) => (severalRunners ? row.runner : "") },
    figure("before", 0, (row) => row.before),
    figure("after", 1, (row) => row.after),
    figure("change", 2, (row) => row.change),
    { title: "also", text: (row) => row.also.join("\n"), style: () => "lines" },
    figure("vs reference", 3, (row) => row.speedUp),
    figure("throughput", 4, (row) => row.bytes / row.timeAfter),
  ],
  showCase,
);
