import { button } from "../ui/parts.js";
import { openCleanup } from "./cleanup.js";
import { openOptimize } from "./optimize.js";

/**
 * The buttons for one table or, without a key, for the whole graph.
 * @param {Visit} visit
 * @param {string[]} actions What the actor may do to it.
 * @param {string} [key]
 */
export function runButtons(visit, actions, key) {
  if (!visit.session.operations) return null;
  const tables = key === undefined ? undefined : [key];
  const rest = tables ? "…" : " all…";
  return [
    actions.includes("reclaim") && button(`Clean up${rest}`, () => openCleanup(visit, tables)),
    actions.includes("maintain") && button(`Optimize${rest}`, () => openOptimize(visit, tables), { kind: "primary" }),
  ];
}
