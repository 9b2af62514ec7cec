// `postern lab`, and its control API.
import assert from 'node:assert/strict';

import { leanFetch } from './clients/lean-fetch.mjs';
import { Postern } from './postern.mjs';

export class Lab extends Postern {
  verb = 'lab';

  /** The value of a "name: value" line that the lab printed. */
  printed(name) {
    return this.stdout.match(new RegExp(`^${name}: +(.*)$`, 'm'))?.[1];
  }

  /** A GET, or with `parameters` a POST, that must succeed. */
  async api(name, parameters) {
    const options = parameters && { method: 'POST', body: JSON.stringify(parameters) };
    const response = await leanFetch(`${this.url}/lab/api/${name}`, options);
    const body = await response.json();
    assert.equal(response.status, 200, JSON.stringify(body));
    return body;
  }

  /**
   * Runs `client(url, context)` in a scenario, as the lab would run a command: the verdicts. The
   * lab is told of `ending`, if that is given, whatever became of the client.
   */
  async judge(scenario, client, ending) {
    const { url, context } = await this.api('scenario', { name: scenario });
    this.lastEnding = await client(url, context).then(
      () => ({ status: 0, output: '' }),
      (error) => ({ status: 1, output: String(error) }),
    );
    return this.api('finish', ending ?? this.lastEnding);
  }
}

export const startLab = (options) => new Lab(options).start();

/** Labs that tests take turns at, so that the seconds for which a lab holds a request overlap. */
export class LabPool {
  #labs = [];
  #idle = [];
  #waiting = [];

  async start(count, options, prepare) {
    this.#labs = await Promise.all(Array.from({ length: count }, () => startLab(options)));
    await Promise.all(this.#labs.map(prepare));
    this.#idle = [...this.#labs];
  }

  async use(work) {
    const lab = this.#idle.pop() ?? (await new Promise((resolve) => this.#waiting.push(resolve)));
    try {
      return await work(lab);
    } finally {
      if (this.#waiting.length) this.#waiting.shift()(lab);
      else this.#idle.push(lab);
    }
  }

  stop = () => Promise.all(this.#labs.map((lab) => lab.stop()));
}

/** The names of the rules that got this result. */
export const rulesWith = (verdicts, wanted) =>
  verdicts.filter(({ result }) => result === wanted).map(({ rule }) => rule);
