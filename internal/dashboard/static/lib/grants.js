// These decide only what is shown. The server checks every request itself.

/** @param {Visit} visit */
export function seesHealth({ grants }) {
  return grants.actions.includes("read");
}

/** @param {Visit} visit */
export function seesOperations({ session, grants }) {
  return session.operations && grants.actions.some((action) => action === "maintain" || action === "reclaim");
}

/** @param {Visit} visit */
export function seesAutopilot({ session, grants }) {
  return session.operations && grants.actions.some((action) => action === "read" || action === "maintain");
}

/**
 * Reports whether the actor may run something on the whole graph.
 * @param {Visit} visit @param {string} action
 */
export function mayRun({ session, grants }, action) {
  return session.operations && grants.whole_actions.includes(action);
}
