// Written by `make generate`. Do not edit.

export interface RunFlags {
  /** The most attempts on cases, the trial's included. */
  maxRollouts?: number | undefined;
  /** The most calls to models, your agent and your scorer. */
  maxCalls?: number | undefined;
  /** The most dollars. */
  maxUsd?: number | undefined;
  /** The most running time, summed over resumes. */
  maxMinutes?: number | undefined;
  /** The most calls in flight at once. Default: 4. */
  concurrency?: number | undefined;
  /** Dollars per million tokens. Repeatable. */
  price?: string | readonly string[] | undefined;
  /** Generations. Default: to a cap or a plateau. */
  gens?: number | undefined;
  /** The same seed gives the same search. */
  seed?: number | undefined;
  /** A name for this run. */
  runId?: string | undefined;
  /** Your word that the agent is the same, so that its earlier answers are reused. */
  agentVersion?: string | undefined;
  /** A command, module:function or URL; with --repo, a coding agent. Default: the competitor. */
  agent?: string | undefined;
  /** Seconds for one answer or score. Default: 120, 600 for a model, 900 with --repo. */
  timeout?: number | undefined;
  /** The most that a call of your agent costs, where the gateway cannot see it. */
  usdPerRollout?: number | undefined;
  /** See your agent's model calls, and put the prompts under test in them. Default: on. */
  gateway?: boolean | undefined;
  /** The draft gate. Default: backpressure. */
  gate?: string | undefined;
  /** Let the architect write tools. Default: in environments. */
  tools?: boolean | undefined;
  /** Which rows a bundle may quote. Default: auto, only those that add to what text achieves. */
  examples?: string | undefined;
  /** The scenario's name. Default: from the file's. */
  name?: string | undefined;
  /** What the agent reads. Repeatable. */
  input?: string | readonly string[] | undefined;
  /** The right answer. */
  expected?: string | undefined;
  /** Rows that belong together, such as one customer's. */
  group?: string | undefined;
  /** Marks rows that a promoted bundle has to pass. */
  mustPass?: string | undefined;
  /** Instructions, kept word for word. */
  prompt?: string | undefined;
  /** exact, strict, contains, number, json, f1, judge, module:function or a command. Default: chosen from the expected answers. */
  scorer?: string | undefined;
  /** What the judge looks for: a text, or a file, or a task spec. */
  rubric?: string | undefined;
  /** Each row is a task for a coding agent, in a scratch copy of this. */
  repo?: string | undefined;
  /** With --repo: exits 0 if the task is done. May hold {expected}. */
  check?: string | undefined;
  /** With --repo: files whose changes do not count, besides tests; !PATTERN exempts. Repeatable. */
  protect?: string | readonly string[] | undefined;
  /** With --repo: the bundle becomes this skill, and not AGENTS.md. */
  skill?: string | undefined;
  /** A prompt, tool description or skill that the loop may rewrite. Repeatable. */
  rewrite?: string | readonly string[] | undefined;
  /** Gets the output on stdin and as {file}. Unless it exits 0, the score is 0. */
  verifyCmd?: string | undefined;
  /** A model that takes the present one's place if it is cheaper and no worse. Repeatable. */
  tryModel?: string | readonly string[] | undefined;
  /** Look for shorter prompts that are no worse. */
  shorten?: boolean | undefined;
}

export interface ResumeFlags {
  /** The most attempts on cases, the trial's included. */
  maxRollouts?: number | undefined;
  /** The most calls to models, your agent and your scorer. */
  maxCalls?: number | undefined;
  /** The most dollars. */
  maxUsd?: number | undefined;
  /** The most running time, summed over resumes. */
  maxMinutes?: number | undefined;
  /** The most calls in flight at once. Default: 4. */
  concurrency?: number | undefined;
  /** Generations. Default: to a cap or a plateau. */
  gens?: number | undefined;
}
