/** The view of one generation: its change, the analysis behind it, and its attempts on learn cases. */

import { answers, nameOf, showAnalysed } from "./answers.js";
import { path } from "./api.js";
import { diff } from "./diff.js";
import { h } from "./dom.js";
import { capital, count, score, whole } from "./format.js";
import { remember, use } from "./live.js";
import { card, heading, link, loaded, pill, runLink, scenarioLink } from "./parts.js";
import { replay } from "./replay.js";
import { stored } from "./storage.js";

export function generation(id, number) {
  const route = path`/runs/${id}/generations/${number}`;
  return loaded(use(route, { live: true, final: (view) => !view.last }), (view) => {
    const row = view.generation;
    return [
      top(view),
      view.game && view.attempts.length > 0 && matches(view, route),
      row.child && card({ title: "The change", note: `${capital(row.reason)}.` }, diff(row.parent, row.child)),
      row.analysis && card({ title: "Analysis", note: "Of the parent's failures, before anything was proposed." }, analysis(row.analysis),
        showAnalysed(view, route)),
      answers(view, route),
    ];
  });
}

function top({ scenario, generation: row, last }) {
  const number = row.generation_index;
  const step = (label, to) => link(path`/runs/${row.run_id}/generations/${to}`, label);
  const round = row.child && `better on ${row.wins}, worse on ${row.losses} of ${count(row.cases, "case")}`;
  const scores = row.child ? `${score(row.parent_score)} → ${score(row.mean_score)}${row.replayed ? " (estimated)" : ""}` : score(row.mean_score);
  return heading({
    trail: [scenarioLink(scenario), runLink(row.run_id)],
    title: `Generation ${number}`,
    badge: pill({ advance: "kept", rollback: "rolled back", skip: "no change" }[row.gate_decision]),
    facts: [row.figures.replace("->", "→") || `Score ${scores}`, round || row.reason, `Elo ${whole(row.elo)}`, row.proposer && `by ${row.proposer}`],
    actions: h("nav.pager", { "aria-label": "Generations" }, number > 1 && step("← Previous", number - 1), !last && step("Next →", number + 1)),
  });
}

/** Of its Markdown only headings and bullets are read, and the rest stays text. */
const analysis = (text) => text.split(/^## /m).filter((part) => part.trim()).map((part) => {
  const [title, ...items] = part.trim().split(/\n+- /);
  return [h("h3", title), h("ul.bullets", items.map((item) => h("li", item)))];
});

function matches({ attempts, game, generation: row }, route) {
  const key = `match ${route}`, chosen = Math.min(stored(key, 1), attempts.length);
  const onchange = (event) => remember(key, Number(event.target.value));
  const options = attempts.map((played, i) =>
    h("option", { selected: i + 1 === chosen, value: String(i + 1) }, `${nameOf(played.case)}: ${score(played.outcome.score)}`));
  return card({ title: "Replay", note: attempts[chosen - 1].outcome.feedback, aside: h("select", { "aria-label": "Match", onchange }, options) },
    replay(`${route}/replays/${chosen}`, game, row.child ?? row.parent));
}
