import t from 'tap';
import { formatDuration, parseDuration } from '../../kube/kinds/duration.ts';

t.test('durations read and write as in Go', async (t) => {
  t.equal(formatDuration(parseDuration('1.5h')), '1h30m0s');
});
