// Lets `npm start` and `npm test` work on a fresh clone. It runs before any dependency exists, hence plain JavaScript.
import { execSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';

const packagesIn = (lock) => (existsSync(lock) ? JSON.parse(readFileSync(lock, 'utf8')).packages : {});
const installed = packagesIn('node_modules/.package-lock.json');
const isMissing = ([path, { version, optional }]) => path !== '' && !optional && installed[path]?.version !== version;

if (Object.entries(packagesIn('package-lock.json')).some(isMissing)) {
  console.log('Installing dependencies…');
  execSync('npm install --no-save --include=dev --ignore-scripts --loglevel=error', { stdio: 'inherit' });
}
