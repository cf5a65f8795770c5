// Uploads a file to a model's Candidate with node-opcua's own file client. Usage: node upload.js URL MODEL FILE
const fs = require("fs");
const path = require("path");
const opcua = require("node-opcua");
const { ClientFile, writeOPCUAFile } = require("node-opcua-file-transfer");

const [url, model, file] = process.argv.slice(2);

async function main() {
  const rootFolder = path.join(path.dirname(file), "pki");
  const clientCertificateManager = new opcua.OPCUACertificateManager({ rootFolder });
  const client = opcua.OPCUAClient.create({ endpointMustExist: false, clientCertificateManager });
  await client.withSessionAsync(url, async (session) => {
    await writeOPCUAFile(new ClientFile(session, opcua.resolveNodeId(`ns=3;s=${model}.Candidate.File`)), file, {});
  });
  process.exit(0);
}

main();
