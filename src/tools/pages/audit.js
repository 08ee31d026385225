// The page of `audit`: the portability matrix.

const { engines, ops } = report;
const VERDICTS = { passes: "good", slow: "warn", "fails in part": "part", "fails wholly": "bad" };
const details = html("div.scrolls", { id: "details" }, html("p.faint", "Choose a cell of the matrix to see its cases."));
const detailsTitle = html("h2", "Details");
const body = html("tbody");

const kindsOf = (result) => [...new Set(result.failures.map((failure) => failure.kind))];

function choose(op, engine) {
  const result = op.results[engine.name];
  detailsTitle.textContent = `${op.name} on ${engine.name}`;
  const failures = result.failures.map((each) => [each.dtype, each.shape, each.kind, html("td.mono", each.message)]);
  fill(
    details,
    html("p", html(`span.badge.${VERDICTS[result.verdict]}`, result.verdict), ` ${result.cases - result.failures.length} of ${result.cases} cases are right.`),
    result.seconds && html("p", `The realistic case takes ${number(1e3 * result.seconds)} ms, ${number(result.ratio)}× the best.`),
    op.shapes && html("p.mono", op.shapes.map(shapeText).join(", "), op.count > 1 && `, in ${op.count} nodes`),
    failures.length > 0 && table(["dtype", "shape", "class", "message"], failures),
  );
  detailsTitle.scrollIntoView({ block: "nearest" });
}

function cell(op, engine) {
  const result = op.results[engine.name];
  if (!result) return html("td.untried.faint", { title: "Not tried: the catalogue has no function for it there" }, "·");
  const speed = result.ratio ? `${result.ratio.toFixed(result.ratio < 10 ? 1 : 0)}×` : op.only_loaded ? "loads" : "✓";
  const kinds = kindsOf(result);
  const text = kinds.length ? kinds[0] + (kinds.length > 1 ? " +" : "") : speed;
  return html("td", html(`button.${VERDICTS[result.verdict]}`, { title: result.verdict, onclick: () => choose(op, engine) }, text));
}

function drawRows() {
  const wanted = search.value.toLowerCase();
  const isNotable = (op) => Object.values(op.results).some((result) => result.verdict !== "passes");
  const shown = ops.filter((op) => `${op.name} ${op.family}`.toLowerCase().includes(wanted) && (!onlyNotable.checked || isNotable(op)));
  fill(
    body,
    shown.map((op, i) => [
      op.family !== shown[i - 1]?.family && html("tr.family", html("th", { colspan: engines.length + 1 }, op.family)),
      html("tr", html("td.wraps", op.name), engines.map((engine) => cell(op, engine))),
    ]),
  );
}

const search = html("input", { type: "search", placeholder: "Find an op", "aria-label": "Find an op", oninput: drawRows });
const onlyNotable = html("input", { type: "checkbox", onchange: drawRows });
const summary = table(
  ["engine", "", ...Object.keys(VERDICTS).map((verdict) => `>${verdict}`)],
  engines.map((engine) => [
    html("td", { title: engine.version }, engine.name),
    bar(Object.entries(VERDICTS).map(([verdict, style]) => [style, engine.verdicts[verdict] / (engine.tried || 1)])),
    ...Object.keys(VERDICTS).map((verdict) => engine.verdicts[verdict]),
  ]),
);
const ownFailures = engines.filter((engine) => engine.name.startsWith("supple:")).reduce((sum, { verdicts }) => sum + verdicts["fails in part"] + verdicts["fails wholly"], 0);

showPage(
  `on ${report.threads} threads`,
  [
    ["ops", count(ops.length)],
    ["engines", engines.length],
    ["cases run", count(ops.flatMap((op) => Object.values(op.results)).reduce((sum, result) => sum + result.cases, 0))],
    ["failures in Supple", ownFailures],
  ],
  html(
    "div.columns",
    section("Engines", summary, Object.entries(report.absent).map(([name, cause]) => html("p.faint", `${name} is left out: ${cause}`))),
    html("section.pane", { style: "height: auto; max-height: 340px" }, detailsTitle, details),
  ),
  html(
    "section",
    html("div.tools", html("h2", "Portability matrix"), legend(Object.entries(VERDICTS).map(([verdict, style]) => [style, verdict])), html("label", onlyNotable, " only with findings"), search),
    html("div.tall", html("table.matrix", html("thead", html("tr", html("th", "op"), engines.map((engine) => html("th", engine.name)))), body)),
    html("p.faint", "A number is the time at a realistic size, over that of the best engine. Slow is over 10×."),
  ),
);
drawRows();
