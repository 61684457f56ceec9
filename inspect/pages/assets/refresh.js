// Keeps a page current by fetching it again. The server renders and escapes everything, and sets the pace.
import { patch } from './patch.js';

const main = document.querySelector('main');
const connection = document.getElementById('connection');
const paused = document.getElementById('paused');

/** Someone who is copying an error message must not have it pulled away. */
const isSelecting = () => !getSelection().isCollapsed;

function report(problem) {
  connection.hidden = !problem;
  connection.textContent = problem ? `This page is out of date. ${problem}` : '';
  document.body.classList.toggle('stale', Boolean(problem));
}

async function refresh() {
  const response = await fetch(location.href, {
    headers: { accept: 'text/html' },
    signal: AbortSignal.timeout(15_000),
  });
  if (response.status === 401) return location.reload();
  const page = new DOMParser().parseFromString(await response.text(), 'text/html');
  if (response.status >= 500 || !page.querySelector('main')) {
    return report(page.getElementById('message')?.textContent ?? `The server answers ${response.status}.`);
  }
  if (isSelecting() || main.matches(':active')) return;
  patch(main, page.querySelector('main'));
  document.title = page.title;
  report(undefined);
}

/** Ends early when the tab comes back into view, as it is then as old as it was hidden long. */
function nextTurn() {
  return new Promise((resolve) => {
    setTimeout(resolve, Number(main.dataset.refreshMs));
    document.onvisibilitychange = resolve;
  });
}

document.addEventListener('selectionchange', () => {
  paused.hidden = !isSelecting() || !main.dataset.refreshMs;
});

while (main.dataset.refreshMs) {
  await nextTurn();
  if (!document.hidden && !isSelecting()) await refresh().catch(() => report('The server cannot be reached.'));
}
