// Headless Chromium, and what every page must pass in it.
import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

import axe from 'axe-core';
import { chromium } from 'playwright-core';

const QUIET = [
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--disable-gpu',
  '--disable-software-rasterizer',
  '--disable-quic',
  '--no-first-run',
];

const VIEWS = [
  { name: 'light', colorScheme: 'light', width: 900 },
  { name: 'dark', colorScheme: 'dark', width: 900 },
  { name: 'phone', colorScheme: 'light', width: 320 },
];

export function launchChromium() {
  // The headless shell needs about half of the whole browser's processor time.
  const executablePath = ['chromium-headless-shell', 'chromium', 'chromium-browser']
    .flatMap((name) => process.env.PATH.split(delimiter).map((directory) => join(directory, name)))
    .find(existsSync);
  assert.ok(executablePath, 'chromium is not on PATH');
  return chromium.launch({ executablePath, args: QUIET });
}

/**
 * In both themes and at phone width: axe-core finds no violation, nothing scrolls sideways, and
 * the style sheet got past the page's own policy. POSTERN_SCREENSHOTS names a folder for pictures.
 */
export async function inspectPage(page, name) {
  await page.evaluate(axe.source);
  for (const { name: view, colorScheme, width } of VIEWS) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 600 });
    if (process.env.POSTERN_SCREENSHOTS) {
      const path = join(process.env.POSTERN_SCREENSHOTS, `${name}-${view}.png`);
      await page.screenshot({ path, fullPage: true, caret: 'initial' });
    }
    const found = await page.evaluate(async () => {
      const { axe, document } = globalThis;
      const { violations } = await axe.run({ rules: { 'target-size': { enabled: true } } });
      return {
        violations: violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id} ${html}`)),
        width: document.documentElement.scrollWidth,
        styleSheets: document.styleSheets.length,
      };
    });
    assert.deepEqual(found, { violations: [], width, styleSheets: 1 }, `${name}, ${view}`);
  }
}
