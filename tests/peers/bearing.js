// Writes each bearing segment, calls Collect and Run, and prints what it read and the events that it got, as JSON.
// Usage: node bearing.js ENDPOINT SEGMENTS.json
const fs = require("fs");
const os = require("os");
const path = require("path");
const opcua = require("node-opcua");

const id = (name) => `ns=3;s=Bearing${name ? "." + name : ""}`;

function expectGood(status, what) {
  if (!status.isGood()) throw new Error(`${what}: ${status.name}`);
}

async function listen(session, events) {
  const subscription = await session.createSubscription2({ requestedPublishingInterval: 20, publishingEnabled: true });
  const item = await subscription.monitor(
    { nodeId: "i=2253", attributeId: opcua.AttributeIds.EventNotifier },
    { queueSize: 1000, filter: opcua.constructEventFilter(["EventType", "SourceName", "2:RunId", "2:OutputValues"]) },
    opcua.TimestampsToReturn.Both,
  );
  item.on("changed", ([type, source, runId, values]) =>
    events.push([type.value.toString(), source.value, runId.value, values.value?.[1].value]),
  );
}

async function classify(session, values) {
  const value = { dataType: "Float", arrayType: opcua.VariantArrayType.Array, value: Float32Array.from(values) };
  const attributeId = opcua.AttributeIds.Value;
  expectGood(await session.write({ nodeId: id("Inputs.Vibration"), attributeId, value: { value } }), "Write");
  expectGood((await session.call({ objectId: id(), methodId: id("Collect") })).statusCode, "Collect");
  const run = await session.call({ objectId: id(), methodId: id("Run") });
  expectGood(run.statusCode, "Run");
  const [logits, fault] = await session.read(["Logits", "Fault"].map((name) => ({ nodeId: id(`Outputs.${name}`) })));
  expectGood(logits.statusCode, "Read");
  const answer = run.outputArguments.map((argument) => argument.value);
  return { answer, logits: Array.from(logits.value.value), fault: fault.value.value };
}

async function main(endpoint, file) {
  const { segments } = JSON.parse(fs.readFileSync(file));
  const rootFolder = fs.mkdtempSync(path.join(os.tmpdir(), "bearing-"));
  process.on("exit", () => fs.rmSync(rootFolder, { recursive: true, force: true }));
  const client = opcua.OPCUAClient.create({
    connectionStrategy: { maxRetry: 0 },
    clientCertificateManager: new opcua.OPCUACertificateManager({ rootFolder }),
  });
  await client.withSessionAsync(endpoint, async (session) => {
    const runs = [];
    const events = [];
    await listen(session, events);
    for (const segment of segments) runs.push(await classify(session, segment.values));
    for (let turn = 0; events.length < runs.length && turn < 3000; turn++) await new Promise((go) => setTimeout(go, 10));
    console.log(`RESULT ${JSON.stringify({ runs, events })}`);
  });
}

main(...process.argv.slice(2)).then(
  () => process.stdout.write("", () => process.exit(0)),
  (error) => {
    console.error(error);
    process.exit(1);
  },
);
