from tests.engine.test_features import echo


async def test_a_card_has_the_features_of_a_usable_result_before_the_scaler(site, tmp_path):
    block = {"dataPoints": ["A"], "features": {"Inverse": "1 / A", "High": "A > 1"}, "scaler": {"mean": 5, "std": 1}}
    served, shown = await site({"M": echo(tmp_path, block)}), []
    for value in (4.0, 0.0):
        await served.cycle("M", A=value)
        (card,) = (await served.report("M"))["cards"]
        shown.append({feature["name"]: feature["value"] for feature in card["groups"][0]["rows"]})
    assert shown == [{"Inverse": "0.2500", "High": "true"}, {"Inverse": None, "High": None}]
