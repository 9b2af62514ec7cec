// Two replicas on PostgreSQL, behind real HAProxy with the shipped sample.
import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { setTimeout as pause } from 'node:timers/promises';
import { setDefaultCACertificates } from 'node:tls';

import { callWithKey, callWithProof, dpopKey, hashOf, postWithKey, proof } from '../support/clients/dpop.mjs';
import {
  Browser,
  authorizationRequest,
  obtainCode,
  obtainTokens,
  registerClient,
} from '../support/clients/login.mjs';
import { McpClient, PER_REQUEST } from '../support/clients/mcp.mjs';
import { accepted, addClient, gateStatus, post, refresh } from '../support/clients/oauth.mjs';
import { consultDoctor, freePort, issueCertificate, logInAndStream } from '../support/deployed.mjs';
import { eventually } from '../support/process.mjs';
import { stdioFixture } from '../support/servers/fixture.mjs';
import { Haproxy } from '../support/servers/haproxy.mjs';
import { startCluster } from '../support/servers/postgres.mjs';
import { directClient, startReplicas } from './site.mjs';

const certificate = await issueCertificate();
setDefaultCACertificates([certificate.cert]);
const cluster = await startCluster({ durable: true });
const haproxy = new Haproxy();
const browser = new Browser();
const NAMES = ['one', 'two'];
let replicas, site, client;

before(async () => {
  const port = await freePort();
  const publicUrl = `https://127.0.0.1:${port}`;
  const mcpServers = { notes: { builtin: 'notes' }, fixture: stdioFixture('handshake') };
  replicas = await startReplicas(cluster, { publicUrl, drainSeconds: 3, trustedProxies: ['127.0.0.1'], mcpServers });
  await haproxy.start(port, certificate, replicas.map(({ url }) => new URL(url).host));
  site = { url: publicUrl, urls: replicas[0].urls };
  client = await registerClient(site);
});
after(async () => {
  haproxy.stop();
  await Promise.all(replicas.map((replica) => replica.stop()));
});

const logIn = () => obtainTokens(site, { client, browser, scope: 'notes:write' });
const serversOf = (requests) => new Set(requests.map(({ server }) => server));

/** The replies to 50 requests at once, of which each replica gets some. */
async function race(request) {
  let replies;
  const requests = await haproxy.watch(async () => {
    replies = await Promise.all(Array.from({ length: 50 }, request));
  });
  assert.equal(serversOf(requests).size, 2);
  return replies;
}

/** A token for a subject of its own. */
async function machineToken(name) {
  const { client_id, client_secret } = await addClient(replicas[0], name, '--service', 'notes', '--scope', 'notes:read');
  return () => post(site, '/token', { grant_type: 'client_credentials', client_id, client_secret });
}

describe('through the balancer', () => {
  test('a login works with every step on another replica', async () => {
    let tokens;
    const steps = await haproxy.watch(async () => (tokens = await obtainTokens(site)));
    assert.deepEqual(
      steps.map(({ path }) => path),
      ['/register', '/authorize', '/login', '/consent', '/consent', '/token'],
    );
    for (const [i, step] of steps.slice(1).entries()) assert.notEqual(step.server, steps[i].server);
    for (const replica of replicas) await directClient(replica, tokens.access_token).result('tools/list');
  });

  test('the official client logs in and streams, a long state fits, and no query is logged', async () => {
    await logInAndStream(site.urls[1]);
    const state = 's'.repeat(2000);
    const callback = await new Browser().authorize(authorizationRequest(site, client, { state }).url);
    assert.equal(callback.searchParams.get('state'), state);
    assert.doesNotMatch(haproxy.log, /\?/);
  });

  test('doctor finds nothing wrong', async () => {
    const { failed, warned, stdout } = await consultDoctor(replicas[1], '--ca-file', certificate.file);
    assert.deepEqual([failed, warned.includes('replicas')], [[], false], stdout);
    assert.match(stdout, /the proxy at 127.0.0.1 names the client/);
    assert.match(stdout, /ok +replicas +2 running/);
  });

  test("a subject's tokens, bearer or DPoP, all reach one replica, and so does a personal token", async () => {
    const key = await dpopKey();
    const bound = accepted(await postWithKey(site, '/token', await obtainCode(site, client, { browser }), key));
    const bearers = [];
    while (bearers.length < 8) bearers.push((await logIn()).access_token);
    const alices = await haproxy.watch(async () => {
      for (let i = 0; i < 4; i++) assert.equal((await callWithKey(site.urls[0], bound.access_token, key)).status, 200);
      for (const token of bearers) assert.equal(await gateStatus(site, token), 200);
    });
    assert.deepEqual([alices.length, serversOf(alices).size], [12, 1]);

    const personal = await replicas[0].token('alice', 'notes');
    const personals = await haproxy.watch(async () => {
      for (let i = 0; i < 4; i++) assert.equal(await gateStatus(site, personal), 200);
    });
    assert.deepEqual([personals.length, serversOf(personals).size], [4, 1]);
  });

  test('different subjects are spread over the replicas', async () => {
    const part = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');
    const requests = await haproxy.watch(async () => {
      for (let i = 0; i < 20; i++) {
        assert.equal(await gateStatus(site, `${part({ alg: 'ES256' })}.${part({ sub: `user-${i}` })}.AA`), 401);
      }
    });
    assert.equal(serversOf(requests).size, 2);
  });

  test('50 racing redemptions of a code give one success', async () => {
    const fields = await obtainCode(site, client, { browser });
    const replies = await race(() => post(site, '/token', fields));
    const outcomes = replies.map(({ status, body }) => (status === 200 ? 'tokens' : body.error));
    assert.deepEqual(outcomes.sort(), [...Array(49).fill('invalid_grant'), 'tokens']);
  });

  test('racing refreshes give one successor, which works', async () => {
    const grant = await logIn();
    const successors = new Set((await race(() => refresh(site, grant))).map((reply) => accepted(reply).refresh_token));
    assert.equal(successors.size, 1);
    assert.ok(!successors.has(grant.refresh_token));
    accepted(await refresh(site, { client, refresh_token: [...successors][0] }));
  });

  test('a DPoP proof that one replica has taken is refused by the other', async () => {
    const key = await dpopKey();
    const { access_token } = accepted(await postWithKey(site, '/token', await obtainCode(site, client, { browser }), key));
    const dpop = await proof(key, site.urls[0], { ath: hashOf(access_token) });
    assert.equal((await callWithProof(site.urls[0], access_token, dpop)).status, 200);
    for (const replica of replicas) {
      const headers = { authorization: `DPoP ${access_token}`, dpop };
      assert.equal((await directClient(replica).call('whoami', {}, { headers })).status, 401);
    }
  });

  test('a revocation in psql holds on both from the next request, and ends their streams', async () => {
    const { access_token } = await obtainTokens(site, { browser });
    const clients = replicas.map((replica) => directClient(replica, access_token));
    const listen = { notifications: { resourcesListChanged: true } };
    const streams = await Promise.all(clients.map((each) => each.request('subscriptions/listen', listen)));
    for (const stream of streams) assert.match((await stream.next()).method, /acknowledged/);

    await replicas[0].sql('DELETE FROM grants WHERE id = (SELECT max(id) FROM grants)');
    const revokedAt = Date.now();
    for (const each of clients) assert.equal((await each.call('whoami')).status, 401);
    await Promise.all(streams.map((stream) => stream.rest()));
    assert.ok(Date.now() - revokedAt < 2000, `${Date.now() - revokedAt} ms`);
  });
});

/**
 * Clients that write notes, refresh and take machine tokens without pause. Each keeps what was
 * acknowledged, and a request that fails is noted in `failures` and tried again, as clients do.
 */
class Load {
  failures = [];
  #notes = [];
  #tokens = [];
  #rounds = [];
  #running = true;
  #loops;

  async start(name) {
    // The balancer hashes each personal token apart, so these go on until both replicas have one.
    const writers = new Map();
    while (writers.size < 2) {
      const token = await replicas[0].token('alice', 'notes');
      const [{ server }] = await haproxy.watch(() => gateStatus(site, token));
      writers.set(server, new McpClient(site.urls[0], { token, version: PER_REQUEST }));
    }
    this.grant = await logIn();
    const issue = await machineToken(name);
    const steps = [...writers].map(([server, writer]) => async (round) => {
      const title = `${name} ${server} ${round}`;
      const result = await (await writer.call('notes_write', { title, text: title })).result();
      assert.ok(!result.isError, JSON.stringify(result));
      this.#notes.push(title);
    });
    steps.push(async () => Object.assign(this.grant, accepted(await refresh(site, this.grant))));
    steps.push(async () => this.#tokens.push(accepted(await issue()).access_token));
    this.#rounds = steps.map(() => 0);
    this.#loops = steps.map((step, i) => this.#repeat(step, i));
    await this.progress();
    return this;
  }

  async #repeat(step, i) {
    for (let round = 0; this.#running; round++) {
      await step(round).then(() => this.#rounds[i]++, (error) => this.failures.push(error.message));
      await pause(40);
    }
  }

  /** Resolves once every client has succeeded a few more times. */
  progress() {
    const goals = this.#rounds.map((count) => count + 3);
    return eventually(() => goals.every((goal, i) => this.#rounds[i] >= goal));
  }

  stop() {
    this.#running = false;
    return Promise.all(this.#loops);
  }

  /** Ends the load, and asserts that nothing acknowledged is lost and nobody is signed out. */
  async finish() {
    await this.progress();
    await this.stop();
    const stored = new Set((await replicas[0].sql('SELECT title FROM note_record')).map(({ title }) => title));
    assert.deepEqual(this.#notes.filter((title) => !stored.has(title)), []);
    for (const token of [this.grant.access_token, ...this.#tokens]) assert.equal(await gateStatus(site, token), 200);
    accepted(await refresh(site, this.grant));
    assert.ok(!(await browser.open(`${site.url}/account`)).asksPassword);
    assert.deepEqual(this.failures.filter((failure) => /HTTP 401|invalid_(grant|client)/.test(failure)), []);
  }
}

describe('under load', () => {
  async function startLoad(t, name) {
    const load = await new Load().start(name);
    t.after(() => load.stop());
    return load;
  }

  async function bringBack(i) {
    await haproxy.untilServerIs(NAMES[i], 'DOWN');
    await replicas[i].start(new URL(replicas[i].url).host);
    await haproxy.untilServerIs(NAMES[i], 'UP');
  }

  test('restarting both replicas in turn fails no call', async (t) => {
    const load = await startLoad(t, 'rolling');
    for (const [i, replica] of replicas.entries()) {
      assert.deepEqual(await replica.kill('SIGTERM'), [0, null]);
      await bringBack(i);
      await load.progress();
    }
    await load.finish();
    assert.deepEqual(load.failures, []);
  });

  test('killing a replica loses nothing, and the other serves its users', async (t) => {
    const load = await startLoad(t, 'killed');
    await replicas[0].kill();
    await load.progress();
    await bringBack(0);
    await load.finish();
  });

  test('a crash of PostgreSQL loses nothing, and both replicas reconnect', async (t) => {
    const load = await startLoad(t, 'crashed');
    await cluster.stop('immediate');
    await eventually(() => load.failures.length > 0);
    await cluster.start();
    for (const replica of replicas) await eventually(async () => (await fetch(`${replica.url}/healthz`)).ok);
    await load.finish();
  });
});
