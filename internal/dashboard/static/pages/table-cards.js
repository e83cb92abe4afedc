import { h } from "../lib/dom.js";
import { briefCount, bytes, capital, count, plural } from "../lib/format.js";
import { barChart, chartFigures } from "../ui/chart.js";
import { badge, card, note, when } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { table } from "../ui/table.js";

/** @param {Api.TableReport} report */
export function sizesCard({ file_sizes, target_file_bytes, health }) {
  const target = note(`Target: ${bytes(target_file_bytes)}`);
  if (health.data_files === 0) return card("File sizes", target, empty("No data files", "The table is empty."));

  const classes = file_sizes.map((size, place) => {
    const next = file_sizes[place + 1];
    return { ...size, range: `${bytes(size.from_bytes)} ${next ? `to ${bytes(next.from_bytes)}` : "and over"}` };
  });
  const bars = classes.map((size, place) => ({
    value: size.files,
    title: `${size.range}: ${plural(size.files, "file")}`,
    tick: place % 2 === 1 ? bytes(size.from_bytes) : undefined,
    style: size.small ? "small" : "",
  }));
  const all = plural(health.data_files, "data file");
  const label = `Histogram of file sizes: ${count(health.small_files)} of ${all} are small`;
  const key = (/** @type {string} */ style, /** @type {string} */ text) =>
    h("li", {}, h("i", { class: `swatch ${style}` }), text);
  return card(
    "File sizes",
    target,
    barChart({ label, bars, height: 200, format: briefCount }),
    h("ul", { class: "legend" }, key("small", `Small: under ${bytes(target_file_bytes / 2)}`), key("", "Large enough")),
    chartFigures(
      table(
        "File sizes",
        [
          { title: "Size", style: "main", cell: (size) => size.range },
          { title: "Files", style: "number", cell: (size) => count(size.files) },
          { title: "Total", style: "number", cell: (size) => bytes(size.bytes) },
        ],
        classes,
        (size) => size.range,
      ),
    ),
  );
}

/** @param {Api.TableReport} report */
export function partitionsCard({ worst_partitions, partitions, health }) {
  if (health.grade === "blocked" && worst_partitions.length === 0) {
    return card("Worst partitions", null, empty("Not known", "No run can be planned while the table is blocked."));
  }
  const content = table(
    "Worst partitions",
    [
      {
        title: "Partition",
        style: "main",
        cell: (row) => h("span", { class: "name" }, row.partition || "The whole table"),
      },
      { title: "To rewrite", style: "number", cell: (row) => count(row.files_to_rewrite) },
      { title: "Data files", style: "number wide", cell: (row) => count(row.data_files) },
      { title: "Deletes", style: "number wide", cell: (row) => count(row.delete_files) },
      { title: "Size", style: "number", cell: (row) => bytes(row.bytes) },
    ],
    worst_partitions,
    (row) => row.partition,
  );
  return card(
    "Worst partitions",
    note(`${plural(partitions, "partition")} in all`),
    worst_partitions.length ? content : empty("No partition needs work", "An optimize would replace no file."),
  );
}

/** @param {Api.TableReport} report */
export function snapshotsCard({ snapshots, health }) {
  if (snapshots.length === 0) return card("Snapshots", null, empty("No snapshots", "Nothing has been written yet."));
  const content = table(
    "Snapshots",
    [
      {
        title: "Snapshot",
        style: "main",
        cell: (row) => [
          h(
            "div",
            { class: "row" },
            capital(row.operation),
            row.current && badge({ tone: "good", label: "Current" }),
            row.expirable && badge({ tone: "plain", label: "Past retention" }),
          ),
          note(row.snapshot_id),
        ],
      },
      { title: "Files", style: "number", cell: (row) => `+${count(row.files_added)} −${count(row.files_removed)}` },
      { title: "Added", style: "number wide", cell: (row) => bytes(row.bytes_added) },
      { title: "When", style: "number", cell: (row) => when(row.at) },
    ],
    snapshots,
    (row) => row.snapshot_id,
  );
  const shown = snapshots.length < health.snapshots && `The newest ${snapshots.length} of ${count(health.snapshots)}`;
  return card("Snapshots", note(shown), content);
}

/** @param {Api.TableReport} report */
export function rulesCard({ settings }) {
  if (settings.length === 0)
    return card("Rules", null, h("p", { class: "muted" }, "No rule or property applies, so the defaults hold."));
  const content = table(
    "Rules",
    [
      {
        title: "Setting",
        style: "main",
        cell: (row) => [row.name, note(row.rule ? `From the rule ${row.rule}` : "From the table's property")],
      },
      { title: "Value", style: "value", cell: (row) => h("code", {}, row.value) },
    ],
    settings,
    (row) => row.name,
  );
  return card("Rules", null, content);
}
