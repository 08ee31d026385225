// The page of `verify`: the verdict, the fault if there is one, and each output's error beside its tolerance.

const { fault, trials } = report;
const STYLES = { passed: "good", refused: "warn", failed: "bad" };
const SHOWN_OUTPUTS = 100;

function faultSection() {
  const row = (label, content) => content && html("tr", html("th", label), html("td.wraps", content));
  const mono = (text) => text && html("span.mono", text);
  return section(
    [html("span.badge.bad", fault.kind), ` in the trial “${fault.trial}”`],
    html(
      "table",
      { id: "fault" },
      row("First bad node", fault.node !== null && html("b.mono", fault.source)),
      row("At that node", mono(fault.at_node?.summary)),
      row("At the output", mono(fault.at_output.summary)),
      row(fault.only_when_fused ? "Shown, only when fused, by" : "Shown by", fault.nodes && html("div.tall", lines(fault.nodes))),
      row("Saved as", fault.model && lines([fault.model, fault.inputs])),
      row("To see it again", mono(fault.command?.join(" "))),
      row("Not saved", fault.unsaved),
      row("Note", fault.note),
    ),
  );
}

/** The share of its tolerance that the worst element uses. */
function shareUsed({ worst, ok }) {
  if (!worst || worst.actual === worst.expected) return ok ? 0 : Infinity;
  const share = Math.abs(worst.actual - worst.expected) / worst.tolerance;
  return Number.isNaN(share) ? Infinity : share;
}

function outputRow(output) {
  const share = shareUsed(output);
  return [
    html("td.mono", output.name),
    html("td.mono", typeText(output)),
    number(output.error, 2),
    number(output.relative_error, 2),
    number(output.relative_tolerance, 2),
    share > 10 ? "over 10×" : percent(share),
    bar([[output.ok ? "good" : "bad", share]]),
    `${count(output.wrong)} of ${count(output.elements)}`,
    count(output.undecided),
  ];
}

function trialSection(trial) {
  const outputs = [...trial.outputs].sort((a, b) => a.ok - b.ok).slice(0, SHOWN_OUTPUTS);
  const inputs = trial.inputs.map((input) => `${input.name} ${shapeText(input.shape)}`).join(", ");
  const headings = ["output", "type", ">greatest error", ">relative error", ">allowed", ">tolerance used", "", ">wrong", ">undecided"];
  return section(
    [html(`span.badge.${STYLES[trial.status]}`, trial.status), ` ${trial.name} `, html("span.mono.faint", shorten(inputs, 140))],
    trial.message && html("p", trial.message),
    outputs.length > 0 && html("div.tall.trial", table(headings, outputs.map(outputRow))),
    trial.outputs.length > SHOWN_OUTPUTS && html("p.faint", `And ${count(trial.outputs.length - SHOWN_OUTPUTS)} more outputs.`),
    trial.slopes && html("p", `Along a random direction the gradient gives the slope ${number(trial.slopes.derived, 6)}, and finite differences give ${number(trial.slopes.measured, 6)}.`),
  );
}

const errors = trials.flatMap((trial) => trial.outputs.map((output) => (output.relative_error === "inf" ? Infinity : output.relative_error)));
showPage(
  `${report.gradient ? "its gradient, " : ""}for ${report.target}${report.precision ? `, in ${report.precision}` : ""}`,
  [
    ["verdict", html(`span.badge.${report.ok ? "good" : "bad"}`, { id: "verdict", style: "font-size: 18px" }, report.ok ? "passed" : "failed")],
    ["device", report.device],
    ["against", report.against],
    ["trials passed", `${trials.filter((trial) => trial.status === "passed").length} of ${trials.length}`],
    ["greatest relative error", number(errors.reduce((most, error) => Math.max(most, error), 0), 2)],
  ],
  fault && faultSection(),
  report.caveats.length > 0 && section("What a pass does not cover", report.caveats.map((text) => html("p", text))),
  trials.map(trialSection),
);
