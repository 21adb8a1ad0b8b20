// The models that the caller may use. Admins also pull, unload and remove them.

import { call, repeat } from "./api.js";
import { fill, h } from "./dom.js";
import * as format from "./format.js";
import { pullsList, startPull } from "./pulls.js";
import { table } from "./table.js";
import { badge, button, card, dangerButton, field, form, heading, problems, twoLines } from "./widgets.js";

const POLL_MSEC = 5000;

function isLocal(model) {
  return !model.provider && !model.backends;
}

function describe(model) {
  const aliases = model.aliases.filter((alias) => alias !== "default");
  return [
    model.architecture,
    model.parameters && `${format.brief(model.parameters)} parameters`,
    model.quantization,
    model.capabilities.join(", "),
    aliases.length > 0 && `also called ${aliases.join(", ")}`,
  ]
    .filter(Boolean)
    .join(" · ");
}

function stateOf(model) {
  return [
    isLocal(model)
      ? badge(model.loaded ? "loaded" : "on disk", model.loaded && "good")
      : badge(model.backends ? "route" : "provider"),
    model.leaves_machine && badge("leaves the machine", "warn"),
    model.sealed && badge("sealed"),
  ];
}

function actionsOf(model, admin, change) {
  const { name } = model;
  const action = (verb, method, parameters) =>
    button(verb, () => change(method, { model: name, ...parameters }), {
      class: "slim",
      "aria-label": `${verb} ${name}`,
    });
  const consequence = model.in_place ? "Its files stay where they are." : "Its files are deleted, and its aliases go.";
  return [
    admin &&
      !model.isDefault &&
      model.capabilities.includes("completion") &&
      action("Make default", "SetAlias", { alias: "default" }),
    isLocal(model) && (model.loaded ? admin && action("Unload", "UnloadModel") : action("Load", "LoadModel")),
    admin && isLocal(model) && dangerButton("Remove", name, consequence, () => change("RemoveModel", { model: name })),
  ];
}

function pullCard() {
  function pull(values, element) {
    const { source, name, quantize } = values;
    // A slip can then be mended, unless the next pull is being typed.
    function refill() {
      if (Object.keys(values).some((key) => element.elements[key].value)) return;
      for (const [key, value] of Object.entries(values)) element.elements[key].value = value;
    }
    startPull({ source, name: name || undefined, quantize: quantize || undefined }, refill);
    element.reset();
  }
  const source = h("input", { name: "source", required: true, placeholder: "HuggingFaceTB/SmolLM2-135M-Instruct" });
  return card(
    "Pull from the Hub",
    null,
    form(
      pull,
      field("Repository, as OWNER/REPO[:QUANTIZATION]", source, { class: "wide" }),
      field("Call it", h("input", { name: "name", placeholder: "As on the Hub" })),
      field("Quantize to", h("input", { name: "quantize", placeholder: "Such as Q8_0" })),
      h("button", { class: "primary" }, "Pull"),
    ),
    pullsList,
  );
}

export function show(root, { caller, signal }) {
  const trouble = problems();
  const nameOf = (model) => [h("strong", {}, model.name), model.isDefault && badge("default", "info")];
  const list = table(
    [
      { title: "Name", class: "name", cell: (model) => twoLines(nameOf(model), describe(model)) },
      { title: "State", cell: stateOf },
      { title: "Size", class: "number", cell: (model) => format.bytes(model.size) },
      { title: "Context", class: "number", cell: (model) => format.count(model.context) },
      { class: "actions", cell: (model) => actionsOf(model, caller.admin, change) },
    ],
    (model) => model.name,
    caller.admin ? "There is no model yet. Pull one above." : "You may use no model yet. Ask an admin for a grant.",
  );

  function load() {
    return trouble.guard(async () => {
      const reply = await call("ListModels", {}, signal);
      list.update(reply.models.map((model) => ({ ...model, isDefault: model.name === reply.default })));
    });
  }

  async function change(method, parameters) {
    await call(method, parameters);
    await load();
  }

  fill(
    root,
    heading("Models", "The models that you may use."),
    trouble.element,
    caller.admin && pullCard(),
    card("Available", null, list.element),
  );
  pullsList.addEventListener("pulled", load, { signal });
  repeat(load, POLL_MSEC, signal);
}
