// node-opcua as a plant's client. usage: node secured_client.js URL FOLDER USER PASSWORD
// FOLDER holds certificate.pem and key.pem. It reports each step as a line of JSON, and the test acts on them.
const path = require("path");
const ua = require("node-opcua");

const [url, folder, userName, password] = process.argv.slice(2);
const say = (step, facts) => console.log("STEP " + JSON.stringify({ step, ...facts }));
const INPUT = "ns=3;s=M.Inputs.A";
const manager = new ua.OPCUACertificateManager({ rootFolder: path.join(folder, "pki"), automaticallyAcceptUnknownCertificate: true });

async function connect(policy, mode) {
  const client = ua.OPCUAClient.create({
    applicationUri: "urn:test:client",
    clientCertificateManager: manager,
    certificateFile: path.join(folder, "certificate.pem"),
    privateKeyFile: path.join(folder, "key.pem"),
    securityPolicy: ua.SecurityPolicy[policy],
    securityMode: ua.MessageSecurityMode[mode],
    requestedSessionTimeout: 300000,
    connectionStrategy: { initialDelay: 50, maxDelay: 200, maxRetry: 1000 },
  });
  await client.connect(url);
  return [client, await client.createSession({ type: ua.UserTokenType.UserName, userName, password })];
}

async function browseEverything(session) {
  const seen = new Set(["ns=0;i=84"]);
  const bad = [];
  session.requestedMaxReferencesPerNode = 50;
  for (let waiting = [...seen]; waiting.length; ) {
    const nodes = waiting.splice(0, 500);
    const asked = nodes.map((nodeId) => ({ nodeId, referenceTypeId: "HierarchicalReferences", includeSubtypes: true, resultMask: 63 }));
    for (const [index, result] of (await ua.browseAll(session, asked)).entries()) {
      if (!result.statusCode.isGood()) bad.push(nodes[index]);
      for (const id of (result.references || []).map((reference) => reference.nodeId.toString())) {
        if (!seen.has(id)) seen.add(id), waiting.push(id);
      }
    }
  }
  return { nodes: [...seen].filter((id) => !id.startsWith("ns=0;")), count: seen.size, bad };
}

async function main() {
  await manager.initialize();
  for (const policy of ["Basic256Sha256", "Aes128_Sha256_RsaOaep", "Aes256_Sha256_RsaPss"]) {
    for (const mode of ["Sign", "SignAndEncrypt"]) {
      const [client, session] = await connect(policy, mode);
      const value = { value: { dataType: ua.DataType.Float, value: 0 } };
      const status = await session.write({ nodeId: INPUT, attributeId: ua.AttributeIds.Value, value });
      say("wrote", { policy, mode, status: status.name });
      await session.close();
      await client.disconnect();
    }
  }
  const [client, session] = await connect("Aes256_Sha256_RsaPss", "SignAndEncrypt");
  say("browsed", await browseEverything(session));

  const subscription = await session.createSubscription2({
    requestedPublishingInterval: 50,
    requestedLifetimeCount: 6000,
    requestedMaxKeepAliveCount: 20,
    publishingEnabled: true,
  });
  const filter = new ua.DataChangeFilter({ trigger: ua.DataChangeTrigger.StatusValue, deadbandType: ua.DeadbandType.Absolute, deadbandValue: 1 });
  const watched = { nodeId: INPUT, attributeId: ua.AttributeIds.Value };
  const item = ua.ClientMonitoredItem.create(subscription, watched, { samplingInterval: 0, queueSize: 100, filter }, ua.TimestampsToReturn.Both);
  item.on("changed", (data) => say("changed", { value: data.value.value, status: data.statusCode.name }));
  client.on("connection_reestablished", () => say("reconnected"));
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
