import { asApiError } from "./api.js";
import { redraw } from "./screen.js";

/** Something that the user set off. While it is under way, a repeated click does nothing. */
export class Task {
  busy = false;
  /** @type {import("./api.js").ApiError | undefined} */
  error;

  /** @param {() => Promise<unknown>} work */
  async run(work) {
    if (this.busy) return;
    this.busy = true;
    this.error = undefined;
    redraw();
    try {
      await work();
    } catch (error) {
      this.error = asApiError(error);
    } finally {
      this.busy = false;
      redraw();
    }
  }
}
