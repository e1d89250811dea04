// What an asset runs, and training, comparing and deploying what it could run.

import { assetLink } from "./address.js";
import { call } from "./api.js";
import { attempt, button, confirm } from "./controls.js";
import { each, fill, h, redraw, table } from "./dom.js";
import { ask, command, findAsset, live, watch } from "./live.js";
import { differingCount } from "./marks.js";
import { counted, figure, utc, withAdvice } from "./words.js";

const VERDICTS = {
  better: ["ok", "compared better"],
  same: ["ok", "compared the same"],
  worse: ["alarm", "compared worse"],
  unknown: ["warning", "not compared"],
};

export async function show(body, signal, subject) {
  const { gateway, asset } = subject;
  const [running, differences, training, list] = [h("p"), h(""), h("span.hint"), h("")];
  const quick = h("input", { type: "checkbox" });
  const quickly = h("label.inline", quick, "Quick: no search, short training");
  let listing = await call("models", subject);
  let runningId = findAsset(subject).status?.model;
  const baseline = h("span");
  const bar = h(
    ".bar",
    h("h2", "On this workstation"),
    training,
    h("span.bar.last", quickly, baseline),
  );
  fill(body, h("h2", "On the gateway"), h(".card.model", running, differences), bar, list);

  const train = (parent) => ask("train", { ...subject, parent, quick: quick.checked });
  const named = (id) => {
    const model = listing.models.find(({ ids }) => ids.includes(id));
    return model ? `${model.name} (${id})` : id;
  };

  async function rollBack(previous) {
    const effect = h("p", `${asset} goes back to model ${named(previous)}.`);
    const lost = listing.models.find(({ ids }) => ids.includes(previous))?.lost ?? [];
    const loss = lost.length > 0 && h("p.state.warning", `It cannot name ${lost.join(", ")}.`);
    if (await confirm(`Roll back ${asset}`, "Roll back", effect, loss)) {
      await command(gateway, { do: "rollback", asset, to: previous });
    }
  }

  async function deploy(name) {
    await reload(); // what it loses depends on what runs now
    const model = listing.models.find((one) => one.name === name);
    const agreement = (text) =>
      h("label.inline", h("input", { type: "checkbox", required: true }), text);
    const { lost, needs_force: force } = model;
    const body = [
      h("p", `${name} will decide the state and the alarms of ${gateway}/${asset}.`),
      drawAssurance(model),
      model.comparison && h("p", model.comparison_note || model.retrained?.advice),
      lost.length > 0 &&
        agreement(`Lose the fault classes ${lost.join(", ")}, which it cannot name`),
      force && agreement("Force it, although it compared worse"),
    ];
    if (await confirm(`Deploy to ${asset}`, "Deploy", body)) {
      await ask("deploy", { ...subject, model: name, force });
    }
  }

  function drawRunning({ isLive, model, origin, previous, shadow }) {
    const disabled = !isLive;
    const endShadow = () => command(gateway, { do: "rollback", asset, shadow: true });
    return h(
      "span.bar",
      model && h("strong", named(model)),
      h(
        "span",
        origin?.replace(/\b[0-9a-f]{12}\b/, named) ??
          "Not known: nothing has been heard of this asset.",
      ),
      origin && !isLive && h("span.state.dead", "last known"),
      h("span.spacer"),
      shadow && button("End shadow", endShadow, { disabled }),
      previous && button("Roll back…", () => rollBack(previous), { disabled }),
    );
  }

  function drawShadow(shadow) {
    const rows = Object.entries(shadow.differing).map(([change, count]) =>
      h("tr", h("td.wrap", change.replace(" -> ", " → ")), h("td", count)),
    );
    const tally = `differs in ${differingCount(shadow)} of ${shadow.compared} diagnoses`;
    return [
      h("p", "Shadow ", h("strong", named(shadow.model)), ` ${tally}.`),
      rows.length > 0 && table(["Live → shadow", "Diagnoses"], rows),
    ];
  }

  /** An event of another asset, or of none, has only the name of its group. */
  function eventLink(group) {
    if (!Object.hasOwn(listing.events, group)) return group;
    const { id, time } = listing.events[group];
    return h("a", { href: assetLink(subject, "captures", { event: id }) }, utc(time));
  }

  function drawModel(model, now) {
    const { name, ids, classes, comparison, problem } = model;
    if (problem) return h(".card.model", h("h3", name), h("p.failed", problem));
    const [tone, verdict] = VERDICTS[comparison] ?? [];
    const isRunning = ids.includes(now.model);
    const isShadow = ids.includes(now.shadow);
    const shadow = () => ask("deploy", { ...subject, model: name, shadow: true });
    const cannotSend = now.isBusy || !now.isLive || isRunning;
    return h(
      "article.card.model",
      { key: name, ariaLabel: name },
      h(
        ".bar",
        h("h3", name),
        isRunning && h("span.mark.running", "running"),
        isShadow && h("span.mark.shadow", "shadow"),
        verdict && h("span.state", { class: tone }, verdict),
        h("span.hint", utc(model.trained_ms)),
        h(
          "span.bar.last",
          model.has_report && button("Report", () => showReport(name)),
          button("Retrain", () => train(name), { disabled: now.isBusy }),
          button("Build", () => ask("build", { model: name }), { disabled: now.isBusy }),
          button("Run as shadow", shadow, { disabled: cannotSend || isShadow }),
          button("Deploy…", () => deploy(name), { disabled: cannotSend }),
        ),
      ),
      h(
        ".marks",
        model.baseline && h("span.hint", "A baseline: it tells normal from unfamiliar."),
        classes.map((one) =>
          h("span.mark", one, model.unvalidated.includes(one) && " (unvalidated)"),
        ),
      ),
      drawAssurance(model),
      model.comparison_note
        ? h("p", model.comparison_note)
        : model.retrained && drawComparison(model.retrained, model.origin, eventLink),
    );
  }

  function draw() {
    const { isLive, status } = findAsset(subject);
    const { model, origin, previous, shadow } = status ?? {};
    if (model !== runningId) attempt(reload);
    runningId = model;
    const isBusy = live.job?.outcome === "running";
    const now = { isLive, isBusy, model, origin, previous, shadow: shadow?.model };
    redraw(running, drawRunning(now));
    redraw(differences, shadow && drawShadow(shadow));
    const { normal, normal_count, labelled_count, folder } = listing;
    const labelled = counted(labelled_count, "capture");
    redraw(training, `${labelled} labelled, ${normal_count} of them ${normal}`);
    const disabled = isBusy || !normal_count;
    redraw(
      baseline,
      button("Train a baseline", () => train(null), { disabled }),
    );
    const advice = `Label healthy captures ${normal} and train a baseline, or copy one there.`;
    redraw(
      list,
      listing.models.length
        ? listing.models.map((one) => drawModel(one, now))
        : h("p.card.empty", `The folder ${folder} has no model for this kind of asset. ${advice}`),
    );
  }

  async function reload() {
    listing = await call("models", subject);
    if (!signal.aborted) draw();
  }

  live.addEventListener("outdated", () => attempt(reload), { signal });
  watch(signal, draw);
}

/** An empty sandbox gives the report no script, and no access to this page or its token. */
async function showReport(name) {
  const srcdoc = await call("report", { model: name });
  const close = h("button", { onclick: () => dialog.close() }, "Close");
  const dialog = h(
    "dialog.report",
    { onclose: () => dialog.remove() },
    h(".bar", h("h2", name), h("span.spacer"), close),
    h("iframe", { sandbox: "", title: "Report", srcdoc }),
  );
  document.body.append(dialog);
  dialog.showModal();
}

function drawAssurance({ assurance: { verdict, warnings } }) {
  const items = each("li", warnings.map(withAdvice));
  return [verdict && h("p", h("strong", verdict)), items.length > 0 && h("ul.warnings", items)];
}

function drawComparison(retrained, origin, eventLink) {
  const { advice, events, running, candidate, new_captures, relabelled, forgotten } = retrained;
  const changes = [
    `Learned ${counted(new_captures, "new capture")}${origin ? ` on top of ${origin.parent}` : ""}`,
    relabelled && `relabelled ${relabelled}`,
    forgotten && `took out ${forgotten}`,
  ];
  const summary = h("p", `${changes.filter(Boolean).join(", ")}. ${advice}`);
  if (!running) return summary;
  const row = (...cells) => h("tr", each("td", cells));
  const percent = (share) => `${figure(100 * share)}%`;
  const rival = origin?.rival ?? "running";
  const totals = [
    [rival, running],
    ["candidate", candidate],
  ].map(([name, own]) =>
    row(name, percent(own.false_alarms), percent(own.misses), figure(own.cost)),
  );
  const byEvent = events.map((one) =>
    row(eventLink(one.event), one.label, figure(one.running), figure(one.candidate)),
  );
  const title = `On ${counted(events.length, "held-out event")}`;
  return [
    summary,
    table([title, "False alarms", "Misses", "Mistake cost"], totals),
    h(
      "details",
      h("summary", "Each event"),
      h(
        ".scroll",
        { tabIndex: 0 },
        table(["Event", "Label", `Cost: ${rival}`, "Cost: candidate"], byEvent),
      ),
    ),
  ];
}
