import { readdirSync, readFileSync } from 'node:fs';

const inRoot = (path) => new URL(`../../${path}`, import.meta.url);

export const PAGES = [
  'README.md',
  ...readdirSync(inRoot('docs')).flatMap((name) => (name.endsWith('.md') ? `docs/${name}` : [])),
];

export const snippetsOf = (page) =>
  Array.from(readFileSync(inRoot(page), 'utf8').matchAll(/```js\n(.*?)```/gs), ([, code]) => code);

/** What its comments say that it prints. */
export const promisedBy = (code) =>
  Array.from(code.matchAll(/console\.log\(.*\/\/ (.*)/g), ([, text]) => `${text}\n`).join('');
