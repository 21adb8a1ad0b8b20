// What has been used, by day and by whom, and what the quotas leave.

import { call } from "./api.js";
import { fill, h } from "./dom.js";
import * as format from "./format.js";
import { latencyCard } from "./latency.js";
import { plot } from "./plot.js";
import { table } from "./table.js";
import { card, heading, problems, select, showFigures } from "./widgets.js";

const DAY_MSEC = 86400e3;
const MOST_ROWS = 50;
const SUMS = ["requests", "prompt_tokens", "cached_tokens", "output_tokens", "cost"];
const MEASURES = {
  tokens: { unit: "tokens a day, in and out", of: (sum) => sum.prompt_tokens + sum.output_tokens },
  output: { unit: "output tokens a day", of: (sum) => sum.output_tokens },
  requests: { unit: "requests a day", of: (sum) => sum.requests },
  cost: { unit: "cost a day", of: (sum) => sum.cost, format: format.cost, exact: format.cost, leastStep: 0.0001 },
};

function addUp(rows) {
  return Object.fromEntries(SUMS.map((name) => [name, rows.reduce((sum, row) => sum + row[name], 0)]));
}

/** The largest first. */
function groupRows(rows, by, measure) {
  const groups = [...Map.groupBy(rows, (row) => row[by])];
  const total = measure.of(addUp(rows));
  const describe = ([key, members]) => ({
    key,
    name: key || `No ${by}`,
    members,
    ...addUp(members),
    share: total && measure.of(addUp(members)) / total,
  });
  return groups.map(describe).sort((a, b) => b.share - a.share);
}

function makeSeries(groups, days, measure) {
  return groups.map(({ name, members }) => {
    const byDay = Map.groupBy(members, (row) => row.day);
    return { name, values: days.map((day) => measure.of(addUp(byDay.get(day) ?? []))) };
  });
}

function makeFigures(total, nDays) {
  const cached = total.prompt_tokens && total.cached_tokens / total.prompt_tokens;
  return [
    ["Requests", format.count(total.requests), `in ${nDays} days`],
    ["Tokens in", format.brief(total.prompt_tokens), `${format.percent(cached)} from the cache`],
    [
      "Tokens out",
      format.brief(total.output_tokens),
      `${format.count(total.output_tokens / (total.requests || 1))} a request`,
    ],
    ["Cost", format.cost(total.cost), "at the prices in llmd.conf"],
  ];
}

function shareBar(share, label) {
  return h("span", { class: "share" }, h("progress", { value: share, "aria-label": label }), format.percent(share));
}

function groupsTable() {
  const number = (title, member, show = format.count) => ({ title, class: "number", cell: (row) => show(row[member]) });
  return table(
    [
      { title: "Name", class: "name", cell: (row) => row.name },
      { title: "Share", cell: (row) => shareBar(row.share, "Share") },
      number("Requests", "requests"),
      number("In", "prompt_tokens"),
      number("Cached", "cached_tokens"),
      number("Out", "output_tokens"),
      number("Cost", "cost", format.cost),
    ],
    (row) => row.key,
    "",
  );
}

function quotasTable() {
  const amount = (row, value) => (row.setting.startsWith("cost") ? format.cost : format.count)(value);
  return table(
    [
      { title: "Quota", cell: (row) => row.quota },
      { title: "Limit", cell: (row) => row.setting.replaceAll("_", " ") },
      { title: "For", class: "name", cell: (row) => row.user ?? "everyone together" },
      { title: "Used", cell: (row) => shareBar(row.limit ? 1 - row.left / row.limit : 1, "Used") },
      { title: "Left", class: "number", cell: (row) => `${amount(row, row.left)} of ${amount(row, row.limit)}` },
      { title: "Resets in", class: "number", cell: (row) => format.duration(row.resets_in && row.resets_in * 1e6) },
    ],
    (row) => JSON.stringify([row.quota, row.setting, row.user]),
    "No quota applies.",
  );
}

/** Days are those of llmd's calendar, so it is asked which one is today. */
async function fetchUsage(nDays, by, signal) {
  const { until } = await call("GetUsage", {}, signal);
  const dayAt = (_, index) => new Date(Date.parse(until) - (nDays - 1 - index) * DAY_MSEC).toISOString().slice(0, 10);
  const days = Array.from({ length: nDays }, dayAt);
  const { usage } = await call("GetUsage", { by: ["day", by], since: days[0], until }, signal);
  return { days, usage };
}

export function show(root, { caller, signal }) {
  const [trouble, quotaTrouble] = [problems(), problems()];
  const figures = h("dl", { class: "tiles" });
  const daily = plot({ marks: "bars", ifEmpty: "Nothing was used in these days." }, signal);
  const [groups, quotas] = [groupsTable(), quotasTable()];
  // Quotas can fail alone, while a cluster's Redis is away.
  const onchange = () => Promise.all([trouble.guard(load), quotaTrouble.guard(loadQuotas)]);
  const groupings = ["model", ...(caller.admin ? ["user"] : []), "program", "project"];
  const period = select(
    { "aria-label": "Period", onchange },
    [7, 30, 90].map((days) => [days, `Last ${days} days`]),
  );
  const grouping = select(
    { "aria-label": "Group by", onchange },
    groupings.map((name) => [name, `By ${name}`]),
  );
  const measuring = select({ "aria-label": "Measure", onchange }, [
    ["tokens", "All tokens"],
    ["output", "Output tokens"],
    ["requests", "Requests"],
    ["cost", "Cost"],
  ]);
  let latest = 0;

  async function load() {
    const [mine, by, measure] = [++latest, grouping.value, MEASURES[measuring.value]];
    const { days, usage } = await fetchUsage(Number(period.value), by, signal);
    if (mine !== latest) return;

    const grouped = groupRows(usage, by, measure);
    const series = makeSeries(grouped, days, measure);
    showFigures(figures, makeFigures(addUp(usage), days.length));
    daily.update({
      title: "Usage",
      format: format.brief,
      exact: format.count,
      ...measure,
      labels: days.map(format.day),
      series,
    });
    groups.update(grouped.slice(0, MOST_ROWS));
  }

  async function loadQuotas() {
    quotas.update((await call("ListQuotas", {}, signal)).allowances);
  }

  fill(
    root,
    heading(
      "Usage",
      caller.admin ? "What everybody has used on this machine." : "What you have used on this machine.",
      period,
    ),
    trouble.element,
    figures,
    card("By day", [measuring, grouping], daily.element, groups.element),
    latencyCard(signal),
    card("Quotas", null, quotaTrouble.element, quotas.element),
  );
  onchange();
}
