import t from 'tap';
import { inScaleDownOrder } from '../../../functions/machine-set/scale-down-order.ts';
import { OwnAnnotation } from '../../../kube/kinds/wire-keys.ts';

const at = (minutes) => `2026-01-01T00:${minutes}:00Z`;
const machine = (name, minutes, phase, annotations) => ({
  metadata: { name, uid: name, creationTimestamp: at(minutes), annotations },
  spec: { providerID: `cloud:///${name}` },
  status: { currentStatus: { phase } },
});

t.test('a restored machine whose cloud cannot be asked outlasts one that has yet to join', async (t) => {
  const set = { metadata: { name: 'web', creationTimestamp: at(10) } };
  const restored = machine('restored', 11, 'CrashLoopBackOff', { [OwnAnnotation.restored]: 'restored' });
  const order = inScaleDownOrder([restored, machine('new', 30, 'Pending')], set, Date.parse(at(40)));
  t.same(
    order.map(({ metadata }) => metadata.name),
    ['new', 'restored'],
  );
});
