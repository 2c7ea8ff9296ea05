// A stand-in for PostgREST's `POST /rpc/NAME`, written from its documentation. No PostgREST server takes part.

import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import pg from "pg";
import { signature } from "./world.js";

/** The functions of this name that take all the given arguments, and need no other. */
const CANDIDATES = `
  SELECT provolatile <> 'v' AS is_read_only, proretset OR proallargtypes IS NOT NULL AS is_set,
         (SELECT string_agg(format('%I %s', name, kind::regtype), ', ')
          FROM unnest(proargnames[:pronargs], proargtypes::oid[]) argument(name, kind) WHERE name = ANY ($2)) AS columns
  FROM pg_proc
  WHERE pronamespace = 'public'::regnamespace AND prokind = 'f' AND proname = $1
    AND proargnames[:pronargs] @> $2 AND proargnames[:pronargs - pronargdefaults] <@ $2`;

const refusal = (status, code, message) => Object.assign(new Error(message), { status, code });

function statusOf(code) {
  if (code === "42501") return 403;
  if (/^(08|53)/.test(code)) return 503;
  return /^(25|40|54|55|57|58|XX|P000[2-9])/.test(code) ? 500 : 400;
}

function claimsOf({ authorization = "" }) {
  const [header, payload, signed] = authorization.replace("Bearer ", "").split(".");
  if (signed !== signature(`${header}.${payload}`)) throw refusal(401, "PGRST301", "the JWT is not valid");
  const claims = JSON.parse(Buffer.from(payload, "base64url"));
  if (claims.exp * 1000 < Date.now()) throw refusal(401, "PGRST303", "JWT expired");
  return claims;
}

async function call(connection, name, body, claims) {
  const names = Object.keys(JSON.parse(body));
  const { rows: candidates } = await connection.query(CANDIDATES, [name, names]);
  if (candidates.length === 0) throw refusal(404, "PGRST202", `no function ${name} takes ${names}`);
  if (candidates.length > 1) throw refusal(300, "PGRST203", `several functions ${name} take ${names}`);
  const [{ is_read_only, is_set, columns }] = candidates;

  const named = names.map(pg.escapeIdentifier).map((name) => `${name} := body.${name}`);
  const answer = is_set ? "coalesce(json_agg(result), '[]')" : "json_agg(result) -> 0";
  await connection.query(is_read_only ? "BEGIN READ ONLY" : "BEGIN");
  try {
    await connection.query("SELECT set_config('role', $1, true), set_config('request.jwt.claims', $2, true)", [
      claims.role,
      claims,
    ]);
    const record = `json_to_record($1) body(${columns ?? "unused int"})`;
    const source = `${record}, LATERAL public.${pg.escapeIdentifier(name)}(${named}) result`;
    return (await connection.query(`SELECT (${answer})::text AS answer FROM ${source}`, [body])).rows[0].answer;
  } finally {
    // It rolls a failed transaction back.
    await connection.query("COMMIT");
  }
}

/** Resolves with its URL. It logs in as `user`, and becomes the role that a token names. */
export async function startPostgrest(world, user = "syncfeed_app") {
  const pool = new pg.Pool({ database: world.database, user });
  const server = createServer(async (request, response) => {
    const connection = await pool.connect();
    response.setHeader("Content-Type", "application/json");
    try {
      const name = request.url.split("/rpc/")[1];
      response.end(await call(connection, name, await text(request), claimsOf(request.headers)));
    } catch ({ code, message, detail = null, hint = null, status = statusOf(code) }) {
      response.writeHead(status).end(JSON.stringify({ code, message, details: detail, hint }));
    } finally {
      connection.release();
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  world.atEnd(() => {
    server.close().closeAllConnections();
    return pool.end();
  });
  return `http://127.0.0.1:${server.address().port}`;
}
