// Keeps the pool's notices current on Bull Board's page. The server renders and escapes them.
const notices = document.getElementById('notices');

function warn(text) {
  notices.replaceChildren(Object.assign(document.createElement('p'), { role: 'alert', textContent: text }));
}

async function refresh() {
  const response = await fetch('/notices', { signal: AbortSignal.timeout(15_000) });
  if (response.status === 401) return location.reload();
  if (!response.ok) return warn(`This page is out of date. ${(await response.json()).error}`);
  const fresh = new DOMParser().parseFromString(await response.text(), 'text/html').body;
  const isSelected = !getSelection().isCollapsed && notices.contains(getSelection().anchorNode);
  if (!isSelected) notices.replaceChildren(...fresh.children);
}

for (;;) {
  await new Promise((resolve) => setTimeout(resolve, Number(notices.dataset.refreshMs)));
  if (!document.hidden) await refresh().catch(() => warn('This page is out of date: the server cannot be reached.'));
}
