/** The client that a production program holds: it loads contexts, and records outcomes. */

import { randomUUID } from "node:crypto";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { InputError } from "../errors.ts";
import { isUrl, Server } from "../server.ts";
import type { Context } from "./context.ts";
import { type Copy, FromFolder, FromServer, type Warn } from "./copies.ts";
import { digest } from "./json.ts";
import { ensure } from "./lists.ts";
import { Outbox, toFile, toServer } from "./outbox.ts";
import { Query } from "./query.ts";
import { requireOptions, rowOf, type Task, textOf } from "./records.ts";
import { type Unit, unitText } from "./units.ts";
import type { Lookup } from "./view.ts";

export interface ClientOptions {
  /** The server's token. Default: `AUTOCONTEXT_SERVE_TOKEN`. */
  token?: string | undefined;
  /** A server's address or a folder for records. Default: the server that is the source. */
  records?: string | undefined;
  /** A folder in which the last copy and unsent records outlast a restart. */
  cache?: string | undefined;
  /** Seconds between two questions to a server. Default: 5. */
  refresh?: number | undefined;
  /** Is told of outages and of records that are dropped. Default: `console.warn`. */
  onWarning?: Warn | undefined;
}

export interface LoadOptions extends Lookup {
  /** The agent's input. */
  query?: string | object | undefined;
  files?: string | readonly string[] | undefined;
  event?: string | undefined;
  subtask?: string | undefined;
  /** A user's or a ticket's id, with which the call takes part in a live trial. */
  unit?: Unit | undefined;
}

export function absolute(path: string): string {
  return resolve(path.replace(/^~(?=\/|$)/, homedir));
}

function requireName(scenario: unknown): void {
  if (typeof scenario !== "string" || !/^[^./\\\p{Cc}][^/\\\p{Cc}]*$/u.test(scenario)) {
    throw new InputError(
      `${JSON.stringify(scenario)} is not a scenario's name. A file goes in new Client(FILE).`,
    );
  }
}

/** Serves from a server's address, a workspace or a copy of its `knowledge`, or an export. */
export class Client {
  readonly #source: Server | string;
  readonly #records: Server | string | undefined;
  readonly #cache: string | undefined;
  readonly #refresh: number;
  readonly #warn: Warn;
  readonly #copies = new Map<string, Copy>();
  readonly #outboxes = new Map<string, Outbox>();
  #timer: NodeJS.Timeout | undefined;

  constructor(source = ".", options: ClientOptions = {}) {
    requireOptions(options, ["token", "records", "cache", "refresh", "onWarning"], "Client");
    const { token, records, cache, refresh = 5, onWarning } = options;
    if (!(refresh > 0 && refresh <= 600))
      throw new InputError("refresh is in seconds, above 0 and at most 600.");
    const place = (given: string) => (isUrl(given) ? new Server(given, token) : absolute(given));
    this.#source = place(source);
    this.#records = records ? place(records) : isUrl(source) ? this.#source : undefined;
    this.#cache = cache ? absolute(cache) : undefined;
    this.#refresh = refresh;
    this.#warn = onWarning ?? ((message) => console.warn(`autoctx: ${message}`));
  }

  /** Returns what Python's `load_context` does. Once it has a copy, the source may fail. */
  async loadContext(scenario: string, options: LoadOptions = {}): Promise<Context> {
    requireName(scenario);
    requireOptions(options, ["query", "files", "event", "subtask", "topic", "entry", "unit"], "loadContext");
    const { query, files, event, subtask } = options;
    if (!["string", "object"].includes(typeof (query ?? "")))
      throw new InputError("The query is the agent's input: a string, a conversation or columns.");
    const text = typeof query === "string" ? query : textOf(query);
    const asked = new Query(text, [files ?? []].flat(), event ?? "", subtask ?? "");
    const unit = options.unit == null ? undefined : unitText(options.unit);
    const copy = ensure(this.#copies, scenario, () => this.#newCopy(scenario));
    const served = await copy.current();
    return served.context(asked, options, copy.recent ? unit : undefined);
  }

  /** Checks and queues one finished task, and returns at once. */
  record(scenario: string, task: Task): void {
    requireName(scenario);
    const place = this.#records;
    if (!place) {
      throw new InputError(
        "Say where records go: new Client(SOURCE, { records }), with an address or a folder.",
      );
    }
    const row = place instanceof Server ? { ...rowOf(task), id: randomUUID() } : rowOf(task);
    ensure(this.#outboxes, scenario, () => this.#newOutbox(scenario, place)).put(JSON.stringify(row));
  }

  /** Waits until every record has been sent, and returns whether that was in time. */
  async flush(seconds = 30): Promise<boolean> {
    const sent = await Promise.all([...this.#outboxes.values()].map((one) => one.flush(seconds * 1000)));
    return sent.every(Boolean);
  }

  /** Sends the last records, for up to 5 seconds, and stops asking the server. */
  async close(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    for (const copy of this.#fromServer()) copy.close();
    this.#copies.clear();
    await Promise.all([...this.#outboxes.values()].map((outbox) => outbox.close()));
  }

  #newCopy(scenario: string): Copy {
    if (typeof this.#source === "string") return new FromFolder(scenario, this.#warn, this.#source);
    if (!this.#timer) this.#watch();
    return new FromServer(scenario, this.#warn, this.#source, this.#cache);
  }

  #newOutbox(scenario: string, place: Server | string): Outbox {
    if (typeof place === "string") return new Outbox(toFile(join(place, `${scenario}.jsonl`)), this.#warn);
    const spool = this.#cache && join(this.#cache, `${digest(place.url, scenario)}.records`);
    return new Outbox(toServer(place, scenario, spool, this.#warn), this.#warn);
  }

  #fromServer(): FromServer[] {
    return [...this.#copies.values()].filter((copy) => copy instanceof FromServer);
  }

  /** Asks for all scenarios together, so that there are pauses in which the program can end. */
  #watch(): void {
    const timer = setTimeout(async () => {
      await Promise.all(this.#fromServer().map((copy) => copy.refresh()));
      if (this.#timer === timer) this.#watch();
    }, this.#refresh * 1000);
    this.#timer = timer.unref();
  }
}
