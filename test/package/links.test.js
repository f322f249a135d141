import { existsSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { PAGES } from './snippets.js';

const anchorsOf = (url) =>
  Array.from(readFileSync(url, 'utf8').matchAll(/^#+ (.*)/gm), ([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

test.each([...PAGES, 'CHANGELOG.md', 'native-layout/README.md'])('every link in %s leads somewhere', (page) => {
  const base = new URL(`../../${page}`, import.meta.url);
  const links = Array.from(readFileSync(base, 'utf8').matchAll(/\]\((?!https?:)([^)]+)\)/g), ([, link]) => link);
  const isBroken = (link) => {
    const url = new URL(link, base);
    return !existsSync(url) || (url.hash !== '' && !anchorsOf(url).includes(url.hash.slice(1)));
  };
  expect(links.filter(isBroken)).toEqual([]);
});
