// Keeps a page current by fetching it again. The server renders and escapes everything, and sets the pace.
const connection = document.getElementById('connection');
const main = () => document.querySelector('main');

function report(problem) {
  connection.hidden = !problem;
  connection.textContent = problem ?? '';
}

async function refresh() {
  const response = await fetch(location.href, {
    headers: { accept: 'text/html' },
    signal: AbortSignal.timeout(30_000),
  });
  if (response.status === 401) return location.reload();
  if (response.status >= 500) return report(`This page is out of date: the server answers ${response.status}.`);
  const page = new DOMParser().parseFromString(await response.text(), 'text/html');
  const focused = main().contains(document.activeElement) ? document.activeElement.outerHTML : undefined;
  main().replaceWith(page.querySelector('main'));
  [...main().querySelectorAll('a, button')].find((each) => each.outerHTML === focused)?.focus({ preventScroll: true });
  document.title = page.title;
  report(undefined);
}

while (main().dataset.refreshMs) {
  await new Promise((resolve) => setTimeout(resolve, Number(main().dataset.refreshMs)));
  // Someone who is copying an error message, or is halfway through a click, must not have it pulled away.
  if (document.hidden || !getSelection().isCollapsed || main().matches(':active')) continue;
  await refresh().catch(() => report('This page is out of date: the server cannot be reached.'));
}
