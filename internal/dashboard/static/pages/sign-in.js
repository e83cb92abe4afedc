import { ApiError, request } from "../lib/api.js";
import { h, submitted } from "../lib/dom.js";
import { Task } from "../lib/task.js";
import { wellFormed } from "../lib/token.js";
import { explain, notice } from "../ui/states.js";

/**
 * @param {string} why Why the user is here again, if they are.
 * @param {(token: string) => void} accept
 * @returns {View}
 */
export function signInPage(why, accept) {
  const task = new Task();
  const signIn = (/** @type {FormData} */ fields) =>
    task.run(async () => {
      const bearer = String(fields.get("token")).trim();
      if (!wellFormed(bearer)) throw new ApiError("bad_request", "a token is printable ASCII, without spaces", false);
      await request("session", { bearer, timeoutMs: 15_000 });
      accept(bearer);
    });
  const problem = () => {
    if (!task.error) return why;
    return (task.error.code === "unauthorized" ? "The server does not accept this token. " : "") + explain(task.error);
  };
  return () =>
    h(
      "main",
      { class: "sign-in", "data-key": "sign-in" },
      h(
        "form",
        { class: "card", onsubmit: submitted(signIn) },
        h("img", { src: "icon.svg", alt: "", width: 40, height: 40 }),
        h(
          "div",
          {},
          h("h1", {}, "Sign in to Graphkeep"),
          h("p", { class: "muted" }, "Use the same token as for the API."),
        ),
        problem() && h("div", { role: "alert" }, notice("bad", problem())),
        h(
          "div",
          { class: "field" },
          h("label", { for: "token" }, "Bearer token"),
          h("input", { id: "token", name: "token", type: "password", required: true, autocomplete: "off" }),
          h("p", { class: "note" }, "It stays in this tab, and is sent only to this server."),
        ),
        h("button", { class: "button primary", "aria-disabled": task.busy && "true" }, "Sign in"),
      ),
    );
}
