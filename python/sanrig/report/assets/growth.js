
// A hunt's totals, as one small chart for each curve. They have different scales, and each starts at its own minimum.

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function amountText(value, unit) {
  if (unit !== "bytes") return value.toLocaleString("en");
  const [size, name] = Math.abs(value) >= 2 ** 20 ? [2 ** 20, "MiB"] : [2 ** 10, "KiB"];
  return `${(value / size).toLocaleString("en", { maximumFractionDigits: 1 })} ${name}`;
}

function curveFigure({ label, unit, values }, axis) {
  const low = Math.min(...values), high = Math.max(...values);
  const span = Math.max(high - low, high / 20, 1); // so that noise does not fill the chart
  const points = values.map((value, at) => `${(100 * at) / Math.max(values.length - 1, 1)},${97 - (94 * (value - low)) / span}`);
  const change = `${amountText(values[0], unit)} to ${amountText(values.at(-1), unit)}`;
  const shape = { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": `${label}: ${change}` };
  return make("figure", "",
    make("figcaption", "", make("strong", "", label), ` ${change}`),
    svg("svg", shape, svg("polyline", { points: points.join(" ") })),
    make("div", "quiet", `${axis} 1 to ${values.length}`));
}

fillSection("growth", report.charts, ({ curves, x_axis }) =>
  make("div", "curves", ...curves.map((curve) => curveFigure(curve, x_axis))));
