import { runButtons } from "../actions/buttons.js";
import { h } from "../lib/dom.js";
import { seesAutopilot, seesHealth, seesOperations } from "../lib/grants.js";
import { pageHead } from "../ui/parts.js";
import { notice } from "../ui/states.js";
import { autopilotCard } from "./overview-autopilot.js";
import { healthCards } from "./overview-health.js";
import { savingsCard } from "./overview-savings.js";

/** @param {Visit} visit @returns {View} */
export function overviewPage(visit) {
  const { graph, grants, session } = visit;
  const health = seesHealth(visit) ? healthCards(visit) : undefined;
  const savings = seesOperations(visit) ? savingsCard(visit) : undefined;
  const autopilot = seesAutopilot(visit) ? autopilotCard(visit) : undefined;
  return () => [
    pageHead({
      title: graph,
      below: [grants.attached ? "Attached catalog" : "Graph", health?.freshness()],
      actions: runButtons(visit, grants.whole_actions),
    }),
    !session.operations &&
      notice("info", "This server runs no operations: its operation routes are off, or its root is a standalone one."),
    health ? health.totals() : notice("info", "Your token may not read tables, so their health is not shown."),
    (savings || autopilot) && h("div", { class: "columns" }, savings?.(), autopilot?.()),
    health?.tables(),
  ];
}
