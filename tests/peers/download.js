// Downloads every log of a model with node-opcua's own file client. Usage: node download.js URL MODEL FOLDER
const fs = require("fs");
const path = require("path");
const opcua = require("node-opcua");
const { ClientFile, OpenFileMode } = require("node-opcua-file-transfer");

const [url, model, folder] = process.argv.slice(2);

async function main() {
  const clientCertificateManager = new opcua.OPCUACertificateManager({ rootFolder: path.join(folder, "pki") });
  const client = opcua.OPCUAClient.create({ endpointMustExist: false, clientCertificateManager });
  await client.withSessionAsync(url, async (session) => {
    const browsed = await session.browse({ nodeId: `ns=3;s=${model}.Logs`, referenceTypeId: "HasComponent", resultMask: 63 });
    for (const { nodeId, browseName } of browsed.references) {
      const file = new ClientFile(session, nodeId);
      const parts = [];
      await file.open(OpenFileMode.Read);
      for (let part; (part = await file.read(100000))?.length; ) parts.push(part);
      await file.close();
      fs.writeFileSync(path.join(folder, browseName.name), Buffer.concat(parts));
    }
  });
  process.exit(0);
}

main();
