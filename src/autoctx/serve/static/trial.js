/** A trial on sealed cases, and what a person can do about a winner that is held. */

import { confirm } from "./actions.js";
import { path, post } from "./api.js";
import { chart, legend } from "./chart.js";
import { diff } from "./diff.js";
import { h } from "./dom.js";
import { capital, confidence, count, gain, whole } from "./format.js";
import { bar, button, card, change, disclosure, facts, notice, pill, prose, runLink, scenarioLink } from "./parts.js";

const MEANINGS = {
  promoted: "The trial confirmed the draft, and it was served.",
  held: "The draft won, and is not served yet.",
  rejected: "The draft won, and a person dropped it.",
  refused: "No gain was proven. That does not prove that there is none.",
  inconclusive: "The trial was cut short.",
  vetoed: "The draft failed a case that it has to pass.",
  superseded: "The draft won, and was not served.",
  running: "It ends when the whole interval clears the line, or when a win is out of reach.",
  unfinished: "It goes on when the run does.",
};

export const interval = ({ low, high }, { level, span }) =>
  `${confidence(level)} interval ${gain(low, span)} to ${gain(high, span)}`;

export const proof = (verdict) => verdict.pairs
  ? `${gain(verdict.effect, verdict.span)} (${interval(verdict, verdict)}) on ${count(verdict.pairs, verdict.live ? "live unit" : "sealed pair")}`
  : capital(verdict.reason);

export const outcome = (verdict) =>
  h("span.outcome", pill(verdict.decision), verdict.pairs > 0 && h("span.figure", gain(verdict.effect, verdict.span)));

/** One trial of several, in a few lines. */
export const tried = ({ trial: number, change: summary, verdict, whose, since }) => [
  change(summary),
  h("p.muted", `Trial ${number}, ${verdict ? `${verdict.decision}: ${proof(verdict)}${verdict.pairs ? `; ${verdict.reason}` : ""}` : "not finished"}.`),
  [whose, since].map((remark) => remark && h("p.muted", remark)),
];

export function trial(view, live) {
  const state = view.verdict?.decision ?? (live ? "running" : "unfinished"), latest = view.looks.at(-1);
  const pairs = `${whole(latest?.pairs ?? 0)} of at most ${count(view.planned, "pair")}`;
  const note = "The draft against the served bundle, on sealed cases. Only totals are shown.";
  return card({ title: `Trial ${view.id}`, note, aside: pill(state) },
    h("div.trial",
      h("div.verdict",
        latest && h("p", h("strong.effect", gain(latest.effect, view.span)), h("span.muted", interval(latest, view))),
        h("p", MEANINGS[state], state === "inconclusive" && view.state === "paused" ? " Resume the run with a higher cap to go on." : ""),
        view.verdict && h("p.muted", `${capital(view.verdict.reason)}.`),
        view.hold && state !== "held" && h("p.muted", `${capital(view.hold.description)}.`),
        view.remarks.map((remark) => notice("warn", remark)),
        view.planned > 0 && h("div.gauge", h("p.muted", pairs), bar((latest?.pairs ?? 0) / view.planned, "Pairs played"))),
      latest && h("div", narrowing(view))));
}

function narrowing(view) {
  // A study's axis is in percent, so that its ticks are round.
  const scaled = (d) => (view.span ? 100 * (2 ** (d * view.span) - 1) : d);
  const format = (value) => `${value > 0 ? "+" : value < 0 ? "−" : ""}${Math.abs(value)}${view.span ? "%" : ""}`;
  const marks = view.looks.map((look) => ({
    x: look.pairs, y: scaled(look.effect), low: scaled(look.low), high: scaled(look.high), look: "kept",
    label: `After ${look.pairs} pairs: ${gain(look.effect, view.span)}, ${interval(look, view)}`,
  }));
  const rule = { y: scaled(view.bar), label: view.bar < 0 ? "no worse" : view.bar > 0 ? "least gain" : "no gain" };
  const end = Math.ceil(marks.at(-1).x * 1.15);
  return [
    chart({ label: marks.at(-1).label, across: "Sealed pairs", end, format, line: marks, band: marks, marks, rule }),
    legend({ kept: "Mean gain", [marks.length > 1 ? "band" : "whisker"]: "Interval, valid at any stop" }),
  ];
}

const ask = (view, how, asked) => () => confirm({
  ...asked,
  body: () => [h("p", asked.text), diff(view.served, view.candidate)],
  async work() {
    const { verdict } = await post(path`/trials/${view.id}/${how}`);
    const fate = { promoted: "is now served", rejected: "is dropped", held: "is still held" }[verdict.decision] ?? "came too late, and is not served";
    return `The winner of trial ${view.id} ${fate}.`;
  },
});

export function held(view) {
  const { scenario, hold } = view, audited = hold.waits_for !== "audit";
  const approve = ask(view, "approve", {
    title: `Serve this change for ${scenario}?`, label: "Approve and serve",
    text: "Your agent gets it the next time that it loads its context. You can roll it back.",
  });
  const reject = ask(view, "reject", {
    title: `Drop this change for ${scenario}?`, label: "Reject and drop", look: "danger",
    text: "What is served stays. The draft drops the change below, or only those of its entries that the audit named. It keeps what it has learned since.",
  });
  const aside = h("div.actions", button("Reject", reject), audited && button("Approve", approve, "primary"));
  return card({ title: `${scenario} ${hold.status}`, tone: "attention", aside },
    change(view.change),
    facts(proof(view.verdict), view.verdict.live ? `live trial ${view.id}` : runLink(view.run_id, `trial ${view.id}`), scenarioLink(scenario)),
    audited ? h("p.muted", `${capital(hold.description)}.`) : [
      h("p.notice", { class: hold.findings.length ? "bad" : "warn" }, `${capital(hold.description)}.`),
      h("p.muted", "An approval never overrides an audit. ", prose(hold.advice)),
    ],
    disclosure(`held ${view.id}`, "Diff", () => diff(view.served, view.candidate)));
}
