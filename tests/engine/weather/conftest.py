import pytest

from engine.datasets import open_dataset


@pytest.fixture(scope="session")
def street_scan():
    return open_dataset("streets", "")["val"][1].read()


@pytest.fixture(params=["streets", "semantickitti", "wads"])
def frames(request):
    if request.param == "streets":
        return open_dataset("streets", "")["val"][:3]
    splits = open_dataset(request.param, request.getfixturevalue("real_data_directory") / request.param)
    return splits.get("val") or splits["all"]
