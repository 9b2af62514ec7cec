// postern on PostgreSQL, which shares its core, beside postern on SQLite.
import { childrenOf } from '../../e2e/support/process.mjs';
import { startCluster } from '../../e2e/support/servers/postgres.mjs';
import { measured, report, sum } from '../figures.mjs';
import { compare, load, TURN_SECONDS } from '../load.mjs';
import { machinePlan, servicePlan } from '../plans.mjs';
import { atEnd, startServer } from '../servers.mjs';
import { processorSeconds } from '../usage.mjs';

/** A child that ends meanwhile moves its time to the postmaster, so the count starts again. */
function clusterSeconds(postmaster) {
  const processes = [postmaster, ...childrenOf(postmaster)];
  try {
    return sum(processes.map(processorSeconds));
  } catch (error) {
    if (!['ENOENT', 'ESRCH'].includes(error.code)) throw error;
    return clusterSeconds(postmaster);
  }
}

const microsecondsEach = (turns) => (sum(turns.map((turn) => turn.databaseSeconds)) * 1e6) / sum(turns.map((turn) => turn.sent));

export async function postgres() {
  const cluster = await startCluster({ durable: true });
  atEnd(() => cluster.stop());
  const [onSqlite, onPostgres] = [await startServer(), await startServer({ drainSeconds: 0 }, await cluster.createDatabase())];
  const loadWithCost = async (plan, seconds) => {
    const before = clusterSeconds(cluster.pid);
    return { ...(await load(plan, seconds)), databaseSeconds: clusterSeconds(cluster.pid) - before };
  };
  for (const [work, planOf, atLeast] of [
    ['a call over stdio', (server) => servicePlan(server, 'handshake'), 0.5],
    ['`client_credentials`', machinePlan],
  ]) {
    const plan = await planOf(onPostgres);
    const [local, remote] = await compare([await planOf(onSqlite), () => loadWithCost(plan)]);
    report(`On PostgreSQL: ${work}`, remote.rate / local.rate, '× SQLite', { atLeast, detail: measured`${remote}; SQLite ${local}` });
    report(`PostgreSQL's processor time for ${work}, 32 at once`, microsecondsEach(remote.turns), 'µs');
    const alone = await loadWithCost({ ...plan, connections: 1 }, 4 * TURN_SECONDS);
    report(`PostgreSQL's processor time for ${work}, one at a time`, microsecondsEach([alone]), 'µs');
  }
}
