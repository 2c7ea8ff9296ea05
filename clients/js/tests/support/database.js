// A database for one test. All that was opened on it ends with the test.

import { randomUUID } from "node:crypto";
import pg from "pg";

export class Database {
  database = `test_${randomUUID().replaceAll("-", "")}`;
  #connection;
  #endings = [];

  static async create(t, template) {
    const created = new this();
    t.after(() => created.#end());
    const admin = new pg.Client();
    await admin.connect();
    await admin.query(`CREATE DATABASE ${created.database} TEMPLATE ${template}`).finally(() => admin.end());
    created.#connection = await created.connect();
    return created;
  }

  atEnd(ending) {
    this.#endings.push(ending);
  }

  async #end() {
    for (const ending of this.#endings.reverse()) await ending();
  }

  async connect() {
    const connection = new pg.Client({ database: this.database });
    await connection.connect();
    this.atEnd(() => connection.end());
    return connection;
  }

  /** The first column of each row, as a superuser gets it. */
  async sql(text, values) {
    const results = await this.#connection.query({ text, values, rowMode: "array" });
    return [results]
      .flat()
      .at(-1)
      .rows.map(([first]) => first);
  }
}
