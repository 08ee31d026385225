// What every page is built from. A model's text only ever becomes a text node.
"use strict";

const heading = JSON.parse(document.getElementById("heading").textContent);
const report = JSON.parse(document.getElementById("report").textContent);

/** `name` is a tag and its classes, such as "td.number". An attribute that starts with "on" is a listener. */
function make(namespace, name, ...contents) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElementNS(namespace, tag);
  element.classList.add(...classes.filter(Boolean));
  for (const content of contents.flat(Infinity)) {
    if (content === null || content === undefined || content === false) continue;
    if (content instanceof Node || typeof content !== "object") {
      element.append(content);
      continue;
    }
    for (const [key, value] of Object.entries(content)) {
      if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
      else element.setAttribute(key, value);
    }
  }
  return element;
}

const html = (...parts) => make("http://www.w3.org/1999/xhtml", ...parts);
const svg = (...parts) => make("http://www.w3.org/2000/svg", ...parts);

function fill(element, ...contents) {
  element.replaceChildren(...html("div", contents).childNodes);
}

/** `figures` are pairs of a label and a value. */
function showPage(remark, figures, ...sections) {
  document.title = `${heading.subject} · supple ${heading.kind}`;
  document.body.append(
    html("header", html("span.brand", `supple ${heading.kind}`), html("h1", heading.subject), html("span.faint", remark)),
    html("div.figures", figures.map(([label, value]) => html("div.figure", html("b", value), html("span.faint", label)))),
    html("main", sections),
    html("p.faint", `Supple ${heading.version}`),
  );
}

const section = (title, ...contents) => html("section", html("h2", title), contents);
const labelled = (title, ...contents) => [html("h3", title), contents];
const lines = (items) => html("ul.mono", items.map((item) => html("li", item)));
const link = (text, onclick) => html("button.link", { onclick }, text);
const legend = (entries) => html("div.legend", entries.map(([style, text]) => html(`span.${style}`, text)));

/** A cell that is no element gets one. A heading that starts with ">" is that of numbers. */
function table(headings, rows) {
  const style = (column) => (headings[column].startsWith(">") ? ".number" : "");
  const cell = (content, column) => (content?.tagName === "TD" ? content : html(`td${style(column)}`, content));
  return html(
    "table",
    html("thead", html("tr", headings.map((text, column) => html(`th${style(column)}`, text.replace(/^>/, ""))))),
    html("tbody", rows.map((row) => html("tr", row.map(cell)))),
  );
}

/** `parts` are pairs of a class and a share of the whole. */
function bar(parts) {
  return html("div.bar", parts.map(([style, share]) => html(`i.${style}`, { style: `width: ${100 * Math.min(share, 1)}%` })));
}

/** JSON has NaN and the infinities as strings. */
function number(value, digits = 3) {
  if (typeof value !== "number") return value ?? "–";
  const size = Math.abs(value);
  if (size === Infinity) return "inf";
  if (size !== 0 && (size < 1e-3 || size >= 1e7)) return value.toExponential(digits - 1);
  return String(Number(value.toPrecision(digits)));
}

const percent = (share) => (share === null ? "–" : `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`);
const count = (value) => value.toLocaleString("en");

function bytes(amount) {
  if (amount === null) return "data-dependent";
  const power = Math.min(4, Math.floor(Math.log2(Math.max(amount, 1)) / 10));
  return `${number(amount / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

const shapeText = (shape) => `[${shape.map((size) => size ?? "?").join(", ")}]`;
const typeText = (tensor) => tensor.dtype + shapeText(tensor.shape);
const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

/** The operators of a step, from sources such as `node "first" (MatMul)`. */
function operatorsOf(step) {
  const names = step.sources.map((source) => source.match(/ \(([^()]*)\)$/)?.[1]);
  const operators = [...new Set(names.filter((name) => name && name !== "Constant"))];
  // What only arranges the operands says least about a kernel.
  const working = operators.filter((name) => !/^(Reshape|Transpose|Unsqueeze|Squeeze|Expand|Identity|Flatten)$/.test(name));
  return (working.length ? working : operators).join(" + ") || step.kernel;
}

const KERNEL_KINDS = [
  ["product", "product"],
  ["reduction", "reduction"],
  ["pointwise", "pointwise"],
  ["movement", "movement"],
  ["control", "control"],
];

function kindOf(step) {
  if (/^(if|while|draw|all_reduce|read_size)$/.test(step.kernel)) return "control";
  if (/dot|conv|attention/.test(step.kernel) || /MatMul|Gemm|Conv|Attention/.test(operatorsOf(step))) return "product";
  if (/reduce|rows|scan|fold|loops|sort/.test(step.kernel)) return "reduction";
  return /map|elementwise|formula/.test(step.kernel) ? "pointwise" : "movement";
}
