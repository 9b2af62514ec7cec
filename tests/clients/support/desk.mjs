// What a driver works with: an empty home, a way to run programs in it, and a user with a browser.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';

import { Browser } from '../../e2e/support/clients/login.mjs';
import { ROOT, scratch } from '../../e2e/support/postern.mjs';
import { Program, until } from './program.mjs';

// Some clients open the browser before they listen for its return.
const READING_MS = 3000;

export const installed = (path) => join(ROOT, 'tests/clients/node_modules', path);

export class Desk {
  home = scratch();
  programs = [];
  /** The consent pages that the user has answered. */
  consents = [];
  /** Which boxes the user leaves ticked. */
  choose = (page) => page.ticked;
  /** Takes the browser from a page that follows the consent to the redirect back to the client. */
  afterConsent;
  browser = new Browser();
  #opened = join(this.home, '.opened');
  #bin = scratch();
  #seen = new Set();
  #watched = new Set();
  #timer = setInterval(() => this.#openNewLinks(), 200);

  /** `service` is { name, url }. */
  constructor(service, model) {
    Object.assign(this, { service, model });
    writeFileSync(this.#opened, '');
    writeFileSync(join(this.#bin, 'xdg-open'), `#!/bin/sh\necho "$1" >>'${this.#opened}'\n`, { mode: 0o755 });
  }

  write(path, content) {
    mkdirSync(dirname(join(this.home, path)), { recursive: true });
    writeFileSync(join(this.home, path), typeof content === 'string' ? content : JSON.stringify(content));
  }

  /** A `headless` program has no browser to open. */
  start(words, { env, terminal = true, headless = false } = {}) {
    const desktop = { PATH: `${this.#bin}:${process.env.PATH}`, BROWSER: join(this.#bin, 'xdg-open'), DISPLAY: ':0' };
    const places = { PATH: process.env.PATH, HOME: this.home, TMPDIR: scratch() };
    env = { ...places, TERM: 'xterm-256color', LANG: 'C.UTF-8', ...(!headless && desktop), ...env };
    this.programs.push(new Program(words, { terminal, env, cwd: this.home }));
    return this.programs.at(-1);
  }

  run(words, options) {
    return this.start(words, options).finished();
  }

  #linksIn(text) {
    const links = text.match(/http:\/\/[\d.:]+\/authorize\?[\w%&=+.*~:/-]+(?=\s)/g) ?? [];
    return links.filter((link) => !this.#seen.has(link));
  }

  /** Signs in and consents. Returns the address that the browser is sent back to. */
  async #authorize(link) {
    this.#seen.add(link);
    const page = await this.browser.visit(link);
    if (page.location) return page.location;
    this.consents.push(page);
    await pause(READING_MS);
    const next = await this.browser.submit(page, { decision: 'allow', scope: this.choose(page) });
    return next.location ?? (await this.afterConsent(this.browser, next)).location;
  }

  #openNewLinks() {
    const printed = [...this.#watched].map(({ text }) => text);
    for (const link of new Set(this.#linksIn([readFileSync(this.#opened, 'utf8'), ...printed].join('\n')))) {
      // A client that has given up no longer listens, which the scenario notices for itself.
      this.#authorize(link).then((callback) => this.browser.send(callback).catch(() => {}));
    }
  }

  /** The user opens each link that the program prints, and requests its callback on this machine. */
  watch(program) {
    this.#watched.add(program);
    return program;
  }

  /** The user opens the program's link elsewhere, and pastes the address at which that ends. */
  async paste(program) {
    const link = await until(() => this.#linksIn(program.text)[0], 'a link to sign in');
    await program.enter(String(await this.#authorize(link)));
    return program.finished();
  }

  get log() {
    return this.programs.map(({ words, text }) => `$ ${words.join(' ')}\n${text.replace(/ {3,}/g, '  ')}\n`).join('');
  }

  async stop() {
    clearInterval(this.#timer);
    for (const program of this.programs) await program.stop();
  }
}
