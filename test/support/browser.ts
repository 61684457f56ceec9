import { chromium } from 'playwright-core';
import which from 'which';

const executablePath = ['chromium', 'chromium-browser', 'google-chrome']
  .map((name) => which.sync(name, { nothrow: true }))
  .find(Boolean);

/** The options of a test that needs a browser. */
export const needsBrowser = { skip: executablePath ? false : 'chromium is not on PATH' };

export async function startBrowser(t) {
  const browser = await chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] });
  t.teardown(() => browser.close());
  return browser;
}

/** A page with no cookies. `problems` gathers script errors, dialogs, and requests that leave `origin`. */
export async function openTab(browser, origin, options = {}) {
  const page = await (await browser.newContext({ viewport: { width: 1200, height: 800 }, ...options })).newPage();
  page.setDefaultTimeout(90_000);
  const problems = [];
  page.on('pageerror', ({ message }) => problems.push(message));
  page.on('dialog', (dialog) => problems.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
  page.on('request', (request) => request.url().startsWith(origin) || problems.push(`request: ${request.url()}`));
  return { page, problems };
}
