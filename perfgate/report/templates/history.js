const percent = (change) => change.toLocaleString("en", { style: "percent", signDisplay: "always", minimumFractionDigits: 1 });
const stepsOf = (row) => row.points.filter((point) => point.step);
const overall = (row) => row.points.at(-1).time / row.points[0].time - 1;
const describe = (point) => `${point.commit.slice(0, 7)} ${point.subject}`;

function seconds(time) {
  const [scale, unit] = [[1, "s"], [1e-3, "ms"], [1e-6, "µs"]].find(([least]) => time >= least) ?? [1e-9, "ns"];
  return `${Number((time / scale).toPrecision(3))}\u00a0${unit}`;
}

function showTimeline(row) {
  const steps = stepsOf(row);
  find("#chosen").textContent = `${row.id} on ${row.machine}`;
  find("#steps").replaceChildren(...steps.map((point) => element(
    "li",
    `${percent(point.step)} (${point.paired ? "paired" : "by the stored numbers"}) in ${describe(point)}`,
    point.step > 0 ? "slower" : "faster",
  )));
  const marks = { x: (point) => new Date(point.date), y: "time" };
  const title = (point) => `${seconds(point.time)} in ${describe(point)}`;
  plot("#timeline", row.points, {
    height: 320,
    marginLeft: 70,
    x: { ticks: 5, inset: 10 },
    y: { zero: true, nice: true, grid: true, label: null, tickFormat: (time) => (time ? seconds(time) : "0") },
    color: { type: "identity" },
    marks: [
      Plot.line(row.points, { ...marks, curve: "step-after", stroke: colour("after") }),
      Plot.dot(row.points, {
        ...marks,
        title,
        r: 4,
        fill: (point) => colour(point.step ? (point.step > 0 ? "bad" : "good") : "after"),
      }),
    ],
  });
}

const severalMachines = data.some((row) => row.machine !== data[0].machine);
showTable(
  [
    { title: "case", text: (row) => row.id + (row.removed ? " (removed)" : ""), style: () => "name" },
    { title: "machine", text: (row) => (severalMachines ? row.machine : "") },
    { title: "first", number: true, key: (row) => row.points[0].time, text: (row) => seconds(row.points[0].time) },
    { title: "last", number: true, key: (row) => row.points.at(-1).time, text: (row) => seconds(row.points.at(-1).time) },
    { title: "change", number: true, key: overall, text: (row) => percent(overall(row)) },
    { title: "steps", number: true, key: (row) => stepsOf(row).length, text: (row) => String(stepsOf(row).length) },
  ],
  showTimeline,
);
