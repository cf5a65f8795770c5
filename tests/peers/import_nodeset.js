// Imports NodeSet files into node-opcua, and prints what it made of the instances.
// Usage: node import_nodeset.js JSON, with a list of files for each address space.
// The whole of node-opcua takes seconds to load, and these parts of it do not.
const opcua = {
  ...require("node-opcua-address-space"),
  ...require("node-opcua-address-space/nodeJS"),
  ...require("node-opcua-data-model"),
  ...require("node-opcua-nodesets"),
};

async function load(files) {
  const space = opcua.AddressSpace.create();
  space.registerNamespace("urn:test:server");
  await opcua.generateAddressSpace(space, [opcua.nodesets.standard, ...files]);
  const text = (id) => (id ? id.toString().replace("ns=0;", "") : null);
  const found = {};
  for (const node of space.getNamespace("urn:opcua-onnx:models").nodeIterator()) {
    const isVariable = node.nodeClass === opcua.NodeClass.Variable;
    const value = isVariable ? node.readValue().value.value : null;
    found[text(node.nodeId)] = {
      name: `${node.browseName.namespaceIndex}:${node.browseName.name}`,
      type: node.nodeClass === opcua.NodeClass.Method ? null : text(node.typeDefinition),
      dataType: isVariable ? text(node.dataType) : null,
      rank: node.valueRank ?? null,
      arguments: /putArguments$/.test(node.browseName.name)
        ? value.map((each) => [each.name, text(each.dataType), each.valueRank])
        : null,
      unit: value?.unitId ?? null,
      high: value?.high ?? null,
    };
  }
  return found;
}

async function main() {
  const spaces = [];
  for (const files of JSON.parse(process.argv[2])) spaces.push(await load(files));
  process.stdout.write(`\n${JSON.stringify(spaces)}\n`, () => process.exit(0));
}

main();
