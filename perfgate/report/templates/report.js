const MOST_POINTS = 150;
const TONES = { slower: "bad", faster: "good", accepted: "doubt", inconclusive: "doubt" };

function plotChanges(rows) {
  rows = rows.filter((row) => row.change !== undefined);
  const traces = [...new Set(rows.map((row) => row.verdict))].map((verdict) => {
    const own = rows.filter((row) => row.verdict === verdict), color = colour(TONES[verdict] ?? "before");
    return {
      name: verdict,
      mode: "markers",
      marker: { color },
      x: own.map((row) => row.change),
      y: own.map((row) => rows.indexOf(row)),
      text: own.map((row) => literal(`${row.label} on ${row.runner}: ${row.cells[2]}`)),
      hoverinfo: "text",
      error_x: {
        color,
        width: 0,
        array: own.map((row) => (row.high ?? row.change) - row.change),
        arrayminus: own.map((row) => row.change - (row.low ?? row.change)),
      },
    };
  });
  const ticktext = rows.map((row) => literal(row.label.length > 40 ? row.label.slice(0, 39) + "…" : row.label));
  plot("#changes", traces, {
    height: 60 + 14 * rows.length,
    showlegend: false,
    xaxis: { tickformat: "+.1~%", rangemode: "tozero" },
    yaxis: { tickvals: [...rows.keys()], ticktext, tickfont: { size: 10 }, range: [rows.length, -1], zeroline: false },
  });
}

function plotRounds(row) {
  const sides = [["after", row.afterRounds], ["before", row.beforeRounds]].filter(([, values]) => values.length);
  const traces = sides.map(([name, x]) => (
    { name, x, type: "box", boxpoints: "all", pointpos: 0, jitter: 0.6, marker: { color: colour(name) } }
  ));
  plot("#rounds", traces, {
    height: 150,
    showlegend: false,
    xaxis: { tickformat: ".4~s", ticksuffix: literal(row.unit), zeroline: false },
  });
}

function plotBandwidth(chosen) {
  const rows = data
    .filter((row) => row.family === chosen.family && row.runner === chosen.runner && row.timeAfter)
    .sort((a, b) => a.bytes - b.bytes)
    .filter((row, n, all) => row === chosen || n % Math.ceil(all.length / MOST_POINTS) === 0);
  const times = {
    before: (row) => row.timeBefore,
    after: (row) => row.timeAfter,
    reference: (row) => row.timeAfter * row.speedUp,
  };
  const traces = Object.entries(times).filter(([, time]) => rows.some(time)).map(([name, time]) => ({
    name,
    mode: "lines+markers",
    line: { color: colour(name), dash: name === "reference" ? "dot" : "solid" },
    x: rows.map((row) => row.bytes),
    y: rows.map((row) => (time(row) ? row.bytes / time(row) / 1e9 : null)),
    text: rows.map((row) => literal(row.label)),
  }));
  find("#family").textContent = rows.length ? `Bandwidth against size: ${chosen.family} on ${chosen.runner}` : "";
  plot("#bandwidth", traces, {
    xaxis: { type: "log", tickformat: "~s", ticksuffix: "B", nticks: 6, title: { text: "bytes moved" } },
    yaxis: { rangemode: "tozero", title: { text: "GB/s" } },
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
