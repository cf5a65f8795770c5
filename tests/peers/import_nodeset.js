// Imports NodeSet files into node-opcua, and prints what it made of the instances. Usage: node import_nodeset.js FILE...
const opcua = require("node-opcua");

async function main() {
  const space = opcua.AddressSpace.create();
  space.registerNamespace("urn:test:server");
  await opcua.generateAddressSpace(space, [opcua.nodesets.standard, ...process.argv.slice(2)]);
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
        ? value.map((each) => [each.name, text(each.dataType), each.valueRank, each.arrayDimensions ?? []])
        : null,
      unit: value?.unitId ?? null,
      high: value?.high ?? null,
    };
  }
  process.stdout.write(`\n${JSON.stringify(found)}\n`, () => process.exit(0));
}

main();
