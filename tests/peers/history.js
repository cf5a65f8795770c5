// Reads a node's history with node-opcua's client, following continuation points.
// Usage: node history.js URL NODE FOLDER READS, where READS is JSON: [[start, end, count, bounds], ...]
const opcua = require("node-opcua");

const [url, nodeId, rootFolder, reads] = process.argv.slice(2);

async function pages(session, [start, end, numValuesPerNode, returnBounds]) {
  const found = [];
  let continuationPoint = null;
  do {
    const options = { numValuesPerNode, returnBounds, isReadModified: false };
    const result = await session.readHistoryValue({ nodeId, continuationPoint }, new Date(start), new Date(end), options);
    found.push(result.historyData.dataValues.map((each) => (each.statusCode.isGood() ? each.value.value : each.statusCode.name)));
    continuationPoint = result.continuationPoint;
  } while (continuationPoint?.length);
  return found;
}

async function main() {
  const clientCertificateManager = new opcua.OPCUACertificateManager({ rootFolder });
  const client = opcua.OPCUAClient.create({ endpointMustExist: false, clientCertificateManager });
  await client.withSessionAsync(url, async (session) => {
    const results = [];
    for (const read of JSON.parse(reads)) results.push(await pages(session, read));
    console.log(JSON.stringify(results));
  });
  process.exit(0);
}

main();
