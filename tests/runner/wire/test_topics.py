import itertools

from hypothesis import given, settings
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from streamcatoni.runner.wire.topics import disjoint, is_covered


def matches(pattern, levels):
    return topic_matches_sub("/".join(pattern), "/".join(levels))


levels = st.lists(st.sampled_from(["a", "b", "+"]), min_size=1, max_size=3)
filters = st.builds(lambda x, tail: "/".join(x + tail), levels, st.sampled_from([[], ["#"]]))


@settings(max_examples=200)
@given(st.lists(filters, max_size=5), st.lists(st.sampled_from("abc"), min_size=1, max_size=4))
def test_a_wanted_topic_matches_exactly_one_subscription(wanted, where):
    copies = sum(matches(text.split("/"), where) for text in disjoint(wanted))
    assert any(matches(text.split("/"), where) for text in wanted) <= copies <= 1


@settings(max_examples=200)
@given(filters, st.lists(filters, max_size=5))
def test_a_filter_is_covered_when_no_topic_is_left_to_it(text, earlier):
    pattern, others = text.split("/"), [other.split("/") for other in earlier]
    topics = (where for n in range(1, 6) for where in itertools.product("abc", repeat=n))
    left = any(matches(pattern, t) and not any(matches(o, t) for o in others) for t in topics)
    assert is_covered(pattern, others) != left
