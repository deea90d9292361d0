import pytest

from zoo.errors import UserError
from zoo.hub import class_names
from zoo.hub.class_matching import log_matches, match_classes


def in_coco(names, given=None):
    matches = match_classes(names, class_names.coco(), given or {}, "class_map")
    return [[each.name for each in found] for found in matches]


def test_vocs_own_names():
    theirs = ["aeroplane", "diningtable", "motorbike", "pottedplant", "sofa", "tvmonitor"]
    ours = ["airplane", "dining table", "motorcycle", "potted plant", "couch", "tv"]
    assert in_coco(theirs) == [[name] for name in ours]


def test_case_spacing_and_number():
    names = ["Traffic_Light", " HOT-DOG", "Buses", "People", "platelet"]
    assert in_coco(names) == [["traffic light"], ["hot dog"], ["bus"], ["person"], []]


def test_a_name_wins_over_a_synonym_in_any_order():
    assert in_coco(["sofa", "couch"]) == [[], ["couch"]]


def test_the_setting_wins():
    given = {"vehicle": ["car", "Bus"], "person": None}
    assert in_coco(["vehicle", "person", "car"], given) == [["car", "bus"], [], []]


@pytest.mark.parametrize(
    ("given", "message"),
    [({"dgo": "dog"}, "not a class of the data"), ({"dog": "dgo"}, "not a class of the model")],
)
def test_a_slip_in_the_setting(given, message):
    with pytest.raises(UserError, match=message):
        in_coco(["dog"], given)


def test_those_without_a_match_are_listed(caplog):
    names = ["dog", "platelet"]
    matches = match_classes(names, class_names.coco(), {}, "class_map")
    log_matches(names, matches, "class_map", "Missed.")
    assert "No match for platelet. Missed." in caplog.text


def test_the_published_rows():
    coco, imagenet = class_names.coco(), class_names.imagenet()
    unused = {0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83}
    assert [each.row for each in coco] == sorted(set(range(91)) - unused)
    assert len({each.name for each in imagenet}) == 1000
    assert (imagenet[457].name, imagenet[652].name) == ("bow tie", "military uniform")
