import pytest

from threadwire.protocol.filters import Filter


@pytest.mark.parametrize(
    ("prefixes", "depth", "namespace", "matches"),
    [
        (None, None, ("a:1", "b:2"), True),
        (((),), 0, (), True),
        (((),), 0, ("a:1",), False),
        (((),), 1, ("a:1",), True),
        (None, 1, ("a:1", "b:2"), False),
        ((("a",),), None, ("a:1", "b:2"), True),
        ((("a",),), None, ("ab:1",), False),
        ((("a",),), None, (), False),
        ((("a:1",),), None, ("a:2",), False),
        ((("a:1",),), 0, ("a:1", "b:2"), False),
        ((("x",), ("a", "b")), 0, ("a:1", "b:2"), True),
    ],
)
def test_namespaces_match_by_prefix_and_depth(prefixes, depth, namespace, matches):
    wanted = Filter(("messages",), prefixes, depth)
    assert wanted.matches("messages", namespace) is matches
    assert Filter.from_subscription_id(wanted.new_subscription_id()) == wanted
