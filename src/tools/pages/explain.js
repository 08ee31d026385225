// The page of `explain`: the fused graph, each kernel from formula to code, and memory over time.

const { groups, memory } = report;
const details = html("div.scrolls", { id: "details" });
const detailsTitle = html("h2");
let chosenNode = null;
let stage = "formula";

function buildNodes() {
  const nodes = [];
  const writers = new Map();
  const add = (node) => nodes[nodes.push(node) - 1];
  const boundary = (tensor, parents) => add({ title: tensor.name, subtitle: typeText(tensor), kind: "boundary", parents, tensor });
  report.inputs.forEach((input, buffer) => writers.set(buffer, boundary(input, [])));
  groups.forEach((group, position) => {
    const parents = [...new Set(group.reads.map((tensor) => writers.get(tensor.buffer)).filter(Boolean))];
    const subtitle = group.writes.map(typeText).join(", ");
    group.node = add({ title: operatorsOf(group), subtitle, kind: kindOf(group), parents, group, position });
    for (const tensor of group.writes) writers.set(tensor.buffer, group.node);
    for (const tensor of group.writes) if (tensor.kind === "output") boundary(tensor, [group.node]);
  });
  return nodes;
}

function codeView(node) {
  const versions = report.listings?.kernels[report.listings.of_group[node.position]] ?? [];
  const language = report.target.startsWith("cuda") ? "CUDA C++" : report.target === "opencl" ? "OpenCL C" : "assembly";
  const stages = { formula: "formula", loops: "loops", vectors: "vectors", code: language };
  const text = html("pre", { id: "code" });
  const version = html(
    "select",
    { "aria-label": "Version", onchange: show },
    versions.map((each, i) => html("option", `version ${i + 1}: ${each.condition === "1" ? "at any size that is left" : `if ${shorten(each.condition, 40)}`}`)),
  );
  const buttons = Object.entries(stages).map(([key, label]) => html("button", { "data-stage": key, onclick: () => show((stage = key)) }, label));

  function show() {
    for (const button of buttons) button.setAttribute("aria-pressed", button.dataset.stage === stage);
    version.hidden = stage === "formula" || versions.length < 2;
    text.classList.toggle("wraps", stage === "formula");
    text.textContent = stage === "formula" ? node.group.text : versions[version.selectedIndex]?.[stage] || "A library does this.";
  }
  show();
  return [html("h3", "From formula to code"), html("div.tools", buttons, version), text];
}

function describeGroup(node) {
  const tensor = (each) => `${each.kind === "constant" ? "constant" : each.name}: ${typeText(each)}`;
  const { group } = node;
  const neighbours = (nodes) => lines(nodes.slice(0, 20).map((each) => link(each.group ? `${each.position} ${each.title}` : each.title, () => choose(each))));
  const sources = group.sources.filter((source) => !source.endsWith(" (Constant)"));
  return [
    group.text ? codeView(node) : html("p", "The host program does this step, with no kernel."),
    labelled(`Fused from ${sources.length} of the model's nodes`, lines(sources)),
    labelled("Reads", lines(group.reads.map(tensor))),
    labelled("Writes", lines(group.writes.map(tensor))),
    group.schedule.length > 0 && labelled("Schedule", lines(group.schedule)),
    node.children.length > 0 && labelled("Read by", neighbours(node.children)),
  ];
}

function memoryChart() {
  const live = memory.live_bytes;
  const most = live.reduce((peak, amount) => Math.max(peak, amount), memory.arena_bytes ?? 0);
  const { element, x, y, top, bottom, shareAt } = chart(
    1360,
    220,
    { scale: linearScale(live.length), title: "fusion group, in the order of a call", format: count },
    { scale: linearScale(most * 1.05, 1024), title: "live intermediates", format: bytes },
  );
  const steps = live.map((amount, i) => `V${y(amount ?? 0)}H${x(i + 1)}`).join("");
  const marker = svg("line.marker", { y1: top, y2: bottom });
  element.append(svg("path.area", { d: `M${x(0)} ${y(0)}${steps}V${y(0)}Z` }), marker);
  if (memory.arena_bytes !== null) element.append(svg("path.limit.dashed", { d: `M${x(0)} ${y(memory.arena_bytes)}H${x(live.length)}` }));
  element.id = "memory";
  element.addEventListener("click", (event) => choose(groups[Math.min(groups.length - 1, Math.floor(shareAt(event) * groups.length))]?.node));
  return { element, mark: (position) => ["x1", "x2"].forEach((end) => marker.setAttribute(end, x(position + 0.5))) };
}

function choose(node) {
  if (!node) return;
  chosenNode = node;
  view.choose(node);
  detailsTitle.textContent = node.group ? `Group ${node.position}: ${node.title}` : node.title;
  fill(details, node.group ? describeGroup(node) : lines([node.subtitle]));
  if (node.group) timeline.mark(node.position);
}

/** Each Enter goes on to the next match. */
function searchBox() {
  const found = html("span.faint", { id: "found", role: "status" });
  const search = (text, step) => {
    const wanted = text.toLowerCase();
    const matches = wanted ? nodes.filter((node) => [node.title, ...(node.group?.sources ?? [])].some((each) => each.toLowerCase().includes(wanted))) : [];
    const next = step ? (matches.indexOf(chosenNode) + step) % matches.length : 0;
    found.textContent = !wanted ? "" : matches.length ? `${next + 1} of ${count(matches.length)}` : "no match";
    choose(matches[next]);
  };
  const input = html("input", {
    type: "search",
    placeholder: "Find a node or an op",
    "aria-label": "Find a node or an op",
    oninput: () => search(input.value, 0),
    onkeydown: (event) => event.key === "Enter" && search(input.value, 1),
  });
  return [found, input];
}

const nodes = buildNodes();
const view = graphView(nodes, choose);
const timeline = memoryChart();
const sizes = Object.entries(memory.sizes).map(([name, size]) => `${name} = ${size}`).join(", ");
const signature = (tensors) => lines(tensors.map((tensor) => `${tensor.name}: ${typeText(tensor)}`));
const zoomButton = (label, text, factor) => html("button", { "aria-label": label, onclick: () => view.zoomBy(factor) }, text);

showPage(
  `for ${report.target}`,
  [
    ["nodes at run time", count(new Set(groups.flatMap((group) => group.sources).filter((source) => /^node .*(?<! \(Constant\))$/.test(source))).size)],
    ["fusion groups", count(groups.length)],
    ["compiled kernels", count(report.kernels)],
    ["intermediates", bytes(memory.arena_bytes)],
    ["constants", bytes(memory.constant_bytes)],
    ["code", bytes(memory.code_bytes)],
  ],
  html(
    "div.columns.graphed",
    html("section.pane", html("div.tools", html("h2", "Fused graph"), searchBox(), zoomButton("Zoom out", "−", 0.8), zoomButton("Zoom in", "+", 1.25)), view.element, legend(KERNEL_KINDS)),
    html("section.pane", detailsTitle, details),
  ),
  section(
    "Memory over time",
    timeline.element,
    html("p.faint", sizes && `At ${sizes}. `, `The dashed line is what is planned. With no reuse it would be ${bytes(memory.unshared_bytes)}.`),
  ),
  html(
    "div.columns",
    section("Signature", html("div.tall", labelled("Inputs", signature(report.inputs)), labelled("Outputs", signature(report.outputs)))),
    section(
      "Checks on each call",
      report.checks.length
        ? html("div.tall", table(["condition", "else"], report.checks.map((check) => [html("td.mono", check.condition), html("td.wraps", check.message)])))
        : html("p.faint", "None: all that the model needs of its sizes was proved."),
    ),
  ),
);
view.fit();
choose((groups.find((group) => group.node.kind === "product") ?? groups[0])?.node ?? nodes[0]);
