// Axes, for the charts to draw on.

/** Round numbers from 0 to `most`. With `unit` 1024, they are round in KiB, MiB and so on. */
function linearScale(most, unit = 10) {
  const base = unit ** Math.floor(Math.log(Math.max(most, 1)) / Math.log(unit));
  const rough = Math.max(most, 1) / base / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(1, base * power * [1, 2, 5, 10].find((factor) => factor * power >= rough));
  const ticks = Array.from({ length: Math.floor(most / step) + 1 }, (_, i) => i * step);
  return { ticks, share: (value) => value / Math.max(most, 1) };
}

function logScale(least, most) {
  const [low, high] = [Math.floor(Math.log10(least)), Math.ceil(Math.log10(most))];
  const ticks = Array.from({ length: high - low + 1 }, (_, i) => 10 ** (low + i));
  return { ticks, share: (value) => (Math.log10(value) - low) / (high - low) };
}

/** Each axis has a `scale`, a `title` and a `format` for its ticks. `x` and `y` place values on `element`. */
function chart(width, height, across, up) {
  const [left, right, top, bottom] = [76, width - 20, 12, height - 40];
  const x = (value) => left + across.scale.share(value) * (right - left);
  const y = (value) => bottom - up.scale.share(value) * (bottom - top);
  const label = (text, attributes) => svg("text.faint", { "text-anchor": "middle", ...attributes }, text);
  const element = svg(
    "svg.chart",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${up.title} by ${across.title}` },
    across.scale.ticks.map((tick) => [
      svg("line.grid", { x1: x(tick), x2: x(tick), y1: top, y2: bottom }),
      label(across.format(tick), { x: x(tick), y: bottom + 16 }),
    ]),
    up.scale.ticks.map((tick) => [
      svg("line.grid", { x1: left, x2: right, y1: y(tick), y2: y(tick) }),
      label(up.format(tick), { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }),
    ]),
    label(across.title, { x: (left + right) / 2, y: height - 6 }),
    label(up.title, { transform: `translate(11 ${(top + bottom) / 2}) rotate(-90)` }),
  );
  /** How far along the horizontal axis a pointer is, from 0 to 1. */
  const shareAt = (event) => {
    const box = element.getBoundingClientRect();
    return Math.max(0, Math.min(1, (((event.clientX - box.left) * width) / box.width - left) / (right - left)));
  };
  return { element, x, y, top, bottom, shareAt };
}
