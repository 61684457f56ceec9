export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** The median of each number in a list of like records. */
export function medians(records) {
  const middle = (name) => {
    const values = records.map((record) => record[name] ?? 0);
    return typeof values[0] === 'number' ? median(values) : medians(values);
  };
  return Object.fromEntries([...new Set(records.flatMap(Object.keys))].map((name) => [name, middle(name)]));
}

export async function seconds(work) {
  const startedAt = performance.now();
  await work();
  return (performance.now() - startedAt) / 1000;
}

export async function repeat(times, work) {
  const results = [];
  while (results.length < times) results.push(await work(results.length));
  return results;
}

export function progress(text) {
  console.error(`${new Date().toISOString().slice(11, 19)}  ${text}`);
}
