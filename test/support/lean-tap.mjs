/** Runs before tap's own loader in each test file, and spares it work that gives us nothing. */
import asyncHooks from 'node:async_hooks';
import { syncBuiltinESMExports } from 'node:module';

// tap measures every loaded module for coverage, even with coverage off: seconds a file.
process.env._TAPJS_PROCESSINFO_EXCLUDE_ = '/./';

// It follows every promise, to say which test a stray error came from, and that doubles the time of a simulation.
// Without the hook such an error still fails its file.
const { createHook } = asyncHooks;
asyncHooks.createHook = () => createHook({});
syncBuiltinESMExports();

// The processes that a test starts must not load this file.
delete process.env.NODE_OPTIONS;

// Once a loader is in place, each module makes a trip through another thread. These libraries have hundreds.
const needsServers = /test\/(e2e|chaos)\//.test(process.argv[1]);
const libraries = ['tap', 'zod', ...(needsServers ? ['@kubernetes/client-node/dist/config.js', 'selfsigned'] : [])];
for (const name of libraries) await import(name);
