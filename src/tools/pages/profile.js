// The page of `profile`: where a call's time goes, and how near each kernel comes to the machine's limits.

const { steps, kernels, total, roofline } = report;
const SHOWN_KERNELS = 500;
const firstStep = (kernel) => steps[kernel.steps[0]];
const details = html("div.scrolls", { id: "details" });
const detailsTitle = html("h2");

function shapesOf(step) {
  const shapes = (tensors) => tensors.map((tensor) => tensor.shape.map((size) => size ?? "?").join("×") || "scalar").join(", ");
  return step.writes.length ? `${shapes(step.reads.slice(0, 2))}${step.reads.length > 2 ? "…" : ""} → ${shapes(step.writes)}` : "";
}

function choose(kernel) {
  const step = firstStep(kernel);
  detailsTitle.textContent = operatorsOf(step);
  fill(
    details,
    html("p", `${number(kernel.ms)} ms in ${count(kernel.steps.length)} ${kernel.steps.length > 1 ? "steps" : "step"}, ${percent(kernel.ms / total.ms)} of the call.`),
    kernel.bound && html("p", `It is bound by ${kernel.bound}, and its floor is ${number(kernel.floor_ms)} ms.`),
    step.writes.length > 0 && [labelled("Reads", lines(step.reads.map(typeText))), labelled("Writes", lines(step.writes.map(typeText)))],
    labelled("Nodes", lines(kernel.steps.slice(0, 200).flatMap((position) => steps[position].sources))),
  );
  kernelTable.querySelector(".chosen")?.classList.remove("chosen");
  kernelTable.tBodies[0].rows[kernels.indexOf(kernel)]?.classList.add("chosen");
}

const mark = (tag, kernel, attributes) =>
  svg(
    `${tag}.mark.${kindOf(firstStep(kernel))}`,
    { ...attributes, onclick: () => choose(kernel) },
    svg("title", `${operatorsOf(firstStep(kernel))}: ${number(kernel.ms)} ms`),
  );

function rooflineChart() {
  const points = kernels.filter((kernel) => kernel.gflops > 0 && kernel.bytes > 0).slice(0, SHOWN_KERNELS);
  if (!roofline) return html("p.faint", "A GPU's limits are not measured.");
  if (!points.length) return html("p.faint", "No kernel's arithmetic is known: it has none, or the model was compiled already.");
  const intensity = (kernel) => kernel.operations / kernel.bytes;
  const rates = roofline.bandwidths.map((each) => each.gigabytes_per_second);
  const roofs = [["cache", Math.max(...rates), "limit.dashed"], ["memory", Math.min(...rates), "limit"]];
  const across = logScale(Math.min(0.1, ...points.map(intensity)), 1.5 * Math.max(roofline.gflops / roofs[1][1], ...points.map(intensity)));
  const up = logScale(Math.min(1, ...points.map((kernel) => kernel.gflops)), 1.2 * Math.max(roofline.gflops, ...points.map((kernel) => kernel.gflops)));
  const { element, x, y } = chart(640, 400, { scale: across, title: "operations for each byte", format: number }, { scale: up, title: "GFLOP/s", format: number });
  const end = across.ticks.at(-1);
  for (const [name, rate, style] of roofs) {
    const start = Math.max(across.ticks[0], up.ticks[0] / rate);
    const knee = roofline.gflops / rate;
    const angle = (180 / Math.PI) * Math.atan2(y(roofline.gflops) - y(start * rate), x(knee) - x(start));
    element.append(
      svg(`path.${style}`, { d: `M${x(start)} ${y(start * rate)}L${x(knee)} ${y(roofline.gflops)}H${x(end)}` }),
      svg("text.faint", { transform: `translate(${x(knee)} ${y(roofline.gflops)}) rotate(${angle})`, x: -24, y: -5, "text-anchor": "end" }, `${name}, ${number(rate)} GB/s`),
    );
  }
  element.append(
    svg("text.faint", { x: x(end) - 4, y: y(roofline.gflops) - 6, "text-anchor": "end" }, `peak, ${number(roofline.gflops)} GFLOP/s`),
    ...points.map((kernel) => mark("circle", kernel, { cx: x(intensity(kernel)), cy: y(kernel.gflops), r: 3 + 14 * Math.sqrt(kernel.ms / total.ms) })),
  );
  element.id = "roofline";
  return [element, legend(KERNEL_KINDS)];
}

function timeline() {
  const width = 1360;
  const kernelOf = new Map(kernels.flatMap((kernel) => kernel.steps.map((position) => [position, kernel])));
  let start = 0;
  const marks = steps.map((step, position) => {
    const span = (width * step.ms) / (total.ms || 1);
    start += span;
    return mark("rect", kernelOf.get(position), { x: start - span, width: span > 2 ? span - 0.6 : span, height: 36 });
  });
  const ends = [svg("text.faint", { y: 52 }, "0"), svg("text.faint", { x: width, y: 52, "text-anchor": "end" }, `${number(total.ms)} ms`)];
  return svg("svg.chart", { viewBox: `0 0 ${width} 56`, role: "img", "aria-label": "The steps of a call" }, marks, ends);
}

const kernelTable = table(
  ["kernel", "shapes", ">steps", ">ms", ">time", "", ">GFLOP/s", ">GB/s", ">roofline", "bound"],
  kernels.slice(0, SHOWN_KERNELS).map((kernel) => [
    link(shorten(operatorsOf(firstStep(kernel)), 48), () => choose(kernel)),
    html("td.mono", shapesOf(firstStep(kernel))),
    count(kernel.steps.length),
    number(kernel.ms),
    percent(kernel.ms / total.ms),
    bar([[kindOf(firstStep(kernel)), kernel.ms / kernels[0].ms]]),
    number(kernel.gflops),
    number(kernel.gigabytes_per_second),
    percent(kernel.roofline_share),
    kernel.bound ?? "–",
  ]),
);

showPage(
  report.inputs.slice(0, 3).map((input) => `${input.name} ${shapeText(input.shape)}`).join(", "),
  [
    ["a call", `${number(report.call_ms)} ms`],
    ["of the roofline", percent(total.roofline_share)],
    ["GFLOP/s", number(total.gflops)],
    ["steps", count(steps.length)],
    ["threads", report.threads],
    ["runs", count(report.runs)],
  ],
  section("One call, step by step", timeline()),
  html("div.columns", section("Roofline", rooflineChart()), html("section.pane", { style: "height: auto; max-height: 500px" }, detailsTitle, details)),
  section(kernels.length > SHOWN_KERNELS ? `The slowest ${SHOWN_KERNELS} of ${count(kernels.length)} kernels` : "Kernels, slowest first", html("div.tall", kernelTable)),
);
if (kernels.length) choose(kernels[0]);
