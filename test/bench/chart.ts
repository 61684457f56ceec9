/** The time for 1,000 machines as a multiple of the limit, beside that of upstream v0.52.0, tuned. */

/** Upstream's best run on the machine that docs/performance.md describes, over the limit that was measured beside it. */
const upstream = { up: 26.2 / 7.29, down: 57.9 / 4.76 };

const workloads = ['up', 'down'].map((way) => ({
  label: `1,000 ${way}`,
  upstream: upstream[way],
  ratio: ({ thousand }, limits) => thousand && thousand[way].seconds / limits[1000][way],
}));

const layout = { width: 720, left: 110, top: 64, rowHeight: 56, barHeight: 18, perUnit: 40 };
const colours = { ours: '#d9822b', upstream: '#9aa3b0', text: '#1c2128' };

const text = (x, y, content, anchor = 'start') =>
  `<text x="${x}" y="${y}" text-anchor="${anchor}" fill="${colours.text}">${content}</text>`;
const box = (x, y, width, height, fill) =>
  `<rect x="${x}" y="${y}" width="${Math.round(width)}" height="${height}" rx="2" fill="${fill}"/>`;

export function drawChart(results, limits) {
  const { width, left, top, rowHeight, barHeight, perUnit } = layout;
  const rows = workloads.map((each) => ({ ...each, ours: each.ratio(results, limits) })).filter(({ ours }) => ours);
  const bottom = top + rows.length * rowHeight;
  const bar = (y, ratio, fill) => [
    box(left, y, ratio * perUnit, barHeight, fill),
    text(Math.round(left + ratio * perUnit + 6), y + 14, `${ratio.toFixed(1)}×`),
  ];
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${bottom + 20}" font-family="sans-serif" font-size="13">`,
    '<title>Time as a multiple of the limit</title>',
    box(0, 0, width, bottom + 20, '#fff'),
    text(left, 22, 'Time as a multiple of the limit; shorter is better'),
    ...[box(left, 34, 12, 12, colours.ours), text(left + 18, 45, 'Millwright')],
    ...[box(left + 110, 34, 12, 12, colours.upstream), text(left + 128, 45, 'upstream v0.52.0, tuned, at its best')],
    ...rows.flatMap(({ label, ours, upstream }, index) => {
      const y = top + index * rowHeight;
      return [
        text(left - 10, y + 24, label, 'end'),
        ...bar(y, ours, colours.ours),
        ...bar(y + barHeight + 2, upstream, colours.upstream),
      ];
    }),
    box(left + perUnit, top - 6, 1, bottom - top, colours.text),
    text(left + perUnit, bottom + 10, 'the limit', 'middle'),
    '</svg>\n',
  ].join('\n');
}
