// Calls to a stdio server, and to the built-in notebook.
import { KeyObject, randomUUID, sign } from 'node:crypto';

import { dpopKey, hashOf, now, postWithKey } from '../../e2e/support/clients/dpop.mjs';
import { obtainCode, registerClient } from '../../e2e/support/clients/login.mjs';
import { ERAS } from '../../e2e/support/clients/mcp.mjs';
import { accepted } from '../../e2e/support/clients/oauth.mjs';
import { measured, report } from '../figures.mjs';
import { compare, load, ROUNDS, TURN_SECONDS } from '../load.mjs';
import { reportPeer, startFixedReply, startMcpProxy, startSdkServer } from '../peers.mjs';
import { ERA_NAMES, servicePlan, WHOAMI } from '../plans.mjs';
import { startServer, stdioEcho } from '../servers.mjs';
import { withPeak } from '../usage.mjs';

export async function relay() {
  const server = await startServer();
  const pairings = ERAS.flatMap((version) => Object.values(ERA_NAMES).map((backend) => ({ version, backend })));
  const plans = [];
  for (const { version, backend } of pairings) plans.push(await servicePlan(server, backend, { version }));
  const peer = await startMcpProxy();
  const sides = [peer.plan, await startFixedReply(), ...plans];
  const [rss, [proxy, nginx, ...results]] = await withPeak(server.pid, () => compare(sides));

  reportPeer(peer, proxy, results[0]);
  for (const [i, ours] of results.entries()) {
    const work = `Call over stdio, ${ERA_NAMES[pairings[i].version]} client to ${pairings[i].backend} server`;
    report(work, ours.rate / nginx.rate, "× nginx's fixed reply", { atLeast: 0.4, detail: measured`${ours}; nginx ${nginx}` });
    report(`${work}, beside \`mcp-proxy\``, ours.rate / proxy.rate, '× `mcp-proxy`', { atLeast: 14 });
  }
  // One wrk may not keep nginx's core busy, and that would flatter postern.
  const perBusySecond = ({ rate, busy }) => (rate * 100) / busy;
  const slowest = Math.min(...results.map(perBusySecond));
  const detail = measured`nginx's core is ${nginx.busy}% busy`;
  report('The slowest of those four, by processor time', slowest / perBusySecond(nginx), "× nginx's fixed reply", { detail });
  const p99 = Math.max(...results.map((ours) => ours.p99));
  report('The highest p99 of those four', p99 / peer.p99, '× `mcp-proxy`', { atMost: 0.1, detail: measured`${p99} ms` });
  report('RSS under that load', rss, 'MB', { atMost: 22 });
  report('RSS under that load, beside `mcp-proxy`', rss / peer.rss, '× `mcp-proxy`', { atMost: 0.1 });
}

export async function whoami() {
  const plan = await servicePlan(await startServer(), 'notes', WHOAMI);
  const peer = await startSdkServer();
  const [sdk, ours, nginx] = await compare([peer.plan, plan, await startFixedReply()]);
  reportPeer(peer, sdk, ours);
  report('`whoami`', ours.rate / nginx.rate, "× nginx's fixed reply", { atLeast: 0.2, detail: measured`${ours}; nginx ${nginx}` });
  report("`whoami`, beside the SDK's server", ours.rate / sdk.rate, "× the SDK's server", { atLeast: 20 });
}

/** The last of 30 members, with a token for all of them: the most that the bundle has to search. */
export async function bundle() {
  const members = Object.fromEntries(Array.from({ length: 30 }, (_, i) => [`service-${i}`, stdioEcho('handshake')]));
  const mcpServers = { ...members, all: { bundle: '*' }, few: { bundle: ['service-0', 'service-1', 'service-29'] } };
  const server = await startServer({ mcpServers });
  const bundled = (name) => servicePlan(server, name, { tool: 'service-29__echo' });
  const plans = [await bundled('few'), await servicePlan(server, 'service-29'), await bundled('all')];
  // The difference is small beside the machine's drift.
  const [few, direct, all] = await compare(plans, 2 * ROUNDS);
  for (const [size, ours] of [[3, few], [30, all]]) {
    const detail = measured`${ours}; direct ${direct}`;
    report(`Call through a bundle of ${size}`, direct.rate / ours.rate, '× the cost', { atMost: 1.1, detail });
  }
}

/** Makes ES256 proofs for calls. jose would take longer than the load itself. */
function proofSigner(key, url, token) {
  const encoded = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');
  const header = encoded({ typ: 'dpop+jwt', alg: key.alg, jwk: key.jwk });
  const [signer, ath] = [{ key: KeyObject.from(key.privateKey), dsaEncoding: 'ieee-p1363' }, hashOf(token)];
  return () => {
    const input = `${header}.${encoded({ jti: randomUUID(), htm: 'POST', htu: url, iat: now(), ath })}`;
    return `${input}.${sign('sha256', Buffer.from(input), signer).toString('base64url')}`;
  };
}

// One core verifies fewer signatures than this. A turn that ran out would replay a proof, and fail.
const PROOFS_PER_SECOND = 30000;

export async function dpop() {
  const server = await startServer();
  const bearerPlan = await servicePlan(server, 'per-request');
  const key = await dpopKey('ES256');
  const code = await obtainCode(server, await registerClient(server), { resource: bearerPlan.url });
  const { access_token: token } = accepted(await postWithKey(server, '/token', code, key));
  const headers = { ...bearerPlan.headers, Authorization: `DPoP ${token}`, DPoP: '@TOKEN@' };
  const newProof = proofSigner(key, bearerPlan.url, token);
  const proofs = [];
  const [bearer, bound] = await compare([bearerPlan, async () => {
    while (proofs.length < PROOFS_PER_SECOND * (TURN_SECONDS + 0.1)) proofs.push(newProof());
    const turn = await load({ ...bearerPlan, headers, tokens: proofs });
    proofs.splice(0, turn.sent);
    return turn;
  }]);
  report('Call with a DPoP proof', bound.rate / bearer.rate, '× bearer calls', { detail: measured`${bound}; bearer ${bearer}` });
}
