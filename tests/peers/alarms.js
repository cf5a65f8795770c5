// Takes an active alarm through its cycle with node-opcua's own alarm client, and prints what the list showed.
// Usage: node alarms.js URL FOLDER. It clears the alarm by running the model M with A = 0.
const opcua = require("node-opcua");

const [url, rootFolder] = process.argv.slice(2);

function shown(list) {
  list.purgeUnusedAlarms(); // those that are no longer retained
  return list.alarms().map(({ conditionId, fields }) => ({
    id: conditionId.value,
    message: fields.message.value.text,
    severity: fields.severity.value,
    active: fields.activeState.id.value,
    acked: fields.ackedState.id.value,
    comment: fields.comment.value.text ?? "",
  }));
}

async function until(list, holds) {
  while (!holds(shown(list))) await new Promise((resolve) => setTimeout(resolve, 20));
  return shown(list);
}

async function main() {
  const clientCertificateManager = new opcua.OPCUACertificateManager({ rootFolder });
  const client = opcua.OPCUAClient.create({ endpointMustExist: false, clientCertificateManager });
  await client.withSessionAsync(url, async (session) => {
    const list = await opcua.installAlarmMonitoring(session); // it calls ConditionRefresh
    const steps = [await until(list, (alarms) => alarms.length)];
    const [alarm] = list.alarms();
    steps.push((await session.acknowledgeCondition(alarm.conditionId, alarm.eventId, "Seen")).name);
    steps.push(await until(list, ([first]) => first.acked));
    await session.write({ nodeId: "ns=3;s=M.Inputs.A", attributeId: 13, value: { value: { dataType: "Float", value: 0 } } });
    await session.call(["Collect", "Run"].map((name) => ({ objectId: "ns=3;s=M", methodId: `ns=3;s=M.${name}` })));
    steps.push(await until(list, (alarms) => !alarms.length));
    console.log(JSON.stringify(steps));
    await opcua.uninstallAlarmMonitoring(session);
  });
  process.exit(0);
}

main();
