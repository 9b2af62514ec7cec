// The README and the manual, as a reader follows them.
import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';

import { ROOT } from '../support/postern.mjs';

const pages = readdirSync(join(ROOT, 'docs')).filter((name) => name.endsWith('.md'));

const proseOf = (path) => readFileSync(path, 'utf8').replace(/^ *```[^]*?^ *```/gm, '');

/** The anchors that GitHub gives a page's headings. */
function anchorsOf(path) {
  const headings = proseOf(path).match(/(?<=^#+ ).*/gm) ?? [];
  return headings.map((text) => text.toLowerCase().replace(/[^\w -]/g, '').replaceAll(' ', '-'));
}

function localLinksOf(path) {
  const targets = proseOf(path).match(/(?<=\]\()[^)\s]+|(?<=\ssrc=")[^"]+/g) ?? [];
  return targets.filter((target) => !/^https?:/.test(target));
}

function resolves(path, link) {
  const [file, anchor] = link.split('#');
  const target = file ? join(dirname(path), file) : path;
  return existsSync(target) && (anchor === undefined || anchorsOf(target).includes(anchor));
}

test('every link in the README and the manual leads to a file and a heading', () => {
  const all = ['README.md', 'SECURITY.md', 'CONTRIBUTING.md', ...pages.map((name) => `docs/${name}`)];
  const links = all.flatMap((page) =>
    localLinksOf(join(ROOT, page)).map((link) => ({ page, link })),
  );
  assert.ok(links.length > pages.length);
  assert.deepEqual(links.filter(({ page, link }) => !resolves(join(ROOT, page), link)), []);
});
