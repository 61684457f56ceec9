import { setImmediate as turn } from 'node:timers/promises';
import t from 'tap';
import { readJson } from '../../../providers/shared/json-answer.ts';

/** A string of three megabytes, whose last chunk comes when the test says so. */
function largeAnswer() {
  const answer = { chunksRead: 0 };
  const ending = new Promise((finish, fail) => Object.assign(answer, { finish, fail }));
  async function* chunks() {
    for (const chunk of ['"', ...Array(3).fill('x'.repeat(2 ** 20))]) {
      answer.chunksRead++;
      yield Buffer.from(chunk);
    }
    await ending;
    yield Buffer.from('"');
  }
  return Object.assign(answer, { body: chunks() });
}

t.test("one sender's large answers take turns, and hold up neither its small ones nor another's", async (t) => {
  const [sender, other] = [{}, {}];
  const answers = [largeAnswer(), largeAnswer(), largeAnswer()];
  const reads = answers.map(({ body }, n) => readJson('it', body, n < 2 ? sender : other));
  await turn();
  t.same(
    answers.map(({ chunksRead }) => chunksRead),
    [4, 2, 4],
  );
  t.same(await readJson('it', [Buffer.from('\ufeff[1]')], sender), [1]);

  answers[0].fail(new Error('aborted'));
  await t.rejects(reads[0], /aborted/);
  for (const { finish } of answers) finish();
  t.same([(await reads[1]).length, (await reads[2]).length], [3 * 2 ** 20, 3 * 2 ** 20]);
});

t.test('an answer that would be far larger in memory than on the wire is refused', async (t) => {
  const body = [Buffer.from(`[${'{},'.repeat(500_000)}0]`)];
  await t.rejects(readJson('it', body, {}), { code: 'Unavailable', message: /more than 500000 objects/ });
});
