// Decides what is on the screen, from the token, the session and the address.
import { connection, request } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { seesOperations } from "./lib/grants.js";
import { Poll } from "./lib/poll.js";
import { currentRoute, href, takeLinkedToken } from "./lib/routes.js";
import { mount, redraw } from "./lib/screen.js";
import { setToken, token, wellFormed } from "./lib/token.js";
import { operationPage } from "./pages/operation.js";
import { operationsPage } from "./pages/operations.js";
import { overviewPage } from "./pages/overview.js";
import { signInPage } from "./pages/sign-in.js";
import { tablePage } from "./pages/table.js";
import { focusContent, frame } from "./ui/frame.js";
import { empty, loaded } from "./ui/states.js";

const root = /** @type {Element} */ (document.getElementById("app"));

let signedIn = new AbortController();
let onPage = new AbortController();
/** @type {Api.Session | undefined} */
let session;
let visits = 0;

/** Ends the last page's polls and dialogs, and returns the signal for the next one's. */
function leavePage() {
  onPage.abort();
  onPage = new AbortController();
  return onPage.signal;
}

/** @param {string} value */
function changeToken(value) {
  signedIn.abort();
  signedIn = new AbortController();
  leavePage();
  session = undefined;
  setToken(value);
}

function signOut(why = "") {
  changeToken("");
  document.title = "Sign in · Graphkeep";
  mount(root, signInPage(why, signIn));
  document.getElementById("token")?.focus();
}

/**
 * The session is polled, so that a new policy shows, and so does a server that hangs.
 * @param {string} value
 */
function signIn(value) {
  changeToken(value);
  const poll = new Poll(signedIn.signal, loadSession, () => 10_000);
  mount(root, () =>
    frame(
      { section: "", key: "starting", signOut },
      loaded(poll, () => null),
    ),
  );
}

/** @param {AbortSignal} signal */
async function loadSession(signal) {
  /** @type {Api.Session} */
  const fresh = await request("session", { signal, timeoutMs: 10_000 });
  if (!signal.aborted && JSON.stringify(fresh) !== JSON.stringify(session)) {
    session = fresh;
    showPage(fresh);
  }
  return fresh;
}

/** @param {Api.Session} session */
function showPage(session) {
  const signal = leavePage();
  const { graph: named, section, subject, query } = currentRoute();
  const grants = session.graphs.find(({ graph_id }) => !named || graph_id === named);
  const visit = grants && { graph: grants.graph_id, session, grants, subject, query, signal };
  const page = visit ? pageOf(visit, section) : () => noGraph(session);
  visits += 1;
  const place = { session, visit, section, key: `visit ${visits}`, signOut };
  document.title = [subject || section, visit?.graph, "Graphkeep"].filter(Boolean).join(" · ");
  mount(root, () => frame(place, page()));
}

/** @param {Visit} visit @param {string} section @returns {View} */
function pageOf(visit, section) {
  const deadEnd = (/** @type {string} */ title, /** @type {string} */ text) => () =>
    empty(title, text, h("a", { href: href(visit.graph) }, "Go to the overview"));
  if (section === "") return overviewPage(visit);
  if (section === "tables" && visit.subject) return tablePage(visit);
  if (section !== "operations") return deadEnd("No such page", "The address may be mistyped.");
  if (!visit.session.operations) return deadEnd("No operations here", "This server runs none.");
  if (!seesOperations(visit)) return deadEnd("You may not see this", "Operations need the action maintain or reclaim.");
  return visit.subject ? operationPage(visit) : operationsPage(visit);
}

/** @param {Api.Session} session */
function noGraph({ graphs, actor }) {
  if (graphs.length === 0) {
    return empty("Nothing to show", `The policy gives ${actor} none of read, maintain and reclaim on any graph.`);
  }
  return empty(
    "No such graph",
    "It does not exist, or is not yours to see.",
    h("a", { href: href() }, "Go to the overview"),
  );
}

/** Reports whether the address was a link with a token. */
function followTokenLink() {
  const linked = takeLinkedToken();
  if (linked === undefined) return false;
  if (wellFormed(linked)) signIn(linked);
  else signOut("The link does not hold a valid token.");
  return true;
}

addEventListener("hashchange", () => {
  if (followTokenLink() || !session) return;
  // Arrow keys change a closed <select> one step at a time, so the picker keeps the focus.
  const picking = document.activeElement?.matches("nav select");
  showPage(session);
  scrollTo(0, 0);
  if (picking) document.querySelector("select")?.focus();
  else focusContent();
});
connection.addEventListener("lost", redraw);
connection.addEventListener("back", redraw);
connection.addEventListener("unauthorized", () => signOut("The server does not accept your token. Sign in again."));

if (!followTokenLink()) {
  if (token()) signIn(token());
  else signOut();
}
