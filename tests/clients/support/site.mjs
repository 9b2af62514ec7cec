// One postern and one real client, for a scenario to use.
//
// A driver, drivers/CLIENT.mjs, knows one client and no service. It exports:
//   npmPackage
//   login(desk, { headless, loggedIn })  adds desk.service, and logs in; loggedIn() awaits a token
//   open(desk)                           a session: tools(), call(tool, args) and close()
//   reauthenticate(desk, said)           optional: does what the client said to do about a refusal
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

import { ROOT, startPostern } from '../../e2e/support/postern.mjs';
import { Desk, installed } from './desk.mjs';
import { Model } from './model.mjs';
import { until } from './program.mjs';
import { Tap } from './tap.mjs';

class Site {
  desks = [];

  async start(client, config) {
    this.client = client;
    this.driver = await import(`../drivers/${client}.mjs`);
    this.version = JSON.parse(readFileSync(installed(`${this.driver.npmPackage}/package.json`))).version;
    [this.tap, this.model] = [await new Tap().start(), await new Model().start()];
    this.server = await startPostern({ config: this.#complete(config) });
    this.tap.target = this.server.url;
    return this;
  }

  /** The clients' metadata documents are on the internet, so each registers instead. */
  #complete(config) {
    return { publicUrl: this.tap.url, cimd: { enabled: false }, ...config };
  }

  async reconfigure(config) {
    const from = this.server.stderr.length;
    this.server.writeConfig(this.#complete(config));
    process.kill(this.server.pid, 'SIGHUP');
    await this.server.waitFor('stderr', /reloaded/, from);
  }

  /** The details of the audit log's rows of one event. */
  async audited(event) {
    const rows = await this.server.sql(`SELECT detail FROM audit WHERE event = '${event}' ORDER BY id`);
    return rows.map(({ detail }) => detail);
  }

  /** Logs the client in to a service from an empty home, and returns the Desk. */
  async login(name, { headless = false, choose, afterConsent } = {}) {
    const desk = new Desk({ name, url: `${this.tap.url}/${name}/mcp` }, this.model);
    this.desks.push(desk);
    if (choose) desk.choose = choose;
    desk.afterConsent = afterConsent;
    const earlier = (await this.audited('token.issued')).length;
    const loggedIn = () => until(async () => (await this.audited('token.issued')).length > earlier, 'a login');
    await this.driver.login(desk, { headless, loggedIn });
    await loggedIn();
    return desk;
  }

  async stop() {
    for (const desk of this.desks) await desk.stop();
    const folder = join(ROOT, 'build-test/clients', this.client);
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, 'client.log'), this.desks.map(({ log }) => log).join(''));
    writeFileSync(join(folder, 'wire.log'), this.tap.log);
    writeFileSync(join(folder, 'postern.log'), this.server.stderr);
    this.tap.stop();
    this.model.stop();
    await this.server.stop();
  }
}

/** For the client that tests/clients/run names. The caller stops it. */
export const startSite = (config) => new Site().start(process.argv[2], config);
