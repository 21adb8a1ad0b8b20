// Checks the audit log's chain and seals, and shows the report.

import { call } from "./api.js";
import { fill, h } from "./dom.js";
import * as format from "./format.js";
import { card, facts, field, form } from "./widgets.js";

const MOST_FILE_BYTES = 65536;

/** A control in which nothing was chosen gives a file without a name. */
async function readExport(file, command) {
  if (!file.name) return undefined;
  try {
    return JSON.parse(await file.slice(0, MOST_FILE_BYTES).text());
  } catch {
    throw new Error(`the file ${file.name} is not what 'llmctl audit ${command}' prints`);
  }
}

function verdict({ ok, fault, records }) {
  if (ok)
    return h(
      "p",
      { class: "notice good" },
      h("strong", {}, "The log is intact. "),
      `${format.plural(records, "record")} checked.`,
    );
  const place = fault.file && ` See ${fault.file}${fault.line ? `, line ${fault.line}` : ""}.`;
  return h(
    "p",
    { class: "notice bad" },
    h("strong", {}, "The log has a fault. "),
    format.sentence(fault.message),
    place,
  );
}

function details(report) {
  const witnesses = [
    report.with_head && "what llmd last wrote",
    report.with_key && "your key",
    report.with_checkpoint && "your checkpoint",
  ];
  const events = report.events.map((event) =>
    h("div", {}, `${event.kind} on ${format.moment(event.time)}, record ${event.seq}`),
  );
  return facts([
    ["Covers", report.first_time && `${format.moment(report.first_time)} to ${format.moment(report.last_time)}`],
    [
      "Sealed",
      report.sealed > 0 ? `Through record ${report.sealed}, by ${format.plural(report.seals, "seal")}` : "Nothing yet",
    ],
    ["Not sealed yet", format.plural(report.unsealed, "record")],
    ["Pruned", report.pruned > 0 ? `Through record ${report.pruned}` : undefined],
    ["Torn at the end", report.torn_bytes > 0 ? format.bytes(report.torn_bytes) : undefined],
    ["Compared with", witnesses.filter(Boolean).join(", ") || "nothing else"],
    ["First key", report.key && h("code", {}, report.key)],
    ["Crashes and outages", events.length > 0 ? events : undefined],
  ]);
}

export function verifyCard(signal) {
  const result = h("div", { class: "report", role: "status" });

  async function verify(files) {
    fill(result, h("p", { class: "quiet" }, "Checking every record…"));
    try {
      const parameters = {
        key: await readExport(files.key, "key"),
        checkpoint: await readExport(files.checkpoint, "checkpoint"),
      };
      const { report } = await call("VerifyAudit", parameters, signal);
      fill(result, verdict(report), details(report));
    } catch (error) {
      fill(result, h("p", { class: "notice bad" }, format.sentence(error.message)));
    }
  }

  return card(
    "Verification",
    null,
    form(
      verify,
      field("Exported key (optional)", h("input", { name: "key", type: "file" }), { class: "wide" }),
      field("Checkpoint (optional)", h("input", { name: "checkpoint", type: "file" }), { class: "wide" }),
      h("button", { class: "primary" }, "Verify"),
    ),
    result,
  );
}
