import { connection } from "../lib/api.js";
import { fieldValue, h } from "../lib/dom.js";
import { dateTime } from "../lib/format.js";
import { seesOperations } from "../lib/grants.js";
import { href } from "../lib/routes.js";
import { button, select } from "./parts.js";
import { notice } from "./states.js";

export function focusContent() {
  document.querySelector("main")?.focus({ preventScroll: true });
}

/**
 * What surrounds every page of someone who is signed in.
 * @param {{session?: Api.Session, visit?: Visit, section: string, key: string, signOut: () => void}} place
 * @param {Child} content
 */
export function frame({ session, visit, section, key, signOut }, content) {
  const skip = (/** @type {Event} */ event) => {
    // The fragment is the route, so the link must not change it.
    event.preventDefault();
    focusContent();
  };
  return [
    h("a", { class: "skip button", href: "#content", onclick: skip }, "Skip to the content"),
    h(
      "header",
      {},
      h(
        "div",
        { class: "bar" },
        h("span", { class: "brand" }, h("img", { src: "icon.svg", alt: "", width: 26, height: 26 }), "Graphkeep"),
        h("nav", { "aria-label": "Pages" }, visit && [tabs(visit, section), graphPicker(visit, section)]),
        h(
          "div",
          { class: "actor" },
          h("span", { class: "muted" }, session?.actor),
          button("Sign out", signOut, { kind: "quiet" }),
        ),
      ),
    ),
    h("div", { class: "banner", role: "alert" }, connection.lost && outage()),
    h("main", { id: "content", class: "stack", tabindex: -1, "data-key": key }, content),
  ];
}

/** @param {Visit} visit @param {string} section */
function tabs(visit, section) {
  const inOperations = section === "operations";
  return [
    h("a", { href: href(visit.graph), "aria-current": !inOperations && "page" }, "Overview"),
    seesOperations(visit) &&
      h("a", { href: href(visit.graph, "operations"), "aria-current": inOperations && "page" }, "Operations"),
  ];
}

/** @param {Visit} visit @param {string} section */
function graphPicker({ session, graph }, section) {
  if (session.graphs.length < 2) return null;
  const names = session.graphs.map(({ graph_id }) => /** @type {[string, string]} */ ([graph_id, graph_id]));
  const picker = select("Graph", names, graph, (event) => {
    location.hash = section === "operations" ? href(fieldValue(event), section) : href(fieldValue(event));
  });
  // A <select> that the user has changed ignores its markup, so Back needs a new one.
  picker.setAttribute("data-key", graph);
  return picker;
}

function outage() {
  const since = connection.lastAnswerAt > 0 && `What you see is from ${dateTime(connection.lastAnswerAt)}. `;
  return notice("warn", h("strong", {}, "The server is not answering. "), since, "This page keeps trying.");
}
