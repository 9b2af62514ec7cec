// Measures postern beside its peers and prints the table of docs/performance.md.
//
//   bench.mjs [SECTION...]
import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';

import { Browser, obtainTokens, registerClient } from '../e2e/support/clients/login.mjs';
import { connect, ERAS, HANDSHAKE, PER_REQUEST } from '../e2e/support/clients/mcp.mjs';
import { addClient } from '../e2e/support/clients/oauth.mjs';
import { execute, PASSWORD, startPostern } from '../e2e/support/postern.mjs';
import { childrenOf } from '../e2e/support/process.mjs';
import { makeCertificate } from '../e2e/support/servers/https-host.mjs';
import { startCluster } from '../e2e/support/servers/postgres.mjs';
import { callPlan, credentialsPlan, FORM, load, measure, median, mediansOfThree, megabytes, SECONDS } from './load.mjs';
import { mcpProxy, nginx, nginxProxy, provider, sdkServer, tool, withHttpEcho } from './peers.mjs';

// Node's compiler shares the one core, and the peers take about 20 s to reach their full speed.
const PEER_WARM_UP_SECONDS = 30;

const ERA_NAMES = { [HANDSHAKE]: 'handshake', [PER_REQUEST]: 'per-request' };
const number = (value) => value.toLocaleString('en', { maximumSignificantDigits: 3 });

/** `goal` is [">=" or "<=", the bound, its unit]; without one the row only informs. */
function report(work, figure, value, goal) {
  const met = goal && (goal[0] === '>=' ? value >= goal[1] : value <= goal[1]);
  const target = goal && `${goal[0] === '>=' ? 'at least' : 'at most'} ${goal[1]}${goal[2]}`;
  const cells = goal ? [number(value) + goal[2], target, met ? 'met' : '**missed**'] : ['', '', ''];
  console.log(`| ${[work, figure, ...cells].join(' | ')} |`);
}

const rate = (result) => `${number(result.rate)}/s${result.busy < 90 ? ` (${result.busy}% busy)` : ''}`;

/** Measures a peer and some of postern's plans in turns: [the peer's result, ...theirs]. */
async function beside(name, peer, ...plans) {
  return peer(async (plan, pid) => {
    await load(plan, PEER_WARM_UP_SECONDS);
    const [theirs, ...ours] = await measure(plan, ...plans);
    const rss = megabytes(pid);
    report(`Peer: ${name}`, `${rate(theirs)}, p99 ${number(theirs.p99)} ms, ${number(rss)} MB`);
    return [{ ...theirs, rss }, ...ours];
  });
}

async function withPostern(use, limits = {}, database = undefined) {
  const echo = (era) => ({ command: tool('echo'), args: [era] });
  const mcpServers = { notes: { builtin: 'notes' }, handshake: echo('handshake'), 'per-request': echo('per-request') };
  const server = await startPostern({ config: { mcpServers, limits }, database });
  try {
    return await use(server);
  } finally {
    await server.stop();
  }
}

/** Calls with a token from a real login. */
async function planFor(server, service, version, options) {
  const url = `${server.url}/${service}/mcp`;
  const { access_token: token } = await obtainTokens(server, { resource: url });
  return callPlan(url, { version, token, ...options });
}

const WHOAMI = { tool: 'whoami', expect: 'alice' };

async function machinePlan(server) {
  const client = await addClient(server, 'bench', '--service', 'notes', '--scope', 'notes:read');
  return credentialsPlan(`${server.url}/token`, client);
}

async function relay(server) {
  const pairings = ERAS.flatMap((client) => Object.values(ERA_NAMES).map((backend) => ({ client, backend })));
  const plans = [];
  for (const { client, backend } of pairings) plans.push(await planFor(server, backend, client));
  const [peer, ...results] = await beside('`mcp-proxy`', mcpProxy, ...plans);
  for (const [i, result] of results.entries()) {
    const work = `Relayed call, ${ERA_NAMES[pairings[i].client]} client to ${pairings[i].backend} server`;
    report(work, rate(result), result.rate / peer.rate, ['>=', 12, ' × mcp-proxy']);
    report('… its p99', `${number(result.p99)} ms`, result.p99 / peer.p99, ['<=', 0.1, ' × mcp-proxy']);
  }
  const rss = megabytes(server.pid);
  report('RSS after that load', `${number(rss)} MB`, rss / peer.rss, ['<=', 0.1, ' × mcp-proxy']);
}

const upstreamWith = (certificate) => withHttpEcho(certificate, async (echo) => {
  const server = await startPostern({ config: { mcpServers: { echo: { url: `${echo}per-request`, caFile: certificate?.file } } } });
  const plan = await planFor(server, 'echo', PER_REQUEST);
  const [peer, result] = await nginxProxy(echo)((theirs) => measure(theirs, plan)).finally(() => server.stop());
  report(`Call relayed to ${echo.protocol}`, `${rate(result)}; nginx ${rate(peer)}`, result.rate / peer.rate, ['>=', 0.5, ' × nginx']);
});

const upstream = () => upstreamWith();
const https = async () => upstreamWith(await makeCertificate());

/** The last of 30 members, with a token for all of them: the most that the bundle has to search. */
async function bundle() {
  const member = { command: tool('echo'), args: ['handshake'] };
  const members = Object.fromEntries(Array.from({ length: 30 }, (_, i) => [`service-${i}`, member]));
  const mcpServers = { ...members, all: { bundle: '*' }, few: { bundle: ['service-0', 'service-1', 'service-29'] } };
  const server = await startPostern({ config: { mcpServers } });
  try {
    const plans = [await planFor(server, 'service-29', PER_REQUEST)];
    for (const name of ['few', 'all']) plans.push(await planFor(server, name, PER_REQUEST, { tool: 'service-29__echo' }));
    // The difference is smaller than the machine's drift, so the plans take many short turns.
    const rounds = [];
    for (let round = 0; round <= 15; round++) {
      const rates = [];
      for (const i of [0, 1, 2].map((step) => (step + round) % 3)) rates[i] = (await load(plans[i], 1)).rate;
      if (round > 0) rounds.push(rates);
    }
    for (const [i, size] of [[1, 3], [2, 30]]) {
      const [direct, bundled] = [0, i].map((k) => number(median(rounds.map((rates) => rates[k]))));
      const cost = median(rounds.map((rates) => rates[0] / rates[i]));
      report(`Relayed call through a bundle of ${size}`, `${bundled}/s; direct ${direct}/s`, cost, ['<=', 1.1, ' × the cost']);
    }
  } finally {
    await server.stop();
  }
}

async function whoami(server) {
  const plan = await planFor(server, 'notes', PER_REQUEST, WHOAMI);
  const [sdk, result] = await beside('`@modelcontextprotocol/server` with `jose`', sdkServer, plan);
  report('`whoami`', rate(result), result.rate / sdk.rate, ['>=', 20, ' × SDK server']);
  const [ceiling, again] = await beside('nginx, `return 200`', nginx, plan);
  report('`whoami`', rate(again), again.rate / ceiling.rate, ['>=', 0.2, ' × nginx']);
}

async function tokens(server) {
  const [peer, result] = await beside('`oidc-provider`, in memory', provider, await machinePlan(server));
  report('`client_credentials`, durably stored', rate(result), result.rate / peer.rate, ['>=', 3, ' × oidc-provider']);

  const [client, browser] = [await registerClient(server), new Browser()];
  const [rotation] = await mediansOfThree(async () => {
    const chains = [];
    while (chains.length < 40) chains.push((await obtainTokens(server, { client, browser })).refresh_token);
    const body = `grant_type=refresh_token&client_id=${client.client_id}&refresh_token=@TOKEN@`;
    const carry = '"refresh_token":"([^"]+)"';
    return load({ url: `${server.url}/token`, headers: FORM, body, tokens: chains, carry, expect: 'refresh_token' });
  });
  report('Refresh rotation', rate(rotation));
}

async function large(server) {
  const plan = { ...(await planFor(server, 'handshake', PER_REQUEST, { tool: 'large' })), connections: 1 };
  await load({ ...(await planFor(server, 'handshake', PER_REQUEST)), connections: 1 }, 1);
  const before = megabytes(server.pid);
  let peak = before;
  const sampler = setInterval(() => (peak = Math.max(peak, megabytes(server.pid))), 2);
  await load(plan, 2);
  clearInterval(sampler);
  const [{ p50 }] = await measure(plan);

  const { stdout: message } = await execute(tool('echo'), [], { input: '"id":1,"tools/call","large"\n' });
  const times = [];
  while (times.length < 3) times.push(+(await execute(tool('round_trip'), [], { input: message })).stdout);
  report('5 MB result, end to end', `${number(p50)} ms; jansson alone ${number(median(times))} ms`, median(times) / p50, ['>=', 5, ' × as fast']);
  report('… its peak memory', `${number(peak - before)} MB`, ((peak - before) * 1e6) / message.length, ['<=', 3, ' × the message']);
}

/** Adds clients, each with a grant, and tokens. Of those, 1,000 spread evenly are returned. */
async function populate(server, clients, count) {
  const known = Array.from({ length: 1000 }, () => randomBytes(32).toString('hex'));
  const values = known.map((token, i) => `(${(i * count) / 1000},x'${createHash('sha256').update(token).digest('hex')}')`);
  await server.stop();
  await server.sql(`PRAGMA cache_size = -500000; BEGIN;
    DELETE FROM grant_record; DELETE FROM client_record;
    CREATE TEMP TABLE known (n INTEGER PRIMARY KEY, hash); INSERT INTO known VALUES ${values};
    INSERT INTO client_record (client_id, kind, used, created_at, metadata)
      SELECT lower(hex(randomblob(16))), 'dynamic', 1, unixepoch(), '{}' FROM generate_series(1, ${clients});
    INSERT INTO grant_record (user_id, client_id, service, binding, scope, created_at)
      SELECT u.id, client_id, s.name, binding, 'notes:read', unixepoch()
      FROM client_record, user_record u, service_record s WHERE s.name = 'notes';
    INSERT INTO token_record (hash, kind, grant_id, scope, issued_at, expires_at)
      SELECT coalesce(hash, randomblob(32)), 'access',
        (SELECT min(id) FROM grant_record) + (value + value / ${clients}) % ${clients},
        'notes:read', unixepoch(), unixepoch() + iif(hash IS NULL, 3600, 7200)
      FROM generate_series(0, ${count - 1}) LEFT JOIN known ON n = value;
    COMMIT;`);
  await server.restart();
  return callPlan(server.urls[0], { version: PER_REQUEST, tokens: known, ...WHOAMI });
}

async function scale(server) {
  const plan = await populate(server, 100000, 1000000);
  const withOneToken = (all) => ({ ...all, tokens: [all.tokens[500]] });
  const [oneOfMany, oneOfFew, many, few] = await withPostern(async (small) => {
    const smallPlan = await populate(small, 1000, 1000);
    return measure(withOneToken(plan), withOneToken(smallPlan), plan, smallPlan);
  });
  for (const [use, big, little] of [['one token', oneOfMany, oneOfFew], ['1,000 tokens in turn', many, few]]) {
    report(`\`whoami\` with ${use}, of 1,000,000 stored and of 1,000`, `${rate(big)} and ${rate(little)}`, little.rate / big.rate, ['<=', 1.3, ' × as slow']);
  }

  const starts = [];
  while (starts.length < 5) {
    await server.stop();
    const start = performance.now();
    await server.restart();
    starts.push(performance.now() - start);
  }
  report('Start to ready on that database', '', median(starts), ['<=', 100, ' ms']);

  await server.stop();
  await server.sql('PRAGMA cache_size = -500000; UPDATE token_record SET expires_at = 1 WHERE expires_at - issued_at < 7000');
  await server.restart();
  const sweeping = await load(plan, 2 * SECONDS);
  const [{ left }] = await server.sql('SELECT count(*) AS left FROM token_record');
  assert.ok(left > 1000 && left < 1000000, 'the clean-up was not under way throughout');
  const figure = `p99 ${number(sweeping.p99)} ms, slowest ${number(sweeping.max)} ms; otherwise ${number(many.p99)} and ${number(many.max)} ms`;
  report(`Calls while ${number(1000000 - left)} expired tokens are removed`, figure);
}

async function flood(server) {
  const calls = await planFor(server, 'handshake', PER_REQUEST);
  const browser = new Browser();
  const { hidden } = await browser.open(`${server.url}/login`);
  const signIns = {
    url: `${server.url}/login`,
    headers: { ...FORM, Cookie: [...browser.cookies].map((pair) => pair.join('=')).join('; ') },
    body: new URLSearchParams({ ...hidden, username: 'alice', password: PASSWORD }),
    status: 303,
    expect: '',
    connections: 4,
  };
  const issues = await machinePlan(server);
  const [quiet, busy] = await mediansOfThree(() => load(calls), async () => {
    const [{ p99 }, a, b] = await Promise.all([load(calls), load(signIns, SECONDS + 1), load(issues)]);
    return { p99, signIns: a.rate, issues: b.rate };
  });
  const work = `p99 of calls beside ${number(busy.issues)} token requests and ${number(busy.signIns)} sign-ins a second`;
  report(work, `${number(busy.p99)} ms; quiet ${number(quiet.p99)} ms`, busy.p99 / quiet.p99, ['<=', 5, ' × quiet']);
}

const processorSeconds = (pid) => {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ');
  return (Number(fields[11]) + Number(fields[12])) / 100;
};

async function idle(server) {
  report('RSS when idle', '', megabytes(server.pid), ['<=', 20, ' MB']);
  const { access_token: token } = await obtainTokens(server);
  await obtainTokens(server);
  const before = megabytes(server.pid);
  report('… after two sign-ins', '', before, ['<=', 20, ' MB']);

  const client = await connect(server.urls[0], { token, version: PER_REQUEST });
  const open = async () => {
    const reply = await client.request('subscriptions/listen', { notifications: { resourcesListChanged: true } });
    assert.match((await reply.next()).method, /acknowledged/);
    return reply;
  };
  const streams = [];
  while (streams.length < 10000) streams.push(...(await Promise.all(Array.from({ length: 100 }, open))));
  const start = processorSeconds(server.pid);
  await delay(30000);
  const share = ((processorSeconds(server.pid) - start) / 30) * 100;
  const each = ((megabytes(server.pid) - before) * 1e6) / 1024 / streams.length;
  report('10,000 idle streams', `${number(share)} % of a core over 30 s`, each, ['<=', 20, ' KB each']);
  for (const stream of streams) stream.close();
}

/** Of a PostgreSQL cluster: that of the postmaster's children, whether running or ended. */
function clusterSeconds(postmaster) {
  const fields = readFileSync(`/proc/${postmaster}/stat`, 'utf8').split(') ')[1].split(' ');
  const running = childrenOf(postmaster).filter((pid) => existsSync(`/proc/${pid}`));
  return running.reduce((sum, pid) => sum + processorSeconds(pid), (Number(fields[13]) + Number(fields[14])) / 100);
}

async function postgres(onSqlite) {
  const cluster = await startCluster({ durable: true });
  const database = await cluster.createDatabase();
  const withCost = (plan) => async () => {
    const before = clusterSeconds(cluster.pid);
    const result = await load(plan);
    return { ...result, microseconds: ((clusterSeconds(cluster.pid) - before) * 1e6) / result.replies };
  };
  const compare = async (server, planOf) => {
    const [local, remote] = [await planOf(onSqlite), await planOf(server)];
    return mediansOfThree(() => load(local), withCost(remote), withCost({ ...remote, connections: 1 }));
  };
  await withPostern(async (server) => {
    for (const [work, planOf, goal] of [
      ['Relayed call', (each) => planFor(each, 'handshake', PER_REQUEST), ['>=', 0.5, ' × SQLite']],
      ['`client_credentials`', machinePlan],
    ]) {
      const [local, remote, alone] = await compare(server, planOf);
      report(`${work} on PostgreSQL`, `${rate(remote)}; SQLite ${rate(local)}`, remote.rate / local.rate, goal);
      report("… PostgreSQL's processor time for each", `${number(remote.microseconds)} µs; one at a time, ${number(alone.microseconds)} µs`);
    }
  }, {}, database);
}

const sections = { relay, upstream, https, bundle, whoami, tokens, large, scale, flood, idle, postgres };
const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(sections);
console.log('| Work | Measured | Result | Target | |\n|---|---|---|---|---|');
for (const name of chosen) {
  assert.ok(sections[name], `the sections are ${Object.keys(sections).join(', ')}`);
  await withPostern(sections[name], name === 'idle' ? { callsPerUser: 20000 } : {});
}
