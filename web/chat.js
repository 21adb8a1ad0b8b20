// A conversation. It is built once, so that it goes on while other pages are shown, and it is stored nowhere.

import { call, stream } from "./api.js";
import { fill, h, patch } from "./dom.js";
import * as format from "./format.js";
import { renderMarkdown } from "./markdown.js";
import { button, copyButton, field, heading, isNews, options, problems } from "./widgets.js";

const ENDINGS = { length: "Cut off at the token limit", filtered: "Stopped by a filter", cancelled: "Stopped" };
const NEAR_END_PIXELS = 80;

/** Each is {question, element, answer}. */
const turns = [];
let running = null;
let knownModels = [];

const picker = h("select", { "aria-label": "Model", onchange: showState });
const system = h("textarea", { name: "system", rows: 2, placeholder: "How the model should behave" });
const temperature = h("input", {
  name: "temperature",
  type: "number",
  min: 0,
  max: 2,
  step: "any",
  placeholder: "Default",
});
const maxTokens = h("input", { name: "max_tokens", type: "number", min: 1, placeholder: "No limit" });
const settings = h(
  "div",
  { class: "card fields", hidden: true },
  field("System prompt", system, { class: "wide" }),
  field("Temperature", temperature),
  field("Token limit", maxTokens),
);
const welcome = h("div", { class: "welcome" }, h("p", { class: "quiet" }, "Loading…"));
const transcript = h("div", { class: "transcript", role: "log", "aria-label": "Conversation" });
const scroller = h("div", { class: "conversation" }, welcome, transcript);
const input = h("textarea", {
  name: "message",
  rows: 1,
  "aria-label": "Message",
  placeholder: "Write a message",
  onkeydown,
});
const send = h("button", { class: "primary" }, "Send");
const destination = h("p", { class: "quiet small destination" });
const composer = h("form", { class: "composer", onsubmit }, input, send);

function keepingEndInView(change) {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PIXELS;
  change();
  if (atEnd) scroller.scrollTop = scroller.scrollHeight;
}

class Answer {
  text = "";
  reasoning = "";
  signature = "";
  #began = performance.now();
  #firstOutput = null;
  #frame = null;
  #thoughts = h("div", { dir: "auto" });
  #fold = h("details", { class: "reasoning", hidden: true }, h("summary", {}, "Reasoning"), this.#thoughts);
  #body = h("div", { class: "prose" });
  #footer = h("footer", { class: "quiet small" }, "Waiting for the model…");
  element = h("article", { class: "answer", "aria-busy": "true" }, this.#fold, this.#body, this.#footer);

  take(event) {
    if (event.type === "started") this.model = event.model;
    if (event.type === "signature") this.signature += event.signature;
    if (event.type === "done") this.done = event;
    if (event.type !== "text" && event.type !== "reasoning") return;
    this[event.type] += event.text;
    this.#firstOutput ??= performance.now();
    this.#frame ??= requestAnimationFrame(() => this.#draw(this.text ? "Writing…" : "Thinking…"));
  }

  end(error, again) {
    const failure = error && isNews(error) && h("p", { class: "notice bad" }, format.sentence(error.message));
    const notes = [this.model, ...(this.done ? this.#describe(this.done) : [!failure && ENDINGS.cancelled])];
    this.#draw([
      failure,
      h("span", {}, notes.filter(Boolean).join(" · ")),
      this.text && copyButton(() => this.text),
      button("Try again", again, { class: "slim again" }),
    ]);
    this.element.ariaBusy = null;
  }

  #describe({ usage, reason, cost }) {
    const cached = usage.cached_tokens > 0 ? ` (${format.count(usage.cached_tokens)} cached)` : "";
    const writingUsec = usage.output_usec || (performance.now() - this.#firstOutput) * 1000;
    return [
      `${format.count(usage.prompt_tokens)} in${cached}, ${format.count(usage.output_tokens)} out`,
      this.#firstOutput && usage.output_tokens > 1 && format.speed(usage.output_tokens, writingUsec),
      this.#firstOutput && `first token after ${format.duration((this.#firstOutput - this.#began) * 1000)}`,
      cost > 0 && `cost ${format.cost(cost)}`,
      ENDINGS[reason],
    ];
  }

  #draw(footer) {
    cancelAnimationFrame(this.#frame);
    this.#frame = null;
    keepingEndInView(() => {
      this.#fold.hidden = !this.reasoning;
      patch(this.#thoughts, this.reasoning.trim());
      patch(this.#body, renderMarkdown(this.text));
      patch(this.#footer, footer);
    });
  }
}

/** A question that got no answer is left out, since many templates insist that the roles take turns. */
function makeRequest(question) {
  const past = turns
    .filter(({ answer }) => answer.text)
    .flatMap(({ question: content, answer }) => {
      const signed = answer.signature ? { reasoning: answer.reasoning, signature: answer.signature } : {};
      return [
        { role: "user", content },
        { role: "assistant", content: answer.text, ...signed },
      ];
    });
  const opening = system.value.trim() ? [{ role: "system", content: system.value }] : [];
  const numberIn = (control) => (control.value === "" ? undefined : Number(control.value));
  return {
    model: picker.value,
    messages: [...opening, ...past, { role: "user", content: question }],
    temperature: numberIn(temperature),
    max_tokens: numberIn(maxTokens),
    class: "interactive",
  };
}

function askAgain() {
  if (running) return;
  const { question, element } = turns.pop();
  element.remove();
  input.focus();
  ask(question);
}

async function ask(question) {
  const request = makeRequest(question);
  const answer = new Answer();
  const element = h("div", { class: "turn" }, h("p", { class: "question", dir: "auto" }, question), answer.element);
  let failure = null;

  turns.push({ question, element, answer });
  transcript.append(element);
  running = new AbortController();
  showState();
  scroller.scrollTop = scroller.scrollHeight;
  try {
    for await (const { event } of stream("Submit", { request }, running.signal)) answer.take(event);
  } catch (error) {
    failure = error;
  }
  running = null;
  answer.end(failure, askAgain);
  showState();
}

function onsubmit(event) {
  event.preventDefault();
  if (running) {
    running.abort();
  } else if (input.value.trim() && picker.value) {
    ask(input.value);
    input.value = "";
    input.focus();
  }
}

/** An input method uses Enter to choose a word. */
function onkeydown(event) {
  if (event.key === "Escape") running?.abort();
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!running) composer.requestSubmit();
}

function startOver() {
  running?.abort();
  turns.length = 0;
  fill(transcript);
  showState();
  input.focus();
}

function showState() {
  const model = knownModels.find(({ name }) => name === picker.value);
  const where = model?.leaves_machine ? "This model’s prompts leave the machine." : "This model runs on this machine.";
  welcome.hidden = turns.length > 0;
  send.disabled = !model && !running;
  patch(send, running ? "Stop" : "Send");
  patch(destination, model && `${where} Enter sends, and Shift+Enter starts a new line.`);
}

function showWelcome(caller) {
  const advice = caller.admin
    ? h("a", { href: "#models" }, "Pull one from the Hub.")
    : `An admin can run: llmctl grant user ${caller.user} MODEL`;
  fill(
    welcome,
    knownModels.length > 0
      ? [
          h("h2", {}, "Ask anything"),
          h("p", { class: "quiet" }, "The conversation stays in this tab, until you reload it."),
        ]
      : [h("h2", {}, "You have no model to chat with"), h("p", { class: "quiet" }, advice)],
  );
}

async function loadModels(caller, signal) {
  const reply = await call("ListModels", {}, signal);
  knownModels = reply.models.filter(({ capabilities }) => capabilities.includes("completion"));
  const names = knownModels.map(({ name }) => name);
  const chosen = [picker.value, reply.default, names[0]].find((name) => names.includes(name));
  fill(picker, options(names.map((name) => [name, name]))).value = chosen;
  picker.hidden = names.length === 0;
  showWelcome(caller);
  showState();
}

export function show(root, { caller, signal }) {
  const trouble = problems();
  const flip = () => toggle.setAttribute("aria-expanded", String(!settings.toggleAttribute("hidden")));
  const toggle = button("Settings", flip, { "aria-expanded": String(!settings.hidden) });

  fill(
    root,
    heading("Chat", "Your rules, quotas and filters apply here too.", picker, toggle, button("New chat", startOver)),
    trouble.element,
    settings,
    scroller,
    h("div", {}, composer, destination),
  );
  scroller.scrollTop = scroller.scrollHeight;
  showState();
  input.focus();
  trouble.guard(() => loadModels(caller, signal));
}
