// node-postgres, as an ORM and a job queue use it.
'use strict';

const { once } = require('node:events');
const { Client, Pool } = require('pg');

// The rows of a query, or its SQLSTATE.
function rows(client, query, values) {
  return client.query(query, values).then(
    (result) => JSON.stringify(result.rows),
    (error) => error.code ?? Promise.reject(error),
  );
}

const visible = { name: 'visible', text: 'TABLE visible' };

async function tenants() {
  const pool = new Pool({ max: 6 });
  const request = async (tenant) => {
    const client = await pool.connect();
    await client.query('BEGIN');
    if (tenant) await client.query(`SET LOCAL app.tenant = ${client.escapeLiteral(tenant)}`);
    const seen = await rows(client, visible);
    await client.query('COMMIT');
    client.release();
    return seen;
  };
  const requests = Array(8).fill(['acme', null, 'bolt']).flat();
  console.log('tenants', (await Promise.all(requests.map(request))).join());
  await pool.end();
}

async function settings(a, b) {
  await a.query("SET client_min_messages TO warning; SET TIME ZONE INTERVAL '+02:00' HOUR TO MINUTE");
  await a.query("SET app.tenant = 'acme'");
  for (const client of [a, b]) {
    client.on('notice', (notice) => console.log('notice', notice.message));
    await client.query('DROP TABLE IF EXISTS absent');
    console.log('session', await rows(client, visible), await rows(client, 'SHOW statement_timeout'),
      await rows(client, 'SELECT to_timestamp(0)::text'));
  }
  await b.query('SET statement_timeout = 20');
  console.log('timeout', await rows(b, 'SELECT pg_sleep(60)'));
}

async function migration(a, b) {
  const shapes = { name: 'shapes', text: 'SELECT * FROM shapes WHERE a = $1' };
  console.log('before', await rows(a, shapes, [1]));
  await b.query('ALTER TABLE shapes ADD b int DEFAULT 2');
  console.log('fresh', await rows(b, shapes, [1]), 'stale', await rows(a, shapes, [1]));
}

async function jobs(a, b) {
  await a.query('LISTEN jobs');
  const heard = once(a, 'notification');
  await b.query("BEGIN; INSERT INTO items (name) VALUES ('job'); NOTIFY jobs, 'one'; COMMIT");
  console.log('heard', (await heard)[0].payload);
  const claim = 'SELECT name FROM items WHERE pg_try_advisory_lock(id)';
  console.log('claimed', await rows(a, claim), await rows(b, claim));
  await a.query('SELECT pg_advisory_unlock_all()');
  console.log('given up', await rows(b, claim));
}

async function main() {
  await tenants();
  for (const scenario of [settings, migration, jobs]) {
    const clients = [new Client({ statement_timeout: 30000 }), new Client()];
    await Promise.all(clients.map((client) => client.connect()));
    await scenario(...clients);
    await Promise.all(clients.map((client) => client.end()));
  }
}

main();
