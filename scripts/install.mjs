// Lets `npm start` and `npm test` work on a fresh clone. It runs before any dependency exists, hence plain JavaScript.
import { execSync } from 'node:child_process';
import { statSync } from 'node:fs';

const modifiedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

if (modifiedAt('node_modules/.package-lock.json') < modifiedAt('package-lock.json')) {
  console.log('Installing dependencies…');
  execSync('npm ci --include=dev --ignore-scripts --loglevel=error', { stdio: 'inherit' });
}
