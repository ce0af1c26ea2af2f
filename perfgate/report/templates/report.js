const MOST_POINTS = 150;
const TONES = { slower: "bad", faster: "good", accepted: "doubt", inconclusive: "doubt" };

function plotChanges(rows) {
  rows = rows.filter((row) => row.change !== undefined);
  const tone = (row) => colour(TONES[row.verdict] ?? "before"), y = (_, n) => n;
  const title = (row) => `${row.label} on ${row.runner}: ${row.cells[2]}`;
  const name = (n) => (rows[n].label.length > 36 ? rows[n].label.slice(0, 35) + "…" : rows[n].label);
  plot("#changes", rows, {
    height: 50 + 14 * rows.length,
    marginLeft: 20 + 6.5 * Math.max(0, ...rows.map((_, n) => name(n).length)),
    x: { tickFormat: "+.1~%", ticks: 5, grid: true, label: null, inset: 8 },
    y: { type: "point", tickFormat: name, tickSize: 0, label: null },
    color: { type: "identity" },
    marks: [
      Plot.ruleX([0], { stroke: colour("quiet") }),
      Plot.ruleY(rows, { y, x1: "low", x2: "high", stroke: tone, strokeWidth: 2, className: "intervals" }),
      Plot.dot(rows, { y, x: "change", fill: tone, title }),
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
  plotRounds(row);
  plotBandwidth(row);
}

const severalRunners = data.some((row) => row.runner !== data[0].runner);
const figure = (title, cell, key) => ({ title, key, number: true, text: (row) => row.cells[cell] });
showTable(
  [
    { title: "verdict", text: (row) => row.verdict, style: (row) => row.verdict },
    { title: "case", text: (row) => row.label },
    { title: "runner", text: (row) => (severalRunners ? row.runner : "") },
    figure("before", 0, (row) => row.before),
    figure("after", 1, (row) => row.after),
    figure("change", 2, (row) => row.change),
    figure("vs reference", 3, (row) => row.speedUp),
    figure("throughput", 4, (row) => row.bytes / row.timeAfter),
  ],
  plotChanges,
  showCase,
);
