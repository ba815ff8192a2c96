import pytest

from engine.classes import SEMANTIC_KITTI
from engine.common.errors import SquallError
from squall.safety.rules_file import read_rules_file

MIOU_RULE = '[[rule]]\nmetric = "miou"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", r"no \[\[rule\]\] table"),
        ('[rule]\nmetric = "miou"', r"no \[\[rule\]\] table"),
        ('[[rules]]\nmetric = "miou"', "unknown key 'rules'"),
        ("[[rule", "is not TOML"),
        ("[[rule]]\nmax_drop = 1", "rule 1: The key 'metric' is missing"),
        (MIOU_RULE, "needs max_drop or min_value"),
        (f"{MIOU_RULE}max_drop = 1\n{MIOU_RULE}max_dorp = 1", "rule 2: Unknown key 'max_dorp'"),
        (f"{MIOU_RULE}max_drop = 1\nmax_value = 5", "takes no other bound"),
        (f"{MIOU_RULE}max_drop = nan", "max_drop cannot be nan"),
        (f"{MIOU_RULE}max_drop = true", "max_drop cannot be True"),
        (f"{MIOU_RULE}min_value = 120", "min_value cannot be 120"),
        (f'{MIOU_RULE}max_drop = 1\nrange = "20:40"', "nearest that holds 20:40 is 20:50"),
        (f'{MIOU_RULE}max_drop = 1\nweather = ["hail"]', "no weather 'hail'"),
        (f"{MIOU_RULE}max_drop = 1\nweather = []", r"weather cannot be \[\]"),
        ('[[rule]]\nmetric = "phantoms"\nmax_drop = 1', "needs max_increase or max_value"),
        ('[[rule]]\nmetric = "iou:people"\nmax_drop = 1', "no class 'people'"),
        ('[[rule]]\nmetric = "f1"\nmax_drop = 1', "or phantoms, and not 'f1'"),
    ],
)
def test_read_rules_file_names_the_error_in_an_invalid_file(tmp_path, text, message):
    (tmp_path / "rules.toml").write_text(text)
    with pytest.raises(SquallError, match=message) as raised:
        read_rules_file(tmp_path / "rules.toml", SEMANTIC_KITTI)
    assert "rules.toml" in str(raised.value)


def test_read_rules_file_raises_for_a_missing_file(tmp_path):
    with pytest.raises(SquallError, match="Cannot read the rules file"):
        read_rules_file(tmp_path / "rules.toml", SEMANTIC_KITTI)
