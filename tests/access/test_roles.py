"""Every role against every variable and method that browsing finds. The table is the one in docs/security.md."""

import re

from asyncua import ua

from tests.support.secured import ROLES, login
from tests.support.waiting import until

# The least role for a method, or for a write to a variable, by its path under Objects. The first match counts.
# Whatever is missing here must be closed to all, so that a new node fails the test until it has its row.
TABLE = {
    r"Server/(GetMonitoredItems|ResendData)": "observer",  # part of subscribing
    r"Models/M/(Inputs/[AB]|Commands/(Request|Trigger|CollectRequest|ResetRequest))": "operator",
    r"Models/M/(Collect|Run|Reset|Predict)": "operator",
    r"Models/(ReloadConfiguration|M/(Reload|Rollback|SampleCount))": "engineer",
    r"Models/M/Logs/[^/]+/(Open|Close|Read|Write|GetPosition|SetPosition)": "engineer",
}
DENIED = "BadUserAccessDenied"
IDS = ua.AttributeIds


def least_role(path):
    return next((role for pattern, role in TABLE.items() if re.fullmatch(pattern, path)), None)


def may(role, path):
    return least_role(path) is not None and ROLES.index(role) >= ROLES.index(least_role(path))


async def browse_all(client):
    """Path, parent and reference of all that is under Objects."""
    found, level = {}, [("", client.nodes.objects.nodeid)]
    while level:
        parents, level = level, []
        for prefix, parent in parents:
            for reference in await client.get_node(parent).get_children_descriptions(
                ua.ObjectIds.HierarchicalReferences
            ):
                if reference.ReferenceTypeId.Identifier not in (ua.ObjectIds.HasNotifier, ua.ObjectIds.HasEventSource):
                    found[path := prefix + reference.BrowseName.Name] = parent, reference
                    level.append((f"{path}/", reference.NodeId))
    return found


async def read(client, nodes, attribute):
    reads = [ua.ReadValueId(node, attribute) for node in nodes.values()]
    results = await client.uaclient.read(ua.ReadParameters(NodesToRead=reads))
    return {path: result.Value.Value for path, result in zip(nodes, results, strict=True)}


async def record_a_log(visitor, data_dir):
    assert await visitor.write({"M.SampleCount": 1}) == ["Good"]
    await visitor.cycle("M", A=1.0, B=2.0)
    await visitor.wait_for("M.SampleCount", 0)
    await until(lambda: list((data_dir / "logs" / "M").glob("*.csv")))


async def try_variables(client, role, variables):
    levels, mine = await read(client, variables, IDS.AccessLevel), await read(client, variables, IDS.UserAccessLevel)
    assert {path for path in variables if levels[path] & 2} == set(filter(least_role, variables))
    assert {path for path in variables if mine[path] & 2} == {path for path in variables if may(role, path)}
    assert all(level & 1 for level in mine.values())

    kinds, writes = await read(client, variables, IDS.DataType), []
    for path, node in variables.items():
        value = ua.Variant(0, ua.VariantType(kinds[path].Identifier) if least_role(path) else ua.VariantType.UInt32)
        writes.append(ua.WriteValue(node, IDS.Value, Value=ua.DataValue(value)))
    statuses = await client.uaclient.write(ua.WriteParameters(writes))
    assert {path: status.name for path, status in zip(variables, statuses, strict=True)} == {
        path: "Good" if may(role, path) else DENIED if least_role(path) else "BadNotWritable" for path in variables
    }


async def try_methods(client, role, methods, parents):
    executable, mine = await read(client, methods, IDS.Executable), await read(client, methods, IDS.UserExecutable)
    assert all(executable[f"Models/M/{name}"] for name in ("Collect", "Run", "Reset", "Predict"))
    for path, node in methods.items():
        (result,) = await client.uaclient.call([ua.CallMethodRequest(parents[path], node)])
        status = result.StatusCode.name
        if executable[path]:
            assert least_role(path), f"{path} has no row in the table"
            assert (mine[path], status != DENIED) == (may(role, path),) * 2, f"{path} gave an {role} {status}"
            assert status not in ("BadNotExecutable", "BadMethodInvalid", "BadInternalError"), path
        elif path.endswith(("ConditionType/Enable", "ConditionType/Disable", "Type/AddComment", "Type/Acknowledge")):
            assert (mine[path], status) == (False, "BadNodeIdInvalid"), path
        else:
            assert not mine[path] and status in (DENIED, "BadNotExecutable"), path


async def test_every_role_may_do_what_the_table_says_and_no_more(locked, data_dir):
    served = await locked(anonymous="operator")
    async with login(served.url, "engineer") as visitor:
        await record_a_log(visitor, data_dir)
        found = await browse_all(visitor.client)
    nodes, parents = {path: found[path][1].NodeId for path in found}, {path: found[path][0] for path in found}
    variables = {path: nodes[path] for path in found if found[path][1].NodeClass == ua.NodeClass.Variable}
    methods = {path: nodes[path] for path in found if found[path][1].NodeClass == ua.NodeClass.Method}
    assert {"Models/M/SampleCount", "Models/M/Outputs/X", "Models/M/Reload", "Server/ServerStatus"} <= set(found)

    for user, role in (("observer",) * 2, (None, "operator"), ("operator",) * 2, ("engineer",) * 2):
        async with login(served.url, user) as visitor:
            client = visitor.client
            assert set((await read(client, nodes, IDS.UserWriteMask)).values()) == {0}
            renames = [
                ua.WriteValue(node, IDS.DisplayName, Value=ua.DataValue(ua.Variant(ua.LocalizedText("x"))))
                for node in nodes.values()
            ]
            assert {status.name for status in await client.uaclient.write(ua.WriteParameters(renames))} == {
                "BadNotWritable"
            }
            await try_variables(client, role, variables)
            await try_methods(client, role, methods, parents)
