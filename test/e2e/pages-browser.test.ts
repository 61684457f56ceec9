/** The pages in Chromium. With SCREENSHOTS set to a directory, pictures of them are left there. */
import t from 'tap';
import { formatTime } from '../../kube/kinds/time.ts';
import { rolloutSamplesNote } from '../../kube/rules/rollout-samples.ts';
import { needsBrowser, openTab, startBrowser } from '../support/browser.ts';
import { budgetWith, lastPass, machineIn, poolOf } from '../support/fleet.ts';
import { servePages, token } from '../support/pages.ts';
import { startBareRedis } from '../support/servers.ts';

const { SCREENSHOTS } = process.env;
const longName = 'shoot--research--training-gpu-large-z1';

t.test('the pages', needsBrowser, async (t) => {
  const [redis, browser] = await Promise.all([startBareRedis(t), startBrowser(t)]);

  /** Gives a tab that is signed in, unless `options.signedOut`. */
  async function open(t, objects, { signedOut, ...options } = {}) {
    const pages = await servePages(t, redis, objects);
    const url = await pages.listen();
    const { page, problems } = await openTab(browser, url, { baseURL: url, ...options });
    t.teardown(async () => {
      await page.context().close();
      if (problems.length > 0) throw new Error(problems.join('\n'));
    });
    await pages.poll();
    if (!signedOut) await page.request.get(`/?token=${token}`);
    const picture = (name) => SCREENSHOTS && page.screenshot({ path: `${SCREENSHOTS}/${name}.png` });
    return { ...pages, page, picture, link: (name) => page.getByRole('link', { name, exact: true }) };
  }

  await t.test(
    'a frozen API server gives a notice that the data is old, and why, and nothing stays green',
    async (t) => {
      const { page, cluster, picture } = await open(t, poolOf('web', ['Running']));
      await page.goto('/');
      const colour = () => page.locator('.legend .dot').evaluate((dot) => getComputedStyle(dot).color);
      const green = await colour();
      let thaw;
      cluster.frozen = new Promise((resolve) => {
        thaw = resolve;
      });
      const notice = page.getByRole('alert').filter({ hasText: /Out of date.* ago\. The API server has not answered/ });
      await notice.waitFor();
      t.not(await colour(), green);
      await picture('frozen');
      thaw();
      await notice.waitFor({ state: 'detached' });
      t.equal(await colour(), green);
    },
  );

  await t.test("signing in, even at the second try, leads to the machine's page", async (t) => {
    const { page } = await open(t, poolOf('web', ['Running']), { signedOut: true });
    await page.goto('/why/Machine/default/web-0');
    for (const [attempt, then] of [
      ['wrong', 'That is not the token'],
      [token, 'Running for'],
    ]) {
      await page.getByLabel('Token').fill(attempt);
      await page.getByRole('button', { name: 'Sign in' }).click();
      await page.getByText(then).waitFor();
    }
    t.match(page.url(), /\/why\/Machine\/default\/web-0$/);
  });

  await t.test('a search finds a machine that was deleted, and its page says why it went', async (t) => {
    const { page, backend, link } = await open(t, poolOf('web', ['Running']));
    const cause = 'Its Node was deleted, so it went too.';
    await backend.history.add('Machine/emptied/web-x7k2p', { at: Date.now() - 60_000, text: cause, type: 'deletion' });
    await page.goto('/');
    await page.getByRole('searchbox').fill('X7K2');
    await page.keyboard.press('Enter');
    await link('web-x7k2p').click();
    t.match(await page.locator('#object').innerText(), new RegExp(`Gone\\s+Why\\s+${cause}`));
  });

  await t.test('the queue board shows a pause, and that it has ended', async (t) => {
    const { page, setState, picture } = await open(t, poolOf('web', ['Running'], 'shop'));
    await setState('shop', 'paused');
    await page.goto('/queues');
    await page.getByRole('link', { name: 'timers' }).first().waitFor();
    const notice = page.locator('#notices').getByText('millwright queue resume -n shop');
    t.ok(await notice.isVisible());
    await picture('board');
    await setState('shop', 'active');
    await notice.waitFor({ state: 'detached' });
  });

  await t.test('selected text pauses the updates, and the page says so', async (t) => {
    const { page, cluster } = await open(t, poolOf('web', ['Running']));
    await page.clock.install();
    await page.goto('/');
    await page.locator('h1').selectText();
    const sign = page.getByText('Updates are paused');
    await sign.waitFor();
    cluster.objects = poolOf('web', ['Running', 'Running']);
    const requests = [];
    page.on('request', (request) => requests.push(request.url()));
    await page.clock.runFor(10_000);
    t.same([requests, await page.evaluate(() => String(getSelection()).trim())], [[], '1 machine']);
    await page.evaluate(() => getSelection().removeAllRanges());
    await sign.waitFor({ state: 'hidden' });
    await page.getByText('2/2 ready').waitFor();
  });

  await t.test('the button says that a pass was asked for, and when the last one ran', async (t) => {
    const { page, setPass, picture } = await open(t, poolOf('web', ['CrashLoopBackOff']));
    const passAt = (passedAt) =>
      setPass(
        'Machine/default/web-0',
        lastPass('failed', 'retry', 'Rack 4 is full.', { passedAt, dueAt: passedAt + 600_000 }),
      );
    await passAt(Date.now() - 120_000);
    await page.goto('/why/Machine/default/web-0');
    await page.getByRole('button', { name: 'Run a pass now' }).click();
    t.match(
      await page.locator('#request').innerText(),
      /^A pass was asked for .* not run yet\. The last one ran 2m\w* ago/,
    );
    await picture('retry');
    await passAt(Date.now());
    await page.getByText(/asked for .*, and has run\./).waitFor();
  });

  await t.test(
    'the focus stays on its link, and what is typed stays in the filter, while the page changes',
    async (t) => {
      const pools = (phase) => [...poolOf('web', ['Running'], 'bank'), ...poolOf('web', [phase], 'shop')];
      const { page, cluster, link } = await open(t, pools('Running'));
      await page.goto('/');
      await page.getByLabel('Filter clusters').fill('half typed');
      await link('shop').focus();
      await page.keyboard.press('Tab');
      const focused = await page.evaluateHandle(() => document.activeElement);
      t.equal(await focused.getAttribute('href'), '/why/MachineDeployment/shop/web');

      cluster.objects = pools('Failed');
      await page.locator('.cluster').first().getByText('0/1 ready').waitFor();
      t.ok(
        await focused.evaluate((element) => element === document.activeElement),
        'though its cluster moved to the top',
      );
      t.equal(await page.getByLabel('Filter clusters').inputValue(), 'half typed');
    },
  );

  await t.test("at a phone's width a name gets the whole line, and nothing scrolls sideways", async (t) => {
    const objects = [
      ...poolOf(longName, ['Running', 'Failed'], 'shoot--research--training'),
      ...poolOf('web', ['Running']),
    ];
    const { page, link, picture, setState } = await open(t, objects, { viewport: { width: 360, height: 1100 } });
    await setState('default', 'stopped');
    const overflow = () => page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
    await page.goto('/');
    await picture('phone');
    const { width, height } = await link(longName).boundingBox();
    t.ok(width > 250 && height < 45, `${width} by ${height}`);
    t.equal(await overflow(), 0);
    await link(longName).click();
    await page.getByText('Waits on').waitFor();
    await picture('phone-why');
    t.equal(await overflow(), 0);
  });

  await t.test('an unknown path is a page, with a way back', async (t) => {
    const { page, link } = await open(t, []);
    for (const path of ['/no/such/thing', '/assets/none.css', '/why/Machine/default/none', '/wake/x']) {
      t.equal((await page.goto(path)).status(), 404);
      t.ok(await link('Go to the fleet').isVisible(), path);
    }
    t.same(
      await (await page.request.get('/no/such/thing')).json(),
      { error: 'no such route' },
      'but not for a program',
    );
  });

  await t.test(
    'all of 250 clusters, and of many expiries and matches, can be reached, filtered and sorted',
    async (t) => {
      const clusters = Array.from({ length: 250 }, (_, at) =>
        poolOf('web', ['Running', at % 100 === 99 ? 'Failed' : 'Running'], `c${at}`),
      );
      const status = { currentStatus: { preserveExpiryTime: formatTime(Date.now() + 3_600_000) } };
      const kept = Array.from({ length: 120 }, (_, at) =>
        machineIn('Running', `kept-${at}`, undefined, { metadata: { namespace: 'c0' }, status }),
      );
      const budget = budgetWith({ disrupted: 1, turn: 'web', waiting: [{ deployment: 'db' }] }, 'c99');
      const { page, link, picture, setState } = await open(t, [...clusters.flat(), ...kept, budget]);
      await setState('c7', 'upstream');
      await Promise.all(['c99', 'c199'].map((name) => setState(name, 'active')));
      const follow = (locator) => Promise.all([page.waitForEvent('load'), locator.click()]);
      const onAllPages = async (selector) => {
        const names = await page.locator(selector).allInnerTexts();
        if ((await link('Next').count()) === 0) return names;
        await follow(link('Next'));
        return [...names, ...(await onAllPages(selector))];
      };

      const response = await page.goto('/');
      t.ok((await response.body()).length < 100_000);
      await picture('fleet');
      const names = await onAllPages('.cluster h2 a');
      t.same([names.slice(0, 4), new Set(names).size], [['c7', 'c199', 'c99', 'c0'], 250]);

      await page.getByLabel('Filter clusters').fill('9');
      await page.getByLabel('Show').selectOption('troubled');
      await follow(page.getByRole('button', { name: 'Apply' }));
      t.same(await onAllPages('.cluster h2 a'), ['c199', 'c99']);

      await follow(page.locator('#expiries').getByRole('link', { name: '110 more' }));
      t.equal(new Set(await onAllPages('.items a')).size, 120);
      await page.goto('/?q=web-1');
      t.equal((await onAllPages('.items a')).length, 250);
    },
  );

  await t.test("a deployment's page charts its rollout", async (t) => {
    const { page, backend, picture } = await open(t, poolOf('web', ['Running']));
    const steps = [
      [4, 0, 4],
      [4, 1, 4],
      [3, 1, 3],
      [3, 2, 4],
      [2, 2, 3],
      [2, 3, 4],
      [1, 3, 4],
      [1, 4, 4],
      [1, 4, 5],
    ];
    const samples = steps.map(([old, updated, available], index) => ({
      ...{ at: Date.now() - (steps.length - index) * 40_000, old, updated, available },
      ...{ minAvailable: 3, maxTotal: 5, isDone: false },
    }));
    await backend.notes.set(rolloutSamplesNote('default', 'web'), JSON.stringify(samples), 600_000);
    await page.goto('/why/MachineDeployment/default/web');
    await picture('chart');
    t.same(await page.locator('#rollout li').allInnerTexts(), [
      '1 old',
      '4 new',
      '5 available',
      'at least 3 available',
      'at most 5 in all',
    ]);
    const [chart, area] = await Promise.all(['.chart', '.chart .old'].map((each) => page.locator(each).boundingBox()));
    t.ok(area.width > 0.9 * chart.width && area.height > 0.8 * chart.height);
  });
});
