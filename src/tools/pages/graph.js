// A graph in layers from top to bottom. Only the part in view is drawn, so its size does not matter.

const BOX = { width: 220, height: 46, across: 236, down: 74 };
const LANE = 9;
const MOST_LANES = 12;

/** Gives each node its `x` and `y`. Nodes come after their `parents`. */
function placeNodes(nodes) {
  const layers = [];
  for (const node of nodes) node.layer = node.parents.reduce((deepest, parent) => Math.max(deepest, parent.layer + 1), 0);
  // What needs nothing goes just above its first user.
  for (const node of nodes) {
    if (!node.parents.length && node.children.length)
      node.layer = node.children.reduce((first, child) => Math.min(first, child.layer), Infinity) - 1;
    (layers[node.layer] ??= []).push(node);
  }
  layers.forEach((layer, depth) => {
    const pull = (node) => node.parents.reduce((sum, parent) => sum + parent.x, 0) / (node.parents.length || 1);
    layer.sort((a, b) => pull(a) - pull(b));
    layer.forEach((node, i) => Object.assign(node, { x: (i - (layer.length - 1) / 2) * BOX.across, y: 12 + depth * BOX.down }));
  });
  return layers;
}

/** An edge that skips layers runs beside them, in a lane that it shares with the others from its node. */
function routeEdges(nodes, layers) {
  const edges = [];
  const freeFrom = [];
  for (const from of [...nodes].sort((a, b) => a.layer - b.layer)) {
    const last = from.children.reduce((deepest, child) => Math.max(deepest, child.layer), 0);
    let side = 0;
    if (last > from.layer + 1) {
      let lane = freeFrom.findIndex((layer) => layer <= from.layer + 1);
      if (lane < 0) lane = freeFrom.length;
      freeFrom[lane] = last;
      const widest = layers.slice(from.layer + 1, Math.min(last, from.layer + 40)).reduce((most, layer) => Math.max(most, layer.length), 1);
      side = (lane % 2 ? -1 : 1) * ((widest * BOX.across) / 2 + 6 + ((lane >> 1) % MOST_LANES) * LANE);
    }
    for (const to of from.children) edges.push({ from, to, side: to.layer > from.layer + 1 ? side : null });
  }
  return edges;
}

function edgePath({ from, to, side }) {
  const gap = BOX.down - BOX.height;
  const curve = (x0, y0, x1) => `C${x0} ${y0 + gap * 0.7} ${x1} ${y0 + gap * 0.3} ${x1} ${y0 + gap}`;
  const start = from.y + BOX.height;
  const body = side === null ? curve(from.x, start, to.x) : `${curve(from.x, start, side)}V${to.y - gap}${curve(side, to.y - gap, to.x)}`;
  return `M${from.x} ${start}${body}m-3 -5l3 5l3 -5`;
}

/** Each node has a `title`, a `subtitle`, a `kind` and its `parents`. */
function graphView(nodes, onChoose) {
  for (const node of nodes) node.children = [];
  for (const node of nodes) for (const parent of node.parents) parent.children.push(node);
  const layers = placeNodes(nodes);
  const edges = routeEdges(nodes, layers);
  const half = 8 + Math.max(
    nodes.reduce((most, node) => Math.max(most, Math.abs(node.x) + BOX.width / 2), 0),
    edges.reduce((most, edge) => Math.max(most, Math.abs(edge.side)), 0),
  );
  const height = layers.length * BOX.down;
  const canvas = svg("svg.graph", { viewBox: `${-half} 0 ${2 * half} ${height}` });
  const element = html("div.scrolls", { id: "graph", tabindex: 0, onscroll: () => requestAnimationFrame(draw) }, canvas);
  let zoom = 1;
  let chosen = null;

  const box = (node) =>
    svg(
      `g.node.${node.kind}.${node === chosen ? "chosen" : ""}`,
      { transform: `translate(${node.x - BOX.width / 2} ${node.y})`, onclick: () => onChoose(node) },
      svg("title", `${node.title}\n${node.subtitle}`),
      svg("rect", { width: BOX.width, height: BOX.height, rx: 6 }),
      node.kind !== "boundary" && svg("rect.stripe", { x: 1, y: 4, width: 4, height: BOX.height - 8, rx: 2 }),
      svg("text.title", { x: 12, y: 19 }, shorten(node.title, 25)),
      svg("text.faint", { x: 12, y: 36 }, shorten(node.subtitle, 34)),
    );

  function draw() {
    const margin = 300;
    const [top, left] = [element.scrollTop / zoom - margin, element.scrollLeft / zoom - half - margin];
    const [bottom, right] = [top + element.clientHeight / zoom + 2 * margin, left + element.clientWidth / zoom + 2 * margin];
    const shows = (node) => node.y >= top && node.y <= bottom && node.x >= left && node.x <= right;
    const isChosen = (edge) => edge.from === chosen || edge.to === chosen;
    const seen = edges.filter((edge) => edge.from.y <= bottom && edge.to.y >= top);
    canvas.replaceChildren(
      svg("path.edge", { d: seen.map(edgePath).join("") }),
      svg("path.edge.chosen", { d: seen.filter(isChosen).map(edgePath).join("") }),
      ...nodes.filter(shows).map(box),
    );
  }

  function setZoom(factor) {
    const middle = (element.scrollTop + element.clientHeight / 2) / zoom;
    zoom = Math.max(0.2, Math.min(1.5, factor));
    Object.assign(canvas.style, { width: `${2 * half * zoom}px`, height: `${height * zoom}px` });
    element.scrollTo(half * zoom - element.clientWidth / 2, middle * zoom - element.clientHeight / 2);
    draw();
  }

  function choose(node) {
    chosen = node;
    const [x, y] = [(node.x + half) * zoom - element.scrollLeft, node.y * zoom - element.scrollTop];
    if (x < 0 || x > element.clientWidth) element.scrollLeft += x - element.clientWidth / 2;
    if (y < 0 || y > element.clientHeight - BOX.height * zoom) element.scrollTop += y - element.clientHeight / 2;
    draw();
  }

  addEventListener("resize", draw);
  return {
    element,
    choose,
    zoomBy: (factor) => setZoom(zoom * factor),
    fit() {
      setZoom(Math.max(0.7, Math.min(1, element.clientWidth / (2 * half + 16))));
      element.scrollTop = 0;
    },
  };
}
