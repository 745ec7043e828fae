/** A finished task, checked and written as the line of JSON that the engine reads. */

import { InputError, messageOf } from "../errors.ts";
import type { components } from "../generated/api.ts";
import { dumps } from "./json.ts";
import { head, strip } from "./strings.ts";
import { encodable } from "./text.ts";
import { bundleDigest, type Unit, unitText } from "./units.ts";

export interface Task {
  /** A text. Anything else is kept as JSON, here and in `output` and `expected`. */
  input: unknown;
  output: unknown;
  /** Whether it went well, or a score from 0 to 1. */
  outcome: boolean | number | "success" | "failure" | "partial";
  /** When the task finished, if its outcome has come later. */
  time?: Date | undefined;
  /** How long it took. */
  seconds?: number | undefined;
  expected?: unknown;
  feedback?: string | undefined;
  subtask?: string | undefined;
  /** With `bundle`, it counts the outcome in a live trial. */
  unit?: Unit | undefined;
  /** `context.bundle`, of the context that the unit was shown. */
  bundle?: string | undefined;
}

const FIELDS = "input output outcome time seconds expected feedback subtask unit bundle".split(" ");
const LONGEST_TEXT = 4_000_000;
const OUTCOMES = new Map([
  ..."success succeeded pass passed ok true yes".split(" ").map((word) => [word, 1] as const),
  ..."failure failed fail error false no".split(" ").map((word) => [word, 0] as const),
  ["partial", 0.5],
]);

/** Refuses a misspelt option, which plain JavaScript would pass over. */
export function requireOptions(given: unknown, known: readonly string[], call: string): void {
  const isObject = typeof given === "object" && given !== null;
  const unknown = isObject ? Object.keys(given).find((name) => !known.includes(name)) : undefined;
  if (isObject && unknown === undefined) return;
  const fault = isObject ? `takes no ${unknown}. It takes` : "takes an object, with";
  throw new InputError(`${call} ${fault}: ${known.join(", ")}.`);
}

export function textOf(value: unknown): string {
  let text: string;
  try {
    const plain = (_: string, held: unknown) => (typeof held === "bigint" ? String(held) : held);
    text =
      typeof value === "string" || value == null
        ? (value ?? "")
        : dumps(JSON.parse(JSON.stringify(value, plain)));
  } catch (error) {
    throw new InputError(`A record holds texts, or values that JSON can hold: ${messageOf(error)}`);
  }
  if (head(text, LONGEST_TEXT) !== text) {
    throw new InputError("A record's texts may have 4,000,000 characters each. Shorten this one.");
  }
  return encodable(text);
}

function scoreOf(outcome: unknown): number {
  const score = typeof outcome === "number" ? outcome : OUTCOMES.get(String(outcome).toLowerCase());
  if (score !== undefined && score >= 0 && score <= 1) return score;
  throw new InputError(
    `An outcome is success, failure, partial or a score from 0 to 1, not ${String(outcome)}.`,
  );
}

export function rowOf(task: Task): components["schemas"]["Task"] {
  requireOptions(task, FIELDS, "record");
  const { seconds = null, unit, bundle } = task;
  const [input, time] = [textOf(task.input), task.time ?? new Date()];
  if (!strip(input)) throw new InputError("A record needs an input.");
  if (!(time instanceof Date) || Number.isNaN(time.getTime())) {
    throw new InputError("time is a Date: when the task finished. Give how long it took as seconds.");
  }
  if (seconds !== null && !(Number.isFinite(seconds) && seconds >= 0)) {
    throw new InputError("seconds is how long the task took, and cannot be below 0.");
  }
  return {
    input,
    output: textOf(task.output),
    outcome: scoreOf(task.outcome),
    time: time.toISOString(),
    feedback: textOf(task.feedback),
    subtask: textOf(task.subtask),
    seconds,
    expected: textOf(task.expected) || null,
    ...(unit == null && bundle == null ? {} : { unit: unitText(unit), bundle: bundleDigest(bundle) }),
  };
}
