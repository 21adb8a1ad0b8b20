// Downloads. Each lasts as long as its connection, so they are kept here, where leaving a page does not end them.

import { stream } from "./api.js";
import { fill, h, patch } from "./dom.js";
import * as format from "./format.js";
import { button, isNews, toast } from "./widgets.js";

// A browser opens only six connections to one server, and the pages need the others.
const MOST_AT_ONCE = 2;

const running = new Set();

/** For the Models page. It fires "pulled" when there is a new model. */
export const pullsList = h("div", { class: "pulls" });
/** For the sidebar. */
export const pullsSummary = h("a", { class: "pulling small", href: "#models", hidden: true });

function setProgress(bar, completed, total) {
  if (total > 0) bar.value = completed / total;
  else bar.removeAttribute("value");
}

function showSummary() {
  const sum = (member) => [...running].reduce((total, pull) => total + (pull.progress[member] ?? 0), 0);
  const bar = h("progress", { "aria-hidden": "true" });
  setProgress(bar, sum("completed"), sum("total"));
  patch(pullsSummary, `Pulling ${format.plural(running.size, "model")}`, bar);
  pullsSummary.hidden = running.size === 0;
}

class Pull {
  progress = {};
  #stage = null;
  #cancel = new AbortController();
  #status = h("span", { class: "quiet small" }, "Starting…");

  constructor(parameters) {
    const { source } = parameters;
    const cancel = button("Cancel", () => this.#cancel.abort(), {
      class: "slim danger",
      "aria-label": `Cancel ${source}`,
    });
    this.parameters = parameters;
    this.bar = h("progress", { "aria-label": source });
    this.element = h("div", { class: "pull" }, h("div", {}, h("strong", {}, source), this.#status, this.bar), cancel);
  }

  /** Resolves to whether it failed. */
  async run() {
    try {
      for await (const { progress, models } of stream("Pull", this.parameters, this.#cancel.signal)) {
        if (progress) this.#show(progress);
        else toast(`Pulled ${models.map(({ name }) => name).join(", ")}.`);
      }
      this.element.remove();
      pullsList.dispatchEvent(new Event("pulled"));
      return false;
    } catch (error) {
      if (isNews(error)) this.#fail(error);
      else this.element.remove();
      return isNews(error);
    }
  }

  /** It stays until it is dismissed, since its user may be on another page. */
  #fail(error) {
    const { source } = this.parameters;
    const message = error.message.includes(source) ? format.sentence(error.message) : `${source}: ${error.message}`;
    const dismiss = button("Dismiss", () => this.element.remove(), { class: "slim" });
    fill(this.element, h("p", { class: "notice bad", role: "alert" }, message), dismiss);
    if (!pullsList.isConnected) toast(message, "bad");
  }

  #show(progress) {
    const { status, file, completed, total } = progress;
    // A download that is resumed does not start at 0.
    if (status !== this.progress.status || file !== this.progress.file)
      this.#stage = { completed, time: performance.now() };
    this.progress = progress;

    const seconds = (performance.now() - this.#stage.time) / 1000;
    const rate = seconds >= 1 ? (completed - this.#stage.completed) / seconds : 0;
    fill(
      this.#status,
      [
        file ? `${status} ${file}` : status,
        total && `${format.bytes(completed)} of ${format.bytes(total)}`,
        rate > 0 && `${format.bytes(rate)}/s, ${format.duration(Math.ceil((total - completed) / rate) * 1e6)} left`,
      ]
        .filter(Boolean)
        .join(" · "),
    );
    setProgress(this.bar, completed, total);
    showSummary();
  }
}

export function startPull(parameters, onFailure) {
  if (running.size >= MOST_AT_ONCE)
    throw new Error(`the console pulls ${MOST_AT_ONCE} models at once; wait for one to end`);
  const pull = new Pull(parameters);
  running.add(pull);
  pullsList.append(pull.element);
  showSummary();
  pull.run().then((failed) => {
    running.delete(pull);
    showSummary();
    if (failed) onFailure();
  });
}

addEventListener("beforeunload", (event) => running.size > 0 && event.preventDefault());
