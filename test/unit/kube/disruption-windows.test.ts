import t from 'tap';
import { windowStateAt } from '../../../kube/rules/disruption-windows.ts';

/** Follows the windows from one change to the next, as the timers do, and checks every quarter hour between. */
function changes(windows, from, count) {
  const found = [];
  for (let now = Date.parse(`2026-${from}:00Z`); found.length < count; ) {
    const { isOpen, until } = windowStateAt(windows, now);
    for (let at = now; at < Math.min(until, now + 6 * 3_600_000); at += 900_000) {
      if (windowStateAt(windows, at).isOpen !== isOpen) throw new Error(`changed early, at ${new Date(at)}`);
    }
    if (windowStateAt(windows, until - 1).isOpen !== isOpen) throw new Error('changed a moment early');
    found.push(`${isOpen ? 'shuts' : 'opens'} ${new Date(until).toISOString().slice(5, 16)}`);
    now = until;
  }
  return found;
}

const berlin = (schedule, duration) => [{ schedule, duration, timeZone: 'Europe/Berlin' }];

for (const [name, windows, from, expected] of [
  [
    'UTC is the default, and the weekend is skipped',
    [{ schedule: '0 22 * * 1-5', duration: '6h' }],
    '01-02T12:00',
    ['opens 01-02T22:00', 'shuts 01-03T04:00', 'opens 01-05T22:00'],
  ],
  [
    'in spring a window lasts its whole duration, and then opens an hour earlier in UTC',
    berlin('0 22 * * *', '6h'),
    '03-28T12:00',
    ['opens 03-28T21:00', 'shuts 03-29T03:00', 'opens 03-29T20:00'],
  ],
  [
    'in autumn it lasts no longer, and then opens an hour later',
    berlin('0 22 * * *', '6h'),
    '10-24T12:00',
    ['opens 10-24T20:00', 'shuts 10-25T02:00', 'opens 10-25T21:00'],
  ],
  [
    'a time that spring skips opens as the clocks jump',
    berlin('30 2 * * *', '20m'),
    '03-28T12:00',
    ['opens 03-29T01:00', 'shuts 03-29T01:20', 'opens 03-30T00:30'],
  ],
  [
    'a time that autumn repeats opens once',
    berlin('30 2 * * *', '20m'),
    '10-24T12:00',
    ['opens 10-25T00:30', 'shuts 10-25T00:50', 'opens 10-26T01:30'],
  ],
  [
    'the southern hemisphere changes the other way',
    [{ schedule: '0 12 * * *', duration: '1h', timeZone: 'Australia/Sydney' }],
    '04-04T00:00',
    ['opens 04-04T01:00', 'shuts 04-04T02:00', 'opens 04-05T02:00'],
  ],
  [
    'of several windows any will do',
    [
      { schedule: '0 8 * * *', duration: '2h' },
      { schedule: '0 6 * * *', duration: '1h' },
    ],
    '01-01T06:30',
    ['shuts 01-01T07:00', 'opens 01-01T08:00', 'shuts 01-01T10:00'],
  ],
]) {
  t.test(name, async (t) => t.same(changes(windows, from, expected.length), expected));
}

t.test('no window means always, and windows that overlap leave no gap', async (t) => {
  for (const none of [undefined, []]) t.same(windowStateAt(none, 0), { isOpen: true, until: Infinity });
  const windows = [{ schedule: '0 * * * *', duration: '1h' }];
  t.ok(windowStateAt(windows, windowStateAt(windows, 1000).until).isOpen);
});
