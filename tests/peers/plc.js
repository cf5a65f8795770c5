// A PLC for the tests. Like an S7-1500 it refuses timestamps and inexact types, and has small operation limits.
// Usage: node plc.js OPTIONS_JSON. It takes one JSON command to a line on stdin, and answers each on stdout.
const readline = require("readline");
const opcua = require("node-opcua");

const { DataType, StatusCodes } = opcua;
const options = JSON.parse(process.argv[2]);
const say = (answer) => console.log(`>${JSON.stringify(answer ?? null)}`);

const TAGS = {
  A: "Float", B: "Int16", Request: "UInt32", Beat: "Int16",
  X: "Double", Y: "Int32", Quality: "UInt16", ErrorCode: "Int16", Ack: "UInt32", RunCount: "UInt32",
};

async function main() {
  const manager = new opcua.OPCUACertificateManager({ rootFolder: options.pki, automaticallyAcceptUnknownCertificate: true });
  const server = new opcua.OPCUAServer({
    port: options.port, host: "127.0.0.1", hostname: "127.0.0.1",
    serverCertificateManager: manager, userCertificateManager: manager,
    securityModes: [opcua.MessageSecurityMode[options.mode ?? "None"]],
    allowAnonymous: !options.password,
    userManager: { isValidUser: (name, password) => name === "ml" && password === options.password },
    nodeset_filename: [opcua.nodesets.standard, ...(options.parts ? [`${__dirname}/plc_types.xml`] : [])],
    serverCapabilities: { operationLimits: { maxNodesPerRead: 3, maxNodesPerWrite: 2 } },
  });
  await server.initialize();
  const space = server.engine.addressSpace;
  for (let i = 0; i < (options.shift ?? 0); i++) space.registerNamespace(`urn:test:other${i}`);
  const namespace = space.registerNamespace("urn:test:plc");

  const nodes = {};
  const get = (name) => nodes[name].readValue().value.value;
  const set = (name, value) => nodes[name].setValueFromSource({ dataType: DataType[TAGS[name]], value });
  const writes = [];
  let onAck = () => {};
  for (const [name, dataType] of Object.entries(TAGS)) {
    const node = (nodes[name] = namespace.addVariable({
      organizedBy: space.rootFolder.objects, browseName: name, nodeId: `s="DB1"."${name}"`, dataType,
    }));
    set(name, options.values?.[name] ?? 0);
    node.writeAttribute = (context, request, answer) => answer(null, write(request.value));
    const write = (value) => {
      if (value.sourceTimestamp || value.serverTimestamp) return StatusCodes.BadWriteNotSupported;
      if (value.value.dataType !== DataType[dataType]) return StatusCodes.BadTypeMismatch;
      set(name, value.value.value);
      writes.push([name, value.value.value]);
      if (name === "Ack") onAck();
      return StatusCodes.Good;
    };
  }
  if (options.parts) {
    const add = (name, dataType, value, more) =>
      (nodes[name] = namespace.addVariable({
        organizedBy: space.rootFolder.objects, browseName: name, nodeId: `s="DB1"."${name}"`, dataType, value, ...more,
      }));
    for (const [name, values] of Object.entries({ Levels: [1.5, 2.5, 3.5], Scores: [-1, -1, -1] })) {
      const value = { dataType: DataType.Float, arrayType: opcua.VariantArrayType.Array, value: values };
      add(name, "Float", new opcua.Variant(value), { valueRank: 1, arrayDimensions: [3] });
    }
    const type = space.findDataType("Pump", space.getNamespaceIndex("urn:test:types"));
    const motor = { current: 7.25, phases: [1, 2, 3], speed: -1450 };
    const pump = space.constructExtensionObject(type, { name: "P-101", motor, running: true });
    add("Pump", type.nodeId, new opcua.Variant({ dataType: DataType.ExtensionObject, value: pump }));
  }
  let running = true;
  setInterval(() => running && set("Beat", (get("Beat") + 1) % 30000), 10);

  // The PLC's program. What it holds at the very moment of each Ack is what it reports.
  async function handshakes(count) {
    const seen = [];
    for (let number = 1; number <= count; number++) {
      set("A", number / 2);
      set("B", -number);
      set("Request", number);
      await new Promise((resolve) => {
        onAck = () => get("Ack") === number && resolve(seen.push([get("X"), get("Y"), get("Quality")]));
      });
    }
    return seen;
  }

  const commands = {
    handshakes,
    set: (values) => Object.entries(values).forEach(([name, value]) => set(name, value)),
    get: (names) => names.map(get),
    getArray: (name) => Array.from(get(name)),
    run: (on) => void (running = on),
    takeWrites: () => writes.splice(0),
  };
  await server.start();
  say("ready");
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [command, argument] = JSON.parse(line);
    say(await commands[command](argument));
  }
  process.exit(0);
}

main();
