// Usage: pools.js SECONDS REST. Keeps node-postgres's pool at work; see `measure`.
const { Pool } = require("pg");
const { setTimeout: sleep } = require("timers/promises");

const [seconds, rest] = process.argv.slice(2).map(Number);
const end = Date.now() + seconds * 1000;
const pool = new Pool({ max: 10 });
// Without this listener, which its manual asks for, any closed idle connection ends the process.
pool.on("error", () => {});
let errors = 0;

async function work() {
  while (Date.now() < end) {
    await pool.query("SELECT pg_sleep(0.02)").catch(() => errors++);
    await sleep(rest * 1000);
  }
}

Promise.all(Array.from({ length: 10 }, work)).then(() => {
  console.log(String(errors));
  return pool.end();
});
